package kernel_test

// The tests of this file range over the rows of families.go, and check what each
// declares against its own formula. A new row needs no change here.

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/integrate/quad"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

func definition(t *testing.T, k kernel.Kernel) *form.Def {
	t.Helper()
	def, err := form.Kernel(k).Def()
	if err != nil {
		t.Fatal(err)
	}
	return def
}

// stationary returns the members of every family of distance.
func stationary(t *testing.T, others ...float64) (all []kernel.Kernel) {
	for _, name := range kernel.Names() {
		if definition(t, kernel.MustParse(name)).Radial() {
			all = append(all, kernel.Members(name, others...)...)
		}
	}
	return all
}

func TestEveryRowIsDocumentedAndHasATextbookValue(t *testing.T) {
	for path, entry := range map[string]string{"families.go": "\n//\t%s\n", "../docs/kernels.md": "\n| `%s` |"} {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range kernel.Names() {
			if spelling := kernel.MustParse(name); !strings.Contains(string(text), fmt.Sprintf(entry, spelling)) {
				t.Errorf("%s does not list %s", path, spelling)
			}
		}
	}
	tested := map[form.Family]bool{}
	for spec := range textbookValues() {
		tested[definition(t, kernel.MustParse(spec)).Family] = true
	}
	for _, name := range kernel.Names() {
		if !tested[form.Family(name)] {
			t.Errorf("textbookValues has no case of %s", name)
		}
	}
}

func TestEveryRowHasTheInvarianceThatItDeclares(t *testing.T) {
	x, y := []float64{0.3, -0.4}, []float64{0.5, 0.25}
	rotated := func(p []float64) []float64 { return []float64{0.6*p[0] - 0.8*p[1], 0.8*p[0] + 0.6*p[1]} }
	moved := func(p []float64) []float64 { return []float64{p[0] + 0.25, p[1] - 0.125} }
	scaled := func(c float64, p []float64) []float64 { return floats.ScaleTo(make([]float64, 2), c, p) }
	for _, name := range kernel.Names() {
		k := kernel.MustParse(name)
		def, want := definition(t, k), k.Eval(x, y)
		testkit.Near(t, name+" rotated", k.Eval(rotated(x), rotated(y)), want, 1e-14)
		switch def.DependsOn {
		case form.OnDot:
			testkit.Near(t, name+" at the same t", k.Eval([]float64{0.05}, []float64{1}), want, 1e-14)
		case form.OnDistance:
			testkit.Near(t, name+" moved", k.Eval(moved(x), moved(y)), want, 1e-14)
		case form.OnAngle:
			testkit.Near(t, name+" scaled", k.Eval(scaled(3, x), y), math.Pow(3, float64(def.NormPower()))*want, 1e-14)
		default:
			t.Errorf("%s does not declare what it depends on", name)
		}
		if isLinear := k.Eval([]float64{0.25}, []float64{-2}) == -0.5; isLinear != def.Linear {
			t.Errorf("%s declares Linear = %v", name, def.Linear)
		}
		testkit.Near(t, name+" with a variance", k.WithVariance(2.5).Eval(x, y), 2.5*want, 1e-15)
	}
}

// The rule of form.Repair is checked against the slope of the formula.
func TestEveryRepairRuleIsSafe(t *testing.T) {
	for _, k := range stationary(t, 1e-3, 0.5, 2.5, 8, 300, 1e9) {
		def := definition(t, k)
		at := func(q float64) float64 { return def.Formula.At(0, math.Sqrt(q)) }
		if at(0) != 1 {
			t.Errorf("%s is %g at distance 0", k, at(0))
		}
		check := func(rule string, safe, excess, nearest float64) {
			const step = 1e-4
			for _, beyond := range []float64{1, 1.1, 2, 10, 1e3, 1e9} {
				q := beyond * max(safe, nearest, 1e-9)
				fall := at(q) - at(q*(1+step))
				rounding := 8 * num.Roundoff64 * at(q)
				if !(fall >= -rounding && excess*(fall-rounding) <= 1.001*step*q*at(nearest)) {
					t.Fatalf("%s: %s(excess %g, nearest %g) = %g, but at %g the slope is %g, and k(nearest) is %g",
						k, rule, excess, nearest, safe, q, -fall/(step*q), at(nearest))
				}
			}
		}
		for _, excess := range []float64{0.01, 0.99, 1.5, 4, 30, 1e3, 1e8} {
			for _, nearest := range []float64{0, 1e-4, 0.1, 1, 10, 300, 1e5, 1e12} {
				check("Safe", def.Repair.Safe(excess, nearest), excess, nearest)
				check("Widen", def.Repair.Widen(max(0, def.Repair.Safe(excess, 0)), nearest), excess, nearest)
			}
		}
	}
}

func TestTailLimitIsSafeAndSparesNearPairs(t *testing.T) {
	p := num.PrecisionOf[float32]()
	for _, k := range stationary(t, 1e-3, 0.5, 2.5, 8, 300, 1e9) {
		def := definition(t, k)
		at := func(q float64) float64 { return def.Formula.At(0, math.Sqrt(q)) }
		for _, roundings := range []float64{4, 30, 80} {
			e := def.ExpansionWith(p, 1, roundings*p.Roundoff)
			if limit := e.TailLimit(0.5); limit > 0 {
				t.Errorf("%s repairs up to %g, though its largest entry is near 1", k, limit)
			}
			for _, nearest := range []float64{0, 1, 5, 30, 300, 1e4, 1e12} {
				for _, beyond := range []float64{1, 1.1, 2, 10, 1e3} {
					q := beyond * max(e.TailLimit(nearest), nearest, 0.1)
					if change := at(q) - at(q*(1+e.DotError)); !(change <= 1.001*p.Budget()*at(nearest)) {
						t.Errorf("%s with %g roundings: k(%g) is %g, and k(%g) may be off by %g", k, roundings, nearest, at(nearest), q, change)
					}
				}
			}
		}
	}
}

// In R³ the eigenvalue of degree n is ½∫ k(θ)·Pₙ(cos θ)·sin θ dθ, with Legendre's Pₙ.
func TestEverySpectrumMatchesQuadratureOfEval(t *testing.T) {
	legendre := []func(c float64) float64{
		func(float64) float64 { return 1 },
		func(c float64) float64 { return c },
		func(c float64) float64 { return (3*c*c - 1) / 2 },
	}
	kernels := stationary(t, 2.5)
	for _, name := range kernel.Names() {
		k := kernel.MustParse(name).WithVariance(0.3)
		if definition(t, k).Radial() {
			k = k.WithLengthscale(0.7, 0.7, 0.7)
		}
		kernels = append(kernels, k)
	}
	for _, k := range kernels {
		spectrum, err := mercer.Sphere(t.Context(), k, 3, &mercer.Settings{Degree: new(2)})
		if err != nil {
			t.Fatal(err)
		}
		for n, p := range legendre {
			want := quad.Fixed(func(theta float64) float64 {
				sin, cos := math.Sincos(theta)
				return k.Eval([]float64{1, 0, 0}, []float64{cos, sin, 0}) * p(cos) * sin / 2
			}, 0, math.Pi, 100, nil, 0)
			testkit.Near(t, fmt.Sprint(k, " degree ", n), spectrum.Terms[n].Mu, want, 1e-13)
		}
	}
}

func TestEveryStationaryKernelIsProvedMercer(t *testing.T) {
	for _, k := range stationary(t, 0.5, 2.5) {
		k = k.WithVariance(3).WithLengthscale(0.3)
		if found, err := mercer.Check(t.Context(), k, mercer.EveryDim, nil); err != nil || found.Verdict != mercer.Holds {
			t.Errorf("%s: got %+v, %v", k, found, err)
		}
	}
}

// Clusters that lie far apart make ‖x‖² + ‖y‖² − 2x·y cancel within each of them.
func TestEveryStationaryKernelKeepsItsAccuracyInClusters(t *testing.T) {
	const n, d = 24, 12
	cpu, err := device.Open("cpu")
	if err != nil {
		t.Fatal(err)
	}
	defer cpu.Close()
	noise := testkit.Gaussian(2*n, d, 1)
	for _, apart := range []float64{3, 300, 3e5} {
		// Y has only small entries if it lies beside the clusters.
		for _, beside := range []float64{0, 1.5} {
			x := testkit.Build(n, d, func(i, j int) float64 { return apart*noise.At(i%12, j) + 0.3*noise.At(i, (j+1)%d) })
			y := testkit.Build(n, d, func(i, j int) float64 { return x.At(i, j) + beside + 0.1*noise.At(n+i, j) })
			for _, k := range stationary(t, 0.03, 0.5, 2.5, 1e7) {
				k = k.WithLengthscale(1.3).WithVariance(5)
				checkCross[float32](t, cpu, k, x, y)
				checkCross[float64](t, cpu, k, x, y)
			}
		}
	}
}

// checkCross compares K(y, x), from points rounded to T, with Eval.
func checkCross[T num.Float](t *testing.T, on *device.Device, k kernel.Kernel, x, y *mat.Dense) {
	t.Helper()
	columns, rows := num.Convert[T](dense.ViewOf(x)), num.Convert[T](dense.ViewOf(y))
	m, err := gram.New(t.Context(), k, gram.View[T](columns), &gram.Settings{Device: on, Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close()
	got := num.NewView[T](rows.Rows, columns.Rows)
	if err := m.Cross(t.Context(), gram.View[T](got), gram.View[T](rows)); err != nil {
		t.Fatal(err)
	}
	wideRows, wideColumns := num.Convert[float64](rows), num.Convert[float64](columns)
	want := testkit.Build(rows.Rows, columns.Rows, func(i, j int) float64 { return k.Eval(wideRows.Row(i), wideColumns.Row(j)) })
	p := num.PrecisionOf[T]()
	testkit.MatrixNear(t, k.String()+" in "+p.Name, dense.Of(num.Convert[float64](got)), want, p.Tolerance*mat.Max(want))
}
