package form

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// An enclosure bounds a formula over a range of arguments. Its value v lies in
// [lo, hi], and evaluating it as written is off by at most rel·|v| + abs. This
// is a running error bound (Higham, Accuracy and Stability of Numerical
// Algorithms, §3.3), on intervals. Unlike the slack of Eval, it counts the
// formula's own rounding, underflow and overflow, and not that of t and r.
type enclosure struct {
	lo, hi, rel, abs float64
	constant         bool
	// A monomial is c·xⁿ, for a variable x that the formula reads only once. Its
	// rounding amounts to a change in x, which the accuracy promise allows.
	monomial bool
}

// functionError is the error of exp, sin and the like, in units of roundoff.
const functionError = 3

var unbounded = enclosure{lo: math.Inf(-1), hi: math.Inf(1), abs: math.Inf(1)}

func (e enclosure) most() float64  { return max(-e.lo, e.hi) }
func (e enclosure) least() float64 { return max(0, e.lo, -e.hi) }

// absolute and relative give the whole error in one form.
func (e enclosure) absolute() float64 { return e.abs + times(e.rel, e.most()) }
func (e enclosure) relative() float64 { return e.rel + times(e.abs, 1/e.least()) }

// times is a product in which 0·∞ is 0.
func times(a, b float64) float64 {
	if a == 0 || b == 0 {
		return 0
	}
	return a * b
}

// accurate reports whether every value is within the tolerance of itself, or of
// a matrix that has an entry of the given size. A tenth is left for later rounding.
func (e enclosure) accurate(p *num.Precision, size float64) bool {
	tolerance, negligible := 0.9*p.Tolerance, 8*p.LeastNormal()
	size = max(size, e.least())
	return e.absolute() <= times(tolerance, size)+negligible && e.abs < math.Inf(1) && e.rel < math.Inf(1) ||
		e.rel <= tolerance && e.abs <= times(tolerance-e.rel, min(size, p.Max))+negligible
}

// enclose bounds n as the arithmetic p evaluates it on the given arguments.
// Where n has no real value the bound says nothing, since evaluating shows that.
func (n *Node) enclose(p *num.Precision, t, r enclosure) enclosure {
	switch n.Op {
	case OpConst:
		return enclosure{lo: n.Value, hi: n.Value, constant: true}
	case OpT:
		return t
	case OpR:
		return r
	}
	a, b := n.A.enclose(p, t, r), enclosure{constant: true}
	if n.B != nil {
		b = n.B.enclose(p, t, r)
	}
	constant := a.constant && b.constant
	if constant {
		p = num.PrecisionOf[float64]() // in which every back end folds constants
	}
	a, b = a.stored(p), b.stored(p)
	v := encloseStep(n.Op, a, b, p)
	if math.IsNaN(v.lo) || math.IsNaN(v.hi) || math.IsNaN(v.rel+v.abs) || hidesOverflow(n.Op, a, b, p) {
		return unbounded
	}
	v.constant, v.monomial = constant, isMonomial(n.Op, a, b, p.Roundoff)
	if v.monomial {
		v.rel = 0
	}
	if canUnderflow := n.Op == OpMul || n.Op == OpDiv || n.Op == OpPow || n.Op == OpExp; canUnderflow && v.least() < p.LeastNormal() {
		v.abs += p.LeastNormal() // vector code may flush such a result to zero
	}
	return v
}

// stored returns e with the error of rounding it to p, if it is a constant.
func (e enclosure) stored(p *num.Precision) enclosure {
	if e.constant && p.Bytes == 4 && float64(float32(e.lo)) != e.lo {
		e.rel += p.Roundoff
	}
	return e
}

// isNumber reports whether e is a constant that is right but for its last bits.
func (e enclosure) isNumber(u float64) bool { return e.constant && e.relative() <= 8*u }

// monomialAndNumber reports whether one of a and b is a monomial, and the other a number.
func monomialAndNumber(a, b enclosure, u float64) bool {
	return a.monomial && b.isNumber(u) || a.isNumber(u) && b.monomial
}

func isMonomial(op Op, a, b enclosure, u float64) bool {
	switch op {
	case OpNeg, OpAbs:
		return a.monomial
	case OpMul, OpDiv:
		return monomialAndNumber(a, b, u)
	case OpPow:
		return a.monomial && b.isNumber(u) && b.lo != 0 && b.lo == math.Trunc(b.lo)
	}
	return false
}

// hidesOverflow reports whether an operand may overflow although the result does
// not. It is harmless where the result overflows too, or has reached its limit.
func hidesOverflow(op Op, a, b enclosure, p *num.Precision) bool {
	first, second := a.most() > p.Max, b.most() > p.Max
	switch op {
	case OpNeg, OpAbs, OpExp, OpTanh:
		return false
	case OpAdd, OpSub, OpMin, OpMax:
		return first && b.most() > p.Max*p.Roundoff || second && a.most() > p.Max*p.Roundoff
	case OpMul:
		return first && b.least() < 1 || second && a.least() < 1
	case OpDiv:
		return first && b.most() > 1 // quotient allows for a divisor that overflows
	case OpPow:
		return first && b.least() < 1 || second
	}
	return first
}

// encloseStep encloses one operation, without its underflow and overflow.
func encloseStep(op Op, a, b enclosure, p *num.Precision) enclosure {
	u := p.Roundoff
	// rising encloses an increasing function of a, which passes on the given errors.
	rising := func(f func(float64) float64, lo, hi, rel, abs float64) enclosure {
		v := enclosure{lo: f(lo), rel: rel + functionError*u, abs: abs}
		v.hi = v.lo
		if hi != lo {
			v.hi = f(hi)
		}
		return v
	}
	switch op {
	case OpNeg:
		return a.negated()
	case OpAbs:
		a.lo, a.hi = a.least(), a.most()
		return a
	case OpAdd:
		return sum(a, b, u)
	case OpSub:
		return sum(a, b.negated(), u)
	case OpMul:
		return product(a, b, u)
	case OpDiv:
		return quotient(a, b, p)
	case OpMax:
		return greater(a, b)
	case OpMin:
		return greater(a.negated(), b.negated()).negated()
	case OpSqrt:
		return constantPower(a, 0.5, p)
	case OpPow:
		if b.isNumber(u) && (b.relative() == 0 || b.lo != math.Trunc(b.lo)) {
			return constantPower(a, b.lo, p)
		}
		if a.lo < 0 { // which has a value at whole exponents
			return unbounded
		}
		return encloseStep(OpExp, product(b, encloseStep(OpLog, a, b, p), u), b, p)
	case OpExp:
		if !a.monomial {
			a.rel += u // of a change of base
		}
		// Beyond ±750 the result is out of range, if the operand's sign is right.
		return rising(exp, a.lo, a.hi, math.Expm1(a.abs+a.rel*min(a.most(), 750)), 0)
	case OpLog:
		return rising(math.Log, max(0, a.lo), max(0, a.hi), 0, -math.Log1p(-a.relative()))
	case OpTanh:
		return rising(math.Tanh, a.lo, a.hi, a.rel, a.abs)
	case OpSin:
		return sine(a, math.Sin, math.Pi/2, u)
	case OpCos:
		return sine(a, math.Cos, 0, u)
	default: // OpAsin or OpAcos, whose slope is 1/√(1 − a²), and whose change is at most 3·√error
		lo, hi, top := max(-1, min(a.lo, 1)), max(-1, min(a.hi, 1)), min(1, a.most()+a.absolute())
		slope := 1 / math.Sqrt((1-top)*(1+top))
		change := min(times(a.absolute(), slope), 3*math.Sqrt(a.absolute()))
		if op == OpAsin {
			return rising(math.Asin, lo, hi, 0, change)
		}
		return rising(func(x float64) float64 { return math.Atan2(math.Sqrt((1-x)*(1+x)), -x) }, -hi, -lo, 0, change)
	}
}

func (e enclosure) negated() enclosure {
	e.lo, e.hi = -e.hi, -e.lo
	return e
}

// sum uses |a| ≤ |a + b| + |b| where the signs may differ, with b the smaller.
func sum(a, b enclosure, u float64) enclosure {
	if a.most() < b.most() {
		a, b = b, a
	}
	v := enclosure{lo: a.lo + b.lo, hi: a.hi + b.hi, rel: max(a.rel, b.rel) + u, abs: a.abs + b.abs}
	sameSign := a.lo >= 0 && b.lo >= 0 || a.hi <= 0 && b.hi <= 0
	if !sameSign && !monomialAndNumber(a, b, u) {
		// A back end may multiply out (a + b)·c, which rounds b once more.
		v.rel, v.abs = a.rel+u, v.abs+times(a.rel+b.rel+u, b.most())
	}
	return v
}

func product(a, b enclosure, u float64) enclosure {
	p, q, r, s := times(a.lo, b.lo), times(a.lo, b.hi), times(a.hi, b.lo), times(a.hi, b.hi)
	return enclosure{
		lo: min(p, q, r, s), hi: max(p, q, r, s), rel: a.rel + b.rel + times(a.rel, b.rel) + u,
		abs: times(a.abs, b.most()+b.absolute()) + times(b.abs, a.most()*(1+a.rel)),
	}
}

func quotient(a, b enclosure, p *num.Precision) enclosure {
	inverse := enclosure{lo: 1 / b.hi, hi: 1 / b.lo, rel: b.relative() / max(0, 1-b.relative())}
	if b.least() == 0 {
		inverse.lo, inverse.hi = math.Inf(-1), math.Inf(1)
	}
	v := product(a, inverse, p.Roundoff)
	if b.most() > p.Max { // a divisor that overflows gives 0
		v.abs += a.most() / p.Max
	}
	return v
}

func greater(a, b enclosure) enclosure {
	switch {
	case a.lo-a.absolute() >= b.hi+b.absolute():
		return a
	case b.lo-b.absolute() >= a.hi+a.absolute():
		return b
	}
	return enclosure{lo: max(a.lo, b.lo), hi: max(a.hi, b.hi), rel: max(a.rel, b.rel), abs: max(a.abs, b.abs)}
}

// constantPower encloses aⁿ, whether by multiplying or as exp(n·log a).
func constantPower(a enclosure, n float64, p *num.Precision) enclosure {
	if n < 0 {
		power := constantPower(a, -n, p)
		if power.least() < p.LeastNormal() { // it may be flushed to 0
			power.abs += p.LeastNormal()
		}
		return quotient(enclosure{lo: 1, hi: 1}, power, p)
	}
	u, whole := p.Roundoff, n == math.Trunc(n)
	if !whole {
		a.lo, a.hi = max(0, a.lo), max(0, a.hi)
	}
	v := enclosure{lo: math.Pow(a.least(), n), hi: math.Pow(a.most(), n), rel: math.Ceil(n) * u}
	if math.Mod(n, 2) == 1 {
		v.lo, v.hi = math.Pow(a.lo, n), math.Pow(a.hi, n)
	}
	if 2*n != math.Trunc(2*n) {
		logarithm := max(math.Abs(math.Log(v.lo)), math.Abs(math.Log(v.hi)))
		v.rel = (functionError + 2*min(logarithm, math.Log(p.Max))) * u
	}
	v.rel += math.Expm1(-n * math.Log1p(-a.rel))
	v.abs = times(a.abs, n*math.Pow(a.most()+a.absolute(), n-1))
	if n < 1 {
		v.abs = min(math.Pow(a.abs, n), times(a.abs, n*math.Pow(max(0, a.least()-a.abs), n-1)))
	}
	return v
}

// sine encloses sin or cos, which has its peaks at peak + 2πk. Every back end
// reduces the operand with π to twice the working precision or more, so the error
// of that shows only within the operand's own rounding of a zero.
func sine(a enclosure, f func(float64) float64, peak, u float64) enclosure {
	first, last := f(a.lo), f(a.hi)
	v := enclosure{lo: min(first, last), hi: max(first, last), rel: functionError * u}
	holds := func(x float64) bool {
		return a.lo < a.hi && math.Floor((a.hi-x)/(2*math.Pi)) >= math.Ceil((a.lo-x)/(2*math.Pi))
	}
	if holds(peak) {
		v.hi = 1
	}
	if holds(peak + math.Pi) {
		v.lo = -1
	}
	switch {
	case a.most() > math.Pi/2:
		v.abs = a.absolute()
	case peak == 0: // the slope of the cosine is at most |a|
		v.abs = a.absolute() * (a.most() + a.absolute())
	default: // |a·cos a| ≤ |sin a|
		v.rel, v.abs = v.rel+a.rel, a.abs
	}
	return v
}
