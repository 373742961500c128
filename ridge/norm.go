package ridge

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"
)

// rkhsNorm returns √(αᵀKα), and a note if it has fewer than three sure digits.
//
// With a small ridge, α is huge along the directions that K maps to zero. Those
// cancel in Kα, but the rounding of K leaves about ε·Σ αᵢ²·Kᵢᵢ in αᵀKα.
func (p *problem) rkhsNorm(ctx context.Context, m Method, s *solution) (norm float64, note string, err error) {
	alphaNorm, fittedNorm := mat.Norm(s.x, 2), mat.Norm(s.fitted, 2)
	if m == Primal {
		return alphaNorm, "", nil
	}
	if fittedNorm == 0 {
		return 0, "", nil
	}
	diagonal, err := p.k.diagonal(ctx)
	if err != nil {
		return 0, "", err
	}
	// Both sums are in units of ‖α‖·‖Kα‖, which may itself be out of range.
	var square, rounding float64
	for i, entry := range diagonal {
		fitted := s.fitted.RawRowView(i)
		for j, alpha := range s.x.RawRowView(i) {
			alpha /= alphaNorm
			square += alpha * (fitted[j] / fittedNorm)
			rounding += alpha * alpha * math.Abs(entry)
		}
	}
	rounding *= 2 * p.k.roundoff() * (alphaNorm / fittedNorm)
	if square < -8*rounding {
		return math.NaN(), "", nil
	}
	root := func(x float64) float64 { return math.Sqrt(max(0, x)) * math.Sqrt(alphaNorm) * math.Sqrt(fittedNorm) }
	norm = root(square)
	if doubt := max(root(max(0, square)+rounding)-norm, norm-root(square-rounding)); doubt > 1e-3*norm {
		note = fmt.Sprintf("the RKHS norm may be off by %.0e, since αᵀKα cancels at this ridge and precision", doubt)
	}
	return norm, note, nil
}
