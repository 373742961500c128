package simd

import "math"

// A Unit is a part of a core that limits its rate of arithmetic. Units work side by side.
type Unit int

// The units.
const (
	AnyUnit    Unit = iota // all vector units together; every operation counts here too
	Multiplier             // multiplications and fused multiply-adds
	Divider                // divisions
	Rooter                 // square roots, which share the divider's time
	Units                  // how many there are
)

// Operations counts the arithmetic on one number, by the unit that it needs. Loads, stores and copies are none.
type Operations [Units]float64

// Plus returns o and so many times other.
func (o Operations) Plus(times float64, other Operations) Operations {
	for unit := range o {
		o[unit] += times * other[unit]
	}
	return o
}

// Operations returns what a pass needs for the function that it computes. The generator has counted
// that in the assembly. A pass that only guards or copies needs nothing, and one in plain Go counts as one operation.
func (s *Set[T]) Operations(pass Pass[T]) Operations {
	switch {
	case pass.op == Above, pass.op == Beyond, pass.op == AtZero, pass.op == ToUnit, pass.op == Affine && pass.p == 1 && pass.q == 0:
		return Operations{}
	case s.asm == nil, pass.op == Min, pass.op == Max, pass.op == Affine && pass.p == 1:
		return Operations{AnyUnit: 1}
	case (pass.op == Square || pass.op == Cube) && pass.p == 1 && pass.q == 0:
		return s.asm.operations[pass.op].Plus(-1, s.asm.operations[Affine])
	case pass.op == Exp2, pass.op == Exp2Moderate:
		return s.asm.operations[Exp2InRange]
	}
	return s.asm.operations[pass.op]
}

// Probe keeps a unit busy with independent operations, and returns on how many numbers they were.
func (s *Set[T]) Probe(unit Unit, iterations int) float64 {
	switch {
	case unit == Multiplier:
		return s.Peak(iterations) / 2
	case s.asm != nil:
		s.asm.probes[unit](iterations)
		return float64(iterations) * 12 * float64(s.Lanes)
	case unit == AnyUnit:
		return s.Peak(iterations)
	}
	var sum T
	for i := range iterations {
		if unit == Divider {
			sum += math.Pi / T(i+1)
		} else {
			sum += T(math.Sqrt(float64(T(i))))
		}
	}
	if sum < 0 { // never; it keeps the loop alive
		return 0
	}
	return float64(iterations)
}
