package form_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func named(t *testing.T, spec string) *form.Def {
	t.Helper()
	def, err := form.Kernel(kernel.MustParse(spec)).Def()
	if err != nil {
		t.Fatal(err)
	}
	return def
}

func TestWhatIsProvedSemidefinite(t *testing.T) {
	for want, specs := range map[bool][]string{
		true: {
			"linear", "poly", "poly:degree=0", "poly:degree=2,gamma=-1,coef0=-1", "abspoly", "vovk", "vovkinf", "exp:variance=3",
			"expr:2", "expr:exp(-r)*(1+t)^2", "expr:exp(t-r^2-7)", "expr:exp(-sqrt(r))", "expr:exp(-r*r/3)", "expr:exp(-(-r)^2)", "expr:0.5^r", "expr:2^t", "expr:exp(exp(t))",
			"expr:1/(1+r^2)", "expr:(1+r)^-0.3", "expr:1/(2-t)", "expr:t/(2+r-t)", "expr:-(-t)^3", "expr:t/-2*-t",
		},
		false: {
			"tanh", "poly:coef0=-1", "poly:gamma=-1", "poly:degree=2.5", "abspoly:degree=1", "abspoly:degree=3", "exp:gamma=-1", "vovkinf:gamma=-0.5", "vovkinf:gamma=1",
			"expr:-1", "expr:r", "expr:1-r", "expr:t-1", "expr:-t^2", "expr:t/-2", "expr:exp(r)", "expr:exp(-r^3)", "expr:exp(-r*r*r)", "expr:exp(-r*-r)", "expr:exp(-(-r)^4)", "expr:exp(-(r^2)^1.5)", "expr:2^r", "expr:0.5^t",
			"expr:1/(1+r^3)", "expr:1/(2+t)", "expr:1/(0.5-t)", "expr:1/(1-r)", "expr:-1/(1+r)", "expr:sqrt(2+t)", "expr:exp(-t^2)", "expr:(1-r)^2", "expr:max(t,0)", "expr:cos(r)",
		},
	} {
		for _, spec := range specs {
			if named(t, spec).Semidefinite(1) != want {
				t.Errorf("%s is proved in the unit ball: %v", spec, !want)
			}
		}
	}
	if def := named(t, "expr:1/(2-t)"); !def.Semidefinite(1.99) || def.Semidefinite(2.01) || def.Semidefinite(math.Inf(1)) {
		t.Error("a proof does not end at the pole")
	}
}

// leastEigenvalue returns that of k at the rows of x, over the largest in size, or false if k fails there.
func leastEigenvalue(k kernel.Kernel, x *mat.Dense) (float64, bool) {
	entries := testkit.Gram(k.Eval, x, x)
	if size := floats.Norm(entries.RawMatrix().Data, 1); !num.Finite(size) || size == 0 {
		return 0, false
	}
	values := testkit.Eigenvalues(entries)
	return floats.Min(values) / floats.Norm(values, math.Inf(1)), true
}

func randomFormula(random *rand.Rand, depth int) string {
	if depth == 0 || random.IntN(6) == 0 {
		return []string{"t", "t", "r", "r^2", "r^3", "0", "0.5", "1", "3"}[random.IntN(9)]
	}
	a := randomFormula(random, depth-1)
	switch random.IntN(4) {
	case 0:
		return fmt.Sprintf([]string{"(-%s)", "exp(%s)", "exp(-%s)", "sqrt(%s)", "abs(%s)", "0.5^(%s)", "(1/(3-%s))", "(1/(1+%s))"}[random.IntN(8)], a)
	case 1:
		return fmt.Sprintf("((%s)^%g)", a, []float64{-2, -1, -0.5, 0, 0.5, 1, 1.5, 2, 3}[random.IntN(9)])
	}
	return fmt.Sprintf("(%s%c%s)", a, "+-*/"[random.IntN(4)], randomFormula(random, depth-1))
}

func checkProofs(t *testing.T, formulas int) {
	random, proved := rand.New(rand.NewPCG(1, 2)), 0
	for seed := range uint64(formulas) {
		k, err := kernel.Parse("expr:" + randomFormula(random, 4))
		if err != nil {
			continue
		}
		x, reach := testkit.Clouds[0].Points(12, 2, 2, seed), 0.0
		x.Scale([]float64{0.3, 1, 2}[seed%3], x)
		for i := range 12 {
			reach = max(reach, floats.Dot(x.RawRowView(i), x.RawRowView(i)))
		}
		def, _ := form.Kernel(k).Def()
		if _, constant := def.Formula.Constant(); constant || !def.Semidefinite(reach) && !def.Semidefinite(math.Inf(1)) {
			continue
		}
		if least, ok := leastEigenvalue(k, x); ok {
			if proved++; !(least >= -1e-12) {
				t.Errorf("%v is proved within %.3g, and has an eigenvalue of %.3g of the largest", k, reach, least)
			}
		}
	}
	if t.Logf("%d formulas were proved", proved); proved < formulas/20 {
		t.Error("that is too few")
	}
}

func TestNoProvedFormulaHasANegativeEigenvalue(t *testing.T) { checkProofs(t, 3000) }

func TestLongNoProvedFormulaHasANegativeEigenvalue(t *testing.T) {
	testkit.Long(t)
	checkProofs(t, 100_000)
}

// These are taken on trust, so a new row of the table must earn that.
func TestEveryKernelOfDistanceOrAngleIsSemidefinite(t *testing.T) {
	specs := []string{"matern:nu=0.5", "matern:nu=2.5", "rq:alpha=0.01", "arccos:order=0", "arccos:order=2", "ntk:depth=5"}
	for _, name := range kernel.Names() {
		if _, err := kernel.Parse(name); err == nil && name != "precomputed" {
			specs = append(specs, name)
		}
	}
	for _, spec := range specs {
		def := named(t, spec)
		if !def.Radial() && !def.Angular() {
			continue
		}
		for seed, d := range []int{1, 2, 3, 20} {
			x := testkit.Gaussian(40, d, uint64(seed))
			clear(x.RawMatrix().Data[:2*d]) // two points have no direction
			floats.ScaleTo(x.RawRowView(2), -1, x.RawRowView(3))
			if least, ok := leastEigenvalue(kernel.MustParse(spec), x); !ok || !(least >= -1e-14) || !def.Semidefinite(math.Inf(1)) {
				t.Errorf("%s in %d dimensions has an eigenvalue of %.3g of the largest", spec, d, least)
			}
		}
	}
}

func TestPolynomialDegree(t *testing.T) {
	none := math.Inf(1)
	for spec, want := range map[string]float64{
		"linear": 1, "poly": 3, "poly:degree=0": 0, "vovk:degree=5": 4, "abspoly:degree=4": 4, "expr:exp(2)": 0, "expr:-t*(1+t^2)^3/2-t": 7,
		"poly:degree=2.5": none, "abspoly:degree=3": none, "exp": none, "rbf": none, "ntk": none, "vovkinf": none,
		"expr:1/t": none, "expr:t^-1": none, "expr:2^t": none, "expr:abs(t)^t": none, "expr:t+r": none, "expr:exp(t)^0": none,
	} {
		if got := named(t, spec).Formula.PolynomialDegree(); got != want {
			t.Errorf("%s has degree %g, want %g", spec, got, want)
		}
	}
}
