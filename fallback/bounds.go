package fallback

import (
	"math"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// margin returns a distance from zero beyond which a computed value of n is
// certainly not zero: a multiple of its rounding error where it changes sign or
// comes closest to zero.
func margin(on form.Arguments, n *form.Node) float64 {
	slack := 0.0
	for _, line := range on.Sample(n, true) {
		closest := form.Rounded{Value: math.Inf(1)}
		for i, v := range line {
			if math.Abs(v.Value) < math.Abs(closest.Value) {
				closest = v
			}
			if i > 0 && !(v.Value*line[i-1].Value > 0) {
				slack = max(slack, v.Slack, line[i-1].Slack)
			}
		}
		slack = max(slack, closest.Slack)
	}
	return max(16*slack, on.Precision.Tiny)
}

// A bound is what is known of one value of a kernel's instructions, wherever it is not NaN.
type bound struct {
	magnitude   float64 // at most, or +Inf if the value may overflow
	nonNegative bool
}

// boundsOf bounds each value of a kernel's instructions, and reports whether all
// are certainly finite, so that no tile need be checked.
func boundsOf(def *form.Def, on form.Arguments, code []instruction) (bounds []bound, finite bool) {
	bounds, finite = make([]bound, len(code)), def.Radial() || !def.NeedsDistance()
	slack := 1 + form.DotSlack(on.Dims, on.Precision.Roundoff)
	bounds[0] = bound{on.T * slack, false}
	if def.NeedsDistance() {
		bounds[0], bounds[1] = bound{num.Square(on.R * slack), true}, bounds[0]
	}
	for v := inputs; v < len(code); v++ {
		in := code[v]
		a, b := bounds[in.a], bounds[in.b]
		result := bound{magnitude: math.Inf(1)}
		switch in.op {
		case simd.Add:
			result = bound{a.magnitude + b.magnitude, a.nonNegative && b.nonNegative}
		case simd.Sub:
			result = bound{a.magnitude + b.magnitude, false}
		case simd.Mul:
			result = bound{a.magnitude * b.magnitude, a.nonNegative && b.nonNegative}
		case simd.Affine, simd.Square, simd.Cube:
			result = bound{math.Abs(in.p)*a.magnitude + math.Abs(in.q), a.nonNegative && in.p >= 0 && in.q >= 0}
			if power := 1 + in.op - simd.Affine; power > 1 {
				result = bound{math.Pow(result.magnitude, float64(power)), result.nonNegative || power == 2}
			}
		case simd.Abs, simd.Tanh, simd.ToUnit:
			result = a
		case simd.Exp2:
			result = bound{math.Exp2(math.Abs(in.p) * a.magnitude), true}
			if a.nonNegative && in.p <= 0 {
				result.magnitude = 1
			}
		case simd.Sqrt:
			result = bound{math.Sqrt(a.magnitude), true}
			finite = finite && a.nonNegative
		default:
		}
		result.magnitude *= 1 + 8*on.Precision.Roundoff
		if !(result.magnitude < on.Precision.Huge) {
			result.magnitude, finite = math.Inf(1), false
		}
		bounds[v] = result
	}
	return bounds, finite
}
