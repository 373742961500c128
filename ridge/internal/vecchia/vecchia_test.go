package vecchia

import (
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

var laplace = kernel.Laplace(1)

func patternOf(t *testing.T, x *mat.Dense, threads int) *Pattern {
	def, _ := form.Kernel(laplace).Def()
	p, err := NewPattern(t.Context(), Points{def, dense.ViewOf(x), dense.On("", threads), 1 << 20}, LeastSize)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestEachPointIsPredictedOnceAndFromEarlierOnes(t *testing.T) {
	for _, n := range []int{1, 32, 33, 64, 65, 257} {
		for _, x := range []*mat.Dense{testkit.Gaussian(n, 2, 1), mat.NewDense(n, 5, nil)} {
			blocks, err := patternOf(t, x, 3).all(t.Context())
			done := make([]bool, n)
			for _, b := range blocks {
				for i, row := range b.rows {
					if own := i >= len(b.rows)-b.own; done[row] == own || slices.Contains(b.rows[:i], row) || i >= LeastSize.Width() {
						t.Fatalf("%d points: row %d is out of place in %v", n, row, b)
					}
					done[row] = true
				}
			}
			if err != nil || slices.Contains(done, false) {
				t.Errorf("%d points: some have no block; error %v", n, err)
			}
		}
	}
}

// Whatever the pattern, tr(GᵀG·A) is the number of rows. With good neighbours GᵀG·A is near I too.
func TestFactorNearlyInvertsTheRemainder(t *testing.T) {
	const n, shift = 120, 1e-3
	x := testkit.Gaussian(n, 2, 1)
	k := testkit.Gram(laplace.Eval, x, x)
	r := Remainder{LT: dense.Rows(k, 0, 1), Shift: shift} // one step of Cholesky's factorisation
	identity := testkit.Build(n, n, func(i, j int) float64 { return float64(1 - min(1, max(i-j, j-i))) })
	ctx := backend.WithProgress(t.Context(), func(_, _ int64) { t.Error("a block reports progress, which then is not serial") })
	for _, every := range []int{n + 1, 3} {
		held, kept := make([]bool, n), 0.0
		for i := range held {
			if held[i] = (i+1)%every == 0; !held[i] {
				kept++
			}
		}
		a := testkit.Build(n, n, func(i, j int) float64 {
			if held[i] || held[j] {
				return 0
			}
			return k.At(i, j) - k.At(0, i)*k.At(0, j) + shift*identity.At(i, j)
		})
		var inverses [2]*mat.Dense
		for i, threads := range []int{1, 4} {
			f, square, err := patternOf(t, x, threads).Factor(ctx, r, held, func(_, _ int64) {})
			if inverses[i] = dense.New(n, n); err != nil || f.Apply(t.Context(), inverses[i], identity) != nil {
				t.Fatal(err)
			}
			testkit.MatrixNear(t, "LᵀGᵀGL", square, testkit.Product(r.LT, testkit.Product(inverses[i], r.LT.T())), 1e-9)
		}
		testkit.MatrixNear(t, "GᵀG on more threads", inverses[1], inverses[0], 0)
		near := testkit.Product(inverses[0], a)
		testkit.Near(t, "trace", mat.Trace(near), kept, 1e-9)
		// The mean of (λ − 1)² over the eigenvalues.
		if spread := mat.Trace(testkit.Product(near, near))/kept - 1; !(spread < 0.03) {
			t.Errorf("the eigenvalues of GᵀG·A spread by %g", math.Sqrt(spread))
		}
		for _, i := range num.Range(0, n) {
			if held[i] && mat.Norm(inverses[0].RowView(i), 2) != 0 {
				t.Errorf("the held row %d is not zero", i)
			}
		}
	}
}

// On a line this kernel is Markov's: the two points beside a point screen it from all others. At
// a distance h they leave a variance of tanh h, and in the finest level h is the spacing.
func TestGainOfAMarkovProcess(t *testing.T) {
	const n, h, shift = 256, 0.1, 1e-12
	x := testkit.Build(n, 1, func(i, _ int) float64 { return h * float64(i) })
	gain, err := patternOf(t, x, 2).Gain(t.Context(), Remainder{LT: dense.New(1, n), Shift: shift})
	// The order within a leaf is not quite that of the line, so some points have farther neighbours.
	if want := -math.Log(math.Tanh(h)); err != nil || !(math.Abs(gain.All-want) < 0.5 && gain.Far < 0.01) {
		t.Errorf("gain %+v, want about %g; error %v", gain, want, err)
	}
	testkit.Near(t, "clump", gain.Clump, 1, 1e-12)
}
