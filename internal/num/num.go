// Package num holds the plain numerical types that every layer shares: the two
// precisions, and a view of a matrix in someone else's memory.
package num

import "math"

// Float is a precision of arithmetic.
type Float interface{ float32 | float64 }

// The unit roundoffs: half the spacing of numbers at 1.
const (
	Roundoff32 = 0x1p-24
	Roundoff64 = 0x1p-53
)

// The smallest numbers that have all their digits.
const (
	LeastNormal32 = 0x1p-126
	LeastNormal64 = 0x1p-1022
)

// Precision describes a Float.
type Precision struct {
	Name      string  // as the command line spells it
	Bytes     int     // per number
	Roundoff  float64 // half the spacing of numbers at 1
	Tolerance float64 // τ of the accuracy promise
	Max       float64
	// Products and squares within [Tiny, Huge] keep all their digits.
	Tiny, Huge float64
}

var (
	single = Precision{"f32", 4, Roundoff32, 1e-5, math.MaxFloat32, 0x1p-90, 0x1p120}
	double = Precision{"f64", 8, Roundoff64, 1e-12, math.MaxFloat64, 0x1p-950, 0x1p1000}
)

// PrecisionOf describes T.
func PrecisionOf[T Float]() *Precision {
	if IsFloat32[T]() {
		return &single
	}
	return &double
}

// IsFloat32 reports whether T is float32.
func IsFloat32[T Float]() bool {
	_, is := any(T(0)).(float32)
	return is
}

// LeastNormal returns about the smallest number that has all its digits.
func (p *Precision) LeastNormal() float64 { return 4 / p.Max }

// Widened describes float64 arithmetic on arguments that are computed in p, for
// entries that are rounded to p.
func (p *Precision) Widened() *Precision {
	wide := double
	wide.Tolerance, wide.Tiny = p.Tolerance, p.Tiny
	return &wide
}

// ProductError estimates the error, over ‖x‖‖y‖, of a d-term dot product of
// rounded vectors that is summed in runs of the given length. It is the bound
// for sums that grow steadily; the worst case is twice as much, which Budget
// leaves room for.
func (p *Precision) ProductError(d, run int) float64 {
	return (float64(min(d, run)+d/run)/2 + 3) * p.Roundoff
}

// ResidualFloor returns the residual of an eigenpair that rounding may leave, over ‖A‖: 32·u from
// products of that unit roundoff, and 512·ε from a basis in float64, in which it builds up
// over restarts. The factors are empirical: the tests of package eig on planted spectra hold
// true residuals to this level, with tolerances down to 1e-16.
func ResidualFloor(roundoff float64) float64 { return 32*roundoff + 512*Roundoff64 }

// Budget is the share of the tolerance that cancellation may use up.
func (p *Precision) Budget() float64 { return p.Tolerance / 2 }

// Finite reports whether x is neither NaN nor infinite: for those, x − x is NaN.
func Finite[T Float](x T) bool { return x-x == 0 }

// Compensated is Kahan's sum, whose error does not grow with its length.
type Compensated struct {
	Total float64
	lost  float64
}

// Add adds v to the total.
func (c *Compensated) Add(v float64) {
	v -= c.lost
	next := c.Total + v
	c.Total, c.lost = next, (next-c.Total)-v
}

// Square returns x².
func Square(x float64) float64 { return x * x }

// CeilDiv returns how many pieces of the given size cover n.
func CeilDiv(n, size int) int { return (n + size - 1) / size }

// Range returns the numbers lo to hi−1.
func Range(lo, hi int) []int {
	index := make([]int, hi-lo)
	for i := range index {
		index[i] = lo + i
	}
	return index
}
