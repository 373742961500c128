package fallback

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// instruction is a pass over earlier values. A value is a position in a list of
// instructions, in which the first two stand for the worker's tiles.
type instruction struct {
	op   simd.Op
	a, b int
	p, q float64
}

const inputs = 2

// operand is scale·value + shift. Sums and products with constants gather here,
// and cost a pass only when something needs the result.
type operand struct {
	value        int // or −1 for a constant
	scale, shift float64
}

func number(c float64) operand { return operand{-1, 0, c} }

func (o operand) constant() bool { return o.value < 0 }

func (o operand) affine(scale, shift float64) operand {
	return operand{o.value, scale * o.scale, scale*o.shift + shift}
}

// translator turns a formula into instructions. Near a pole, outside a domain
// or in an unstable zone they give NaN, and leave the verdict to the plain definition.
type translator struct {
	on         form.Arguments
	code       []instruction
	t, squared operand
}

// translate returns the instructions of a kernel's formula, with the result last.
func translate(def *form.Def, on form.Arguments, unstable form.Instability) []instruction {
	c := &translator{on: on, code: make([]instruction, inputs), t: operand{0, 1, 0}}
	if def.NeedsDistance() {
		c.t, c.squared = operand{1, 1, 0}, c.t
	}
	if reach := on.UnitReach(def.Formula); reach > 0 {
		c.t = c.unary(simd.ToUnit, c.t, reach)
	}
	result := c.node(def.Formula)
	if result.constant() {
		result.value = 0
	}
	last := c.valueOf(c.avoiding(unstable, result))
	return c.code[:max(last+1, inputs)]
}

// constantsFit reports whether the constants that translate has multiplied together fit p.
// The thresholds of Above and Beyond need not.
func constantsFit(code []instruction, p *num.Precision) bool {
	return !slices.ContainsFunc(code, func(in instruction) bool {
		return in.op != simd.Above && in.op != simd.Beyond && !(form.FitsConstant(in.p, p) && form.FitsConstant(in.q, p))
	})
}

// avoiding returns k plus a term that is NaN in the unstable zones, and 0 elsewhere and where they exempt an entry.
func (c *translator) avoiding(unstable form.Instability, k operand) operand {
	variable := c.t
	if unstable.Of == form.OpR {
		variable = c.squared
	}
	atZero := func(value float64, elsewhere operand) operand {
		return c.emit(instruction{op: simd.AtZero, a: variable.value, b: c.valueOf(elsewhere), p: value})
	}
	for _, z := range unstable.Zones {
		offset := c.node(&form.Node{Op: unstable.Of}).affine(1, -z.Lo/2-z.Hi/2)
		term := c.unary(simd.Beyond, offset, z.Hi/2-z.Lo/2).affine(0, 0)
		if unstable.AtZero.AsWritten {
			term = atZero(0, term)
		}
		k = c.binary(simd.Add, k, term)
	}
	if unstable.AtZero.Known {
		return atZero(unstable.AtZero.Value, k)
	}
	return k
}

func (c *translator) emit(in instruction) operand {
	i := slices.Index(c.code[inputs:], in)
	if i < 0 {
		i, c.code = len(c.code)-inputs, append(c.code, in)
	}
	return operand{inputs + i, 1, 0}
}

// valueOf returns the value that equals o, which is not a constant.
func (c *translator) valueOf(o operand) int {
	if o.scale == 1 && o.shift == 0 {
		return o.value
	}
	return c.emit(instruction{simd.Affine, o.value, o.value, o.scale, o.shift}).value
}

func (c *translator) unary(op simd.Op, a operand, p float64) operand {
	v := c.valueOf(a)
	return c.emit(instruction{op: op, a: v, b: v, p: p})
}

// binary spreads a constant operand over a tile, as 0·other + constant.
func (c *translator) binary(op simd.Op, a, b operand) operand {
	if a.constant() {
		a.value = b.value
	} else if b.constant() {
		b.value = a.value
	}
	return c.emit(instruction{op: op, a: c.valueOf(a), b: c.valueOf(b)})
}

func (c *translator) plus(a, b operand) operand {
	switch {
	case a.constant():
		return b.affine(1, a.shift)
	case b.constant():
		return a.affine(1, b.shift)
	case b.scale == -1 && b.shift == 0:
		return c.binary(simd.Sub, a, b.affine(-1, 0))
	}
	return c.binary(simd.Add, a, b)
}

func (c *translator) times(a, b operand) operand {
	switch {
	case a.constant():
		return b.affine(a.shift, 0)
	case b.constant():
		return a.affine(b.shift, 0)
	}
	return c.binary(simd.Mul, a, b)
}

func (c *translator) exp(a operand) operand {
	if a.shift != 0 {
		a = operand{c.valueOf(a), 1, 0}
	}
	return c.unary(simd.Exp2, operand{a.value, 1, 0}, a.scale*math.Log2E)
}

// guarded returns n where op, Above or Beyond, finds it clear of zero.
func (c *translator) guarded(op simd.Op, n *form.Node) operand {
	return c.unary(op, c.node(n), margin(c.on, n))
}

var unaryPasses = map[form.Op]simd.Op{
	form.OpSqrt: simd.Sqrt, form.OpAbs: simd.Abs, form.OpTanh: simd.Tanh, form.OpSin: simd.Sin,
	form.OpCos: simd.Cos, form.OpAcos: simd.Acos, form.OpAsin: simd.Asin,
}

func (c *translator) node(n *form.Node) operand {
	if v, ok := n.Constant(); ok {
		return number(v)
	}
	switch n.Op {
	case form.OpT:
		return c.t
	case form.OpR:
		return c.unary(simd.Sqrt, c.squared, 0)
	case form.OpNeg:
		return c.node(n.A).affine(-1, 0)
	case form.OpAdd:
		return c.plus(c.node(n.A), c.node(n.B))
	case form.OpSub:
		return c.plus(c.node(n.A), c.node(n.B).affine(-1, 0))
	case form.OpMul:
		return c.times(c.node(n.A), c.node(n.B))
	case form.OpDiv:
		if divisor, ok := n.B.Constant(); ok {
			return c.node(n.A).affine(1/divisor, 0)
		}
		return c.binary(simd.Div, c.node(n.A), c.guarded(simd.Beyond, n.B))
	case form.OpPositiveInverse:
		return c.binary(simd.Div, number(1), c.guarded(simd.Above, n.A))
	case form.OpMin:
		return c.binary(simd.Min, c.node(n.A), c.node(n.B))
	case form.OpMax:
		return c.binary(simd.Max, c.node(n.A), c.node(n.B))
	case form.OpExp:
		return c.exp(c.node(n.A))
	case form.OpLog:
		return c.unary(simd.Log, c.guarded(simd.Above, n.A), 0)
	case form.OpPow:
		return c.power(n.A, n.B)
	case form.OpCompound:
		return c.exp(c.times(c.node(n.B), c.log1p(c.node(n.A))))
	case form.OpGeometric:
		return c.geometric(c.node(n.A), uint(n.Value))
	default:
		return c.unary(unaryPasses[n.Op], c.node(n.A), 0)
	}
}

func (c *translator) power(base, exponent *form.Node) operand {
	if b, ok := base.Constant(); ok {
		return c.exp(c.node(exponent).affine(math.Log(b), 0))
	}
	p, ok := exponent.Constant()
	switch {
	case !ok:
		return c.exp(c.times(c.node(exponent), c.unary(simd.Log, c.guarded(simd.Above, base), 0)))
	case p < 0:
		return c.binary(simd.Div, number(1), c.positivePower(c.guarded(simd.Beyond, base), -p))
	case base.Op == form.OpR:
		return c.positivePower(c.squared, p/2)
	}
	return c.positivePower(c.node(base), p)
}

// log1p returns log(1 + x) as log s + (x − (s − 1))/s, where s is 1 + x as rounded.
// The second term is what that rounding took from the logarithm.
func (c *translator) log1p(x operand) operand {
	x = operand{c.valueOf(x), 1, 0}
	s := operand{c.valueOf(x.affine(1, 1)), 1, 0}
	lost := c.binary(simd.Sub, x, s.affine(1, -1))
	return c.binary(simd.Add, c.unary(simd.Log, s, 0), c.binary(simd.Div, lost, s))
}

// positivePower squares and multiplies if p is a multiple of 1/2.
func (c *translator) positivePower(x operand, p float64) operand {
	whole, fraction := math.Modf(p)
	if !(p < 1<<20) || fraction != 0 && fraction != 0.5 {
		return c.exp(c.unary(simd.Log, x, 0).affine(p, 0))
	}
	if p == 0 {
		return x.affine(0, 1)
	}
	result, bit := number(1), bits.Len(uint(whole))-1
	if bit > 0 { // One pass takes the two leading bits, since a pass that only multiplies waits for its stores.
		op := simd.Square + simd.Op(uint(whole)>>(bit-1)&1)
		result, bit = c.emit(instruction{op, x.value, x.value, x.scale, x.shift}), bit-2
	}
	for ; bit >= 0; bit-- {
		result = c.times(result, result)
		if uint(whole)>>bit&1 == 1 {
			result = c.times(result, x)
		}
	}
	if fraction != 0 {
		result = c.times(result, c.unary(simd.Sqrt, x, 0))
	}
	return result
}

// geometric returns S(terms) = 1 + x + … + x^(terms−1), by the rules
// S(2m) = S(m)·(1 + x^m) and S(m+1) = 1 + x·S(m).
func (c *translator) geometric(x operand, terms uint) operand {
	sum, power := number(1), x
	for bit := bits.Len(terms) - 2; bit >= 0; bit-- {
		sum, power = c.times(sum, power.affine(1, 1)), c.times(power, power)
		if terms>>bit&1 == 1 {
			sum, power = c.times(sum, x).affine(1, 1), c.times(power, x)
		}
	}
	return sum
}
