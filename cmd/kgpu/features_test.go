package main

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestFeaturesAreWeightedMonomials(t *testing.T) {
	x, phi := saveText(t, "x.csv", "3,4\n1,-2\n"), tempPath(t, "phi.npy")
	for precision, tolerance := range map[string]float64{"f64": 1e-14, "f32": 1e-6} {
		kgpu(t, "features", x, "-k", "poly:degree=2,coef0=0", "--basis", "monomial", "--precision", precision, "-o", phi).exits(0)
		testkit.AllNear(t, precision, readMatrix(t, phi).Data, []float64{9, 12 * math.Sqrt2, 16, 1, -2 * math.Sqrt2, 4}, tolerance)
	}
}

func TestFeaturesReportTheirError(t *testing.T) {
	x, phi := saveText(t, "x.csv", "3,4,12\n1,-2,2\n"), tempPath(t, "phi.npy")
	var got struct {
		Columns         int
		TruncationError float64 `json:"truncation_error"`
	}
	kgpu(t, "features", x, "-k", "exp", "--degree", "4", "--normalize", "-o", phi, "--json").exits(0).decode(&got)
	rows := readMatrix(t, phi).Data
	if got.Columns != 25 || len(rows) != 50 {
		t.Fatalf("%d columns and %d values, want 25 and 50", got.Columns, len(rows))
	}
	testkit.Near(t, "diagonal", floats.Dot(rows[:25], rows[:25]), math.E-got.TruncationError, 1e-14)
	testkit.Near(t, "off the diagonal", floats.Dot(rows[:25], rows[25:]), math.Exp(19.0/39), got.TruncationError)
}

func TestFeaturesChooseAnAccurateDegree(t *testing.T) {
	x, phi := saveText(t, "x.csv", "1,0,0\n0,1,0\n"), tempPath(t, "phi.npy")
	kgpu(t, "features", x, "-k", "rbf:gamma=50", "-o", phi).exits(0)
	got := readMatrix(t, phi)
	first, second := got.Data[:got.Cols], got.Data[got.Cols:]
	testkit.AllNear(t, "ΦΦᵀ", []float64{floats.Dot(first, first), floats.Dot(first, second), floats.Dot(second, second)}, []float64{1, 0, 1}, 1e-6)
	kgpu(t, "features", x, "-k", "arccos:order=0", "-o", phi).fails(2, "1e-06", "--degree")
}

func TestFeaturesRefuseBadInput(t *testing.T) {
	x, phi := saveText(t, "x.csv", "3,4,12\n1,-2,2e30\n"), tempPath(t, "phi.npy")
	kgpu(t, "features", x, "-k", "exp", "-o", phi).fails(2, "row 1", "--normalize")
	kgpu(t, "features", x, "-k", "tanh", "--normalize", "-o", phi).fails(2, "negative")
	kgpu(t, "features", x, "-k", "poly", "--basis", "monomial", "--precision", "f32", "-o", phi).fails(2, "f64")
	kgpu(t, "features", x, "-k", "exp", "--normalize", "--degree", "99", "--memory", "1KiB", "-o", phi).fails(4, "10000 features")
}
