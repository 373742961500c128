package gram_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// The factor of the linear kernel is X itself, which the product then overwrites.
func TestMultiplyMayOverwriteThePoints(t *testing.T) {
	x, v := testkit.Gaussian(500, 400, 1), testkit.Gaussian(500, 400, 2)
	var inner, want mat.Dense
	inner.Mul(x.T(), v)
	want.Mul(x, &inner)
	if _, err := gram.Multiply(t.Context(), x, kernel.Linear(), gram.ViewOf(x), v, &gram.Settings{Product: gram.LowRank}); err != nil {
		t.Fatal(err)
	}
	testkit.MatrixNear(t, "K·V", x, &want, 1e-8)
}

// Equal terms round alike, so their errors add up in LᵀL. The eigenvalue is N·k(x,x).
func TestTheResidualOfManyEqualPointsCoversTheirSum(t *testing.T) {
	const n = 1_000_000
	for _, at := range []float64{1.7, 0.3, 2.9} {
		x := gram.View[float64]{Rows: n, Cols: 1, Data: slices.Repeat([]float64{at}, n)}
		got := value(gram.Eigen(t.Context(), kernel.Linear(), x, 1, &gram.EigenSettings{Eig: eig.Settings{ValuesOnly: true}}))
		if testkit.Near(t, "the value", got.Values[0], n*at*at, got.Residuals[0]); got.Residuals[0] > got.Floor {
			t.Errorf("the residual %g is above the floor %g", got.Residuals[0], got.Floor)
		}
	}
}

func TestTheResidualsOfATinyFactorDoNotUnderflow(t *testing.T) {
	x := testkit.Gaussian(200, 2, 1)
	a := value(openFor(t, kernel.Poly(2, 1, 1), x, gram.Settings{Product: gram.LowRank}))
	got := value(eig.Lanczos(t.Context(), value(gram.Scaled(a, slices.Repeat([]float64{1e-90}, 200))), 2, nil))
	if r := got.Residuals[0] / got.Values[0]; !(r > 0 && r < 1e-14) {
		t.Errorf("the relative residual is %g", r)
	}
}

func TestAFactorRefusesDotProductsThatUnderflow(t *testing.T) {
	x := testkit.Gaussian(3, 5, 1)
	x.Scale(1e-170, x)
	_, err := openFor(t, kernel.Linear().WithVariance(1e300), x, gram.Settings{Product: gram.LowRank})
	if !errors.Is(err, gram.ErrNotConverged) {
		t.Errorf("got %v", err)
	}
}

// With a loose factor, most of the error of a diffusion is that of its row sums.
func TestADiffusionByAFactorIsWithinItsResiduals(t *testing.T) {
	x, k, b := testkit.Gaussian(300, 1, 1), kernel.RBF(0.1), testkit.NewBounds(t)
	s := &gram.EigenSettings{Gram: gram.Settings{Product: gram.LowRank, Accuracy: 1e-3}}
	for _, alpha := range []float64{0, 1} {
		s.Diffusion = &alpha
		got, want := value(gram.Eigen(t.Context(), k, gram.ViewOf(x), 3, s)), diffusionOf(testkit.Gram(k.Eval, x, x), alpha)
		checkPairs(b, &got.Result, want, false)
		// Each row sum is at most N, and may be off by N times the error of an entry.
		if !(slices.Min(got.Residuals) >= got.Form.EntryError) {
			t.Errorf("the residuals %v leave out the error of the sums, which is above %g", got.Residuals, got.Form.EntryError)
		}
	}
	if _, err := gram.Eigen(t.Context(), kernel.NTK(1), gram.ViewOf(x), 1, s); !errors.Is(err, gram.ErrInput) {
		t.Errorf("a kernel that may be negative gave %v", err)
	}
	x.Set(0, 0, 1e3) // a row whose sum is 1, and is taken exactly
	got := value(gram.Eigen(t.Context(), k, gram.ViewOf(x), 3, s))
	if checkPairs(b, &got.Result, diffusionOf(testkit.Gram(k.Eval, x, x), 1), false); !(slices.Max(got.Residuals) < 0.1) {
		t.Errorf("one far point raises the residuals to %v", got.Residuals)
	}
	s.Gram.Accuracy = 0.5
	if _, err := gram.Eigen(t.Context(), kernel.RBF(5), gram.ViewOf(x), 1, s); !errors.Is(err, gram.ErrNotConverged) {
		t.Errorf("a sum with no sure digit gave %v", err)
	}
}

// Narrow Gaussians on a line have a norm so far below their trace that no factor's bound is within the floor.
func TestAutoRefusesAFactorThatWouldRaiseTheFloor(t *testing.T) {
	if testing.Short() {
		t.Skip("the search takes a second")
	}
	const n = 30000
	x := testkit.Build(n, 1, func(i, _ int) float64 { return math.Mod(float64(i)*math.Phi, 1) })
	for tolerance, want := range map[float64]gram.Product{0: gram.LowRank, 1e-16: gram.Direct} {
		a, _, err := gram.Open(t.Context(), kernel.RBF(4000), gram.ViewOf(x), gram.Use{Eigenpairs: 1, Eig: eig.Settings{Tolerance: tolerance}}, &gram.Settings{Threads: 1})
		if err != nil {
			t.Fatal(err)
		}
		if got := gram.FormOf(a); got.Product != want {
			t.Errorf("at the tolerance %g the form is %+v, with a bound of %g", tolerance, got, a.ErrorBound())
		}
		a.Close()
	}
}
