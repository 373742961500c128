package fallback

import (
	"errors"
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func linesOf(t *testing.T, set, spec string, x *mat.Dense) *Lines {
	t.Helper()
	def, err := form.Kernel(kernel.MustParse(spec)).Def()
	if err != nil {
		t.Fatal(err)
	}
	l, err := NewLines(t.Context(), set, def, dense.ViewOf(x), 1)
	if err != nil {
		t.Fatal(err)
	}
	return l
}

// expectLine checks a row against the plain definition, within τ of its largest entry or of the root of k(y,y)·k(x,x).
func expectLine(t *testing.T, what string, l *Lines, y []float64) {
	t.Helper()
	x, size := l.columns.raw, 0.0
	got, want := make([]float64, x.Rows), make([]float64, x.Rows)
	for j := range want {
		if want[j] = l.def.Eval(y, x.Row(j)); !l.def.Radial() {
			size = max(size, math.Sqrt(math.Abs(l.def.Eval(y, y)))*math.Sqrt(math.Abs(l.def.Eval(x.Row(j), x.Row(j)))))
		}
	}
	err := l.Row(t.Context(), y, func(first int, entries []float64) { copy(got[first:], entries) })
	if largest := floats.Norm(want, math.Inf(1)); math.IsInf(largest, 0) || floats.HasNaN(want) {
		if _, ok := errors.AsType[*fault.EntryError](err); !ok {
			t.Errorf("%s: got the error %v for an entry that has no value", what, err)
		}
	} else if err != nil {
		t.Errorf("%s: %v", what, err)
	} else if size = max(size, largest); size < math.MaxFloat64 {
		testkit.AllNear(t, what, got, want, 1e-12*size+1e-300)
	}
}

// Each Lines meets points of very different sizes in turn, so that nothing may be left over from the one before.
func TestLinesAreThePlainDefinition(t *testing.T) {
	const d = 5
	specs := append(conformance.Families(d), "expr:exp(t-r)", "ntk:depth=3,bias=0.5", "rbf:variance=1e200", "matern:nu=0.5")
	for s, spec := range specs {
		for k, set := range simd.Names() {
			if ok, _ := simd.Supported(set); !ok {
				continue
			}
			cloud := testkit.Clouds[(s+k)%len(testkit.Clouds)]
			x := cloud.Points(edge+3, d, d, 1)
			l := linesOf(t, set, spec, x)
			for _, factor := range []float64{1, 1e200, 1 + 1e-9, 9, 0, -1, 1e-200, 0.3} {
				y := floats.ScaleTo(make([]float64, d), factor, x.RawRowView(edge))
				expectLine(t, fmt.Sprint(spec, " on ", set, ", ", cloud.Name, " times ", factor), l, y)
			}
		}
	}
}

func TestLinesOfManyPointsAndCoordinates(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {2*rowRun*edge + 5, 2}, {60, 300}} {
		x := testkit.Gaussian(shape[0], shape[1], 1)
		x.Set(shape[0]/2, 0, 1e200) // whose block goes alone to the plain definition
		l := linesOf(t, "", "laplace:gamma=0.1", x)
		expectLine(t, fmt.Sprint(shape), l, x.RawRowView(shape[0]-1))
	}
}

// A point at the centre and one that is too large for vector code have the same bounds, and so share a program.
func TestLinesJudgeEachPointAnew(t *testing.T) {
	l := linesOf(t, "", "matern", testkit.Column(-1, 1))
	for _, y := range []float64{0, 1e308, 0} {
		expectLine(t, fmt.Sprint(y), l, []float64{y})
	}
}
