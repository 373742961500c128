package main

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestMercerOnTheSphere(t *testing.T) {
	for _, c := range []struct {
		args   string
		status int
		want   string // mercer, first_negative_n, coefficient, checked_degree, d
	}{
		{"-k poly:degree=1.5 --dim 3", 1, "false 3 -0.0342839651484 3 3"},
		{"-k exp --dim 3 --degree 100", 0, "true <nil> <nil> <nil> 3"},
		{"-k tanh:coef0=0", 1, "false 3 -0.333333333333 3 inf"},
		{"-k abspoly:degree=1 --dim inf", 1, "false <nil> <nil> <nil> inf"},
		{"-k expr:sin(t)/cos(t) --degree 30", 3, "<nil> <nil> <nil> 30 inf"},
	} {
		var got map[string]any
		kgpu(t, strings.Fields("mercer --json "+c.args)...).exits(c.status).decode(&got)
		var shown []string
		for _, key := range []string{"mercer", "first_negative_n", "coefficient", "checked_degree", "d"} {
			value, ok := got[key]
			if !ok {
				t.Errorf("%s: no key %s", c.args, key)
			}
			if number, ok := value.(float64); ok {
				value = fmt.Sprintf("%.12g", number)
			}
			shown = append(shown, fmt.Sprint(value))
		}
		if strings.Join(shown, " ") != c.want || got["reason"] == "" {
			t.Errorf("%s gave %v, want %s", c.args, got, c.want)
		}
	}
}

func TestMercerOfPoints(t *testing.T) {
	far := testkit.Wave(200, 3)
	far.Apply(func(_, _ int, v float64) float64 { return v + 1e6 }, far)
	almost := []float64{1, 1, 1, 1 - 0x1p-30} // its smaller eigenvalue is −2⁻³¹
	for _, c := range []struct {
		name, path, kernel string
		status             int
		smallest           float64
	}{
		{"copies", saveText(t, "x.csv", strings.Repeat("1,1,1\n", 4)), "rbf", 0, 0},
		{"indefinite", saveMatrix(t, 1, 1.0, 2), "tanh:coef0=0", 1, -0.0908665764834},
		{"far from the origin", saveMatrix(t, 3, far.RawMatrix().Data...), "rbf", 0, math.NaN()},
		{"matrix", saveMatrix(t, 2, almost...), "precomputed", 1, -0x1p-31},
		{"typed matrix", saveText(t, "k.csv", "1,1.001\n1.001,1\n"), "precomputed", 1, -0.001},
		{"matrix in f32", saveMatrix[float32](t, 2, 1, 1, 1, 1-0x1p-22), "precomputed", 0, -0x1p-23},
	} {
		var got struct {
			Mercer              bool
			Smallest, Tolerance float64
		}
		kgpu(t, "mercer", c.path, "-k", c.kernel, "--json").exits(c.status).decode(&got)
		if got.Mercer != (c.status == 0) || got.Mercer != (got.Smallest >= -got.Tolerance) {
			t.Errorf("%s: %+v", c.name, got)
		}
		if !math.IsNaN(c.smallest) {
			testkit.Near(t, c.name, got.Smallest, c.smallest, 1e-12)
		}
	}
}

// Once the direction of a huge row is used up, what remains of XXᵀ − 11ᵀ is the same
// matrix for the other points' other coordinates.
func TestMercerSeesPastAHugeRow(t *testing.T) {
	const n = 300
	x := testkit.Gaussian(n, 3, 1)
	x.SetRow(0, []float64{1e8, 0, 0})
	var rest mat.EigenSym
	rest.Factorize(mat.NewSymDense(n-1, testkit.Build(n-1, n-1, func(i, j int) float64 {
		return floats.Dot(x.RawRowView(i + 1)[1:], x.RawRowView(j + 1)[1:]) - 1
	}).RawMatrix().Data), false)
	k := testkit.Build(n, n, func(i, j int) float64 { return floats.Dot(x.RawRowView(i), x.RawRowView(j)) - 1 })
	for kernel, path := range map[string]string{"expr:t-1": saveMatrix(t, 3, x.RawMatrix().Data...), "precomputed": saveMatrix(t, n, k.RawMatrix().Data...)} {
		var got struct{ Smallest float64 }
		kgpu(t, "mercer", path, "-k", kernel, "--json").exits(exitVerdictNo).decode(&got)
		testkit.Near(t, kernel, got.Smallest, rest.Values(nil)[0], 1e-4)
	}
}

func TestMercerJudgesAMatrixAtThePrecisionOfItsNumbers(t *testing.T) {
	const n = 40
	var k mat.SymDense
	k.SymOuterK(1, testkit.Gaussian(n, 3, 1))
	for status, shift := range []float64{0, -0.05} { // which is then the smallest eigenvalue
		var single []float32
		var double []float64
		for i := range n * n {
			x := k.At(i/n, i%n)
			if i/n == i%n {
				x += shift
			}
			rounded := float32(x)
			if i/n > i%n && i%7 == 0 { // as a product in float32 can leave it
				rounded = math.Nextafter32(rounded, 0)
			}
			single, double = append(single, rounded), append(double, float64(rounded))
		}
		paths := []string{saveMatrix(t, n, single...), saveMatrix(t, n, double...)}
		for _, format := range []string{"%v", "%.18e", "%.8g", "%.6g", "%.6f", "%.4f"} {
			var text strings.Builder
			for i, x := range single {
				fmt.Fprintf(&text, format+"%c", x, ",\n"[(i%n+1)/n])
			}
			paths = append(paths, saveText(t, "k.csv", text.String()))
		}
		for _, path := range paths {
			kgpu(t, "mercer", path, "-k", "precomputed").exits(status)
		}
	}
}

func TestMercerReadsWhatGramWritesInSinglePrecision(t *testing.T) {
	x := saveMatrix(t, 3, testkit.Gaussian(40, 3, 1).RawMatrix().Data...)
	for _, name := range []string{"k.npy", "k.csv", "k.tsv"} {
		k := tempPath(t, name)
		kgpu(t, "gram", x, "-k", "linear", "--precision", "f32", "-o", k).exits(exitDone)
		kgpu(t, "mercer", k, "-k", "precomputed").exits(exitDone)
	}
}

func TestMercerRefusesBadInput(t *testing.T) {
	kgpu(t, "mercer", "-k", "exp", "--dim", "-1").fails(2, "--dim")
	kgpu(t, "mercer", "-k", "exp", "--dim", "many").fails(2, "--dim")
	kgpu(t, "mercer", "-k", "precomputed").fails(2, "matrix")
	kgpu(t, "mercer", "-k", "expr:log(t)").fails(2, "not real")
	kgpu(t, "mercer", saveMatrix(t, 1, 1.0, 2), "-k", "exp", "--dim", "3").fails(2, "--dim")
	kgpu(t, "mercer", saveMatrix(t, 2, 1.0, 2, 3, 4), "-k", "precomputed").fails(2, "not symmetric")
}
