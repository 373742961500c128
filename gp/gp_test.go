package gp

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

var standard kernel.Kernel

func fit(t *testing.T, k kernel.Kernel, x *mat.Dense, y []float64, s *Settings) *Result[float64] {
	t.Helper()
	r, err := Fit(t.Context(), k, gram.ViewOf(x), y, s)
	if err != nil || !r.Converged || !r.Model.Converged || !r.Model.GaussianProcess {
		t.Fatalf("got %+v, %v", r, err)
	}
	return r
}

func defOf(r *Result[float64]) *form.Def { return must(form.Kernel(r.Model.Kernel).Def()) }

func wantNote(t *testing.T, r *Result[float64], phrase string) {
	t.Helper()
	if !strings.Contains(strings.Join(r.Notes, "\n"), phrase) {
		t.Errorf("the notes %q lack %q", r.Notes, phrase)
	}
}

// checkIntervals wants about 95% of the targets in their intervals.
func checkIntervals(t *testing.T, m *ridge.Model[float64], x *mat.Dense, y []float64) {
	t.Helper()
	mean, inside := must(m.Predict(t.Context(), gram.ViewOf(x), nil)), 0.0
	for i, variance := range must(m.Variance(t.Context(), gram.ViewOf(x), nil)) {
		if math.Abs(y[i]-mean.At(i, 0)) <= 1.96*math.Sqrt(variance+m.Ridge) {
			inside++
		}
	}
	testkit.Near(t, "the coverage", inside/float64(len(y)), 0.95, 0.04)
}

// No change of one parameter by 2%, within the bounds, may raise the plain likelihood.
func TestTheResultIsAMaximumOfThePlainLikelihood(t *testing.T) {
	for _, c := range []struct {
		spec    string
		noise   float64
		onBound []string
	}{
		{"matern:nu=2.5,lengthscale=[1,1,1]", 0.1, []string{"lengthscale[3]"}},
		{"rbf", 0.1, nil},
		{"exp", 0.1, nil},
		{"ntk", 0.5, nil},
		{"rbf:lengthscale=[1,1,1]", 0, []string{"noise", "lengthscale[3]"}},
	} {
		t.Run(c.spec, func(t *testing.T) {
			x, y := table(70, c.noise, 6)
			r := fit(t, kernel.MustParse(c.spec), x, y, nil)
			if !slices.Equal(r.OnBound, c.onBound) {
				t.Errorf("on a bound: %q, want %q", r.OnBound, c.onBound)
			}
			k, noise, def := r.Model.Kernel, r.Model.Ridge, defOf(r)
			best := plainLikelihood(k, noise, floats.Sum(y)/70, x, y)
			testkit.Near(t, "the likelihood", r.LogMarginalLikelihood, best, 1e-6)
			try := func(k kernel.Kernel, noise float64) {
				if other := plainLikelihood(k, noise, r.Model.Mean[0], x, y); !(other < best+1e-3) {
					t.Errorf("%v with noise %g has the likelihood %g, above %g", k, noise, other, best)
				}
			}
			for _, factor := range []float64{0.98, 1.02} {
				try(k.WithVariance(factor*def.Variance), noise)
				if c.noise > 0 || factor > 1 {
					try(k, factor*noise)
				}
				if gamma, has := def.Parameters["gamma"]; has {
					try(kernel.MustParse(c.spec+":gamma="+spell(factor*gamma)).WithVariance(def.Variance), noise)
				}
				for j := range def.Lengthscales {
					scales := slices.Clone(def.Lengthscales)
					scales[j] *= factor
					try(k.WithLengthscale(scales...), noise)
				}
			}
		})
	}
}

func TestIntervalsAreCalibratedAfterFewEvaluations(t *testing.T) {
	x, y := table(250, 0.1, 7)
	r := fit(t, standard, x, y, nil)
	testkit.Near(t, "the noise", r.Model.Ridge, 0.01, 0.003)
	if r.Evaluations > 25 {
		t.Errorf("%d evaluations", r.Evaluations)
	}
	x, y = table(500, 0.1, 8)
	checkIntervals(t, r.Model, x, y)
}

func TestUnitsChangeOnlyTheUnitsOfTheResult(t *testing.T) {
	x, y := table(60, 0.1, 9)
	plain := fit(t, standard, x, y, nil)
	scales, shifts := []float64{1e150, 1e-100, 1}, []float64{0, 0, 1e9}
	x.Apply(func(_, j int, v float64) float64 { return v*scales[j] + shifts[j] }, x)
	floats.AddConst(1e6, y)
	floats.Scale(1e-90, y)
	r := fit(t, standard, x, y, nil)
	testkit.Near(t, "the likelihood", r.LogMarginalLikelihood+60*math.Log(1e-90), plain.LogMarginalLikelihood, 1e-3)
	testkit.Near(t, "the noise", r.Model.Ridge*1e180/plain.Model.Ridge, 1, 1e-2)
	for j, l := range defOf(r).Lengthscales {
		testkit.Near(t, "a length scale", l/scales[j]/defOf(plain).Lengthscales[j], 1, 1e-2)
	}
}

// From the usual start alone, or from a long length scale, the ripple would pass for noise.
func TestAShortLengthscaleIsFoundBesideATrend(t *testing.T) {
	x, noise := testkit.Grid(), testkit.Gaussian(200, 1, 10)
	y := make([]float64, 200)
	for i := range y {
		y[i] = 10*x.At(i, 0) + math.Sin(100*x.At(i, 0)) + 0.05*noise.At(i, 0)
	}
	for _, k := range []kernel.Kernel{standard, kernel.RBF(0.5)} {
		testkit.Near(t, "the noise", fit(t, k, x, y, nil).Model.Ridge, 0.0025, 0.0015)
	}
}

func TestAConstantColumnIsIgnored(t *testing.T) {
	x, y := table(60, 0.1, 11)
	without := fit(t, standard, mat.DenseCopyOf(x.Slice(0, 60, 0, 2)), y, nil)
	for i := range 60 {
		x.Set(i, 2, []float64{0.3, math.Nextafter(0.3, 1)}[i%2])
	}
	r := fit(t, standard, x, y, nil)
	wantNote(t, r, "feature 3, constant")
	testkit.Near(t, "the likelihood", r.LogMarginalLikelihood, without.LogMarginalLikelihood, 1e-6)
	got := must(r.Model.Predict(t.Context(), gram.ViewOf(testkit.Points([]float64{0.5, 0.5, 100})), nil))
	testkit.MatrixNear(t, "a prediction", got, must(without.Model.Predict(t.Context(), gram.ViewOf(testkit.Points([]float64{0.5, 0.5})), nil)), 1e-6)
}

func TestRepeatedRows(t *testing.T) {
	x, y := table(60, 0.1, 12)
	once := fit(t, standard, x, y, nil)
	var twice mat.Dense
	twice.Stack(x, x)
	// The one pair that differs must not make the others count as evidence of very little noise.
	copied := slices.Concat(y, y)
	copied[119] += 0.05
	r := fit(t, standard, &twice, copied, nil)
	wantNote(t, r, "(59 of 120)")
	testkit.Near(t, "the noise with the same targets", r.Model.Ridge/once.Model.Ridge, 1, 0.1)
	testkit.Near(t, "the likelihood", r.LogMarginalLikelihood, plainLikelihood(r.Model.Kernel, r.Model.Ridge, floats.Sum(copied)/120, &twice, copied), 1e-6)
	if len(r.Rows) != 120 || r.LeftOut[60] != r.LeftOut[0] {
		t.Errorf("%d rows, of which a copy is predicted by %v and its original by %v", len(r.Rows), r.LeftOut[60], r.LeftOut[0])
	}

	other := slices.Clone(y)
	for i := range other {
		other[i] += 0.2 * float64(i%2*2-1)
	}
	r = fit(t, standard, &twice, slices.Concat(y, other), nil)
	testkit.Near(t, "the noise with other targets", r.Model.Ridge, 0.025, 0.01)
}

func TestCopiesThatWouldNarrowTheIntervalsAreRefused(t *testing.T) {
	x, y := table(60, 0.3, 12)
	_, d := x.Dims()
	copies := gram.ViewOf(testkit.Build(20*60, d, func(i, j int) float64 { return x.At(i%60, j) }))
	if _, err := Fit(t.Context(), standard, copies, slices.Repeat(y, 20), nil); !errors.Is(err, ErrInput) || !strings.Contains(err.Error(), "20 times") {
		t.Errorf("got %v", err)
	}
	if _, err := Fit(t.Context(), standard, copies, slices.Repeat(y, 20), &Settings{Noise: 0.09, Fix: []string{"noise"}, Rows: 100}); err != nil {
		t.Errorf("with a fixed noise: %v", err)
	}
}

func TestAProductOfColumnsIsFittedThoughItsVarianceIsHuge(t *testing.T) {
	const n = 500
	all := testkit.Gaussian(2*n, 4, 3)
	truth := testkit.Build(2*n, 1, func(i, _ int) float64 { return math.Sin(3*all.At(i, 0)) + all.At(i, 1)*all.At(i, 2) + 0.1*all.At(i, 3) })
	r := fit(t, standard, mat.DenseCopyOf(all.Slice(0, n, 0, 3)), truth.RawMatrix().Data[:n], nil)
	if !slices.Equal(r.OnBound, []string{"variance"}) {
		t.Errorf("on a bound: %q", r.OnBound)
	}
	m, at := r.Model, gram.ViewOf(all.Slice(n, 2*n, 0, 3))
	score := must(m.Calibration(truth.Slice(n, 2*n, 0, 1), must(m.Predict(t.Context(), at, nil)), must(m.Variance(t.Context(), at, nil))))
	testkit.Near(t, "the coverage", score.Coverage, 0.95, 0.03)
}

func TestCoarseTargetsThatAgreeByChanceAllCount(t *testing.T) {
	x := testkit.Build(200, 1, func(i, _ int) float64 { return float64(i % 50) })
	y := make([]float64, 200)
	for i, noise := range testkit.Gaussian(200, 1, 20).RawMatrix().Data {
		y[i] = math.Round(x.At(i, 0)/10 + 0.5*noise)
	}
	testkit.Near(t, "the noise, with that of rounding", fit(t, standard, x, y, nil).Model.Ridge, 0.25+1.0/12, 0.06)
}

func TestASubsetHasRowsOfARareClass(t *testing.T) {
	x, y := table(600, 0.1, 21)
	for i := range y {
		x.Set(i, 2, 0)
		if i%200 == 7 {
			x.Set(i, 2, 1)
			y[i] += 5
		}
	}
	r := fit(t, standard, x, y, &Settings{Rows: 60})
	got := must(r.Model.Predict(t.Context(), gram.ViewOf(x.Slice(207, 208, 0, 3)), nil))
	if testkit.Near(t, "the fit to a row of that class", got.At(0, 0), y[207], 0.3); len(r.Rows) != 60 {
		t.Errorf("%d rows are learned from", len(r.Rows))
	}
}

func TestDetailAlongOneOfSeveralColumnsIsFound(t *testing.T) {
	x, noise := testkit.Gaussian(200, 4, 22), testkit.Gaussian(200, 1, 23)
	y := make([]float64, 200)
	for i := range y {
		y[i] = x.At(i, 0) + math.Sin(15*x.At(i, 1)) + 0.05*noise.At(i, 0)
	}
	testkit.Near(t, "the noise", fit(t, standard, x, y, nil).Model.Ridge, 0.0025, 0.0015)
}

func TestDetailWithinFarClustersIsFound(t *testing.T) {
	within, noise := testkit.Gaussian(150, 1, 24), testkit.Gaussian(150, 1, 25)
	x := testkit.Build(150, 1, func(i, _ int) float64 { return 3000*float64(i%3) + within.At(i, 0) })
	y := make([]float64, 150)
	for i := range y {
		y[i] = math.Sin(6*within.At(i, 0)) + 0.05*noise.At(i, 0)
	}
	testkit.Near(t, "the noise", fit(t, standard, x, y, nil).Model.Ridge, 0.0025, 0.0015)
}

func TestExactDataWithATinyFixedNoise(t *testing.T) {
	x := testkit.Grid()
	y := mat.Col(nil, 0, x)
	for i, v := range y {
		y[i] = math.Sin(3 * v)
	}
	r := fit(t, standard, x, y, &Settings{Noise: 1e-10, Fix: []string{"noise"}})
	got := must(r.Model.Predict(t.Context(), gram.ViewOf(testkit.Points([]float64{0.4321})), nil))
	testkit.Near(t, "a prediction", got.At(0, 0), math.Sin(3*0.4321), 1e-5)
}

func TestASubsetIsSeededAndAllRowsAreFitted(t *testing.T) {
	x, y := table(400, 0.1, 13)
	r := fit(t, kernel.RBF(1), x, y, &Settings{Rows: 80, Seed: 1})
	wantNote(t, r, "subset of 80 rows")
	if r.Model.Points.Rows != 400 || len(r.Rows) != 80 {
		t.Fatalf("%d rows are fitted, and %d learned from", r.Model.Points.Rows, len(r.Rows))
	}
	var targets []float64
	for _, row := range r.Rows {
		targets = append(targets, y[row])
	}
	subset := testkit.Build(80, 3, func(i, j int) float64 { return x.At(r.Rows[i], j) })
	testkit.Near(t, "the likelihood", r.LogMarginalLikelihood, plainLikelihood(r.Model.Kernel, r.Model.Ridge, floats.Sum(y)/400, subset, targets), 1e-7)
	for seed, same := range map[uint64]bool{1: true, 2: false} {
		again := fit(t, r.Model.Kernel, x, y, &Settings{Rows: 80, Seed: seed, Noise: r.Model.Ridge, Fix: []string{"all"}})
		if slices.Equal(again.Rows, r.Rows) != same || again.Model.Kernel != r.Model.Kernel || again.Model.Ridge != r.Model.Ridge {
			t.Errorf("seed %d: rows %v, kernel %v, noise %g", seed, again.Rows, again.Model.Kernel, again.Model.Ridge)
		}
	}
	p := must(newPlan(t.Context(), standard, 3, &Settings{Memory: 20 << 20}))
	if rows := must(p.countRows(5000, 3)); rows < 900 || 16*rows*rows > 20<<20 {
		t.Errorf("20 MiB are to hold %d rows", rows)
	}
}

func TestFixedParametersKeepEveryDigit(t *testing.T) {
	x, y := table(40, 0.1, 14)
	for _, name := range []string{"alpha", "lengthscale", "variance", "noise"} {
		r := fit(t, kernel.MustParse("rq:alpha=0.7,lengthscale=0.7,variance=0.7"), x, y, &Settings{Noise: 0.7, Fix: []string{name}})
		values := defOf(r).Parameters
		for key, got := range map[string]float64{"alpha": values["alpha"], "lengthscale": values["lengthscale"], "variance": values["variance"], "noise": r.Model.Ridge} {
			if (got == 0.7) != (key == name) {
				t.Errorf("with %s fixed, %s is %v", name, key, got)
			}
		}
	}
}

func TestAGammaThatIsOnlyAFactorStays(t *testing.T) {
	x, y := table(40, 0.1, 14)
	if r := fit(t, kernel.Poly(2, 0.7, 0), x, y, nil); defOf(r).Parameters["gamma"] != 0.7 {
		t.Errorf("got %v", r.Model.Kernel)
	}
}

func TestFormulasAndGoFunctionsLearnAVariance(t *testing.T) {
	x, y := table(40, 0.1, 15)
	named := fit(t, kernel.Exp(0.5), x, y, &Settings{Fix: []string{"gamma"}})
	for _, k := range []kernel.Kernel{
		kernel.MustParse("expr:exp(t/2)"),
		kernel.Dot("growth", func(t float64) float64 { return math.Exp(t / 2) }),
		kernel.Func("growth", func(a, b []float64) float64 { return math.Exp(floats.Dot(a, b) / 2) }),
	} {
		r := fit(t, k, x, y, nil)
		testkit.MatrixNear(t, k.String(), r.Model.Coefficients, named.Model.Coefficients, 1e-6)
	}
}

func TestFloat32Points(t *testing.T) {
	x, y := table(60, 0.3, 16)
	narrow := gram.View[float32](num.Convert[float32](num.View[float64](gram.ViewOf(x))))
	r := must(Fit(t.Context(), kernel.Laplace(1), narrow, y, nil))
	testkit.Near(t, "the likelihood", r.LogMarginalLikelihood, fit(t, kernel.Laplace(1), x, y, nil).LogMarginalLikelihood, 1e-3)
}

func TestFloat32PointsWithTooLittleNoiseForFloat32(t *testing.T) {
	x, y := table(150, 0, 16)
	narrow := gram.View[float32](num.Convert[float32](num.View[float64](gram.ViewOf(x))))
	r, err := Fit(t.Context(), standard, narrow, y, nil)
	if err != nil {
		t.Fatal(err)
	}
	testkit.MatrixNear(t, "the fitted values", must(r.Model.Predict(t.Context(), narrow, nil)), mat.NewDense(150, 1, y), 2e-3)
}

func TestFailuresComeWithTheResultReached(t *testing.T) {
	x, y := table(60, 0.1, 17)
	_, exact := table(60, 0, 17)
	for _, c := range []struct {
		k      kernel.Kernel
		y      []float64
		s      Settings
		phrase string
	}{
		{standard, y, Settings{MaxEvaluations: 3}, "after 3 evaluations"},
		{kernel.Tanh(1, 1), y, Settings{Fix: []string{"gamma"}}, "negative eigenvalues"},
		{kernel.Poly(12, 1, 1), exact, Settings{Solver: &ridge.Settings{Method: ridge.CG, MaxIterations: 1, Rank: -1, Product: gram.Direct}}, "fitting all rows"},
	} {
		r, err := Fit(t.Context(), c.k, gram.ViewOf(x), c.y, &c.s)
		if !errors.Is(err, ErrNotConverged) || !strings.Contains(err.Error(), c.phrase) || r == nil || r.Converged || r.Model.Converged {
			t.Errorf("want %q, got %v with %+v", c.phrase, err, r)
		}
	}
}

func TestRefusals(t *testing.T) {
	x, y := table(20, 0.1, 18)
	refuse := func(kind error, phrase string, k kernel.Kernel, x mat.Matrix, y []float64, s Settings) {
		t.Helper()
		if r, err := Fit(t.Context(), k, gram.ViewOf(x), y, &s); r != nil || !errors.Is(err, kind) || !strings.Contains(err.Error(), phrase) {
			t.Errorf("want %q, got %v", phrase, err)
		}
	}
	refuse(ErrInput, "target is constant", standard, x, slices.Repeat([]float64{0.1}, 20), Settings{})
	refuse(ErrInput, "every column", standard, mat.NewDense(20, 2, nil), y, Settings{})
	refuse(ErrInput, "at least 3", standard, x.Slice(0, 2, 0, 3), y[:2], Settings{})
	refuse(ErrInput, "19 targets", standard, x, y[1:], Settings{})
	refuse(ErrInput, "row 20", standard, x, append(y[:19:19], math.NaN()), Settings{})
	refuse(ErrInput, "use units", standard, x, floats.ScaleTo(make([]float64, 20), 1e200, y), Settings{})
	refuse(ErrInput, "precomputed", kernel.Precomputed(), x, y, Settings{})
	refuse(ErrInput, "no length scale", kernel.Linear(), x, y, Settings{ARD: true})
	refuse(ErrInput, "2 length scales", kernel.RBF(1).WithLengthscale(1, 2), x, y, Settings{})
	refuse(ErrInput, "positive gamma", kernel.Exp(-1), x, y, Settings{})
	refuse(ErrInput, "gamma, lengthscale, noise, variance and all", kernel.RBF(1), x, y, Settings{Fix: []string{"alpha"}})
	refuse(ErrInput, "has no value", kernel.RBF(1), x, y, Settings{Fix: []string{"all"}})
	refuse(ErrInput, "only if a kernel is given", standard, x, y, Settings{Fix: []string{"variance"}})
	refuse(ErrInput, "positive and finite", standard, x, y, Settings{Noise: math.NaN()})
	refuse(ErrInput, "tolerance", standard, x, y, Settings{Solver: &ridge.Settings{Tolerance: 2}, Progress: func(ridge.Progress) { t.Error("the search began") }})
	refuse(ErrMemory, "learning from 20 rows", standard, x, y, Settings{Memory: 1000})
	refuse(ErrNotConverged, "no likelihood", kernel.MustParse("expr:0"), x, y, Settings{})
}

func TestASearchCanBeInterrupted(t *testing.T) {
	x, y := table(60, 0.1, 19)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	var last ridge.Progress
	_, err := Fit(ctx, standard, gram.ViewOf(x), y, &Settings{Progress: func(p ridge.Progress) {
		if last = p; p.Done == 3 {
			cancel()
		}
	}})
	if !errors.Is(err, context.Canceled) || last.Done != 3 || last.Total <= 3 {
		t.Errorf("got %v after %+v", err, last)
	}
}

// With few rows the likelihood is flat, its maxima lie on bounds, and the information is a poor guide to its curvature.
func TestSearchesOnFewRowsEndSoon(t *testing.T) {
	if testing.Short() {
		t.Skip("150 searches are slow under the race detector")
	}
	for seed := range uint64(150) {
		x, y := table(6+int(seed%4)*5, []float64{0, 0.1, 3}[seed%3], seed)
		k := kernel.MustParse([]string{"rq", "exp", "matern:lengthscale=[1,1,1]", "rq:lengthscale=[1,1,1]", "poly"}[seed%5])
		if r, err := Fit(t.Context(), k, gram.ViewOf(x), y, &Settings{MaxEvaluations: 120}); err != nil {
			t.Errorf("seed %d: %v with %+v", seed, err, r)
		}
	}
}
