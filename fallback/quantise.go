package fallback

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// A quantum is the scale s of a point x = s·q.
type quantum struct {
	scale float64
	whole bool // s is 1, and x is exactly q
}

// quantise looks for integers q and a scale s with x = s·q, such that each q + offset is a
// byte, and sets dst to those bytes. It takes s = 1 if it can, and otherwise the least q.
// It allows for two roundings in each coordinate, as in (q/255)/‖x‖.
func quantise[T num.Float](dst []byte, x []T, offset int32) (found quantum, ok bool) {
	if roundAll(dst, x, 1, 0, offset) == len(x) {
		return quantum{1, true}, true
	}
	// A ratio of two coordinates has four roundings in T, and two more here.
	tolerance := 4*num.PrecisionOf[T]().Roundoff + 2*num.Roundoff64
	largest := largestMagnitude(x)
	// If the largest |q| is top, each |x|/largest is a fraction whose denominator divides top.
	for top := 1; top <= 255; {
		k := roundAll(dst, x, float64(top)/largest, tolerance, offset)
		if k == len(x) {
			return quantum{largest / float64(top), false}, true
		}
		factor := denominator(math.Abs(float64(x[k])) * (float64(top) / largest))
		if factor == 1 {
			break
		}
		top *= factor
	}
	return found, false
}

// roundAll sets dst to factor·x + offset, up to the first of those that is not a
// byte within the relative tolerance. It returns how many it has set.
func roundAll[T num.Float](dst []byte, x []T, factor, tolerance float64, offset int32) int {
	const rounder = 0x1.8p52 // adding it rounds to an integer, and leaves that in the low bits
	dst, zero := dst[:len(x)], math.Float64bits(rounder)-uint64(offset)
	for k, v := range x {
		scaled := float64(float64(v) * factor) //nolint:unconvert // Converting forbids a fused operation.
		shifted := scaled + rounder
		b, miss, allowed := math.Float64bits(shifted)-zero, scaled-(shifted-rounder), tolerance*scaled
		if b > 255 || math.Float64bits(miss)<<1 > math.Float64bits(allowed)<<1 {
			return k
		}
		dst[k] = byte(b)
	}
	return len(x)
}

// largestMagnitude compares bits without their signs, which are ordered as the magnitudes are.
func largestMagnitude[T num.Float](x []T) float64 {
	var even, odd uint64
	for ; len(x) > 0; x = x[min(2, len(x)):] {
		even, odd = max(even, math.Float64bits(float64(x[0]))<<1), max(odd, math.Float64bits(float64(x[min(1, len(x)-1)]))<<1)
	}
	return math.Float64frombits(max(even, odd) >> 1)
}

// denominator returns that of the fraction which x is close to, by its continued fraction.
// The result exceeds 255 if there is no such fraction with a smaller one.
func denominator(x float64) int {
	// Unequal fractions with denominators up to 255 differ by more than 1/255², and so their
	// remainders by more than 1/255. Rounding moves x·denominator by at most 255·4·2⁻²⁴.
	const near = 1.0 / 1024
	before, last, rest := 0.0, 1.0, x
	for last <= 255 && math.Abs(x*last-math.Round(x*last)) > near {
		rest = 1 / (rest - math.Floor(rest))
		before, last = last, math.Floor(rest)*last+before
	}
	return int(min(last, 256))
}
