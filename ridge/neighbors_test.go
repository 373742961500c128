package ridge_test

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

const (
	spatialRows = 600
	rough       = "matern:lengthscale=0.2"
)

// unitCube returns uniform points, and skips the test under -short.
func unitCube(t *testing.T, n, d int) *mat.Dense {
	if testing.Short() {
		t.Skip("neighbours need more points than suit -short; package vecchia has the small tests")
	}
	random := rand.New(rand.NewPCG(1, 2))
	return testkit.Build(n, d, func(_, _ int) float64 { return random.Float64() })
}

func waves(x *mat.Dense) *mat.Dense {
	return valuesAt(x, func(_ int, x []float64) float64 { return math.Sin(20*x[0]) * math.Cos(9*x[1]) })
}

// watching returns the settings of conjugate gradients, which note whether neighbours were taken.
func watching(taken *bool) ridge.Settings {
	return ridge.Settings{Method: ridge.CG, Product: gram.Direct, Progress: func(p ridge.Progress) { *taken = *taken || p.Stage == "neighbours" }}
}

// Without neighbours each of these takes from 25 steps to several hundred.
func TestNeighborsSolveSpatialDataInFewSteps(t *testing.T) {
	square := unitCube(t, spatialRows, 2)
	moved := func(f func(i, j int) float64) *mat.Dense { return testkit.Build(spatialRows, 2, f) }
	for name, c := range map[string]struct {
		spec  string
		x     *mat.Dense
		steps int
	}{
		"square":   {rough, square, 20},
		"cube":     {"matern:nu=2.5,lengthscale=0.4", unitCube(t, spatialRows, 3), 40},
		"grid":     {rough, moved(func(i, j int) float64 { return float64([]int{i / 25, i % 25}[j]) / 25 }), 20},
		"copies":   {rough, moved(func(i, j int) float64 { return square.At(i%500, j) }), 20},
		"clusters": {"laplace:gamma=5", moved(func(i, j int) float64 { return square.At(i%7, j) + 1e-3*square.At(i, j) }), 20},
		"scales":   {"matern:lengthscale=[0.2,200]", moved(func(i, j int) float64 { return square.At(i, j) * []float64{1, 1000}[j] }), 20},
		"formula":  {"expr:(1+9*r)*exp(-9*r)+t", square, 20}, // which is positive definite, but not proved so
		"pairs":    {"rbf:lengthscale=0.003", square, 5},     // K is nearly I
	} {
		const r = 1e-5
		y := testkit.Gaussian(spatialRows, 1, 3)
		got := fit(t, c.spec, c.x, y, ridge.Settings{Method: ridge.CG, Product: gram.Direct, Tolerance: 1e-9}, r)
		k := kernel.MustParse(c.spec).Eval
		if name == "formula" { // whose Eval is slow
			k = func(x, y []float64) float64 {
				r := 9 * floats.Distance(x, y, 2)
				return (1+r)*math.Exp(-r) + floats.Dot(x, y)
			}
		}
		misfit := residualOf(testkit.Gram(k, c.x, c.x), r, got.Model.Coefficients, y)
		if got.Iterations > c.steps || !(misfit < 2e-9) {
			t.Errorf("%s: %d steps leave a residual of %g", name, got.Iterations, misfit)
		}
	}
}

// Most points are too far apart to matter to each other, so an even sample of boxes shows no gain.
func TestNeighborsFindATownInAnEmptyCountry(t *testing.T) {
	const n, town = 1200, 150
	cube, taken := unitCube(t, n, 4), false
	x := testkit.Build(n, 4, func(i, j int) float64 {
		if i < town {
			return cube.At(i, j)
		}
		return 1e4 * cube.At(i, j)
	})
	if got := fit(t, "matern", x, waves(x), watching(&taken), 1e-4); !taken || got.Iterations > 40 {
		t.Errorf("%d steps, with neighbours: %v", got.Iterations, taken)
	}
}

// In more than three dimensions neighbours are no substitute for the rank.
func TestNeighborsKeepTheRankInManyDimensions(t *testing.T) {
	const spec, r = "rbf:lengthscale=0.4", 0.3
	x := unitCube(t, 1500, 5)
	s := ridge.Settings{Method: ridge.CG, Product: gram.Direct}
	chosen := fit(t, spec, x, waves(x), s, r)
	s.Rank = int(8 * math.Sqrt(1500))
	if full := fit(t, spec, x, waves(x), s, r); chosen.Iterations > full.Iterations {
		t.Errorf("%d steps, and %d with the full rank", chosen.Iterations, full.Iterations)
	}
}

func TestNeighborsHideNoIndefiniteKernel(t *testing.T) {
	x, taken := unitCube(t, spatialRows, 2), false
	_, err := tryFit(t, "expr:exp(-20*r)*cos(30*r)", x, waves(x), watching(&taken), 1e-3)
	wantError(t, err, ridge.ErrNotConverged, "definite")
	if !taken {
		t.Error("no neighbours were taken")
	}
}

func TestNeighborsAgreeWithCholesky(t *testing.T) {
	x := unitCube(t, spatialRows, 2)
	y, at, taken := waves(x), testkit.Gaussian(20, 2, 4), false
	s := watching(&taken)
	got, want := fit(t, rough, x, y, s, 1e-4, 1e-2, 1e4), fit(t, rough, x, y, ridge.Settings{Method: ridge.Cholesky}, 1e-4, 1e-2, 1e4)
	for i, trial := range want.Trials {
		testkit.Near(t, "held-out RMSE", got.Trials[i].RMSE, trial.RMSE, 1e-9)
	}
	if got.Iterations > 70 {
		t.Errorf("four solves take %d steps", got.Iterations)
	}
	testkit.MatrixNear(t, "α", got.Model.Coefficients, plainSolve(t, kernel.MustParse(rough), x, y, 1e-4), 1e-8)

	taken, s.MaxIterations = false, 20
	iterated, err := got.Model.Variance(t.Context(), gram.ViewOf(at), &s)
	factored, _ := want.Model.Variance(t.Context(), gram.ViewOf(at), nil)
	if err != nil || !taken {
		t.Fatal(err, taken)
	}
	testkit.AllNear(t, "variance", iterated, factored, 1e-9)

	s.Ridges = []float64{1e-2}
	narrow, err := ridge.Fit(t.Context(), kernel.MustParse(rough), single(x), ridge.Targets{Values: y}, &s)
	if err != nil {
		t.Fatal(err)
	}
	testkit.MatrixNear(t, "α in float32", narrow.Model.Coefficients, plainSolve(t, kernel.MustParse(rough), x, y, 1e-2), 1e-3)
}

// K is singular, but the system has solutions.
func TestNeighborsInterpolateRepeatedPoints(t *testing.T) {
	const spec = "laplace:gamma=3"
	square := unitCube(t, spatialRows, 2)
	x := testkit.Build(spatialRows, 2, func(i, j int) float64 { return square.At(i%400, j) })
	got := fit(t, spec, x, waves(x), ridge.Settings{Method: ridge.CG}, 0)
	if misfit := residualOf(plainGram(kernel.MustParse(spec), x, x, 0), 0, got.Model.Coefficients, waves(x)); got.Iterations > 20 || !(misfit < 1e-11) {
		t.Errorf("%d steps leave a residual of %g", got.Iterations, misfit)
	}
}

// A ridge that float32 can hardly see must not let the rounding at repeated points grow from step to step.
func TestNeighborsBearATinyRidgeInFloat32(t *testing.T) {
	const spec, r = "laplace:gamma=10", 3e-8
	square := unitCube(t, spatialRows, 2)
	x := testkit.Build(spatialRows, 2, func(i, j int) float64 { return float64(float32(square.At(i%250, j))) })
	s := &ridge.Settings{Method: ridge.CG, Ridges: []float64{r}, MaxIterations: 12}
	got, err := ridge.Fit(t.Context(), kernel.MustParse(spec), single(x), ridge.Targets{Values: waves(x)}, s)
	if err != nil {
		t.Fatal(err)
	}
	if misfit := residualOf(plainGram(kernel.MustParse(spec), x, x, 0), r, got.Model.Coefficients, waves(x)); !(misfit < 1e-5) {
		t.Errorf("%d steps leave a residual of %g", got.Iterations, misfit)
	}
}

func TestNeighborsAreLeftOutWhereTheyDoNotPay(t *testing.T) {
	square := unitCube(t, spatialRows, 2)
	for name, c := range map[string]struct {
		spec   string
		x      *mat.Dense
		ridge  float64
		rank   int
		memory int64
	}{
		"smooth":          {"rbf:lengthscale=0.25", square, 1e-4, 0, 0},
		"few sites":       {rough, testkit.Build(spatialRows, 2, func(i, j int) float64 { return square.At(i%120, j) }), 1e-2, 0, 0},
		"large ridge":     {rough, square, 10, 0, 0},
		"many dimensions": {"laplace:gamma=0.2", unitCube(t, spatialRows, 40), 0.01, 0, 0},
		"dot product":     {"ntk", square, 0.1, 0, 0},
		"indefinite":      {"expr:exp(-50*r^3)", square, 10, 0, 0},
		"turned off":      {rough, square, 0.1, -1, 0},
		"no memory":       {rough, square, 0.1, 0, 400 << 10},
	} {
		taken := false
		s := watching(&taken)
		s.Rank, s.Memory = c.rank, c.memory
		if got := fit(t, c.spec, c.x, waves(c.x), s, c.ridge); taken || name == "smooth" && got.Iterations > 4 {
			t.Errorf("%s: %d steps, with neighbours: %v", name, got.Iterations, taken)
		}
	}
}

func TestNeighborsCanBeCancelled(t *testing.T) {
	x := unitCube(t, spatialRows, 2)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s := &ridge.Settings{Method: ridge.CG, Ridges: []float64{1e-4}, Progress: func(p ridge.Progress) {
		if p.Stage == "neighbours" {
			cancel()
		}
	}}
	if _, err := ridge.Fit(ctx, kernel.MustParse(rough), gram.ViewOf(x), ridge.Targets{Values: waves(x)}, s); !errors.Is(err, context.Canceled) {
		t.Errorf("error %v", err)
	}
}

func TestCheckpointsResumeWithNeighbors(t *testing.T) {
	x := unitCube(t, spatialRows, 2)
	y, s := waves(x), ridge.Settings{Method: ridge.CG, Rank: 20, Tolerance: 1e-10}
	whole := fit(t, rough, x, y, s, 1e-4)
	// The second stops with no room for neighbours, and so leaves directions of another preconditioner.
	for memory, more := range map[int64]int{0: whole.Iterations - 5, 480 << 10: whole.Iterations + 1} {
		first := s
		first.Checkpoint, first.MaxIterations, first.Memory = filepath.Join(t.TempDir(), "state"), 5, memory
		_, err := tryFit(t, rough, x, y, first, 1e-4)
		wantError(t, err, ridge.ErrNotConverged, "iterations")
		first.MaxIterations, first.Memory = 0, 0
		resumed := fit(t, rough, x, y, first, 1e-4)
		if resumed.Iterations > more {
			t.Errorf("memory %d: %d steps to resume, %d from the start", memory, resumed.Iterations, whole.Iterations)
		}
		testkit.MatrixNear(t, "α", resumed.Model.Coefficients, whole.Model.Coefficients, 1e-6)
	}
}

func TestDryRunKnowsOfNeighbors(t *testing.T) {
	const n = 40_000 // whose factor would take the 390 MB that Memory allows it, and K's triangle 6.4 GB
	x := unitCube(t, n, 2)
	usual := dryrun.PilotTime
	dryrun.PilotTime = time.Hour
	t.Cleanup(func() { dryrun.PilotTime = usual })
	before := dryrun.Here(dryrun.Begin(t.Context()), dense.CPU{}).Bytes
	s := &ridge.Settings{Ridges: []float64{1e-3}, Product: gram.Direct, Memory: 1500 << 20}
	_, err := ridge.Fit(dryrun.Begin(t.Context()), kernel.Laplace(1), gram.ViewOf(x), ridge.Targets{Values: waves(x)}, s)
	stop := dryrun.Stopped(err)
	if stop == nil {
		t.Fatal(err)
	}
	if bytes := stop.Bytes - before + stop.Stored.Bytes; !(stop.Passes > 5 && stop.Passes < 30 && bytes > 150e6 && bytes < 450e6) {
		t.Errorf("%g passes in %g bytes", stop.Passes, bytes)
	}
}
