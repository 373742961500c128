package gram_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// At these distances the kernel of variance 1 underflows, and 1e300 times it does not.
func TestAHugeVarianceBringsBackEntriesThatUnderflow(t *testing.T) {
	for spec, c := range map[string]struct{ r, logK float64 }{
		"rbf":          {28, -784},
		"laplace":      {800, -800},
		"matern":       {500, math.Log1p(500*math.Sqrt(3)) - 500*math.Sqrt(3)},
		"rq:alpha=100": {1000, -100 * math.Log1p(5000)},
	} {
		m := value(gram.New(t.Context(), kernel.MustParse(spec).WithVariance(1e300), gram.ViewOf(testkit.Column(0)), nil))
		got := mat.NewDense(2, 1, nil)
		if err := m.Cross(t.Context(), gram.ViewOf(got), gram.ViewOf(testkit.Column(c.r, 1e30))); err != nil {
			t.Fatal(err)
		}
		want := math.Exp(300*math.Ln10 + c.logK)
		testkit.AllNear(t, spec, got.RawMatrix().Data, []float64{want, 0}, 1e-12*want)
		m.Close()
	}
}

// K is the variance times a tridiagonal matrix, nearly, whose entries beside the diagonal are subnormal.
func TestATinyKKeepsItsEigenvalues(t *testing.T) {
	x, near, far := gram.View[float32]{Rows: 3, Cols: 1, Data: []float32{0, 1.5, 3}}, math.Exp(-2.25), math.Exp(-9)
	want := 1 + far/2 + math.Hypot(far/2, math.Sqrt2*near)
	for _, variance := range []float64{1e-37, 2e-38} {
		top, err := gram.Eigen(t.Context(), kernel.RBF(1).WithVariance(variance), x, 1, nil)
		if err != nil {
			t.Fatal(err)
		}
		testkit.Near(t, "λ₁ over the variance", top.Values[0]/variance, want, 1e-5)
	}
}

func TestAProductOfTinyEntriesIsNotLost(t *testing.T) {
	x, y := gram.View[float32]{Rows: 1, Cols: 1, Data: []float32{1}}, gram.View[float32]{Rows: 1, Cols: 1, Data: []float32{0x1p-32}}
	got := mat.NewDense(1, 1, nil)
	if _, err := gram.MultiplyAt(t.Context(), got, kernel.MustParse("poly:degree=4,gamma=1,coef0=0"), x, y, mat.NewDense(1, 1, []float64{0x1p128}), nil); err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "the product", got.At(0, 0), 1, 1e-5)
}

// Both entries are below the range of float32, and v brings their sum back. It is also the destination.
func TestAProductOfEntriesThatUnderflowIsMadeInFloat64(t *testing.T) {
	x, y := gram.View[float32]{Rows: 2, Cols: 1, Data: []float32{0, 1}}, gram.View[float32]{Rows: 2, Cols: 1, Data: []float32{12, -11}}
	v := mat.NewDense(2, 1, []float64{1e30, 2e30})
	if _, err := gram.MultiplyAt(t.Context(), v, kernel.RBF(1), x, y, v, nil); err != nil {
		t.Fatal(err)
	}
	near, far := 1e30*math.Exp(-121), 1e30*math.Exp(-144)
	testkit.AllNear(t, "the product", v.RawMatrix().Data, []float64{far + 2*near, near + 2*far}, 1e-5*near)
}
