package form

import "math"

// Semidefinite reports whether there is a proof that the Gram matrix is positive
// semi-definite on any points with ‖x‖² ≤ reach. A named kernel of distance or of angle is
// so by its construction. A formula is proved from its parts, by the rules of Berg,
// Christensen and Ressel, "Harmonic Analysis on Semigroups" (1984), chapter 3.
func (d *Def) Semidefinite(reach float64) bool {
	return d.Radial() || d.Angular() || d.Formula != nil && d.Formula.prove(reach).plus.definite
}

// A proof is what is known of a part f of a formula, and of −f.
type proof struct{ plus, minus property }

type property struct {
	definite bool // positive semi-definite
	// conditional is that on vectors which sum to 0. Any constant has it, and so has −rᵃ for a
	// up to 2. By Schoenberg's theorem exp(f) is then positive semi-definite.
	conditional bool
	power       float64 // a > 0 if it is c·rᵃ with c ≥ 0, and otherwise 0
}

func definiteIf(holds bool) property { return property{definite: holds, conditional: holds} }

func ofDistancePower(a float64) proof {
	return proof{plus: property{power: a}, minus: property{conditional: a <= 2}}
}

// times returns the proof for c·f.
func (p proof) times(c float64) proof {
	if c > 0 {
		return p
	}
	return proof{plus: p.minus, minus: p.plus}
}

func (p proof) add(q proof) proof {
	both := func(a, b property) property {
		return property{definite: a.definite && b.definite, conditional: a.conditional && b.conditional}
	}
	return proof{plus: both(p.plus, q.plus), minus: both(p.minus, q.minus)}
}

// multiply follows Schur's theorem: a product of semi-definite kernels is one.
func (p proof) multiply(q proof) proof {
	if a, b := p.plus.power-p.minus.power, q.plus.power-q.minus.power; a != 0 && b != 0 { // each has the sign of its factor
		return ofDistancePower(math.Abs(a) + math.Abs(b)).times(a * b)
	}
	return proof{
		plus:  definiteIf(p.plus.definite && q.plus.definite || p.minus.definite && q.minus.definite),
		minus: definiteIf(p.plus.definite && q.minus.definite || p.minus.definite && q.plus.definite),
	}
}

func (n *Node) prove(reach float64) proof {
	if c, ok := n.Constant(); ok {
		return proof{plus: property{definite: c >= 0, conditional: true}, minus: property{definite: c <= 0, conditional: true}}
	}
	switch n.Op {
	case OpT, OpGeometric: // which is only ever of t
		return proof{plus: definiteIf(true)}
	case OpR:
		return ofDistancePower(1)
	case OpNeg:
		return n.A.prove(reach).times(-1)
	case OpAdd:
		return n.A.prove(reach).add(n.B.prove(reach))
	case OpSub:
		return n.A.prove(reach).add(n.B.prove(reach).times(-1))
	case OpMul, OpDiv:
		return n.proveProduct(reach)
	case OpExp:
		return proof{plus: definiteIf(n.A.prove(reach).plus.conditional)}
	case OpSqrt:
		return n.A.provePower(0.5, reach)
	case OpPositiveInverse:
		return n.A.provePower(-1, reach)
	case OpPow:
		if exponent, ok := n.B.Constant(); ok {
			return n.A.provePower(exponent, reach)
		}
		base, ok := n.A.Constant()
		return proof{plus: definiteIf(ok && base > 0 && n.B.prove(reach).times(math.Log(base)).plus.conditional)}
	default:
		return proof{}
	}
}

// proveProduct takes a product or a quotient.
func (n *Node) proveProduct(reach float64) proof {
	if c, ok := n.B.Constant(); ok {
		return n.A.prove(reach).times(c)
	}
	var second proof
	if n.Op == OpDiv {
		second = n.B.provePower(-1, reach)
	} else {
		second = n.B.prove(reach)
	}
	if c, ok := n.A.Constant(); ok {
		return second.times(c)
	}
	return n.A.prove(reach).multiply(second)
}

// provePower returns the proof for a constant power of n.
//
// If n is positive and −n is conditional, a negative power is a mixture of the semi-definite
// kernels exp(−s·n). Such an n is least where t is largest and r is 0.
func (n *Node) provePower(exponent, reach float64) proof {
	even := math.Mod(exponent, 2) == 0
	if n.Op == OpAbs && even {
		n = n.A
	}
	switch base := n.prove(reach); {
	case exponent < 0:
		return proof{plus: definiteIf(base.minus.conditional && n.At(reach, 0) > 0)}
	case base.plus.power > 0 && exponent > 0:
		return ofDistancePower(base.plus.power * exponent)
	case base.minus.power > 0 && exponent > 0 && even:
		return ofDistancePower(base.minus.power * exponent)
	case exponent == 0:
		return proof{plus: definiteIf(true)}
	case exponent != math.Trunc(exponent):
		return proof{}
	case even:
		return base.multiply(base)
	default:
		return proof{plus: definiteIf(base.plus.definite), minus: definiteIf(base.minus.definite)}
	}
}

// PolynomialDegree returns a bound on the degree of the formula, which may be nil, as a
// polynomial in t. It is +Inf if the formula is not written as one.
func (n *Node) PolynomialDegree() float64 {
	if n == nil {
		return math.Inf(1)
	}
	if _, ok := n.Constant(); ok {
		return 0
	}
	switch n.Op {
	case OpT:
		return 1
	case OpNeg:
		return n.A.PolynomialDegree()
	case OpAdd, OpSub:
		return max(n.A.PolynomialDegree(), n.B.PolynomialDegree())
	case OpMul:
		return n.A.PolynomialDegree() + n.B.PolynomialDegree()
	case OpGeometric: // only ever of t
		return n.Value - 1
	case OpDiv:
		if _, ok := n.B.Constant(); ok {
			return n.A.PolynomialDegree()
		}
	case OpPow:
		base := n.A
		power, ok := n.B.Constant()
		if base.Op == OpAbs && math.Mod(power, 2) == 0 {
			base = base.A
		}
		if degree := base.PolynomialDegree(); ok && power >= 0 && power == math.Trunc(power) && !math.IsInf(degree, 1) {
			return power * degree
		}
	default:
	}
	return math.Inf(1)
}

// Positive reports whether the kernel is written so that no entry can be negative.
func (d *Def) Positive() bool { return d.Radial() || d.Formula.positive() }

func (n *Node) positive() bool {
	if n == nil {
		return false
	}
	if c, ok := n.Constant(); ok {
		return c >= 0
	}
	switch n.Op {
	case OpR, OpExp, OpAbs, OpSqrt, OpPositiveInverse:
		return true
	case OpAdd, OpMul, OpDiv:
		return n.A.positive() && n.B.positive()
	case OpPow:
		exponent, ok := n.B.Constant()
		return n.A.positive() || ok && math.Mod(exponent, 2) == 0
	default:
		return false
	}
}
