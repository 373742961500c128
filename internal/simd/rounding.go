package simd

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// roundingRoutines turn points into bytes. Only x86 has them.
type roundingRoutines[T num.Float] struct {
	largest func(dst *float64, x *T, n int)
	round   func(dst *byte, x *T, done *int, n int, factor, tolerance float64, offset int32)
	moments func(dst *int32, x *byte, n int)
}

// Largest returns the greatest magnitude in x, which has no NaN.
func (s *Set[T]) Largest(x []T) float64 {
	var lanes [4]float64
	if n := len(x) &^ 15; s.words && n > 0 {
		s.asm.largest(&lanes[0], &x[0], n)
		x = x[n:]
	}
	for _, v := range x {
		lanes[0] = max(lanes[0], math.Abs(float64(v)))
	}
	return max(lanes[0], lanes[1], lanes[2], lanes[3])
}

// Round sets dst to factor·x, rounded to integers, plus offset. It stops at the first that is not a byte,
// or that rounding has moved by more than the relative tolerance. It returns how many it has set.
func (s *Set[T]) Round(dst []byte, x []T, factor, tolerance float64, offset int32) (done int) {
	dst = dst[:len(x)]
	if n := len(x) &^ 3; s.words && n > 0 {
		s.asm.round(&dst[0], &x[0], &done, n, factor, tolerance, offset)
	}
	for ; done < len(x); done++ {
		scaled := float64(float64(x[done]) * factor) //nolint:unconvert // Converting forbids a fused operation.
		whole := math.RoundToEven(scaled)
		if b := whole + float64(offset); !(0 <= b && b <= 255 && math.Abs(scaled-whole) <= tolerance*math.Abs(scaled)) {
			break
		}
		dst[done] = byte(int32(whole) + offset)
	}
	return done
}

// Moments returns the sum of at most 2¹⁵ bytes, and that of their squares. ByteQuantum divides their number.
func (s *Set[T]) Moments(x []byte) (sum, squares int32) {
	if s.words {
		var both [2]int32
		s.asm.moments(&both[0], &x[0], len(x))
		return both[0], both[1]
	}
	for _, b := range x {
		sum, squares = sum+int32(b), squares+int32(b)*int32(b)
	}
	return sum, squares
}
