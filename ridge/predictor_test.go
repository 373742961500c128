package ridge_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func prepared[T float32 | float64](t *testing.T, m *ridge.Model[T], s *ridge.Settings) *ridge.Predictor[T] {
	t.Helper()
	p, err := m.Prepare(t.Context(), s)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return p
}

// plainPosterior returns the mean and the variance at the rows of at, by gonum's LU.
func plainPosterior(t *testing.T, k kernel.Kernel, x, y, at *mat.Dense, r float64) (mean *mat.Dense, variance []float64) {
	cross := plainGram(k, at, x, 0)
	z := plainSolve(t, k, x, cross.T(), r)
	for i := range at.RawMatrix().Rows {
		variance = append(variance, k.Eval(at.RawRowView(i), at.RawRowView(i))-mat.Dot(cross.RowView(i), z.ColView(i)))
	}
	return product(z.T(), y), variance
}

// The batches take each way to a mean: row by row, by the kept points, and by a product of their own.
func TestPredictorAnswersManyCallersAtOnce(t *testing.T) {
	x, y, at := testkit.Gaussian(61, 3, 1), testkit.Gaussian(61, 2, 2), testkit.Gaussian(300, 3, 3)
	for spec, methods := range map[string][]ridge.Method{
		"matern:variance=0.5,lengthscale=[1,2,3]": {ridge.Auto, ridge.CG},
		"poly:degree=2": {ridge.Primal, ridge.Cholesky},
	} {
		wantMean, wantVariance := plainPosterior(t, kernel.MustParse(spec), x, y, at, 0.3)
		for _, method := range methods {
			m := fit(t, spec, x, y, ridge.Settings{Method: method}, 0.3).Model
			calls := 0 // which the race detector watches
			p := prepared(t, m, &ridge.Settings{Method: method, Progress: func(ridge.Progress) { calls++ }})
			clear(m.Points.Data)
			cmp.Or(m.Weights, m.Coefficients).Zero()
			var callers sync.WaitGroup
			for _, span := range [][2]int{{0, 1}, {1, 2}, {2, 3}, {3, 11}, {11, 60}, {60, 90}, {0, 300}} {
				callers.Go(func() {
					lo, hi := span[0], span[1]
					what, mean, variance := fmt.Sprint(spec, " by ", method, " at ", span), dense.Block(dense.New(hi-lo, 3), 0, hi-lo, 0, 2), make([]float64, hi-lo)
					if hi-lo == 300 && method == ridge.CG {
						variance = nil // which would take long
					}
					if err := p.Predict(t.Context(), mean, variance, gram.ViewOf(dense.Rows(at, lo, hi))); err != nil {
						t.Error(what, err)
					}
					testkit.MatrixNear(t, what+": mean", mean, dense.Rows(wantMean, lo, hi), 1e-9)
					testkit.AllNear(t, what+": variance", variance, wantVariance[lo:][:len(variance)], 1e-9)
				})
			}
			callers.Wait()
		}
	}
}

func TestPredictorFactorsOnceAndOnlyForAVariance(t *testing.T) {
	const n = 100
	var entries atomic.Int64
	k := kernel.Func("counted", func(x, y []float64) float64 { entries.Add(1); return math.Exp(-math.Abs(x[0] - y[0])) })
	x := testkit.Gaussian(n, 1, 1)
	p := prepared(t, &ridge.Model[float64]{Kernel: k, Points: gram.ViewOf(x), Coefficients: x, Ridge: 1}, nil)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Predict(cancelled, nil, []float64{0}, gram.ViewOf(testkit.Column(0))); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gave %v", err)
	}
	for call, variance := range [][]float64{nil, nil, {0}, {0}} {
		if err := p.Predict(t.Context(), new(mat.Dense), variance, gram.ViewOf(testkit.Column(0))); err != nil {
			t.Fatal(err)
		}
		if count := entries.Swap(0); count > 3*n != (call == 2) {
			t.Errorf("call %d evaluated the kernel %d times", call+1, count)
		}
	}
}

func TestPredictorTooLargeToFactorStillHasVariances(t *testing.T) {
	x, y, at := testkit.Gaussian(200, 4, 1), testkit.Gaussian(200, 1, 2), testkit.Gaussian(2, 4, 3)
	iterated := false
	p := prepared(t, fit(t, "laplace", x, y, ridge.Settings{}, 1).Model, &ridge.Settings{Memory: 8 * 200 * 200 / 2,
		Progress: func(p ridge.Progress) { iterated = iterated || strings.Contains(p.Stage, "conjugate gradients") }})
	_, want := plainPosterior(t, kernel.MustParse("laplace"), x, y, at, 1)
	for i := range want {
		got := []float64{0}
		if err := p.Predict(t.Context(), nil, got, gram.ViewOf(dense.Rows(at, i, i+1))); err != nil || !iterated {
			t.Fatal(err, iterated)
		}
		testkit.Near(t, "variance", got[0], want[i], 1e-9)
	}
}

func TestPredictorClosesBetweenCalls(t *testing.T) {
	x := testkit.Gaussian(30, 2, 1)
	p := prepared(t, fit(t, "rbf", x, x, ridge.Settings{}, 1).Model, nil)
	_, want := plainPosterior(t, kernel.MustParse("rbf"), x, x, x, 1)
	var callers, begun sync.WaitGroup
	for _, rows := range []int{1, 1, 5, 30} {
		begun.Add(1)
		callers.Go(func() {
			begin := sync.OnceFunc(begun.Done)
			defer begin()
			for got := make([]float64, rows); ; begin() {
				if err := p.Predict(t.Context(), new(mat.Dense), got, gram.ViewOf(dense.Rows(x, 0, rows))); err != nil {
					wantError(t, err, ridge.ErrInput, "closed")
					return
				}
				testkit.AllNear(t, "variance", got, want[:rows], 1e-12)
			}
		})
	}
	begun.Wait()
	callers.Go(func() { p.Close() })
	if err := p.Close(); err != nil {
		t.Error(err)
	}
	callers.Wait()
}

func TestOnePredictionAllocatesLittle(t *testing.T) {
	testkit.CountsAllocations(t)
	for _, spec := range []string{servedRBF, servedMatern, "rq", "ntk:depth=2", "poly:degree=5"} {
		expectFewAllocations(t, served[float64](t, spec, 100))
		expectFewAllocations(t, served[float32](t, spec, 100))
	}
}

func expectFewAllocations[T float32 | float64](t *testing.T, m *ridge.Model[T]) {
	t.Helper()
	p, mean, ctx := prepared(t, m, nil), new(mat.Dense), t.Context()
	y := pointsIn[T](testkit.Gaussian(1, servedDims, 2))
	for _, variance := range [][]float64{nil, {0}} {
		if count := testing.AllocsPerRun(10, func() {
			if err := p.Predict(ctx, mean, variance, y); err != nil {
				t.Fatal(err)
			}
		}); count > 4 {
			t.Errorf("%v in %T, with %d variances: %v allocations", m.Kernel, T(0), len(variance), count)
		}
	}
}

func TestPredictorNamesUnsureRowsAndKeepsTheOthers(t *testing.T) {
	p := prepared(t, &ridge.Model[float64]{Kernel: kernel.RBF(1), Points: gram.ViewOf(testkit.Column(0)), Coefficients: testkit.Column(2), Ridge: 1e-30}, nil)
	for _, at := range [][]float64{{1e-9}, {1e-9, 1}} { // where 1 − k² is mere rounding, and where it is not
		mean, variance := new(mat.Dense), make([]float64, len(at))
		wantError(t, p.Predict(t.Context(), mean, variance, gram.ViewOf(testkit.Column(at...))), ridge.ErrNotConverged, "at row 1, the variance")
		if !math.IsNaN(variance[0]) {
			t.Errorf("the unsure variance is %v", variance[0])
		}
		testkit.AllNear(t, "mean", mean.RawMatrix().Data, []float64{2, 2 / math.E}[:len(at)], 1e-15)
		testkit.AllNear(t, "variance", variance[1:], []float64{1 - math.Exp(-2)}[:len(at)-1], 1e-15)
	}
}

func TestPredictorLeavesNaNWhereItHasNoAnswer(t *testing.T) {
	twice, y := gram.ViewOf(testkit.Column(0, 0)), gram.ViewOf(testkit.Column(1))
	m := &ridge.Model[float64]{Kernel: kernel.RBF(1), Points: twice, Coefficients: testkit.Column(1, 1)}
	mean, variance := testkit.Column(7), []float64{7}
	wantError(t, prepared(t, m, nil).Predict(t.Context(), mean, variance, y), ridge.ErrNotConverged, "no variance")
	testkit.Near(t, "the mean", mean.At(0, 0), 2/math.E, 1e-15)
	if !math.IsNaN(variance[0]) {
		t.Errorf("a singular system left the variance %v", variance[0])
	}
	variance[0] = 7
	wantError(t, prepared(t, m, &ridge.Settings{Product: gram.Direct, Accuracy: 1e-20}).Predict(t.Context(), mean, variance, y), ridge.ErrNotConverged, "cannot promise")
	if !math.IsNaN(mean.At(0, 0)) || !math.IsNaN(variance[0]) {
		t.Errorf("a refused product left the mean %v and the variance %v", mean.At(0, 0), variance[0])
	}
}

// cancelledLater cancels itself once Err has been called so many times.
type cancelledLater struct {
	context.Context
	cancel func()
	calls  atomic.Int64
}

func (c *cancelledLater) Err() error {
	if c.calls.Add(-1) < 0 {
		c.cancel()
	}
	return c.Context.Err()
}

func TestPredictorOutlivesACallThatIsCancelledAtAnyPoint(t *testing.T) {
	x, at := testkit.Gaussian(20, 2, 1), testkit.Gaussian(2, 2, 2)
	m := fit(t, "laplace", x, x, ridge.Settings{}, 1).Model
	_, want := plainPosterior(t, m.Kernel, x, x, at, 1)
	for calls, done := int64(0), false; !done; calls++ {
		p, got, ctx := prepared(t, m, &ridge.Settings{Rows: 2, Threads: 1}), make([]float64, 2), new(cancelledLater)
		ctx.Context, ctx.cancel = context.WithCancel(t.Context())
		ctx.calls.Store(calls)
		err := p.Predict(ctx, nil, got, gram.ViewOf(at))
		if done = err == nil; !done && !errors.Is(err, context.Canceled) {
			t.Fatalf("cancelled at check %d, it gave %v", calls, err)
		}
		if err := p.Predict(t.Context(), nil, got, gram.ViewOf(at)); err != nil {
			t.Fatal(err)
		}
		testkit.AllNear(t, fmt.Sprint("after check ", calls), got, want, 1e-12)
	}
}

func TestPredictorRefusesBadCalls(t *testing.T) {
	x := testkit.Wave(3, 1)
	m, y, ctx := fit(t, "rbf", x, x, ridge.Settings{}, 1).Model, gram.ViewOf(x), t.Context()
	p, shared := prepared(t, m, nil), dense.New(3, 1)
	var absent *ridge.Predictor[float64]
	var none context.Context
	second := func(_ any, err error) error { return err }
	for phrase, err := range map[string]error{
		"mean is nil":        p.Predict(ctx, nil, nil, y),
		"must be 3×1":        p.Predict(ctx, dense.New(3, 2), nil, y),
		"has 2 elements":     p.Predict(ctx, nil, make([]float64, 2), y),
		"mean shares":        p.Predict(ctx, x, nil, y),
		"variance shares":    p.Predict(ctx, nil, y.Data, y),
		"with Y or with":     p.Predict(ctx, shared, shared.RawMatrix().Data, y),
		"have 2 columns":     p.Predict(ctx, new(mat.Dense), nil, gram.ViewOf(testkit.Wave(1, 2))),
		"is NaN":             p.Predict(ctx, new(mat.Dense), nil, gram.ViewOf(testkit.Column(math.NaN()))),
		"is empty":           p.Predict(ctx, new(mat.Dense), nil, gram.View[float64]{}),
		"context":            p.Predict(none, new(mat.Dense), nil, y),
		"did not come":       absent.Predict(ctx, new(mat.Dense), nil, y),
		"come from Prepare":  new(ridge.Predictor[float64]).Predict(ctx, new(mat.Dense), nil, y),
		"rows to expect":     second(m.Prepare(ctx, &ridge.Settings{Rows: -1})),
		"cannot be negative": second(m.Predict(ctx, y, &gram.Settings{Threads: -1})),
	} {
		wantError(t, err, ridge.ErrInput, phrase)
	}
	if err := absent.Close(); err != nil {
		t.Error(err)
	}
}

func TestCalibrationAndIntervalsAddTheNoise(t *testing.T) {
	m := &ridge.Model[float64]{Coefficients: dense.New(1, 2), Ridge: 3, GaussianProcess: true}
	mean, variance := testkit.Points([]float64{0, 10}, []float64{5, 5}), []float64{1, 6} // standard deviations of 2 and 3
	got, err := m.Calibration(testkit.Points([]float64{2, 14}, []float64{5, -0.7}), mean, variance)
	var ends mat.Dense
	if err := errors.Join(err, m.Intervals(&ends, mean, variance, 0)); err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "NLL", got.NLL, ((1+4+0+1.9*1.9)/2+2*math.Log(2*3*2*math.Pi))/2, 1e-14)
	testkit.Near(t, "coverage", got.Coverage, 0.75, 0)
	const z = 1.959963984540054
	testkit.AllNear(t, "intervals", ends.RawMatrix().Data, slices.Concat([]float64{-2 * z, 2 * z, 10 - 2*z, 10 + 2*z}, []float64{5 - 3*z, 5 + 3*z, 5 - 3*z, 5 + 3*z}), 1e-13)

	wantError(t, m.Intervals(&ends, mean, []float64{1, math.NaN()}, 0), ridge.ErrInput, "row 2")
	wantError(t, m.Intervals(&ends, mean, variance, 95), ridge.ErrInput, "probability")
	m.GaussianProcess = false
	wantError(t, m.Intervals(&ends, mean, variance, 0), ridge.ErrInput, "not be calibrated")
}

func TestProgressOfIterativeVariancesCoversAllBatches(t *testing.T) {
	const rows = 400 // more than one batch
	var done []int64
	s := &ridge.Settings{Method: ridge.CG, Product: gram.Direct, Rank: 4, Progress: func(p ridge.Progress) {
		if strings.Contains(p.Stage, "conjugate gradients") {
			if done = append(done, p.Done); p.Total != rows {
				t.Errorf("%+v is not of all rows", p)
			}
		}
	}}
	if _, err := served[float64](t, servedRBF, 40).Variance(t.Context(), pointsIn[float64](testkit.Gaussian(rows, servedDims, 2)), s); err != nil {
		t.Fatal(err)
	}
	if len(done) == 0 || !slices.IsSorted(done) || done[len(done)-1] < 384 {
		t.Errorf("the rows done are %v", done)
	}
}
