package ridge_test

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func pick[V any](random *rand.Rand, among ...V) V { return among[random.IntN(len(among))] }

// noisyWave returns a smooth function of the points, with that much noise.
func noisyWave(x *mat.Dense, noise float64) *mat.Dense {
	z := testkit.Gaussian(x.RawMatrix().Rows, 1, 9)
	return valuesAt(x, func(i int, x []float64) float64 { return 1 + math.Sin(x[0]) + noise*z.At(i, 0) })
}

// residualOf returns ‖y − (K + r·I)α‖/‖y‖.
func residualOf(k *mat.Dense, r float64, alpha, y *mat.Dense) float64 {
	left := testkit.Product(k, alpha)
	left.Apply(func(i, j int, fitted float64) float64 { return y.At(i, j) - fitted - r*alpha.At(i, j) }, left)
	return mat.Norm(left, 2) / mat.Norm(y, 2)
}

// denseProcess is a Gaussian process by gonum's Cholesky.
type denseProcess struct {
	k      kernel.Kernel
	x      *mat.Dense
	factor mat.Cholesky
}

func newDenseProcess(k kernel.Kernel, x *mat.Dense, r float64) *denseProcess {
	p := &denseProcess{k: k, x: x}
	if !p.factor.Factorize(dense.Upper(dense.ViewOf(plainGram(k, x, x, r)))) {
		return nil
	}
	return p
}

func (p *denseProcess) solve(b mat.Matrix) *mat.Dense {
	var z mat.Dense
	_ = p.factor.SolveTo(&z, b) // which only warns of the condition
	return &z
}

func (p *denseProcess) likelihood(y *mat.Dense) float64 {
	return -(mat.Dot(y.ColView(0), p.solve(y).ColView(0)) + p.factor.LogDet() + float64(y.RawMatrix().Rows)*math.Log(2*math.Pi)) / 2
}

func (p *denseProcess) variance(at []float64) float64 {
	b := testkit.Gram(p.k.Eval, p.x, testkit.Points(at))
	return p.k.Eval(at, at) - mat.Dot(b.ColView(0), p.solve(b).ColView(0))
}

// fitIn fits in either precision. The points must be exact in both.
func fitIn(t *testing.T, narrow bool, k kernel.Kernel, x, y *mat.Dense, s *ridge.Settings) (*ridge.Result[float64], error) {
	if !narrow {
		return ridge.Fit(t.Context(), k, gram.ViewOf(x), ridge.Targets{Values: y}, s)
	}
	r, err := ridge.Fit(t.Context(), k, single(x), ridge.Targets{Values: y}, s)
	if r == nil {
		return nil, err
	}
	m := &ridge.Model[float64]{Kernel: k, Points: gram.ViewOf(x), Coefficients: r.Model.Coefficients, Ridge: r.Model.Ridge}
	return &ridge.Result[float64]{Model: m, Form: r.Form, Residual: r.Residual, RKHSNorm: r.RKHSNorm, LogMarginalLikelihood: r.LogMarginalLikelihood}, err
}

func checkLowRankFits(t *testing.T, trials int, sizes ...int) {
	b := testkit.NewBounds(t)
	for seed := range uint64(trials) {
		random, cloud := rand.New(rand.NewPCG(seed, 0)), testkit.Clouds[int(seed)%len(testkit.Clouds)]
		n, dimensions, narrow := pick(random, sizes...), pick(random, 1, 1, 2), random.IntN(6) == 0
		x := cloud.Points(n+6, dimensions, pick(random, dimensions, 6), seed)
		if narrow {
			x = dense.Of(num.Convert[float32](dense.ViewOf(x)))
		}
		specs := []string{"rbf:gamma=0.1", "rbf:gamma=2,variance=50", "rq:alpha=2,lengthscale=3"}
		if floats.Norm(x.RawMatrix().Data, math.Inf(1)) < 10 {
			specs = append(specs, "exp:gamma=0.1", "poly:degree=2", "linear")
		}
		x, at := mat.DenseCopyOf(dense.Rows(x, 6, n+6)), dense.Rows(x, 0, 6)
		k, r, y := kernel.MustParse(pick(random, specs...)), pick(random, 10, 0.1, 1e-3, 1e-6), noisyWave(x, pick(random, 0, 0.3))
		s := &ridge.Settings{Ridges: []float64{r}, Method: ridge.CG, Product: gram.LowRank, Tolerance: pick(random, 0, 0, 1e-9, 1e-2), Accuracy: pick(random, 0, 0, 1e-4)}
		b.Case = fmt.Sprintf("seed %d (%v, %s, N = %d, f32 %v, ridge %g, tolerance %g, accuracy %g)", seed, k, cloud.Name, n, narrow, r, s.Tolerance, s.Accuracy)
		result, err := fitIn(t, narrow, k, x, y, s)
		if err != nil && !errors.Is(err, ridge.ErrNotConverged) || result != nil && result.Form.Product != gram.LowRank {
			t.Errorf("%s: got %+v and %v", b.Case, result, err)
		}
		if result == nil {
			continue
		}
		plain, alpha := plainGram(k, x, x, 0), result.Model.Coefficients
		b.Check("a residual", residualOf(plain, r, alpha, y), result.Residual+4*num.Roundoff64)
		p := newDenseProcess(k, x, r)
		if err != nil || p == nil {
			continue
		}
		if got := result.RKHSNorm; !math.IsNaN(got) {
			b.Check("an RKHS norm", got-math.Sqrt(mat.Dot(alpha.ColView(0), testkit.Product(plain, alpha).ColView(0))), 1e-3*got)
		}
		if got := result.LogMarginalLikelihood; !math.IsNaN(got) {
			b.Check("a likelihood", got-p.likelihood(y), 1e-4*max(math.Abs(got), float64(n)))
		}
		if f, err := result.Model.Predict(t.Context(), gram.ViewOf(at), &gram.Settings{Product: gram.LowRank, Accuracy: pick(random, 0, 1e-2)}); err == nil {
			want, usual := testkit.Product(plainGram(k, at, x, 0), alpha), mat.Norm(y, 2)/math.Sqrt(float64(n))
			for i := range 6 {
				b.Check("a prediction", f.At(i, 0)-want.At(i, 0), 1e-3*max(math.Abs(want.At(i, 0)), usual))
			}
		} else if !errors.Is(err, ridge.ErrNotConverged) {
			t.Errorf("%s: %v", b.Case, err)
		}
		variances, err := result.Model.Variance(t.Context(), gram.ViewOf(at), s)
		if err != nil && !errors.Is(err, ridge.ErrNotConverged) {
			t.Errorf("%s: %v", b.Case, err)
		}
		for i, got := range variances {
			b.Check("a variance", got-p.variance(at.RawRowView(i)), 0.05*got)
		}
	}
	for _, kind := range []string{"a residual", "an RKHS norm", "a likelihood", "a prediction", "a variance"} {
		b.Require(kind, trials/3)
	}
}

func TestLowRankFitsAreWithinTheirBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("the dense answers are too slow for -short")
	}
	checkLowRankFits(t, 66, 1, 2, 9, 60, 150)
}

func TestLongLowRankFitsAreWithinTheirBounds(t *testing.T) {
	testkit.Long(t)
	t.Run("small", func(t *testing.T) { checkLowRankFits(t, 1500, 1, 2, 9, 60, 150) })
	t.Run("sampled", func(t *testing.T) { checkLowRankFits(t, 22, 800) })
}

func TestAFactorScoresRidgesAsTheDirectProductDoes(t *testing.T) {
	x := testkit.Gaussian(300, 1, 1)
	y, ridges := noisyWave(x, 0.3), []float64{100, 0.01, 1}
	for _, spec := range []string{"rbf", "poly"} {
		want := fit(t, spec, x, y, ridge.Settings{Method: ridge.Cholesky}, ridges...)
		got := fit(t, spec, x, y, ridge.Settings{Method: ridge.CG, Product: gram.LowRank}, ridges...)
		for i, trial := range got.Trials {
			testkit.Near(t, "RMSE", trial.RMSE, want.Trials[i].RMSE, 1e-8)
		}
		testkit.Near(t, "likelihood", got.LogMarginalLikelihood, newDenseProcess(kernel.MustParse(spec), x, got.Model.Ridge).likelihood(y), 1e-6)
		if got.Model.Ridge != want.Model.Ridge || len(got.Trials) != 3 || got.Iterations > 3*4 {
			t.Errorf("%s: got %+v", spec, got)
		}
	}
}

func TestSolveTakesAFactorAsItsOwnPreconditioner(t *testing.T) {
	const r = 0.1
	x, k, bounds := testkit.Gaussian(200, 1, 1), kernel.RBF(1), testkit.NewBounds(t)
	b, plain := noisyWave(x, 1), plainGram(k, x, x, 0)
	for _, accuracy := range []float64{0, 1e-3} {
		a, _, err := gram.Open(t.Context(), k, gram.ViewOf(x), gram.Use{}, &gram.Settings{Product: gram.LowRank, Accuracy: accuracy})
		if err != nil {
			t.Fatal(err)
		}
		s, err := ridge.Solve(t.Context(), a, r, b, nil)
		if accuracy > 0 {
			wantError(t, err, ridge.ErrNotConverged, "too approximate")
		} else if err != nil {
			t.Fatal(err)
		}
		if bounds.Check("a residual", residualOf(plain, r, s.X, b), s.Residual); s.Method != ridge.CG || s.Iterations > 3 {
			t.Errorf("solved by %v in %d steps", s.Method, s.Iterations)
		}
		// Cholesky reads exact entries, from an operator that is still open.
		if s, err = ridge.Solve(t.Context(), a, r, b, &ridge.Settings{Method: ridge.Cholesky}); err != nil {
			t.Fatal(err)
		}
		testkit.Near(t, "the residual after Cholesky", residualOf(plain, r, s.X, b), 0, 1e-12)
		a.Close()
	}
}

// plainGo returns settings under which a factor is the quicker at a small N, on any machine.
func plainGo(t *testing.T) ridge.Settings {
	if testing.Short() {
		t.Skip("plain Go is too slow for -short")
	}
	cpu, err := device.Open("cpu:go")
	if err != nil {
		t.Fatal(err)
	}
	return ridge.Settings{Device: cpu, Threads: 1}
}

// As the ridge falls, the factor first leaves the residual in doubt, then must be applied by rows, and then is no use.
func TestAutoGivesAllThatTheDirectProductDoes(t *testing.T) {
	x, k, b := testkit.Clouds[0].Points(800, 1, 1, 1), kernel.RBF(1), testkit.NewBounds(t)
	y, plain := noisyWave(x, 0.01), plainGram(k, x, x, 0)
	for r, product := range map[float64]gram.Product{1e-3: gram.LowRank, 1e-8: gram.LowRank, 4e-10: gram.Direct} {
		b.Case = fmt.Sprint("ridge ", r)
		want, got := fit(t, "rbf", x, y, ridge.Settings{Product: gram.Direct}, r), fit(t, "rbf", x, y, plainGo(t), r)
		if got.Form.Product != product || got.Iterations > 8 || math.IsNaN(got.RKHSNorm) != math.IsNaN(want.RKHSNorm) || math.IsNaN(got.LogMarginalLikelihood) != math.IsNaN(want.LogMarginalLikelihood) {
			t.Errorf("%s: got %+v, want %+v by the %v product", b.Case, got, want, product)
		}
		b.Check("a residual", residualOf(plain, r, got.Model.Coefficients, y), 4*got.Residual)
		b.Check("a residual beside the direct product's", got.Residual, max(1e-12, 8*want.Residual))
	}
}

func TestAVarianceThatAFactorCannotGiveComesFromTheDirectProduct(t *testing.T) {
	const r = 1e-8
	x, k, s := testkit.Clouds[0].Points(800, 1, 1, 1), kernel.RBF(1), plainGo(t)
	m, at := fit(t, "rbf", x, noisyWave(x, 0), ridge.Settings{Product: gram.Direct}, r).Model, testkit.Column(0.3, 3)
	got, err := m.Variance(t.Context(), gram.ViewOf(at), &s)
	if err != nil {
		t.Fatal(err)
	}
	p := newDenseProcess(k, x, r)
	for i, variance := range got {
		testkit.Near(t, "variance", variance, p.variance(at.RawRowView(i)), 0.05*variance)
	}
	s.Product, m.Ridge = gram.LowRank, 1e-12
	_, err = m.Variance(t.Context(), gram.ViewOf(at), &s)
	wantError(t, err, ridge.ErrNotConverged, "use the direct product")
}

func TestAFactorNeedsARidge(t *testing.T) {
	x, s := testkit.Column(0, 1, 2), ridge.Settings{Product: gram.LowRank}
	_, err := tryFit(t, "rbf", x, x, s, 0)
	wantError(t, err, ridge.ErrNotConverged, "a ridge above 0")
	_, err = fit(t, "rbf", x, x, ridge.Settings{}, 0).Model.Variance(t.Context(), gram.ViewOf(x), &s)
	wantError(t, err, ridge.ErrNotConverged, "a ridge above 0")
}

// Woodbury's identity, with a factor that is applied through its pivots, loses all digits at such a ridge.
func TestAFactorPreconditionsATinyRidge(t *testing.T) {
	const n, r = 500, 1e-8
	x, s := testkit.Clouds[0].Points(n, 1, 1, 1), ridge.Settings{Product: gram.LowRank, MaxIterations: 4}
	y := noisyWave(x, 1e-4)
	got := fit(t, "rbf", x, y, s, r)
	testkit.Near(t, "likelihood", got.LogMarginalLikelihood, newDenseProcess(kernel.RBF(1), x, r).likelihood(y), 1e-4*n)
}

// The residual of conjugate gradients is orthogonal to α, so their product does not show what it does to yᵀα.
func TestALooseToleranceLeavesNoWrongLikelihood(t *testing.T) {
	const n, r = 150, 1e-7
	x := testkit.Clouds[0].Points(n, 1, 1, 1)
	y := noisyWave(x, 0)
	y.Scale(10, y)
	want := newDenseProcess(kernel.RBF(1), x, r).likelihood(y)
	for _, tolerance := range []float64{1e-1, 1e-3, 1e-6} {
		got := fit(t, "rbf", x, y, ridge.Settings{Product: gram.LowRank, Tolerance: tolerance, Accuracy: 1e-12}, r)
		if !math.IsNaN(got.LogMarginalLikelihood) || tolerance == 1e-6 || !strings.Contains(fmt.Sprint(got.Notes), "smaller tolerance") {
			testkit.Near(t, "likelihood", got.LogMarginalLikelihood, want, 1e-4*math.Abs(want))
		}
	}
}

// The bound on a factor's error times ‖α‖² is here far above the square of the norm.
func TestAFactorMeasuresTheErrorOfAnRKHSNormThatItCannotBound(t *testing.T) {
	const r = 1e-5
	x := testkit.Clouds[0].Points(1200, 1, 1, 1)
	y := noisyWave(x, 1)
	want, got := fit(t, "rbf", x, y, ridge.Settings{Product: gram.Direct}, r), fit(t, "rbf", x, y, ridge.Settings{Product: gram.LowRank}, r)
	if hidden := got.Form.EntryError * num.Square(mat.Norm(got.Model.Coefficients, 2)); !(1200*hidden > 0.01*want.RKHSNorm*want.RKHSNorm) {
		t.Fatalf("the bound would do: it hides %g", hidden)
	}
	testkit.Near(t, "RKHS norm", got.RKHSNorm, want.RKHSNorm, 1e-3*want.RKHSNorm)
}

func TestAutoLeavesAFactorThatDoesNotConverge(t *testing.T) {
	x, s := testkit.Clouds[0].Points(1500, 1, 1, 1), plainGo(t)
	y := noisyWave(x, 1e-3)
	s.Method = ridge.CG
	if got := fit(t, "rbf", x, y, s, 1e-7); got.Form.Product != gram.LowRank {
		t.Errorf("at the usual tolerance the form is %+v", got.Form)
	}
	s.Tolerance = 1e-13 // which rounding allows only the larger ridge
	if got := fit(t, "rbf", x, y, s, 1e-7, 100); got.Form.Product != gram.Direct || got.Trials[0].Converged {
		t.Errorf("with a trial that fails, got %+v", got)
	}
	s.MaxIterations, s.Tolerance = 1, 1e-11
	if got, err := tryFit(t, "rbf", x, y, s, 1e-3); err == nil || got.Form.Product != gram.LowRank {
		t.Errorf("one step gave %+v and %v", got, err)
	}
}

// The model's terms cancel to a millionth, which is far below the accuracy that is asked for.
func TestPredictionsThatALooseFactorSpoilsAreDoneAgain(t *testing.T) {
	x, k := testkit.Gaussian(200, 1, 1), kernel.RBF(1)
	m, at := fit(t, "rbf", x, noisyWave(x, 1), ridge.Settings{}, 1e-6).Model, testkit.Gaussian(30, 1, 2)
	f, err := m.Predict(t.Context(), gram.ViewOf(at), &gram.Settings{Product: gram.LowRank, Accuracy: 1e-2})
	if err != nil {
		t.Fatal(err)
	}
	testkit.MatrixNear(t, "f", f, testkit.Product(plainGram(k, at, x, 0), m.Coefficients), 1e-3)
	m = fit(t, "rbf", x, noisyWave(x, 1), ridge.Settings{Tolerance: 0.1}, 1e-11).Model
	_, err = m.Predict(t.Context(), gram.ViewOf(at), &gram.Settings{Product: gram.LowRank})
	wantError(t, err, ridge.ErrNotConverged, "use the direct product")
}

func TestAnExactFactorFitsDependentFeatures(t *testing.T) {
	const r = 0.01
	free := testkit.Gaussian(90, 1, 1)
	x := testkit.Build(90, 4, func(i, j int) float64 { return []float64{free.At(i, 0), -2 * free.At(i, 0), 1, 0}[j] })
	y, at := noisyWave(x, 0.1), testkit.Gaussian(5, 4, 2)
	for _, spec := range []string{"linear", "poly:degree=2"} {
		k := kernel.MustParse(spec)
		p := newDenseProcess(k, x, r)
		for _, method := range []ridge.Method{ridge.Auto, ridge.CG} {
			result := fit(t, spec, x, y, ridge.Settings{Method: method, Product: gram.LowRank}, r)
			f, err := result.Model.Predict(t.Context(), gram.ViewOf(at), &gram.Settings{Product: gram.LowRank})
			if err != nil || result.Form.Product != gram.LowRank || result.Form.EntryError != 0 {
				t.Fatalf("%s by %v: got %+v and %v", spec, method, result.Form, err)
			}
			testkit.MatrixNear(t, spec, f, product(plainGram(k, at, x, 0), p.solve(y)), 1e-8)
			testkit.Near(t, "likelihood", result.LogMarginalLikelihood, p.likelihood(y), 1e-6)
		}
	}
}

func TestACheckpointOfOneProductServesTheOther(t *testing.T) {
	const r = 0.1
	x, b := testkit.Gaussian(200, 1, 1), testkit.NewBounds(t)
	y, plain, path := noisyWave(x, 0.3), plainGram(kernel.RBF(1), x, x, 0), filepath.Join(t.TempDir(), "state.npz")
	loose := ridge.Settings{Product: gram.Direct, Method: ridge.CG, Rank: -1, Tolerance: 0.1}
	for _, s := range []ridge.Settings{loose, {Product: gram.LowRank}, {Product: gram.Direct}} {
		s.Checkpoint = path
		result, err := tryFit(t, "rbf", x, y, s, r)
		if err != nil {
			t.Fatalf("%v: %v", s.Product, err)
		}
		b.Check("a residual", residualOf(plain, r, result.Model.Coefficients, y), max(s.Tolerance, 1e-11))
	}
}

func TestAFitSaysWhyItHasNoFactor(t *testing.T) {
	x := testkit.Gaussian(100, 1, 1)
	y := noisyWave(x, 0)
	for words, s := range map[string]ridge.Settings{
		"use the cg solver":     {Method: ridge.Cholesky, Product: gram.LowRank},
		"has no direct product": {Method: ridge.Primal, Product: gram.Direct},
		"proved positive":       {Product: gram.LowRank},
		"between 0 and 1":       {Accuracy: math.NaN()},
		"unknown product":       {Product: 3},
	} {
		_, err := tryFit(t, "tanh", x, y, s, 1)
		wantError(t, err, ridge.ErrInput, words)
	}
	if _, err := tryFit(t, "rbf", x, y, ridge.Settings{Product: gram.LowRank, Rank: 5}, 1); !errors.Is(err, ridge.ErrNotConverged) || !strings.Contains(err.Error(), "only 5") {
		t.Errorf("with too low a limit on the rank, got %v", err)
	}
}

// With zero targets the likelihood is all determinant, and no residual shows the factor's error.
func TestALooseToleranceKeepsTheDeterminant(t *testing.T) {
	const n, r = 50, 1.0
	x, y := testkit.Gaussian(n, 2, 1), mat.NewDense(n, 1, nil)
	got := fit(t, "rbf:gamma=0.1", x, y, ridge.Settings{Product: gram.LowRank, Tolerance: 0.9}, r)
	testkit.Near(t, "likelihood", got.LogMarginalLikelihood, newDenseProcess(kernel.RBF(0.1), x, r).likelihood(y), 1e-3)
}

// Midway between two classes the scores agree to six digits, so a loose factor has their values but not their order.
func TestALooseFactorDoesNotChooseBetweenCloseClasses(t *testing.T) {
	x := testkit.Build(200, 1, func(i, _ int) float64 { return float64(i)/50 - 1.99 })
	labels := slices.Concat(slices.Repeat([]string{"left"}, 100), slices.Repeat([]string{"right"}, 100))
	fitted, err := ridge.Fit(t.Context(), kernel.RBF(1), gram.ViewOf(x), ridge.Targets{Labels: labels}, nil)
	if err != nil {
		t.Fatal(err)
	}
	at := testkit.Column(-1e-10, 1e-10)
	scores, err := fitted.Model.Predict(t.Context(), gram.ViewOf(at), &gram.Settings{Product: gram.LowRank, Accuracy: 1e-6})
	if got := fitted.Model.Labels(scores); err != nil || !slices.Equal(got, []string{"left", "right"}) {
		t.Errorf("got %v and %v", got, err)
	}
}
