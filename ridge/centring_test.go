package ridge_test

import (
	"bytes"
	"testing"

	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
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
