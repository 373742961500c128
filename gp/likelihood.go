package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// likelihood evaluates log p(y) for the covariance a·B, where B = K/m + g·I has a diagonal near 1 + g.
// The amplitude a is the mean prior variance of f, and the ratio g is the noise over that. With α = B⁻¹y,
//
//	log p(y) = −yᵀα/2a − ½·log det B − n/2·log 2πa,
//
// and a change D of B changes it by ½·(αᵀDα/a − tr B⁻¹D) (Rasmussen and Williams, Gaussian
// Processes for Machine Learning, section 5.4.1). All of its large arrays serve every evaluation.
type likelihood struct {
	*covariance
	y []float64
	b *triangle // B, then its factor U, and then −B⁻¹

	alpha   *mat.Dense
	scores  *mat.Dense // see differentiate
	in, out *mat.Dense // working space for a length scale to each coordinate
}

// The derivatives are by the logarithms of these, and then of the parameters of the shape.
const (
	byVariance = iota
	byNoise
	byShape
)

func newLikelihood(c *covariance, y []float64) *likelihood {
	n := len(y)
	l := &likelihood{covariance: c, y: y, b: newTriangle(n), alpha: dense.New(n, 1), scores: dense.New(n, byShape+c.derivatives())}
	if c.slopes != nil {
		columns := wholeVectors(2*c.points.Cols + 1)
		l.in, l.out = dense.New(n, columns), dense.New(n, columns)
	}
	return l
}

// factor adds g to the diagonal of K/m, which b must hold, and factors that. It reports whether B is positive definite.
func (l *likelihood) factor(ctx context.Context, g float64) (definite bool, err error) {
	for i := range l.y {
		l.b.upper(i)[0] += g
	}
	order, err := l.cpu.Factor(ctx, l.b.strided(), nil)
	return order == len(l.y), err
}

func (l *likelihood) cholesky() *dense.Cholesky[float64] {
	return dense.Triangle(l.cpu, dense.Of(l.b.View))
}

// solve sets α from the factor, and returns yᵀα.
func (l *likelihood) solve(ctx context.Context) (float64, error) {
	alpha := l.alpha.RawMatrix().Data
	copy(alpha, l.y)
	if err := l.cholesky().Forward(ctx, l.alpha); err != nil {
		return 0, err
	}
	fit := floats.Dot(alpha, alpha)
	return fit, l.cholesky().Backward(ctx, l.alpha)
}

// value returns log p(y), given yᵀα.
func (l *likelihood) value(fit, a float64) float64 {
	return -(fit/a + l.cholesky().LogDet() + float64(len(l.y))*math.Log(2*math.Pi*a)) / 2
}

// differentiate returns the gradient of log p(y), and the diagonal of B⁻¹. It spoils the factor.
//
// It also sets a column of l.scores to U⁻ᵀDα/√(2a) for each derivative D. The products of those columns are
// the average of the observed and the expected information, but for the terms in second derivatives of B (Gilmour,
// Thompson and Cullis, Biometrics 51, 1995). That estimate of the curvature costs n² for each parameter.
func (l *likelihood) differentiate(ctx context.Context, g, a float64) (gradient, precisions []float64, err error) {
	n, count := l.scores.Dims()
	alpha, whole := l.alpha.RawMatrix().Data, l.whole()
	for i, y := range l.y {
		row := l.scores.RawRowView(i)
		row[byVariance], row[byNoise] = y-g*alpha[i], g*alpha[i]
	}
	if l.slopes != nil {
		if err := l.coordinateProducts(ctx, dense.Block(l.scores, 0, n, byShape, count), alpha, l.in, l.out); err != nil {
			return nil, nil, err
		}
	}
	for i, d := range whole {
		at := count - len(whole) + i
		if err := d.times(ctx, l.cpu, dense.Block(l.scores, 0, n, at, at+1), l.alpha); err != nil {
			return nil, nil, err
		}
	}
	gradient = make([]float64, count)
	for i := range n {
		floats.AddScaled(gradient, alpha[i]/a, l.scores.RawRowView(i))
	}
	floats.Scale(1/math.Sqrt(2*a), l.scores.RawMatrix().Data)
	if err := l.cholesky().Forward(ctx, l.scores); err != nil {
		return nil, nil, err
	}

	if err := l.cpu.NegatedInverse(ctx, l.b.strided()); err != nil {
		return nil, nil, err
	}
	precisions = make([]float64, n)
	for i := range precisions {
		precisions[i] = -l.b.upper(i)[0]
	}
	traces := make([]float64, count) // of −B⁻¹D
	traces[byNoise] = -g * floats.Sum(precisions)
	traces[byVariance] = -float64(n) - traces[byNoise]
	if l.slopes != nil {
		if err := l.coordinateTraces(ctx, traces[byShape:], l.b, l.in, l.out); err != nil {
			return nil, nil, err
		}
	}
	for i, d := range whole {
		traces[count-len(whole)+i] = l.traceOfProduct(l.b, d)
	}
	floats.Add(gradient, traces)
	floats.Scale(0.5, gradient)
	return gradient, precisions, nil
}

func (l *likelihood) traceOfProduct(s, t *triangle) float64 {
	sums := make([]float64, parallel.NumBands(s.Rows, s.Rows))
	parallel.Bands(l.cpu.Threads, s.Rows, s.Rows, func(band, lo, hi int) {
		for i := lo; i < hi; i++ {
			sums[band] += 2*floats.Dot(s.upper(i), t.upper(i)) - s.upper(i)[0]*t.upper(i)[0]
		}
	})
	return floats.Sum(sums)
}

func allFinite(x []float64) bool {
	return !slices.ContainsFunc(x, func(v float64) bool { return !num.Finite(v) })
}
