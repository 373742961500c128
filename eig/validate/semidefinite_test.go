package validate

import (
	"context"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func gramOf[T float32 | float64](t *testing.T, spec string, x gram.View[T]) *gram.Matrix[T] {
	matrix := must(gram.New(t.Context(), kernel.MustParse(spec), x, nil))(t)
	t.Cleanup(func() { matrix.Close() })
	return matrix
}

// opaque offers products and nothing else.
type opaque struct{ inner eig.Operator }

func (a opaque) SymmetricDim() int { return a.inner.SymmetricDim() }

func (a opaque) Apply(ctx context.Context, dst, v *mat.Dense) error {
	return a.inner.Apply(ctx, dst, v)
}

// crowded has n eigenvalues that fall from 1 toward zero like those of a Gram
// matrix, the last of which is replaced.
func crowded(n int, last float64) eig.Operator {
	values := make([]float64, n)
	for i := range values {
		values[i] = math.Pow(float64(i+1), -4)
	}
	values[n-1] = last
	return eig.FromSymmetric(testkit.Mirror(values))
}

func TestSemidefinite(t *testing.T) {
	far := testkit.Wave(200, 3)
	far.Apply(func(_, _ int, x float64) float64 { return x + 1e6 }, far)
	ones := testkit.Build(4, 3, func(_, _ int) float64 { return 1 })
	scattered := must(Sample[float64](Sphere, 150, 3, 1))(t)
	lowest := func(spec string, x gram.View[float64]) float64 {
		return denseSpectrum(t, kernel.MustParse(spec), x)[x.Rows-1] * float64(x.Rows)
	}
	for name, c := range map[string]struct {
		a        eig.Operator
		verdict  Verdict
		smallest float64
	}{
		"equal points":          {gramOf(t, "rbf", gram.ViewOf(ones)), Pass, 0},
		"two points":            {gramOf(t, "tanh:coef0=0", gram.ViewOf(testkit.Column(1, 2))), Fail, -0.0908665764834},
		"far from the origin":   {gramOf(t, "rbf", gram.ViewOf(far)), Pass, lowest("rbf", gram.ViewOf(far))},
		"definite":              {gramOf(t, "laplace", scattered), Pass, lowest("laplace", scattered)},
		"indefinite":            {gramOf(t, "tanh", scattered), Fail, lowest("tanh", scattered)},
		"single precision":      {gramOf(t, "exp", must(Sample[float32](Sphere, 150, 3, 1))(t)), Pass, 0},
		"zero":                  {eig.FromSymmetric(mat.NewSymDense(50, nil)), Pass, 0},
		"one negative entry":    {eig.FromSymmetric(mat.NewSymDense(1, []float64{-2})), Fail, -2},
		"hidden in the crowd":   {crowded(300, -1e-10), Fail, -1e-10},
		"hidden, products only": {opaque{crowded(300, -1e-10)}, Fail, -1e-10},
		"within rounding":       {crowded(300, -1e-13), Pass, -1e-13},
	} {
		d := must(Semidefinite(t.Context(), c.a, nil))(t)
		if d.Verdict != c.verdict || (d.Verdict == Fail) != (d.Smallest < -d.Tolerance) {
			t.Errorf("%s: got %+v, want %v", name, d, c.verdict)
		}
		testkit.Near(t, name, d.Smallest, c.smallest, d.Tolerance/2)
	}
}

func TestSemidefiniteWithoutRoomToFactor(t *testing.T) {
	if testing.Short() {
		t.Skip("takes hundreds of passes")
	}
	const n = 400
	x, s := must(Sample[float64](Sphere, n, 3, 1))(t), &SemidefiniteSettings{Memory: 7 * n * n}
	for name, c := range map[string]struct {
		a       eig.Operator
		verdict Verdict
	}{
		"low rank":            {gramOf(t, "poly", x), Pass},
		"indefinite":          {gramOf(t, "tanh", x), Fail},
		"hidden in the crowd": {crowded(n, -2e-12), Inconclusive},
	} {
		if d := must(Semidefinite(t.Context(), c.a, s))(t); d.Verdict != c.verdict {
			t.Errorf("%s: got %+v, want %v", name, d, c.verdict)
		}
	}
}

func TestSinglePrecisionEntriesWidenTheTolerance(t *testing.T) {
	a := crowded(50, -1e-7)
	double, single := must(Semidefinite(t.Context(), a, nil))(t), must(Semidefinite(t.Context(), a, &SemidefiniteSettings{Single: true}))(t)
	if double.Verdict != Fail || single.Verdict != Pass {
		t.Errorf("got %+v in double precision and %+v in single", double, single)
	}
}
