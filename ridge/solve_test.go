package ridge_test

import (
	"context"
	"math"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// walk is a caller's own operator, with entries min(i, j) + 1. Its products are those
// of that matrix plus shift·I, and it claims the error bound admitted.
type walk[T float32 | float64] struct {
	n               int
	shift, admitted float64
}

func (w walk[T]) SymmetricDim() int   { return w.n }
func (w walk[T]) Roundoff() float64   { return num.PrecisionOf[T]().Roundoff }
func (w walk[T]) BlockSize() int      { return 0 }
func (w walk[T]) ErrorBound() float64 { return w.admitted }
func (w walk[T]) Close() error        { panic("Solve closed the caller's operator") }

func (w walk[T]) matrix(shift float64) *mat.Dense {
	return testkit.Build(w.n, w.n, func(i, j int) float64 {
		if i == j {
			return float64(i+1) + shift
		}
		return float64(min(i, j) + 1)
	})
}

func (w walk[T]) Apply(_ context.Context, dst, v *mat.Dense) error {
	dst.Mul(w.matrix(w.shift), v)
	return nil
}

func (w walk[T]) Rows(_ context.Context, dst gram.View[T], index []int) error {
	for r, i := range index {
		for j := range w.n {
			dst.Data[r*dst.Stride+j] = T(min(i, j) + 1)
		}
	}
	return nil
}

func (w walk[T]) Diag(_ context.Context, dst []T) error {
	for i := range dst {
		dst[i] = T(i + 1)
	}
	return nil
}

// trueResidual is the largest ‖b − (A + r·I)x‖/‖b‖ of a column, by gonum.
func (w walk[T]) trueResidual(r float64, x, b *mat.Dense) (worst float64) {
	fitted := product(w.matrix(r), x)
	for j := range b.RawMatrix().Cols {
		worst = max(worst, floats.Distance(mat.Col(nil, j, fitted), mat.Col(nil, j, b), 2)/mat.Norm(b.ColView(j), 2))
	}
	return worst
}

func solveWalk[T float32 | float64](t *testing.T, tolerance float64) {
	a, b := walk[T]{n: 90}, testkit.Gaussian(90, 3, 1)
	for want, s := range map[ridge.Method]*ridge.Settings{ridge.Cholesky: nil, ridge.CG: {Memory: 60 << 10}} {
		found, err := ridge.Solve(t.Context(), a, 0.5, b, s)
		if err != nil || found.Method != want || !found.Converged {
			t.Fatalf("got %+v and %v, want a solution by %v", found, err, want)
		}
		testkit.Near(t, "the true residual", a.trueResidual(0.5, found.X, b), 0, tolerance)
	}
}

func TestSolveOnACallersOperator(t *testing.T) {
	solveWalk[float64](t, 1e-11)
	solveWalk[float32](t, 2e-6)
}

func TestSolveOnAScaledFloat32Matrix(t *testing.T) {
	a, b := walk[float32]{n: 60}, testkit.Gaussian(60, 1, 1)
	given, _, _ := gram.Open(t.Context(), kernel.Precomputed(), gram.View[float32](num.Convert[float32](dense.ViewOf(a.matrix(0)))), gram.Use{}, nil)
	scaled, _ := gram.Scaled(given, slices.Repeat([]float64{0.1}, 60))
	for _, method := range []ridge.Method{ridge.Cholesky, ridge.CG} {
		found, err := ridge.Solve(t.Context(), scaled, 0.01, b, &ridge.Settings{Method: method})
		if err != nil {
			t.Fatal(err)
		}
		found.X.Scale(0.01, found.X)
		testkit.Near(t, "the true residual", a.trueResidual(1, found.X, b), 0, 2*found.Residual)
	}
}

func TestSolveAllowsForTheErrorBound(t *testing.T) {
	b, cg := testkit.Gaussian(90, 2, 2), &ridge.Settings{Method: ridge.CG}
	slight, coarse := walk[float64]{90, 1e-8, 1e-8}, walk[float64]{90, 1e-3, 1e-3}
	found, err := ridge.Solve(t.Context(), slight, 1, b, cg)
	if err != nil {
		t.Fatal(err)
	}
	if truth := slight.trueResidual(1, found.X, b); !(truth > 1e-9 && truth <= found.Residual*(1+1e-4) && found.Residual < 3*truth) {
		t.Errorf("the residual is said to be %g, and is %g", found.Residual, truth)
	}
	// The bound counts in full, however little of it a sample of the rows shows.
	found, _ = ridge.Solve(t.Context(), walk[float64]{90, 0, 1e-8}, 1, b.ColView(0), cg)
	testkit.Near(t, "the residual", found.Residual, 1e-8*mat.Norm(found.X, 2)/mat.Norm(b.ColView(0), 2), 1e-11)

	found, err = ridge.Solve(t.Context(), coarse, 1, b, cg)
	wantError(t, err, ridge.ErrNotConverged, "too approximate")
	if found == nil || found.Converged {
		t.Errorf("got the solution %+v", found)
	}
	// Cholesky reads the exact rows.
	if found, err = ridge.Solve(t.Context(), coarse, 1, b, nil); err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "the true residual", coarse.trueResidual(1, found.X, b), 0, 1e-11)
}

func TestSolveReportsASlightGapBetweenRowsAndProducts(t *testing.T) {
	a, b := walk[float64]{n: 90, shift: 1e-10}, testkit.Gaussian(90, 1, 2)
	found, err := ridge.Solve(t.Context(), a, 1, b, nil)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "the residual", found.Residual, 1e-10*mat.Norm(found.X, 2)/mat.Norm(b, 2), 1e-12)
}

func TestVarianceDoesNotPrepareThePointsForEachBatch(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector's runs are short, and under it sync.Pool drops buffers at random")
	}
	const n, d, queries = 300, 200, 3000
	model := fit(t, "rbf:gamma=0.01", testkit.Gaussian(n, d, 1), testkit.Gaussian(n, 1, 2), ridge.Settings{}, 1).Model
	at := gram.ViewOf(testkit.Gaussian(queries, d, 3))
	allocated := func(memory int64) uint64 {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if _, err := model.Variance(t.Context(), at, &ridge.Settings{Memory: memory, Threads: 1}); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	if few, many := allocated(1<<30), allocated(8<<20); many > 3*few/2 {
		t.Errorf("8 batches allocate %d bytes, and 56 batches %d", few, many)
	}
}

func TestSolveRefusesWhatItCannotSolve(t *testing.T) {
	b := testkit.Gaussian(20, 1, 3)
	solve := func(a gram.Operator[float64], r float64, b mat.Matrix, s *ridge.Settings) error {
		_, err := ridge.Solve(t.Context(), a, r, b, s)
		return err
	}
	sound := walk[float64]{n: 20}
	wantError(t, solve(walk[float64]{n: 20, shift: 0.01}, 1, b, nil), ridge.ErrInput, "Rows and Apply")
	wantError(t, solve(walk[float64]{n: 20, admitted: math.NaN()}, 1, b, nil), ridge.ErrInput, "error bound")
	wantError(t, solve(walk[float64]{n: 20, shift: math.NaN()}, 1, b, nil), ridge.ErrInput, "not finite")
	none, _ := gram.AsOperator(nil)
	wantError(t, solve(none, 1, b, nil), ridge.ErrInput, "nil")
	wantError(t, solve(nil, 1, b, nil), ridge.ErrInput, "nil")
	wantError(t, solve(sound, -1, b, nil), ridge.ErrInput, "ridge")
	wantError(t, solve(sound, 1, nil, nil), ridge.ErrInput, "right-hand side")
	wantError(t, solve(sound, 1, testkit.Column(1), nil), ridge.ErrInput, "right-hand side")
	wantError(t, solve(sound, 1, b, &ridge.Settings{Method: ridge.Primal}), ridge.ErrInput, "primal")
	indefinite, _ := gram.Given(mat.NewSymDense(2, []float64{0, 3, 3, 0}), nil)
	wantError(t, solve(indefinite, 1, testkit.Column(1, 0), nil), ridge.ErrNotConverged, "indefinite")
}

func TestSolveIsNotMisledByAnotherOperatorsCheckpoint(t *testing.T) {
	b, s := testkit.Gaussian(40, 1, 4), &ridge.Settings{Checkpoint: filepath.Join(t.TempDir(), "cg.npz")}
	other, _ := gram.Given(dense.Upper(dense.ViewOf(walk[float64]{n: 40}.matrix(5))), nil)
	if _, err := ridge.Solve(t.Context(), other, 1, b, s); err != nil {
		t.Fatal(err)
	}
	found, err := ridge.Solve(t.Context(), walk[float64]{n: 40}, 1, b, s)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "the true residual", walk[float64]{n: 40}.trueResidual(1, found.X, b), 0, 1e-11)
}

func TestPrecomputedFitKeepsToItsThreads(t *testing.T) {
	k, y := gram.ViewOf(walk[float64]{n: 1000}.matrix(0)), ridge.Targets{Values: testkit.Gaussian(1000, 1, 5)}
	testkit.KeepsToOneThread(t, func(ctx context.Context, threads int) error {
		_, err := ridge.Fit(ctx, kernel.Precomputed(), k, y, &ridge.Settings{Method: ridge.CG, Threads: threads})
		return err
	})
}

func TestTheDevicesInstructionsReachCholesky(t *testing.T) {
	plain, err := device.Open("cpu:go")
	if err != nil {
		t.Fatal(err)
	}
	k, y := walk[float64]{n: 150}.matrix(0), testkit.Gaussian(150, 1, 6)
	result, err := ridge.FitPrecomputed(t.Context(), dense.Upper(dense.ViewOf(k)), ridge.Targets{Values: y}, &ridge.Settings{Device: plain})
	if err != nil {
		t.Fatal(err)
	}
	factor, err := dense.Hold(dense.On("go", 1), dense.ViewOf(k)).Factor(t.Context(), 150, 1, nil)
	if err != nil || factor.Solve(t.Context(), y) != nil || !mat.Equal(result.Model.Coefficients, y) {
		t.Errorf("the coefficients do not have the bits of plain Go (%v)", err)
	}
}

// spread stands in for a cluster's back end.
type spread struct{ backend.Backend }

func (spread) Traits() backend.Traits { return backend.Traits{Hosts: 2} }

func TestAClusterGetsConjugateGradients(t *testing.T) {
	cpu, err := device.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	s := ridge.Settings{Device: (*device.Device)(backend.NewHandle(spread{(*backend.Handle)(cpu).Backend()}))}
	x, y := testkit.Gaussian(50, 2, 7), testkit.Gaussian(50, 1, 8)
	for spec, want := range map[string]ridge.Method{"rbf": ridge.CG, "linear": ridge.CG, "precomputed": ridge.Cholesky} {
		points := x
		if spec == "precomputed" { // which is not spread
			points = product(x, x.T())
		}
		if got := fit(t, spec, points, y, s, 1).Method; got != want {
			t.Errorf("%s was solved by %v, want %v", spec, got, want)
		}
	}
	if found, err := ridge.Solve(t.Context(), walk[float64]{n: 50}, 1, y, &s); err != nil || found.Method != ridge.CG {
		t.Errorf("Solve gave %+v and %v", found, err)
	}
}
