package form

import (
	"errors"
	"math"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/interval"
	"github.com/kgpu/kgpu/internal/num"
)

var (
	errOverflow   = errors.New("overflows: scale the points down, or normalize them")
	errOverflow32 = errors.New("overflows f32: use f64, or scale the points down")
	errDims       = errors.New("does not have one length scale for each coordinate")
	errNaN        = errors.New("is not a number")
)

// Entry is the plain definition of k(x, y): slow, careful at every scale, and
// computed in float64, or with more bits where a formula needs them. A back end
// whose fast path gives NaN asks Entry, which gives its value or says why it has
// none in T. Errors complete the sentence "the kernel …".
func Entry[T num.Float](d *Def, x, y []T) (T, error) {
	p := num.PrecisionOf[T]()
	v, err := d.value(widen(x), widen(y), p)
	switch {
	case err != nil:
		return 0, err
	case math.IsNaN(v):
		return 0, errNaN
	case math.IsInf(v, 0):
		return 0, errOverflow
	case math.Abs(v) > p.Max:
		return 0, errOverflow32
	}
	return T(v), nil
}

// Diagonal returns a function that is Entry for k(x, x), by a shorter way where the kernel and the
// size of x allow. It is for one thread, since it remembers some values: on a sphere, x·x has only a few.
func (d *Def) Diagonal() func(x []float64) (float64, error) {
	const few, moderate = 16, 1e30 // so that a plain sum of squares keeps its digits
	var known [16]struct{ t, k float64 }
	return func(x []float64) (float64, error) {
		if d.Radial() {
			return d.Variance, nil
		}
		if d.DependsOn != OnDot || len(x) > few || d.Fragile() {
			return Entry(d, x, x)
		}
		t := SquaredNorm(x)
		last := &known[math.Float64bits(t)%uint64(len(known))]
		if last.t != t {
			last.t, last.k = t, d.Formula.At(t, 0)
		}
		if 1/moderate <= t && t <= moderate && num.Finite(last.k) {
			return last.k, nil
		}
		return Entry(d, x, x)
	}
}

// Eval returns k(x, y), with NaN where it is undefined and ±Inf on overflow.
func (d *Def) Eval(x, y []float64) float64 {
	v, err := d.value(x, y, num.PrecisionOf[float64]())
	if err != nil {
		return math.NaN()
	}
	return v
}

func widen[T num.Float](x []T) []float64 {
	if same, ok := any(x).([]float64); ok {
		return same
	}
	wide := make([]float64, len(x))
	for i, v := range x {
		wide[i] = float64(v)
	}
	return wide
}

func (d *Def) value(x, y []float64, p *num.Precision) (float64, error) {
	if err := d.CheckDims(len(x)); err != nil {
		return 0, errDims
	}
	switch {
	case d.Family == PairFunc:
		return d.Pair(x, y), nil
	case d.Angular():
		return d.angular(x, y), nil
	case d.Radial():
		return d.radial(x, y)
	}
	var t, r Rounded
	var exponent int
	if d.NeedsDot() {
		t, exponent = dot(x, y, p.Roundoff)
	}
	if d.Family == DotFunc {
		return d.Dot(t.shifted(exponent).Value), nil
	}
	if d.NeedsDistance() {
		r.Value = math.Ldexp(d.distance(x, y))
		r.Slack = float64(len(x)+2) * p.Roundoff * r.Value
	}
	// A root, or a large gamma, can bring back a t that has left the range of float64.
	if d.Fragile() || d.WideDot && math.Abs(float64(exponent)) > 900 {
		return d.checked(t, exponent, r, p)
	}
	v, err := d.Formula.Eval(t.shifted(exponent), r, p.Roundoff)
	return v.Value, err
}

// radial evaluates a Radial kernel, whose formula has no pole and does not cancel.
func (d *Def) radial(x, y []float64) (float64, error) {
	const far = 1e100 // up to here r² has room to spare
	fraction, exponent := d.distance(x, y)
	r := math.Ldexp(fraction, exponent)
	k := d.Formula.At(0, min(r, far))
	// A huge variance may bring back what has underflowed, and a tail that falls as a
	// power of r may still be in range.
	p := num.PrecisionOf[float64]()
	flushed := d.Variance > mostFlushedVariance(p) && k < d.Variance*p.Tiny
	if !flushed && (r <= far || k == 0) {
		return k, nil
	}
	k, ok := d.Formula.settled(interval.Zero, interval.Float(fraction).Shift(exponent), false)
	if !ok {
		return 0, errors.New(fault.TooInexact)
	}
	return k, nil
}

// unitScale returns a power of two that brings the largest element of x near 1.
func unitScale[T num.Float](x []T) float64 {
	var largest float64
	for _, v := range x {
		if size := math.Abs(float64(v)); size > largest {
			largest = size
		}
	}
	_, exponent := math.Frexp(largest)
	return math.Ldexp(1, -max(-1022, min(exponent, 1022)))
}

// scaledNorm returns ‖x‖ as norm/scale, with no overflow or underflow.
func scaledNorm[T num.Float](x []T) (norm, scale float64) {
	scale = unitScale(x)
	var sum num.Compensated
	for _, v := range x {
		s := float64(v) * scale
		sum.Add(s * s)
	}
	return math.Sqrt(sum.Total), scale
}

// DotSlack bounds the rounding error of a d-term product x·y, over ‖x‖‖y‖.
func DotSlack(d int, u float64) float64 { return float64(d+2) * 2 * u }

// dot returns x·y as t·2^exponent.
func dot(x, y []float64, u float64) (t Rounded, exponent int) {
	sx, sy := unitScale(x), unitScale(y)
	var sum num.Compensated
	var magnitude float64
	for i := range x {
		term := (x[i] * sx) * (y[i] * sy)
		sum.Add(term)
		magnitude += math.Abs(term)
	}
	return Rounded{sum.Total, DotSlack(len(x), u) * magnitude}, -math.Ilogb(sx) - math.Ilogb(sy)
}

// distance returns Scale·‖(x−y)∘AxisScales‖ as r·2^exponent.
func (d *Def) distance(x, y []float64) (r float64, exponent int) {
	half := 1.0
	if min(unitScale(x), unitScale(y)) <= 0x1p-1022 {
		half = 0.5 // x−y itself could overflow
	}
	difference := make([]float64, len(x))
	for i := range x {
		difference[i] = half*x[i] - half*y[i]
	}
	fraction, exponent := math.Frexp(d.Scale)
	if d.AxisScales != nil {
		before := unitScale(difference) // so that no product below underflows needlessly
		for i, factor := range d.AxisScales {
			difference[i] = difference[i] * before * factor
		}
		exponent -= math.Ilogb(before)
	}
	norm, unit := scaledNorm(difference)
	return norm * fraction / half, exponent - math.Ilogb(unit)
}
