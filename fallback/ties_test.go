package fallback

import (
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
)

func TestEqualAndOrthogonalRowsTakeTheVectorPath(t *testing.T) {
	testTies[float64](t)
	testTies[float32](t)
}

func testTies[T num.Float](t *testing.T) {
	const n = 30
	for _, d := range []int{3, 9} {
		for _, formula := range []string{
			"exp(-r^2)", "exp(-r)", "1/(1+r^2)", "exp(-r^0.3)", "sin(r)/(r+1e-9)", "r^r", "(2+t)*exp(-r^0.3)", "(2-cos(t))^3-1", "1+(1-cos(t))/(t^2+1e-6)",
		} {
			job := sphereJob[T](t, "expr:"+formula, n, d)
			clear(job.X.Data)
			for i := range n {
				job.X.Row(i)[i%d] = 1
			}
			p := planOf(t, job)
			k, x := filled(t, p), make([]float64, 2*d)
			x[0], x[d+1] = 1, 1
			want := []float64{job.Kernel.Eval(x[:d], x[:d]), job.Kernel.Eval(x[:d], x[d:]), job.Kernel.Eval(x[:d], x[:d])}
			testkit.AllNear(t, formula, []float64{float64(k.Row(0)[0]), float64(k.Row(0)[1]), float64(k.Row(0)[d])}, want, p.precision.Tolerance*max(want[0], want[1]))
			t.Run(formula, func(t *testing.T) { expectVectorPath(t, p) })
		}
		// Rounding takes some of these t past 1.
		for _, formula := range []string{"acos(t)", "sqrt(1-t^2)", "(1-t)^1.5"} {
			t.Run(formula, func(t *testing.T) { expectVectorPath(t, planOf(t, sphereJob[T](t, "expr:"+formula, n, d))) })
		}
	}

	// These rows are not equal, though the square of their difference is 0 in T.
	job := sphereJob[T](t, "expr:r^0.01", 3, 1)
	copy(job.X.Data, []T{0, T(math.Pow(num.PrecisionOf[T]().Max, -0.7)), 1})
	testkit.Near(t, "the entry of a close pair", float64(filled(t, planOf(t, job)).Row(0)[1]), math.Pow(float64(job.X.Data[1]), 0.01), 1e-6)
}

func TestTiesGetNoValueThatTheyLack(t *testing.T) {
	points := func(coordinates ...float64) num.View[float64] {
		return num.View[float64]{Rows: len(coordinates) / 2, Cols: 2, Stride: 2, Data: coordinates}
	}
	for formula, x := range map[string]num.View[float64]{
		"sqrt(tanh(t)-0.5)": points(1, 0, 0, 1, 1e8, 1e8), // The short rows may not borrow the rounding of the long one.
		"acos(t)":           points(1, 0, 0, 1, 1.001, 0),
	} {
		if err := planOf(t, jobOn(t, "expr:"+formula, x)).Fill(t.Context(), num.NewView[float64](3, 3)); err == nil {
			t.Errorf("%s is given a value outside its domain", formula)
		}
	}
	// This cancels at t = 0 too.
	k := filled(t, planOf(t, jobOn(t, "expr:(exp(t+1e-12*r+1e-12)-1)/(t+1e-12)", points(1, 0, 0, 1))))
	testkit.Near(t, "the entry of orthogonal rows", k.Row(0)[1], 1+math.Sqrt2, 1e-11)
}

// The angle of opposite points is a zero with a sign, which wider arithmetic must keep.
func TestOppositePointsInADeepNetwork(t *testing.T) {
	job := sphereJob[float32](t, "ntk:depth=50", 3, 2)
	copy(job.X.Data, []float32{1, 0, -1, 0, 0, 1})
	p := planOf(t, job)
	if p.program.wide == nil {
		t.Fatal("it is evaluated in float32, so this test shows nothing")
	}
	testkit.Near(t, "their entry", float64(filled(t, p).Row(0)[1]), job.Kernel.Eval([]float64{1, 0}, []float64{-1, 0}), 1e-4)
}
