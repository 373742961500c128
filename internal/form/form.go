// Package form holds a kernel's lowered form: what back ends and the theory
// need to know about it, and the plain definition that they all answer to.
package form

import "github.com/kgpu/kgpu/internal/fault"

// Kernel is the underlying type of kernel.Kernel, so form.Kernel(k).Def()
// opens a kernel within this module and nowhere else.
type Kernel struct{ def *Def }

// Wrap returns the kernel defined by d.
func Wrap(d *Def) Kernel { return Kernel{d} }

// Def returns the kernel's definition, which must not be changed, or an error
// for the zero Kernel and for one with invalid parameters.
func (k Kernel) Def() (*Def, error) {
	if k.def == nil {
		return nil, fault.Input("no kernel was given")
	}
	return k.def, k.def.Err
}

// Family is a kernel's name without its parameters.
type Family string

// The families. DotFunc and PairFunc call Go code, so they run on the CPU only.
const (
	Linear   Family = "linear"
	Poly     Family = "poly"
	AbsPoly  Family = "abspoly"
	Vovk     Family = "vovk"
	VovkInf  Family = "vovkinf"
	Tanh     Family = "tanh"
	Exp      Family = "exp"
	RBF      Family = "rbf"
	Laplace  Family = "laplace"
	Matern   Family = "matern"
	ArcCos   Family = "arccos"
	NTK      Family = "ntk"
	Expr     Family = "expr"
	DotFunc  Family = "dot"
	PairFunc Family = "func"
)

// Def defines a kernel. Parameters that its family lacks are zero.
type Def struct {
	Family Family
	Spec   string // canonical spelling
	Err    error  // why the parameters are invalid, if they are

	Degree, Gamma, Coef0, Nu, Lengthscale float64
	Order, Depth                          int

	// Formula gives k in terms of t = x·y and r = Scale·‖x−y‖. It is nil for
	// ArcCos, NTK, DotFunc and PairFunc. Scale is 1 unless the kernel is Radial.
	Formula *Node
	Scale   float64

	Dot  func(t float64) float64      // for DotFunc
	Pair func(x, y []float64) float64 // for PairFunc
}

// Radial reports whether the kernel is a named function of distance, which
// falls from 1 at r = 0 towards 0.
func (d *Def) Radial() bool { return d.Family == RBF || d.Family == Laplace || d.Family == Matern }

// Angular reports whether the kernel is (‖x‖‖y‖)^NormPower · OfAngle.
func (d *Def) Angular() bool { return d.Family == ArcCos || d.Family == NTK }

// CallsGo reports whether the kernel is a caller's own function.
func (d *Def) CallsGo() bool { return d.Family == DotFunc || d.Family == PairFunc }

// NeedsDot reports whether the kernel reads t.
func (d *Def) NeedsDot() bool { return d.Family == DotFunc || d.Formula.Uses(OpT) }

// NeedsDistance reports whether the kernel reads r.
func (d *Def) NeedsDistance() bool { return d.Formula.Uses(OpR) }

// NormPower is the degree of homogeneity in each point of an Angular kernel.
func (d *Def) NormPower() int {
	if d.Family == NTK {
		return 1
	}
	return d.Order
}
