package ridge_test

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func TestOneRow(t *testing.T) {
	x := testkit.Points([]float64{3, 4})
	for _, method := range []ridge.Method{ridge.Auto, ridge.CG, ridge.Primal} {
		got := fit(t, "linear", x, testkit.Column(13), ridge.Settings{Method: method}, 1)
		testkit.Near(t, method.String(), predict(t, got.Model, x).At(0, 0), 12.5, 1e-13)
	}
}

func TestRidgeBelowRoundingOfALowRankKernel(t *testing.T) {
	x, at := testkit.Wave(100, 2), testkit.Points([]float64{1e4, 1e4})
	x.Scale(1e4, x)
	for offset, want := range []float64{3, 3.1236426084935} {
		y := valuesAt(x, func(_ int, x []float64) float64 { return (x[0]+2*x[1])/1e4 + float64(offset) })
		testkit.Near(t, "primal", predict(t, fit(t, "linear", x, y, ridge.Settings{}, 1e-10).Model, at).At(0, 0), want, 1e-12)
		for _, method := range dualMethods {
			if got, err := tryFit(t, "linear", x, y, ridge.Settings{Method: method}, 1e-10); err != nil {
				wantError(t, err, ridge.ErrNotConverged, "larger ridge")
			} else {
				testkit.Near(t, method.String(), predict(t, got.Model, at).At(0, 0), want, 1e-6)
			}
		}
	}
}

func TestTinyRidgeWithSmoothTargets(t *testing.T) {
	x := testkit.Grid()
	y := valuesAt(x, func(_ int, x []float64) float64 { return math.Sin(2 * math.Pi * x[0]) })
	for r, want := range map[float64]float64{1e-6: 1.000886378, 1e-10: 1.000005911} {
		for _, method := range dualMethods {
			got := fit(t, "rbf", x, y, ridge.Settings{Method: method}, r)
			testkit.Near(t, method.String(), predict(t, got.Model, testkit.Column(0.25)).At(0, 0), want, 1e-6)
		}
	}
}

func TestHopelessSystemReportsItsTrueResidual(t *testing.T) {
	x := testkit.Grid()
	y := valuesAt(x, func(i int, _ []float64) float64 { return float64(1 - 2*(i%2)) })
	for _, method := range dualMethods {
		got, err := tryFit(t, "rbf", x, y, ridge.Settings{Method: method, MaxIterations: 100}, 1e-14)
		wantError(t, err, ridge.ErrNotConverged, "larger ridge")
		var r mat.Dense
		r.Sub(y, product(plainGram(kernel.MustParse("rbf"), x, x, 1e-14), got.Model.Coefficients))
		// Rounding is a good part of this residual, so two sums agree only in size.
		if ratio := got.Residual / (mat.Norm(&r, 2) / mat.Norm(y, 2)); got.Converged || got.Model.Converged || !(ratio > 0.1 && ratio < 10) {
			t.Errorf("%v: converged %v, residual %g, which is %g times the true one", method, got.Converged, got.Residual, ratio)
		}
	}
	got := fit(t, "rbf", x, y, ridge.Settings{}, 1e-14, 1e-2)
	if got.Model.Ridge != 1e-2 || got.Trials[0].Converged {
		t.Errorf("chose %g from %+v", got.Model.Ridge, got.Trials)
	}
}

func TestFloat32DoesNotHideItsRounding(t *testing.T) {
	for _, method := range dualMethods {
		s := &ridge.Settings{Ridges: []float64{3e-6}, Method: method, MaxIterations: 50}
		_, err := ridge.Fit(t.Context(), kernel.MustParse("rbf"), single(testkit.Grid()), ridge.Targets{Values: testkit.Gaussian(200, 1, 1)}, s)
		wantError(t, err, ridge.ErrNotConverged, "f64")
	}
}

func TestFloat32AtTheEdgeOfAKernelsDomain(t *testing.T) {
	_, err := ridge.Fit(t.Context(), kernel.MustParse("poly:degree=1.5"), single(testkit.Circle(20)), ridge.Targets{Values: testkit.Gaussian(20, 1, 1)}, nil)
	if err != nil {
		t.Error(err)
	}
}

func TestSuccessOnTheLastAllowedStep(t *testing.T) {
	x, y := testkit.Column(1, 1), testkit.Column(1, 0)
	for _, s := range []ridge.Settings{{}, {Method: ridge.Cholesky}, {Method: ridge.CG, Rank: -1, MaxIterations: 2}} {
		testkit.Near(t, s.Method.String(), predict(t, fit(t, "linear", x, y, s, 1).Model, testkit.Column(1)).At(0, 0), 1.0/3, 1e-15)
	}
	got, err := tryFit(t, "linear", x, y, ridge.Settings{Method: ridge.CG, Rank: -1, MaxIterations: 1}, 1)
	wantError(t, err, ridge.ErrNotConverged, "after 1 iterations")
	testkit.Near(t, "residual after one step", got.Residual, 0.5, 1e-15)
}

func TestIndefiniteSystem(t *testing.T) {
	x := testkit.Circle(64)
	y := valuesAt(x, func(_ int, x []float64) float64 { return x[0]*x[0] - x[1]*x[1] })
	for _, method := range dualMethods {
		if got, err := tryFit(t, "tanh", x, y, ridge.Settings{Method: method}, 0.1); err != nil {
			wantError(t, err, ridge.ErrNotConverged, "indefinite")
		} else {
			testkit.Near(t, method.String(), predict(t, got.Model, testkit.Points([]float64{1, 0})).At(0, 0), 1.0228303199785, 1e-9)
		}
		// A ridge above the most negative eigenvalue, −4.48, makes it definite.
		noisy := testkit.Gaussian(64, 1, 1)
		got := fit(t, "tanh", x, noisy, ridge.Settings{Method: method}, 5)
		testkit.MatrixNear(t, "α", got.Model.Coefficients, plainSolve(t, kernel.MustParse("tanh"), x, noisy, 5), 1e-10)
		_, err := tryFit(t, "tanh", x, noisy, ridge.Settings{Method: method}, 4)
		wantError(t, err, ridge.ErrNotConverged, "indefinite")
	}
}

func TestSingularSystem(t *testing.T) {
	for _, method := range []ridge.Method{ridge.Cholesky, ridge.CG, ridge.Primal} {
		got, err := tryFit(t, "linear", testkit.Column(1, 1), testkit.Column(1, 0), ridge.Settings{Method: method}, 0)
		wantError(t, err, ridge.ErrNotConverged, "larger ridge")
		if !(got.Residual >= math.Sqrt(0.5)-1e-9) {
			t.Errorf("%v: residual %g is below the least possible", method, got.Residual)
		}
	}
	_, err := tryFit(t, "linear", mat.NewDense(3, 2, nil), testkit.Column(1, 2, 3), ridge.Settings{}, 0)
	wantError(t, err, ridge.ErrNotConverged, "singular")
}

func TestDependentAndExtremeTargets(t *testing.T) {
	const n = 150
	k, x, base := kernel.MustParse("laplace"), testkit.Wave(n, 4), testkit.Gaussian(n, 3, 1)
	scales := []float64{1, 1, 0, 1e-200, 1e200, 1, 1}
	unscaled := testkit.Build(n, len(scales), func(i, j int) float64 {
		a, b, c := base.At(i, 0), base.At(i, 1), base.At(i, 2)
		return []float64{a, a, 0, b, c, a + 1e-7*b, a + 1e-10*c}[j]
	})
	y := product(unscaled, mat.NewDiagDense(len(scales), scales))
	want := plainSolve(t, k, x, unscaled, 0.01)
	for _, method := range dualMethods {
		alpha := fit(t, "laplace", x, y, ridge.Settings{Method: method}, 0.01).Model.Coefficients
		alpha.Apply(func(_, j int, v float64) float64 { return v / max(scales[j], 1e-300) }, alpha)
		testkit.MatrixNear(t, method.String(), alpha, want, 1e-8)

		wide := testkit.Gaussian(5, 12, 2)
		got := fit(t, "laplace", testkit.Wave(5, 4), wide, ridge.Settings{Method: method}, 0.01)
		testkit.MatrixNear(t, "more targets than rows", got.Model.Coefficients, plainSolve(t, k, testkit.Wave(5, 4), wide, 0.01), 1e-10)
	}
}

// exactFitted returns K(K + r·I)⁻¹y for the kernel (1 + t)^degree, in rational
// arithmetic.
func exactFitted(x *mat.Dense, y []float64, degree int, r float64) []float64 {
	n := len(y)
	rat := func(v float64) *big.Rat { return new(big.Rat).SetFloat64(v) }
	a := make([][]*big.Rat, n)
	for i := range a {
		for j := range n {
			base, entry := rat(1), rat(1)
			for c, v := range x.RawRowView(i) {
				base.Add(base, new(big.Rat).Mul(rat(v), rat(x.At(j, c))))
			}
			for range degree {
				entry.Mul(entry, base)
			}
			a[i] = append(a[i], entry)
		}
		a[i][i].Add(a[i][i], rat(r))
		a[i] = append(a[i], rat(y[i]))
	}
	for p := range n {
		for i := range n {
			ratio := new(big.Rat).Quo(a[i][p], a[p][p])
			for j := p; i != p && j <= n; j++ {
				a[i][j].Sub(a[i][j], new(big.Rat).Mul(ratio, a[p][j]))
			}
		}
	}
	fitted := make([]float64, n)
	for i := range fitted {
		alpha, _ := new(big.Rat).Quo(a[i][n], a[i][i]).Float64()
		fitted[i] = y[i] - r*alpha
	}
	return fitted
}

func TestPrimalWithNearlyCollinearFeatures(t *testing.T) {
	solved := 0
	for _, start := range []float64{0, 100, 2000, 1e5} {
		for degree, spec := range map[int]string{2: "poly:degree=2", 3: "poly:degree=3", 5: "poly:degree=5"} {
			x, y := testkit.Build(12, 1, func(i, _ int) float64 { return start + float64(i) }), testkit.Gaussian(12, 1, 1)
			got, err := tryFit(t, spec, x, y, ridge.Settings{}, 0x1p-20)
			if err != nil {
				wantError(t, err, ridge.ErrNotConverged, "larger ridge")
				continue
			}
			solved++
			want := exactFitted(x, y.RawMatrix().Data, degree, 0x1p-20)
			testkit.AllNear(t, spec, predict(t, got.Model, x).RawMatrix().Data, want, 1e-5)
		}
	}
	if solved < 6 {
		t.Errorf("only %d of 12 were solved", solved)
	}
}

func TestConjugateGradientsMatchCholeskyOnRandomProblems(t *testing.T) {
	cases := 100
	if testing.Short() {
		cases = 6
	} else if os.Getenv("KGPU_LONG") != "" {
		cases = 3000
	}
	specs := []string{"rbf", "rbf:gamma=0.01", "rbf:gamma=30", "laplace", "ntk", "linear", "poly", "exp:gamma=0.5", "matern:nu=2.5", "arccos:order=0"}
	for seed := range uint64(cases) {
		random := rand.New(rand.NewPCG(seed, 0))
		n, spec, r := 1+random.IntN(250), specs[random.IntN(len(specs))], math.Pow(10, 2-6*random.Float64())
		x, y := testkit.Gaussian(n, 1+random.IntN(6), seed), testkit.Gaussian(n, 1+random.IntN(9), seed+1)
		for range random.IntN(n) / 2 {
			x.SetRow(random.IntN(n), x.RawRowView(random.IntN(n)))
		}
		got := fit(t, spec, x, y, ridge.Settings{Method: ridge.CG, Seed: seed}, r)
		want := fit(t, spec, x, y, ridge.Settings{Method: ridge.Cholesky}, r)
		bound := 100 * (got.Residual + want.Residual + 1e-15) * mat.Norm(y, 2)
		testkit.MatrixNear(t, spec, predict(t, got.Model, x), predict(t, want.Model, x), bound)
	}
}

func TestPreconditionerCutsIterations(t *testing.T) {
	if testing.Short() {
		t.Skip("takes hundreds of passes, too many for -short")
	}
	x, y := testkit.Gaussian(400, 3, 1), testkit.Gaussian(400, 1, 2)
	with := fit(t, "rbf:gamma=0.3", x, y, ridge.Settings{Method: ridge.CG}, 0.01)
	without := fit(t, "rbf:gamma=0.3", x, y, ridge.Settings{Method: ridge.CG, Rank: -1}, 0.01)
	if 8*with.Iterations > without.Iterations {
		t.Errorf("%d iterations with it, %d without", with.Iterations, without.Iterations)
	}
}

func TestVarianceInBatchesAndAtTrainingPoints(t *testing.T) {
	x, at := testkit.Column(0, 1, 2), testkit.Build(401, 1, func(i, _ int) float64 { return float64(i) / 100 })
	m := fit(t, "laplace", x, testkit.Column(1, 2, 3), ridge.Settings{}, 0).Model
	// Without noise this is the Ornstein–Uhlenbeck process, pinned at 0, 1 and 2.
	want := valuesAt(at, func(_ int, x []float64) float64 {
		if x[0] > 2 {
			return 1 - math.Exp(-2*(x[0]-2))
		}
		s := math.Mod(x[0], 1)
		return 2 * math.Sinh(s) * math.Sinh(1-s) / math.Sinh(1)
	})
	for _, s := range []ridge.Settings{{}, {Method: ridge.CG, Memory: 100 << 10}} {
		got, err := m.Variance(t.Context(), gram.ViewOf(at), &s)
		if err != nil {
			t.Fatal(err)
		}
		testkit.AllNear(t, "variance", got, want.RawMatrix().Data, 1e-12)
		if lowest := mat.Min(testkit.Column(got...)); lowest < 0 {
			t.Errorf("a variance is %g", lowest)
		}
	}
}

func TestPrimalResidualCoversItsErrorFarFromTheOrigin(t *testing.T) {
	for _, c := range []struct {
		degree int
		offset float64
	}{{1, 1e15}, {2, 1e7}, {2, 1e8}, {2, 1e3}} {
		for seed := range uint64(20) {
			x, y := testkit.Gaussian(8, 2, seed), testkit.Gaussian(8, 1, 100+seed)
			x.Apply(func(_, _ int, v float64) float64 { return v + c.offset }, x)
			got, err := tryFit(t, fmt.Sprint("poly:degree=", c.degree), x, y, ridge.Settings{}, 0x1p-30)
			if err != nil {
				wantError(t, err, ridge.ErrNotConverged, "larger ridge")
			}
			want := exactFitted(x, y.RawMatrix().Data, c.degree, 0x1p-30)
			miss := floats.Distance(predict(t, got.Model, x).RawMatrix().Data, want, 2) / mat.Norm(y, 2)
			if !(miss <= 10*got.Residual+1e-9) {
				t.Errorf("%+v, seed %d: off by %.1e, with residual %.1e and error %v", c, seed, miss, got.Residual, err)
			}
		}
	}
}

func TestRKHSNormIsRightOrWithheld(t *testing.T) {
	x, y := testkit.Gaussian(150, 3, 1), testkit.Gaussian(150, 1, 2)
	for _, r := range []float64{1, 1e-3, 1e-5, 1e-6} {
		want := fit(t, "linear", x, y, ridge.Settings{Method: ridge.Primal}, r).RKHSNorm
		for _, method := range dualMethods {
			got := fit(t, "linear", x, y, ridge.Settings{Method: method}, r)
			if withheld := strings.Contains(fmt.Sprint(got.Notes), "RKHS norm"); !withheld || r >= 1e-3 {
				testkit.Near(t, fmt.Sprint(method, " with ridge ", r), got.RKHSNorm, want, 1e-3*want)
			} else if !math.IsNaN(got.RKHSNorm) {
				t.Errorf("%v, ridge %g: the norm is %g beside the notes %q", method, r, got.RKHSNorm, got.Notes)
			}
		}
	}
}

func TestRKHSNormAtAnyScale(t *testing.T) {
	x, y := testkit.Gaussian(20, 2, 1), testkit.Gaussian(20, 2, 2)
	want := fit(t, "poly", x, y, ridge.Settings{}, 0.1).RKHSNorm
	for _, method := range []ridge.Method{ridge.Cholesky, ridge.CG, ridge.Primal} {
		for _, scale := range []float64{0, 1e-200, 1e200} {
			var scaled mat.Dense
			scaled.Scale(scale, y)
			got := fit(t, "poly", x, &scaled, ridge.Settings{Method: method}, 0.1)
			testkit.Near(t, method.String(), got.RKHSNorm, scale*want, 1e-9*scale)
		}
	}
}
