package nearest

import (
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
)

// A metric measures distances. Bounds on them are squares of unit·distance, which stay
// within range at any scale of the points. The centre and the unit affect only speed.
type metric[T num.Float] struct {
	weights []float64
	even    bool      // all weights are 1
	centre  []float64 // of the bulk of the points, whatever their outliers
	unit    float64   // a power of two that brings a usual point's offset from the centre near 1
	factors []float64 // weights·unit, or 0 where that underflows

	grain, margin float64 // what reach allows for underflow, and for rounding
}

// newMetric takes medians over a sample of the given rows of x.
func newMetric[T num.Float](x num.View[T], rows []int32, weights []float64) metric[T] {
	m := metric[T]{weights: weights, even: weights == nil, centre: make([]float64, x.Cols), factors: make([]float64, x.Cols)}
	if m.even {
		m.weights = slices.Repeat([]float64{1}, x.Cols)
	}
	values := make([]float64, min(len(rows), 101))
	sample := func(i int) []T { return x.Row(int(rows[i*len(rows)/len(values)])) }
	for k := range m.centre {
		for i := range values {
			values[i] = float64(sample(i)[k])
		}
		slices.Sort(values)
		m.centre[k] = values[len(values)/2]
	}
	for i := range values {
		values[i] = 0
		for k, v := range sample(i) {
			values[i] = max(values[i], math.Abs(float64(v)-m.centre[k])*m.weights[k])
		}
	}
	m.unit = 1
	if offsets := slices.DeleteFunc(values, func(v float64) bool { return v == 0 }); len(offsets) > 0 {
		slices.Sort(offsets)
		m.unit = form.PowerOfTwoBelow(max(0x1p-1000, min(1/offsets[len(offsets)/2], 0x1p1000)))
	}
	d := float64(x.Cols)
	m.grain, m.margin = d*(0x1p-1073*m.unit+0x1p-450), 1+(4*d+16)*num.Roundoff64
	for k, w := range m.weights {
		if w*m.unit >= num.LeastNormal64 {
			m.factors[k] = w * m.unit
		}
	}
	return m
}

// distance returns ‖(x−y)∘weights‖ in float64, at any scale. It has the same bits for
// (y, x), and on every machine.
func (m *metric[T]) distance(x, y []T) float64 {
	const tiny, huge, rescue = 0x1p-900, math.MaxFloat64, 0x1p600
	squares := m.squares(x, y, 1)
	switch {
	case squares < tiny:
		return math.Sqrt(m.squares(x, y, rescue)) / rescue
	case squares > huge:
		return math.Sqrt(m.squares(x, y, 1/rescue)) * rescue
	}
	return math.Sqrt(squares)
}

// squares returns ‖scale·(x−y)∘weights‖². It adds in short runs, so that the error hardly grows with d.
func (m *metric[T]) squares(x, y []T, scale float64) (sum float64) {
	const run = 256
	y, w := y[:len(x)], m.weights[:len(x)]
	for k := 0; k < len(x); {
		var a, b, c, d float64
		end := min(k+run, len(x))
		for ; m.even && scale == 1 && k+4 <= end; k += 4 { // the same terms, without their factors of 1
			x, y := (*[4]T)(x[k:k+4]), (*[4]T)(y[k:k+4])
			a, b = a+square(float64(x[0])-float64(y[0])), b+square(float64(x[1])-float64(y[1]))
			c, d = c+square(float64(x[2])-float64(y[2])), d+square(float64(x[3])-float64(y[3]))
		}
		for ; k < end; k++ {
			a, b, c, d = b, c, d, a+square((float64(x[k])-float64(y[k]))*w[k]*scale)
		}
		sum += (a + c) + (b + d)
	}
	return sum
}

// square is rounded on its own, since the conversion forbids a fused operation.
func square(x float64) float64 { return float64(x * x) }

// reach returns a bound on Σ (factors·(x−y))², summed in float64 in any order, for every
// pair whose distance is at most r.
func (m *metric[T]) reach(r float64) float64 {
	return num.Square(r*m.unit+m.grain) * m.margin
}
