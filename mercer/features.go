package mercer

// Basis is a kind of explicit features.
type Basis int

// The bases.
const (
	Harmonic Basis = iota // √μₙ·Yₙⱼ(x), for points on the unit sphere
	Monomial              // weighted monomials, for a polynomial kernel on any points
)
