package validate

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/sphere"
	"github.com/kgpu/kgpu/kernel"
)

// Quadrature is Spectrum without chance, on the sphere in three dimensions. Its
// points are L Gauss-Legendre latitudes times 2L longitudes, as many as fit in
// n, and with their weights W the matrix is W^½·K·W^½ in place of K/N. Harmonics
// of degree below L are exactly orthonormal on them, so that each eigenvalue
// must equal its μ to within a bound on the higher degrees. For an analytic
// kernel that bound soon falls to rounding.
func Quadrature[T float32 | float64](ctx context.Context, k kernel.Kernel, n int, s *Settings) (*Result, error) {
	if s == nil {
		s = new(Settings)
	}
	switch {
	case s.Domain != Sphere:
		return nil, fault.Input("the quadrature check is for the sphere only")
	case n < 2:
		return nil, fault.Input("the quadrature check needs at least 2 points, not %d", n)
	}
	if err := checkRoom(n, 3); err != nil {
		return nil, err
	}
	latitudes := latitudesFor(n)
	x, weights := productRule[T](latitudes)
	m, err := newModel(ctx, k, 3, x.Rows, s)
	if err != nil {
		return nil, err
	}
	p, err := m.quadratureExperiment(ctx, latitudes, entryError[T](s), s)
	if err != nil {
		return nil, err
	}
	return run(ctx, p, k, x, weights, s)
}

func latitudesFor(n int) sphere.Rule { return sphere.GaussJacobi(int(math.Sqrt(float64(n/2))), 0, 0) }

func productRule[T float32 | float64](latitudes sphere.Rule) (gram.View[T], []float64) {
	longitudes := 2 * len(latitudes.Nodes)
	x, weights := num.NewView[T](len(latitudes.Nodes)*longitudes, 3), []float64(nil)
	for i, z := range latitudes.Nodes {
		radius := math.Sqrt((1 - z) * (1 + z))
		for j := range longitudes {
			sin, cos := math.Sincos(2 * math.Pi * float64(j) / float64(longitudes))
			copy(x.Row(len(weights)), []T{T(radius * cos), T(radius * sin), T(z)})
			weights = append(weights, latitudes.Weights[i]/float64(longitudes))
		}
	}
	return gram.View[T](x), weights
}

// aboveAliasing is how many times its tolerance an eigenvalue must be to be tested.
const aboveAliasing = 10

// quadratureExperiment checks each eigenvalue by rank, which Weyl's inequality allows
// however close the blocks are.
func (m *model) quadratureExperiment(ctx context.Context, latitudes sphere.Rule, entryError float64, s *Settings) (*experiment, error) {
	exact, rounding := min(len(latitudes.Nodes), m.degree+1), entryError*m.largest
	tolerance, err := m.aliasing(ctx, latitudes, exact, s.Gram.Threads)
	if err != nil {
		return nil, err
	}
	var resolved []group
	for _, e := range []end{top, bottom} {
		first := 0
		for _, c := range m.outward(e) {
			if c.n >= exact || math.Abs(c.mu) <= aboveAliasing*tolerance+aboveNoise*(rounding+c.muError) {
				break
			}
			resolved = append(resolved, group{e, []*mode{c}, first, int(c.count)})
			first += int(c.count)
		}
	}
	p := m.newExperiment(2*len(latitudes.Nodes)*len(latitudes.Nodes), s.Top, resolved)
	p.rounding, p.accuracy = rounding, 1e-13
	for i, c := range p.checks {
		p.checks[i].mean, p.checks[i].eachValue = expectation{c.mu(), tolerance}, true
	}
	if !slices.ContainsFunc(resolved, group.varies) {
		p.untested = fmt.Sprintf("no eigenvalue above degree 0 is large beside the %.2g that this rule may be off by; more points lower that", tolerance+rounding)
	}
	return p, nil
}

// aliasing bounds how far the degrees from exact upward move any eigenvalue: it
// is the Frobenius norm of W^½·R·W^½, where R is k less its lower degrees.
func (m *model) aliasing(ctx context.Context, latitudes sphere.Rule, exact, threads int) (float64, error) {
	// The lower degrees are projected afresh. Taken from the spectrum under test,
	// any error in them would widen the tolerance by just as much.
	lower, legendre := make([]float64, exact), make([]float64, exact)
	rule := sphere.AngleRule(3, 8)
	for i, angle := range rule.Nodes {
		sphere.Gegenbauer(legendre, 3, math.Cos(angle))
		floats.AddScaled(lower, rule.Weights[i]*m.at(1, 1, angle), legendre)
	}
	for n := range lower {
		lower[n] *= float64(2*n + 1)
	}

	// By symmetry one point of each latitude stands for all of them.
	longitudes, norms := 2*len(latitudes.Nodes), make([]float64, len(latitudes.Nodes))
	err := parallel.For(ctx, parallel.Threads(threads), len(norms), func(_, i int) error {
		legendre, polar := make([]float64, exact), math.Acos(latitudes.Nodes[i])
		for l, z := range latitudes.Nodes {
			otherPolar := math.Acos(z)
			weight := math.Sqrt(latitudes.Weights[i] * latitudes.Weights[l] / float64(longitudes))
			across, along := num.Square(math.Sin((polar-otherPolar)/2)), math.Sin(polar)*math.Sin(otherPolar)
			for j := range longitudes {
				haversine := min(across+along*num.Square(math.Sin(math.Pi*float64(j)/float64(longitudes))), 1)
				sphere.Gegenbauer(legendre, 3, 1-2*haversine)
				norms[i] = math.Hypot(norms[i], weight*(m.at(1, 1, 2*math.Asin(math.Sqrt(haversine)))-floats.Dot(lower, legendre)))
			}
		}
		return nil
	})
	return floats.Norm(norms, 2), err
}
