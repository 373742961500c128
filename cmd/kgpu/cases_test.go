package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/testkit"
)

// Hard inputs for gram and apply. The answers are closed forms, or come from
// differences taken directly.

var bound = map[string]float64{"f64": 1e-12, "f32": 1e-5}

// computed runs a command that writes one array, and returns the array.
func computed(t *testing.T, args ...string) *mat.Dense {
	t.Helper()
	path := tempPath(t, "out.npy")
	kgpu(t, append(args, "-o", path)...).exits(exitDone)
	out := readMatrix(t, path)
	return mat.NewDense(out.Rows, out.Cols, out.Data)
}

func pointsFile(t *testing.T, x *mat.Dense) string {
	t.Helper()
	return saveMatrix(t, x.RawMatrix().Cols, x.RawMatrix().Data...)
}

func entriesNear(t *testing.T, what string, got *mat.Dense, tau float64, want ...float64) {
	t.Helper()
	testkit.AllNear(t, what, got.RawMatrix().Data, want, tau*floats.Norm(want, math.Inf(1)))
}

// ofDistances returns f of the distance between each pair of rows, rounded first as the precision does.
func ofDistances(x *mat.Dense, precision string, f func(r float64) float64) []float64 {
	n, d := x.Dims()
	if precision == "f32" {
		unrounded := x
		x = testkit.Build(n, d, func(i, j int) float64 { return float64(float32(unrounded.At(i, j))) })
	}
	return testkit.Build(n, n, func(i, j int) float64 { return f(floats.Distance(x.RawRowView(i), x.RawRowView(j), 2)) }).RawMatrix().Data
}

func TestGramOfClosePointsFarOut(t *testing.T) {
	const fromDouble, fromSingle = 0.606530659712496, 0.606678738484035
	double, single := saveMatrix(t, 1, 1000, 1000.1), saveMatrix[float32](t, 1, 1000, 1000.1)
	for _, c := range []struct {
		file, precision string
		want            float64
	}{{double, "f64", fromDouble}, {single, "f64", fromSingle}, {double, "f32", fromSingle}, {single, "f32", fromSingle}} {
		k := computed(t, "gram", c.file, "-k", "rbf:gamma=50", "--precision", c.precision)
		entriesNear(t, c.precision, k, bound[c.precision], 1, c.want, c.want, 1)
	}
}

func TestGramOfShiftedClusters(t *testing.T) {
	wave := testkit.Wave(200, 3)
	twoClusters := func(f func(float64) float64) *mat.Dense {
		return testkit.Build(200, 3, func(i, j int) float64 {
			if i >= 100 && j == 0 {
				return f(wave.At(i, j)) + 1e4
			}
			return f(wave.At(i, j))
		})
	}
	check := func(x *mat.Dense, precision string) *mat.Dense {
		k := computed(t, "gram", pointsFile(t, x), "-k", "rbf", "--precision", precision)
		entriesNear(t, precision, k, bound[precision], ofDistances(x, precision, func(r float64) float64 { return math.Exp(-r * r) })...)
		return k
	}
	k := check(testkit.Build(200, 3, func(i, j int) float64 { return wave.At(i, j) + 1e6 }), "f64")
	testkit.Near(t, "K12 far out", k.At(0, 1), 0.00433021133, 1e-11)

	k = check(twoClusters(func(x float64) float64 { return math.Round(256*x) / 1024 }), "f32")
	testkit.AllNear(t, "clusters", []float64{k.At(0, 1), k.At(100, 101), k.At(0, 100)}, []float64{0.71218168, 0.74977581, 0}, 1e-5)

	for precision := range bound {
		check(twoClusters(func(x float64) float64 { return x / 4 }), precision)
	}
}

func TestGramOfNearlyParallelPoints(t *testing.T) {
	x := saveMatrix(t, 3, 0.6, 0.8, 0, 0.6, 0.8, 1e-8, -0.6, -0.8, 1e-8)
	for spec, want := range map[string]float64{"laplace": 0.99999999, "ntk": 1.999999996816901, "ntk:depth=3": 3.999999980901407} {
		testkit.Near(t, spec, computed(t, "gram", x, "-k", spec).At(0, 1), want, 1e-12*want)
	}
	testkit.Near(t, "opposite pair", computed(t, "gram", x, "-k", "ntk").At(0, 2), -3.18309886e-9, 2e-12)
}

func TestGramOfDuplicates(t *testing.T) {
	wave := testkit.Wave(100, 20)
	x := testkit.Build(300, 20, func(i, j int) float64 {
		if i/100 == 1 && j == 0 {
			return wave.At(i%100, j) + 1e-9
		}
		return wave.At(i%100, j)
	})
	laplace, ntk := computed(t, "gram", pointsFile(t, x), "-k", "laplace"), computed(t, "gram", pointsFile(t, x), "-k", "ntk")
	entriesNear(t, "laplace", laplace, 1e-12, ofDistances(x, "f64", func(r float64) float64 { return math.Exp(-r) })...)
	for i := range 100 {
		testkit.Near(t, "near pair", laplace.At(i, i+100), 0.999999999, 1e-12)
		testkit.Near(t, "equal pair", ntk.At(i, i+200), 2*mat.Dot(x.RowView(i), x.RowView(i)), 1e-12*mat.Max(ntk))
	}
	if !mat.Equal(laplace, laplace.T()) || !mat.Equal(ntk, ntk.T()) {
		t.Error("K is not exactly symmetric")
	}
}

func TestGramAtTheEdgeOfADomain(t *testing.T) {
	const twice, withZero = "1,1,1\n1,1,1", "0,0\n3,4"
	root8 := math.Sqrt(8)
	for _, c := range []struct {
		points, args string
		want         []float64
	}{
		{twice, "arccos:order=0", []float64{1, 1, 1, 1}},
		{twice, "arccos:order=1", []float64{3, 3, 3, 3}},
		{twice, "arccos:order=2", []float64{27, 27, 27, 27}},
		{twice, "ntk", []float64{6, 6, 6, 6}},
		{withZero, "arccos:order=0", []float64{0.5, 0.5, 0.5, 1}},
		{withZero, "arccos:order=1", []float64{0, 0, 0, 25}},
		{withZero, "arccos:order=2", []float64{0, 0, 0, 1875}},
		{withZero, "ntk", []float64{0, 0, 0, 50}},
		{"3e200,4e200\n3e-200,4e-200\n3e-17,4e-17", "linear --normalize", slices.Repeat([]float64{1}, 9)},
		{"26.625", "exp", []float64{7.366932836305e307}},
		{"9.375", "exp --precision f32", []float64{1.480517e38}},
		{"1\n2", "poly:degree=1.5", []float64{root8, 5.196152422706632, 5.196152422706632, math.Sqrt(125)}},
		{"1,1,1\n-1,-1,-1", "poly:degree=1.5 --normalize", []float64{root8, 0, 0, root8}},
		{fmt.Sprint("1\n", 1-0x1p-30), "vovk:degree=5", []float64{5, 4.999999990686774, 4.999999990686774, 4.999999981373549}},
	} {
		tau := bound["f64"]
		if strings.Contains(c.args, "f32") {
			tau = bound["f32"]
		}
		k := computed(t, append([]string{"gram", saveText(t, "x.csv", c.points), "-k"}, strings.Fields(c.args)...)...)
		entriesNear(t, fmt.Sprintf("%s of %q", c.args, c.points), k, tau, c.want...)
	}
}

func TestGramNamesTheRowsOfABadEntry(t *testing.T) {
	refuses := func(points string, args []string, phrases ...string) {
		t.Helper()
		kgpuWithInput(t, points, append([]string{"gram", "-", "-o", tempPath(t, "k.npy")}, args...)...).fails(exitBadInput, phrases...)
	}
	refuses("0,0\n3,4", []string{"-k", "linear", "--normalize"}, "row 1 is zero")
	y := saveMatrix(t, 1, 1.0, 2, 25)
	refuses("1\n30", []string{y, "-k", "exp"}, "row 2 of standard input", "row 3 of "+y)
	refuses("10", []string{"-k", "exp", "--precision", "f32"}, "f64")
	refuses("1\n-2", []string{"-k", "poly:degree=1.5"}, "row 1 and row 2")
	refuses("1,0,0\n0,1,0\n0,0,1", []string{"-k", "vovkinf:gamma=1"}, "diagonal", "pole")

	signs := testkit.Cube(6)
	signs.Apply(func(_, _ int, x float64) float64 { return math.Copysign(1, x) }, signs)
	kgpu(t, "gram", pointsFile(t, signs), "-k", "vovkinf:gamma=1", "--normalize", "-o", "-").fails(exitBadInput, "diagonal", "pole")
}

func thousandths(t *testing.T, n int) string {
	return pointsFile(t, testkit.Build(n, 1, func(i, _ int) float64 { return float64(i) / 1000 }))
}

func TestApplyPastFourBillionEntries(t *testing.T) {
	if testing.Short() {
		t.Skip("computes two billion entries")
	}
	const n = 66000
	product := computed(t, "apply", thousandths(t, n), saveMatrix(t, 1, slices.Repeat([]float64{1}, n)...), "-k", "rbf")
	got := []float64{product.At(0, 0), product.At(n/2, 0), product.At(n-1, 0)}
	testkit.AllNear(t, "row sums", got, []float64{886.72692545276, 1772.4538509055, 886.72692545276}, 1e-9)
}

// tail keeps the count and the last bytes of what is written to it.
type tail struct {
	count int64
	last  []byte
}

func (w *tail) Write(p []byte) (int, error) {
	w.count += int64(len(p))
	w.last = append(w.last[max(0, len(w.last)-8):], p[max(0, len(p)-8):]...)
	return len(p), nil
}

func TestGramPastTwoBillionEntries(t *testing.T) {
	testkit.Long(t)
	const n = 47000
	for _, memory := range []string{"9GiB", "256MiB"} {
		var out tail
		var messages strings.Builder
		args := []string{"gram", thousandths(t, 66000), "--limit", fmt.Sprint(n), "-k", "rbf", "--precision", "f32", "--memory", memory, "--format", "npy", "-o", "-"}
		if status := run(t.Context(), args, &env{stdout: &out, stderr: &messages}); status != exitDone || out.count != 128+4*n*n {
			t.Fatalf("exit %d after %d bytes: %s", status, out.count, &messages)
		}
		var last [2]float32
		if _, err := binary.Decode(out.last[len(out.last)-8:], binary.NativeEndian, &last); err != nil {
			t.Fatal(err)
		}
		testkit.AllNear(t, "the last entries", []float64{float64(last[0]), float64(last[1])}, []float64{0.999999, 1}, 2e-7)
	}
}

func TestApplyKeepsLongSumsInSinglePrecision(t *testing.T) {
	sum := func(t *testing.T, n int, v float32) float64 {
		x := saveMatrix(t, 1, slices.Repeat([]float32{1}, n)...)
		return computed(t, "apply", x, saveMatrix(t, 1, slices.Repeat([]float32{v}, n)...), "--at", saveMatrix(t, 1, 1.0), "-k", "linear", "--precision", "f32").At(0, 0)
	}
	t.Run("tenths", func(t *testing.T) {
		if testing.Short() {
			t.Skip("takes a million points")
		}
		testkit.Near(t, "sum", sum(t, 1e6, 0.1), 1e5, 1)
	})
	t.Run("ones", func(t *testing.T) {
		testkit.Long(t)
		testkit.Near(t, "sum", sum(t, 2e7, 1), 2e7, 0)
	})
}

func TestGramReadsEveryFormAlike(t *testing.T) {
	array := func(descr, fortran, shape string, order binary.ByteOrder, data any) string {
		header := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': %s, }\n", descr, fortran, shape)
		file, err := binary.Append(append([]byte{0x93, 'N', 'U', 'M', 'P', 'Y', 1, 0, byte(len(header)), 0}, header...), order, data)
		if err != nil {
			t.Fatal(err)
		}
		return saveText(t, "x.npy", string(file))
	}
	little := binary.LittleEndian
	for name, file := range map[string]string{
		"Fortran":    array("<f8", "True", "(2, 3)", little, []float64{1, 4, 2, 5, 3, 6}),
		"big-endian": array(">f8", "False", "(2, 3)", binary.BigEndian, []float64{1, 2, 3, 4, 5, 6}),
		"halves":     array("<f2", "False", "(2, 3)", little, []uint16{0x3c00, 0x4000, 0x4200, 0x4400, 0x4500, 0x4600}),
		"integers":   array("<i8", "False", "(2, 3)", little, []int64{1, 2, 3, 4, 5, 6}),
		"CSV":        saveText(t, "x.csv", "\ufeff1,2,3\r\n4,5,6\r\n"),
	} {
		entriesNear(t, name, computed(t, "gram", file, "-k", "linear"), 0, 14, 32, 32, 77)
	}
	entriesNear(t, "bytes", computed(t, "gram", array("|u1", "False", "(1, 2)", little, []uint8{200, 100}), "-k", "linear"), 0, 50000)
	kgpu(t, "gram", array("<c16", "False", "(2, 3)", little, make([]complex128, 6)), "-k", "linear", "-o", "-").fails(exitBadInput, "complex128")
}
