package ridge_test

import (
	"bytes"
	"errors"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// inOwnUnits returns points whose three columns have very different means and spreads.
func inOwnUnits(n int, seed uint64) *mat.Dense {
	x := testkit.Gaussian(n, 3, seed)
	x.Apply(func(_, j int, v float64) float64 { return []float64{1e4, -3, 0}[j] + []float64{50, 1e-3, 1}[j]*v }, x)
	return x
}

// standardizedAs returns y less the means of x's columns, over their standard deviations.
func standardizedAs(y, x *mat.Dense) *mat.Dense {
	rows, cols := y.Dims()
	return testkit.Build(rows, cols, func(i, j int) float64 {
		mean, deviation := stat.PopMeanStdDev(mat.Col(nil, j, x), nil)
		return (y.At(i, j) - mean) / deviation
	})
}

// plusMeansOf returns a with sign times the mean of each column of y added to that column.
func plusMeansOf(y *mat.Dense, sign float64, a *mat.Dense) *mat.Dense {
	rows, cols := a.Dims()
	return testkit.Build(rows, cols, func(i, j int) float64 { return a.At(i, j) + sign*stat.Mean(mat.Col(nil, j, y), nil) })
}

func reloaded[T float32 | float64](t *testing.T, m *ridge.Model[T]) *ridge.Model[T] {
	t.Helper()
	var file bytes.Buffer
	if err := m.Save(&file); err != nil {
		t.Fatal(err)
	}
	loaded, err := ridge.Load[T](bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		t.Fatal(err)
	}
	return loaded
}

func TestMeanAndStandardizeAreThePlainFitOfPreparedData(t *testing.T) {
	x, at, y := inOwnUnits(40, 1), inOwnUnits(7, 2), inOwnUnits(40, 3)
	for _, method := range []ridge.Method{ridge.Cholesky, ridge.CG, ridge.Primal} {
		plain := fit(t, "poly:degree=2", standardizedAs(x, x), plusMeansOf(y, -1, y), ridge.Settings{Method: method}, 0.1)
		got := fit(t, "poly:degree=2", x, y, ridge.Settings{Method: method, Mean: true, Standardize: true}, 0.1)
		testkit.MatrixNear(t, "the caller's points", x, inOwnUnits(40, 1), 0)
		got.Model.GaussianProcess = true
		m := reloaded(t, got.Model)
		testkit.MatrixNear(t, method.String(), predict(t, m, at), plusMeansOf(y, 1, predict(t, plain.Model, standardizedAs(at, x))), 1e-8)
		variance, err := m.Variance(t.Context(), gram.ViewOf(at), nil)
		want, _ := plain.Model.Variance(t.Context(), gram.ViewOf(standardizedAs(at, x)), nil)
		if err != nil || !m.GaussianProcess {
			t.Fatal(err, m.GaussianProcess)
		}
		testkit.AllNear(t, "variance", variance, want, 1e-9)
	}
}

func TestHeldOutRowsHaveNoPartInTheMean(t *testing.T) {
	// A single row is its own mean and leaves nothing to fit, so the held-out one is missed by 6.
	x, y, k := testkit.Column(0, 1), testkit.Column(0, 6), math.Exp(-1)
	gain := 3 * (1 - k) / (2 - k)
	for _, method := range dualMethods {
		got := fit(t, "rbf", x, y, ridge.Settings{Method: method, Mean: true, Holdout: 0.5}, 1)
		testkit.Near(t, "the held-out RMSE", got.Trials[0].RMSE, 6, 1e-12)
		testkit.MatrixNear(t, "the refit", predict(t, got.Model, testkit.Column(0, 50, 1)), testkit.Column(3-gain, 3, 3+gain), 1e-12)
	}
}

func TestConstantTargetIsItsMean(t *testing.T) {
	x, y := testkit.Wave(30, 2), testkit.Build(30, 1, func(int, int) float64 { return 0.1 })
	for _, method := range []ridge.Method{ridge.Cholesky, ridge.CG, ridge.Primal} {
		got := fit(t, "poly:degree=2", x, y, ridge.Settings{Method: method, Mean: true}, 0.1, 1)
		testkit.MatrixNear(t, method.String(), predict(t, got.Model, testkit.Points([]float64{9, 9})), testkit.Column(0.1), 0)
	}
}

func TestLargeMeanExcusesNoRounding(t *testing.T) {
	m := &ridge.Model[float64]{Kernel: kernel.RBF(1), Points: gram.ViewOf(testkit.Column(0, 0x1p-50)), Coefficients: testkit.Column(-0x1p50, 0x1p50), Mean: []float64{1e9}}
	_, err := m.Predict(t.Context(), gram.ViewOf(testkit.Column(1)), nil)
	wantError(t, err, ridge.ErrNotConverged, "terms cancel")
}

func TestClassifierWithAMeanFallsBackOnTheCommonestClass(t *testing.T) {
	for _, c := range []struct {
		labels []string
		far    string
	}{{[]string{"a", "b", "b", "b"}, "b"}, {[]string{"a", "a", "b", "b"}, ""}} {
		got, err := ridge.Fit(t.Context(), kernel.RBF(1), gram.ViewOf(testkit.Column(0, 3, 6, 9)), ridge.Targets{Labels: c.labels},
			&ridge.Settings{Ridges: []float64{0.1}, Mean: true})
		if err != nil {
			t.Fatal(err)
		}
		scores, err := got.Model.Predict(t.Context(), gram.ViewOf(testkit.Column(0, 9, 20)), nil)
		if labels := got.Model.Labels(scores); !slices.Equal(labels, []string{"a", "b", c.far}) || errors.Is(err, ridge.ErrNotConverged) != (c.far == "") {
			t.Errorf("%q gave %q and %v", c.labels, labels, err)
		}
	}
}

// The share of the first row's class is 1 − 50/51, which rounds to more than the others' 1/51.
func TestEquallyCommonClassesTieHoweverTheirSharesRound(t *testing.T) {
	const classes = 51
	labels := make([]string, classes)
	for i := range labels {
		labels[i] = strconv.Itoa(i)
	}
	got, err := ridge.Fit(t.Context(), kernel.RBF(1), gram.ViewOf(testkit.Gaussian(classes, 2, 1)), ridge.Targets{Labels: labels}, &ridge.Settings{Mean: true})
	if err != nil {
		t.Fatal(err)
	}
	_, err = got.Model.Predict(t.Context(), gram.ViewOf(mat.NewDense(1, 2, []float64{100, 0})), nil)
	wantError(t, err, ridge.ErrNotConverged, "no class")
}

// The scores are 3/4 and 1/4 + y, so the label changes at y = 1/2, which float32 cannot tell from its neighbours here.
func TestFloat32ChangesNoLabelOfAClassifierWithAMean(t *testing.T) {
	m := &ridge.Model[float64]{Kernel: kernel.Linear(), Points: gram.ViewOf(testkit.Column(1)), Coefficients: mat.NewDense(1, 2, []float64{0, 1}),
		Mean: []float64{0.75, 0.25}, Classes: []string{"a", "b"}, Ridge: 1, Float32: true}
	y := slices.Repeat([]float64{2}, 1<<14) // enough rows for float32
	y[0], y[1] = 0.5-1e-9, 0.5+1e-9
	scores, err := m.Predict(t.Context(), gram.ViewOf(testkit.Column(y...)), &gram.Settings{Product: gram.Direct})
	if err != nil {
		t.Fatal(err)
	}
	if got := m.Labels(scores)[:3]; !slices.Equal(got, []string{"a", "b", "b"}) {
		t.Errorf("the labels are %q", got)
	}
}

func TestStandardizeInFloat32(t *testing.T) {
	x := testkit.Build(50, 1, func(i, _ int) float64 { return 1e7 + float64(i) }) // which float32 holds exactly
	y := valuesAt(x, func(i int, _ []float64) float64 { return math.Sin(float64(i) / 5) })
	s := &ridge.Settings{Ridges: []float64{0.1}, Standardize: true}
	got, err := ridge.Fit(t.Context(), kernel.RBF(4), single(x), ridge.Targets{Values: y}, s)
	if err != nil {
		t.Fatal(err)
	}
	f, err := reloaded(t, got.Model).Predict(t.Context(), single(x), nil)
	if err != nil {
		t.Fatal(err)
	}
	k, z := kernel.RBF(4), standardizedAs(x, x)
	testkit.MatrixNear(t, "f", f, product(plainGram(k, z, z, 0), plainSolve(t, k, z, y, 0.1)), 1e-4)

	_, err = ridge.Fit(t.Context(), kernel.MustParse("rbf:lengthscale=1e-6"), single(x), ridge.Targets{Values: y}, s)
	wantError(t, err, ridge.ErrInput, "use f64")
	_, err = ridge.FitPrecomputed(t.Context(), mat.NewSymDense(50, nil), ridge.Targets{Values: y}, s)
	wantError(t, err, ridge.ErrInput, "precomputed")
}

func TestCheckpointIsOfTheCentredProblem(t *testing.T) {
	x, y := inOwnUnits(20, 1), inOwnUnits(20, 2)
	s := ridge.Settings{Checkpoint: filepath.Join(t.TempDir(), "state"), Mean: true, Standardize: true}
	fit(t, "rbf", x, y, s, 1)
	if again := fit(t, "rbf", x, y, s, 1); again.Iterations != 0 {
		t.Errorf("the same fit took %d more steps", again.Iterations)
	}
	for _, s.Mean = range []bool{false, true} {
		s.Standardize = !s.Mean
		_, err := tryFit(t, "rbf", x, y, s, 1)
		wantError(t, err, ridge.ErrInput, "checkpoint")
	}
}
