package fallback

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// A quantum is the scale s of a point x = s·q.
type quantum struct {
	scale float64
	whole bool // s is 1, and x is exactly q
}

// quantise looks for integers q and a scale s with x = s·q, such that each q + offset is a
// byte, and sets dst to those bytes. It takes s = 1 if it can, and otherwise the least q.
// It allows for two roundings in each coordinate, as in (q/255)/‖x‖.
func quantise[T num.Float](set *simd.Set[T], dst []byte, x []T, offset int32) (found quantum, ok bool) {
	if set.Round(dst, x, 1, 0, offset) == len(x) {
		return quantum{1, true}, true
	}
	// A ratio of two coordinates has four roundings in T, and two more here.
	tolerance := 4*num.PrecisionOf[T]().Roundoff + 2*num.Roundoff64
	largest := set.Largest(x)
	// If the largest |q| is top, each |x|/largest is a fraction whose denominator divides top.
	for top := 1; top <= 255; {
		k := set.Round(dst, x, float64(top)/largest, tolerance, offset)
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
