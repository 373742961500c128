package form

import "math"

// Op is the operation at a Node.
type Op uint8

// The operations. The last two appear only in named kernels.
const (
	OpConst Op = iota // Value
	OpT               // x·y
	OpR               // Scale·‖x−y‖
	OpNeg
	OpAdd
	OpSub
	OpMul
	OpDiv
	OpPow
	OpExp
	OpLog
	OpSqrt
	OpAbs
	OpTanh
	OpSin
	OpCos
	OpAcos
	OpAsin
	OpMin
	OpMax
	OpGeometric       // 1 + A + … + A^(Value−1)
	OpPositiveInverse // 1/A, defined for A > 0
)

// Node is a formula as it was written: constants are not folded.
// Unary operations use A alone.
type Node struct {
	Op    Op
	Value float64
	A, B  *Node
}

// Uses reports whether op occurs in the formula, which may be nil.
func (n *Node) Uses(op Op) bool {
	return n != nil && (n.Op == op || n.A.Uses(op) || n.B.Uses(op))
}

// count returns how often op occurs in the formula.
func (n *Node) count(op Op) int {
	switch {
	case n == nil:
		return 0
	case n.Op == op:
		return 1 + n.A.count(op) + n.B.count(op)
	}
	return n.A.count(op) + n.B.count(op)
}

// Constant returns the value of a formula that reads neither t nor r.
// The value is NaN where it is undefined.
func (n *Node) Constant() (value float64, ok bool) {
	if n.Uses(OpT) || n.Uses(OpR) {
		return 0, false
	}
	return n.At(0, 0), true
}

// At evaluates the formula at exact arguments. It is NaN where undefined.
func (n *Node) At(t, r float64) float64 {
	v, err := n.Eval(Rounded{Value: t}, Rounded{Value: r}, 0)
	if err != nil {
		return math.NaN()
	}
	return v.Value
}

func constant(v float64) *Node       { return &Node{Op: OpConst, Value: v} }
func unary(op Op, a *Node) *Node     { return &Node{Op: op, A: a} }
func binary(op Op, a, b *Node) *Node { return &Node{Op: op, A: a, B: b} }

// Lower sets Formula and Scale from the parameters of a named kernel.
func (d *Def) Lower() {
	t, r := &Node{Op: OpT}, &Node{Op: OpR}
	scaled := binary(OpMul, constant(d.Gamma), t)
	shifted := binary(OpAdd, scaled, constant(d.Coef0))
	square := binary(OpPow, r, constant(2))
	decay := unary(OpExp, unary(OpNeg, r))
	d.Scale = 1
	switch d.Family {
	case Linear:
		d.Formula = t
	case Poly:
		d.Formula = binary(OpPow, shifted, constant(d.Degree))
	case AbsPoly:
		d.Formula = binary(OpPow, unary(OpAbs, t), constant(d.Degree))
	case Vovk:
		d.Formula = &Node{Op: OpGeometric, A: t, Value: d.Degree}
	case VovkInf:
		d.Formula = unary(OpPositiveInverse, binary(OpSub, constant(1), scaled))
	case Tanh:
		d.Formula = unary(OpTanh, shifted)
	case Exp:
		d.Formula = unary(OpExp, scaled)
	case RBF:
		d.Formula, d.Scale = unary(OpExp, unary(OpNeg, square)), math.Sqrt(d.Gamma)
	case Laplace:
		d.Formula, d.Scale = decay, d.Gamma
	case Matern:
		d.Formula, d.Scale = decay, math.Sqrt(2*d.Nu)/d.Lengthscale
		factor := binary(OpAdd, constant(1), r)
		if d.Nu == 2.5 {
			factor = binary(OpAdd, factor, binary(OpDiv, square, constant(3)))
		}
		if d.Nu != 0.5 {
			d.Formula = binary(OpMul, factor, decay)
		}
	}
}
