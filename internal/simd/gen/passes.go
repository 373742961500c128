package main

import (
	"math"
	"math/big"
)

// numberFormat holds the facts of one precision that the passes use.
type numberFormat struct {
	mantissa  int     // bits
	bias      float64 // of the exponent
	tolerance float64 // for the polynomials: about a unit in the last place
	trigLimit float64 // up to which three parts of π reduce an argument well
}

func (t *target) format() numberFormat {
	if t.size == 4 {
		return numberFormat{23, 127, 1.2e-7, 1e5}
	}
	return numberFormat{52, 1023, 2e-16, 1e9}
}

// rounder is the number whose addition rounds to an integer, and leaves that
// integer in the low bits.
func (f numberFormat) rounder() float64 { return math.Ldexp(1.5, f.mantissa) }

// passes emits the elementwise passes, which package simd documents.
func (t *target) passes() {
	unary := func(name string, of func(f *formula, a value) value) {
		t.pass(name, func(f *formula) { f.write(passDst, of(f, f.read(passA))) })
	}
	binary := func(name string, of func(f *formula, a, b value) value) {
		unary(name, func(f *formula, a value) value { return of(f, a, f.read(passB)) })
	}
	extreme := func(op operation) func(f *formula, a, b value) value {
		return func(f *formula, a, b value) value {
			chosen := f.op(op, a, b)
			return f.timesPlus(a, f.number(0), chosen) // keeps a NaN in a
		}
	}
	binary("Add", (*formula).plus)
	binary("Sub", (*formula).minus)
	binary("Mul", (*formula).times)
	binary("Div", func(f *formula, a, b value) value { return f.op(opDiv, a, b) })
	binary("Min", extreme(opMin))
	binary("Max", extreme(opMax))
	affine := func(f *formula, a value) value { return f.timesPlus(a, f.parameter("p"), f.parameter("q")) }
	unary("Affine", affine)
	unary("Square", func(f *formula, a value) value {
		x := affine(f, a)
		return f.times(x, x)
	})
	unary("Cube", func(f *formula, a value) value {
		x := affine(f, a)
		return f.times(f.times(x, x), x)
	})
	unary("Abs", (*formula).abs)
	unary("Sqrt", (*formula).root)
	unary("Above", func(f *formula, a value) value { return f.ifLess(f.parameter("p"), a, a, f.number(math.NaN())) })
	unary("Beyond", func(f *formula, a value) value {
		return f.ifLess(f.parameter("p"), f.abs(a), a, f.number(math.NaN()))
	})
	binary("AtZero", func(f *formula, a, b value) value { return f.ifLess(f.abs(a), f.pattern(1), f.parameter("p"), b) })
	unary("ToUnit", func(f *formula, a value) value {
		clamped := f.op(opMin, f.number(1), f.op(opMax, f.number(-1), a))
		return f.ifLess(f.parameter("p"), f.abs(a), a, clamped)
	})
	clampedExp2 := func(f *formula, a value) value {
		return f.exp2(f.op(opMin, f.parameter("r"), f.op(opMax, f.parameter("q"), a)))
	}
	unary("Exp2InRange", (*formula).exp2)
	unary("Exp2", clampedExp2)
	if t.avx512() != nil { // whose scaling gives 0 and +Inf by itself
		t.declared.set("passes[Exp2Moderate]", "r.passes[Exp2InRange]")
	} else {
		t.declared.set("passes[Exp2Moderate]", "r.passes[Exp2]")
	}
	unary("Tanh", (*formula).tanh)
	unary("Log", (*formula).log)
	unary("Sin", func(f *formula, a value) value { return f.sine(a, false) })
	unary("Cos", func(f *formula, a value) value { return f.sine(a, true) })
	unary("Acos", (*formula).acos)
	unary("Asin", (*formula).asin)
	t.anglePasses(unary)
}

// splitExp2 returns 2ᵏ, r and P(r) such that 2^(a·slope) = 2ᵏ·(1 + r·P(r)), where k is
// whole. 2ᵏ is 0 at the lowest exponent and +Inf at the highest.
func (f *formula) splitExp2(a value, slope func() value) (power, r, p value) {
	magic := f.format().rounder() + f.format().bias
	biased := f.timesPlus(a, slope(), f.number(magic))
	minusK := f.minus(f.number(magic), biased)
	r = f.timesPlus(a, slope(), minusK)
	return f.shifted(biased, f.format().mantissa), r, f.slopeOfExp2(r, 0)
}

// splitExp2Finely is splitExp2 for AVX-512, where k has bits after the point. Their
// powers come from a table in two registers, which halves the degree of P.
func (f *formula) splitExp2Finely(a value, slope func() value) (power, r, p value) {
	m, bits := f.avx512(), math.Ilogb(float64(2*f.lanes()))
	magic := math.Ldexp(f.format().rounder(), -bits)
	biased := f.timesPlus(a, slope(), f.number(magic))
	k := f.minus(biased, f.number(magic))
	r = f.push(step{inputs: []value{a, slope(), k}, emit: func(dst vector, in []vector, _ int) { m.fms(dst, in[0], in[1], in[2]) }})
	power = f.push(step{inputs: []value{f.pick(biased, f.fractionalPowers(bits)), k}, emit: func(dst vector, in []vector, _ int) {
		m.scale(dst, in[0], in[1])
	}})
	return power, r, f.slopeOfExp2(r, bits)
}

// slopeOfExp2 is (2ʳ − 1)/r, for the r that is left by rounding to so many bits after the point.
func (f *formula) slopeOfExp2(r value, bits int) value {
	ln2, _ := new(big.Rat).SetString("0.6931471805599453094172321214581766")
	slope := hypergeometric(ln2, func(n int) *big.Rat { return product(ln2, ratio(1, n+1)) })[:20]
	reach := 2 << bits
	return f.polynomial(r, slope.economise(1, ratio(-1, reach), ratio(1, reach), float64(reach)*f.format().tolerance))
}

// fractionalPowers returns the bits of 2^(j/2^bits), for each j below 2^bits.
func (f *formula) fractionalPowers(bits int) (patterns []uint64) {
	for j := range 1 << bits {
		power := new(big.Float).SetPrec(200).SetFloat64(math.Ldexp(1, j))
		for range bits {
			power.Sqrt(power)
		}
		rounded, _ := power.Float64()
		patterns = append(patterns, f.table.bits(rounded))
	}
	return patterns
}

func (f *formula) exp2(a value) value {
	split := f.splitExp2
	if f.avx512() != nil {
		split = f.splitExp2Finely
	}
	power, r, p := split(a, func() value { return f.parameter("p") })
	return f.times(power, f.timesPlus(r, p, f.number(1)))
}

// tanh is e/(e+2) with e = exp(2a) − 1, which keeps its digits near 0.
func (f *formula) tanh(a value) value {
	a = f.op(opMin, f.number(20), f.op(opMax, f.number(-20), a))
	power, r, p := f.splitExp2(a, func() value { return f.number(2 * math.Log2E) })
	e := f.timesPlus(f.times(r, p), power, f.minus(power, f.number(1)))
	return f.op(opDiv, e, f.plus(e, f.number(2)))
}

// log splits a = 2ᵏ·m with m near 1, and sums log m = 2·artanh((m−1)/(m+1)).
func (f *formula) log(a value) value {
	fm := f.format()
	exponentBits, unit := f.table.bits(math.Inf(1)), math.Ldexp(1, fm.mantissa)
	exponent := f.op(opAnd, f.times(a, f.number(math.Sqrt2)), f.pattern(exponentBits))
	twiceM := f.times(a, f.op(opXor, exponent, f.pattern(exponentBits)))
	z := f.op(opDiv, f.minus(twiceM, f.number(2)), f.plus(twiceM, f.number(2)))
	artanh := hypergeometric(ratio(2, 1), func(n int) *big.Rat { return ratio(2*n-1, 2*n+1) })[:20]
	logM := f.times(z, f.polynomial(f.times(z, z), artanh.economise(1, ratio(0, 1), ratio(3, 100), 2*fm.tolerance)))
	k := f.minus(f.op(opOr, f.shifted(exponent, -fm.mantissa), f.number(unit)), f.number(unit+fm.bias))
	result := f.timesPlus(k, f.number(math.Ln2), logM)

	result = f.ifLess(a, f.number(math.Ldexp(1, int(fm.bias)-1)), result, f.number(math.NaN()))
	result = f.ifLess(f.number(math.Ldexp(1, 2-int(fm.bias))), a, result, f.number(math.NaN()))
	return f.ifLess(f.abs(a), f.pattern(1), f.number(math.Inf(-1)), result)
}

// sine reduces a by a multiple k of π, or by k − 1/2 for the cosine.
func (f *formula) sine(a value, cosine bool) value {
	fm := f.format()
	turns := f.times(a, f.number(1/math.Pi))
	if cosine {
		turns = f.plus(turns, f.number(0.5))
	}
	rounded := f.plus(turns, f.number(fm.rounder()))
	k := f.minus(rounded, f.number(fm.rounder()))
	if cosine {
		k = f.minus(k, f.number(0.5))
	}
	r := a
	rest, _ := new(big.Rat).SetString("3.14159265358979323846264338327950288419716939937510582")
	for range 3 {
		part, _ := rest.Float64()
		if f.size == 4 {
			part = float64(float32(part))
		}
		r = f.timesPlus(k, f.number(-part), r)
		rest.Sub(rest, new(big.Rat).SetFloat64(part))
	}
	r = f.op(opXor, r, f.shifted(rounded, 8*f.size-1)) // an odd k flips the sign
	sinc := hypergeometric(ratio(1, 1), func(n int) *big.Rat { return ratio(-1, 2*n*(2*n+1)) })[:20]
	result := f.times(r, f.polynomial(f.times(r, r), sinc.economise(1, ratio(0, 1), ratio(26, 10), fm.tolerance/2)))
	return f.ifLess(f.abs(a), f.number(fm.trigLimit), result, f.number(math.NaN()))
}

func (f *formula) acos(a value) value {
	gap := f.minus(f.number(1), f.abs(a))
	acute := f.times(f.root(gap), f.ofGap(gap, angleSeries(), math.Sqrt2))
	return f.ifLess(a, f.number(0), f.minus(f.number(math.Pi), acute), acute)
}

// asin sums its series up to 1/2, and is π/2 − 2·asin √((1−|a|)/2) beyond.
func (f *formula) asin(a value) value {
	size := f.abs(a)
	nearZero := func(x, y value) value { return f.ifLess(size, f.number(0.5), x, y) }
	square := nearZero(f.times(a, a), f.timesPlus(size, f.number(-0.5), f.number(0.5)))
	s := hypergeometric(ratio(1, 1), func(n int) *big.Rat { return ratio((2*n-1)*(2*n-1), 2*n*(2*n+1)) })[:40]
	angle := f.times(nearZero(size, f.root(square)), f.polynomial(square, s.economise(1, ratio(0, 1), ratio(1, 4), f.format().tolerance)))
	return f.op(opOr, nearZero(angle, f.timesPlus(angle, f.number(-2), f.number(math.Pi/2))), f.sign(a))
}
