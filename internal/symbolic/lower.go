package symbolic

import (
	"math"
	"math/big"
	"slices"
	"strconv"

	"github.com/kgpu/kgpu/internal/form"
)

// OnSphere returns a kernel that calls no Go function, for unit vectors.
func OnSphere(def *form.Def) *Expr {
	r := pow(squaredR, oneHalf)
	switch def.Family {
	case form.ArcCos:
		return arcCos(def.Order)
	case form.NTK:
		if def.Depth == 1 {
			return add(mul(variable, arcCos(0)), arcCos(1))
		}
		return &Expr{op: opNTK, depth: def.Depth, varies: true}
	case form.RBF:
		r = mul(pow(decimal(def.Gamma), oneHalf), r)
	case form.Laplace:
		r = mul(decimal(def.Gamma), r)
	case form.Matern:
		r = mul(pow(decimal(2*def.Nu), oneHalf), pow(decimal(def.Lengthscale), minusOne), r)
	}
	return lower(def.Formula, r)
}

var sine = pow(polynomial(integers(1, 0, -1)), oneHalf) // of the angle

func arcCos(order int) *Expr {
	rest := node(opAcos, neg(variable)) // π − θ
	switch order {
	case 1:
		rest = add(sine, mul(variable, rest))
	case 2:
		rest = add(mul(integer(3), variable, sine), mul(polynomial(integers(1, 0, 2)), rest))
	}
	return mul(pow(pi, minusOne), rest)
}

func decimal(v float64) *Expr {
	if v == math.Pi {
		return pi
	}
	q, _ := new(big.Rat).SetString(strconv.FormatFloat(v, 'e', -1, 64))
	return rational(q)
}

var functions = map[form.Op]op{
	form.OpExp: opExp, form.OpLog: opLog, form.OpTanh: opTanh,
	form.OpSin: opSin, form.OpCos: opCos, form.OpAcos: opAcos, form.OpAsin: opAsin,
}

func lower(n *form.Node, r *Expr) *Expr {
	switch n.Op {
	case form.OpConst:
		return decimal(n.Value)
	case form.OpT:
		return variable
	case form.OpR:
		return r
	case form.OpGeometric: // only ever of t
		return polynomial(integers(slices.Repeat([]int64{1}, int(n.Value))...))
	}
	a := lower(n.A, r)
	switch n.Op {
	case form.OpNeg:
		return neg(a)
	case form.OpAdd:
		return add(a, lower(n.B, r))
	case form.OpSub:
		return sub(a, lower(n.B, r))
	case form.OpMul:
		return mul(a, lower(n.B, r))
	case form.OpDiv:
		return divide(a, n.B, r)
	case form.OpPositiveInverse:
		return pow(a, minusOne)
	case form.OpPow:
		return pow(a, lower(n.B, r))
	case form.OpSqrt:
		return pow(a, oneHalf)
	case form.OpAbs:
		return abs(a)
	case form.OpMax:
		return node(opMax, a, lower(n.B, r))
	case form.OpMin:
		return neg(node(opMax, neg(a), neg(lower(n.B, r))))
	}
	return node(functions[n.Op], a)
}

// divide keeps the factors of a divisor apart, since what is known of 1/(2−t)
// would be lost in 1/(4 − 4t + t²).
func divide(a *Expr, divisor *form.Node, r *Expr) *Expr {
	switch divisor.Op {
	case form.OpMul:
		return divide(divide(a, divisor.A, r), divisor.B, r)
	case form.OpPow:
		return mul(a, pow(lower(divisor.A, r), neg(lower(divisor.B, r))))
	}
	b := lower(divisor, r)
	if a.poly != nil && b.poly != nil {
		if quotient := a.poly.over(b.poly); quotient != nil {
			return polynomial(quotient)
		}
	}
	return mul(a, pow(b, minusOne))
}
