package conformance

import (
	"errors"
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
)

// formulas has kernels that cancel, underflow or overflow on the way, each with
// a form that does not. The points have one coordinate.
func (s suite[T]) formulas(t *testing.T) {
	p := num.PrecisionOf[T]()
	tiny, huge := math.Pow(p.Max, -0.7), math.Pow(p.Max, 0.32)
	small, mixed := []float64{1e-7, 2e-7, 3e-7, 5e-7}, []float64{1e-4, -3e-3, 0.02, 0.5, 2}
	underflowing := math.Pow(p.LeastNormal(), 0.25) // for t²
	near := []float64{1e-9, 3e-9, 8e-9}
	versine := func(t, _ float64) float64 { return 2 * math.Pow(math.Sin(t/2)/t, 2) }
	cases := []struct {
		spec string
		k    func(x, y float64) float64
		y, x []float64 // y is x if it is nil
	}{
		{"expr:(1-cos(t))/t^2", ofArguments(versine), nil, mixed},
		{"expr:exp(t)-1", ofArguments(func(t, _ float64) float64 { return math.Expm1(t) }), small, []float64{1, 2, 3}},
		{"expr:t/sqrt(1+t^2)", ofArguments(func(t, _ float64) float64 { return t / math.Hypot(1, t) }), nil, []float64{huge, -huge, 1}},
		{"expr:sqrt(1+r^2)-1", ofArguments(func(_, r float64) float64 { return r * r / (math.Hypot(1, r) + 1) }), nil, near},
		{"expr:(1-cos(t))/t^2", ofArguments(versine), nil, []float64{1e-4}},
		{"expr:exp(t)-1", ofArguments(func(t, _ float64) float64 { return math.Expm1(t) }), nil, small},
		{"expr:log(1+t)", ofArguments(func(t, _ float64) float64 { return math.Log1p(t) }), nil, small},
		{"expr:t/(exp(t)-1)", ofArguments(func(t, _ float64) float64 { return t / math.Expm1(t) }), nil, []float64{1e-10, 1e-3, 1}},
		{"expr:(1-exp(-r))/r", ofArguments(func(_, r float64) float64 { return -math.Expm1(-r) / r }), near, []float64{0, 2e-9, 1}},
		{"expr:t*(1-exp(-r))/r", ofArguments(func(t, r float64) float64 { return -t * math.Expm1(-r) / r }), []float64{1.00001, 2.000002}, []float64{1, 2}},
		{"expr:(1-t^3)/(1-t)", ofArguments(func(t, _ float64) float64 { return 1 + t + t*t }), nil, []float64{0.9999, 0.99999, 0.3}},
		{"vovk:degree=3", ofArguments(func(t, _ float64) float64 { return 1 + t + t*t }), nil, []float64{1, 0.9999, 0.99999, -1}},
		{"expr:log(1+exp(t))", ofArguments(func(t, _ float64) float64 { return max(t, 0) + math.Log1p(math.Exp(-math.Abs(t))) }), nil, []float64{40, -30, 1}},
		{"expr:exp(-r^2)^0.001", ofArguments(func(_, r float64) float64 { return math.Exp(-r * r / 1000) }), nil, []float64{0, 12, 40}},
		{"expr:(t+1e17)-1e17", ofArguments(func(t, _ float64) float64 { return t }), nil, mixed},
		{"expr:sin(r)/r-1", ofArguments(func(_, r float64) float64 { return -r * r / 6 }), near, []float64{0, 2e-9}},
		{"expr:1/(t-sin(t))", ofArguments(func(t, _ float64) float64 { return 6 / (t * t * t) }), nil, []float64{1e-5, 3e-5}},
		{"expr:sin(t)/cos(t)", ofArguments(func(t, _ float64) float64 { return math.Tan(t) }), nil, []float64{0.5, 1.25, -2, 6}},
		{"expr:(t+1)^7-t^7-7*t^6", ofArguments(func(t, _ float64) float64 { return 1 + t*(7+t*(21+t*(35+t*(35+21*t)))) }), nil, []float64{30, 100, -1}},
		{"expr:exp(1e-9)-1", ofArguments(func(_, _ float64) float64 { return math.Expm1(1e-9) }), nil, mixed},
		{"expr:(1+t)/sqrt(1+t^-2)", ofArguments(func(t, _ float64) float64 { return t }), nil, []float64{0.9 * underflowing, 8 * underflowing}},
		{"expr:sqrt(t)", func(x, y float64) float64 { return math.Sqrt(x) * math.Sqrt(y) }, nil, []float64{tiny, 2 * tiny}},
		{"abspoly:degree=0.5", func(x, y float64) float64 { return math.Sqrt(x) * math.Sqrt(y) }, nil, []float64{tiny, 2 * tiny}},
	}
	column := func(x []float64) num.View[T] {
		return build[T](len(x), 1, func(i, _ int) float64 { return x[i] })
	}
	for _, c := range pick(s.small, cases[:4], cases) {
		t.Run(c.spec, func(t *testing.T) {
			// With one coordinate, and kernels this smooth, the arguments' rounding needs no allowance.
			want := func(y, x num.View[T]) expected {
				return expect(&form.Def{}, definition{eval: func(_ *form.Def, y, x []float64) float64 { return c.k(y[0], x[0]) }}, y, x)
			}
			x, y := column(c.x), column(pick(c.y == nil, c.x, c.y))
			job := s.job(t, c.spec, x)
			plan := s.plan(t, job)
			checkCross(t, plan, y, want(y, x), 1)
			if c.y == nil || !job.Kernel.NeedsDistance() { // The others are 0/0 on the diagonal.
				checkFill(t, plan, want(x, x))
				checkApply(t, plan, want(x, x), 1)
				checkRows(t, plan, want(x, x), 1)
				checkDiag(t, plan, want(x, x))
			}
		})
	}
	t.Run("beyond any precision", func(t *testing.T) {
		plan := s.plan(t, s.job(t, "expr:(1+exp(t))-exp(t)", column([]float64{1, 100})))
		for method, err := range map[string]error{
			"Fill":  plan.Fill(t.Context(), padded[T](2, 2)),
			"Apply": plan.Apply(t.Context(), padded[float64](2, 1), vectors(2, 1)),
			"Rows":  plan.Rows(t.Context(), padded[T](1, 2), []int{1}),
		} {
			if entry, ok := errors.AsType[*fault.EntryError](err); !ok || entry.Row != 1 || entry.Col != 1 || !errors.Is(err, fault.ErrNotConverged) {
				t.Errorf("%s returned %v, want ErrNotConverged at the last entry", method, err)
			}
		}
	})
}

// ofArguments turns a function of t and r into one of two numbers.
func ofArguments(k func(t, r float64) float64) func(x, y float64) float64 {
	return func(x, y float64) float64 { return k(x*y, math.Abs(x-y)) }
}
