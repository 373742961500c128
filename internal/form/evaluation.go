package form

import (
	"math"
	"sync"

	"github.com/kgpu/kgpu/internal/num"
)

// This file decides, for every back end, in which arithmetic k is evaluated on one
// matrix, and which of its entries are left to the plain definition.

// Arguments bounds what a kernel is applied to in one matrix: |t| ≤ T and r ≤ R, both
// computed in Precision from points of Dims coordinates.
type Arguments struct {
	Dims      int
	T, R      float64
	Precision *num.Precision
}

// An Evaluation says how a back end must evaluate k from t and r, or from the angle,
// to keep the accuracy promise. The zero value means in the points' own precision.
type Evaluation struct {
	Plain    bool        // no vector code will do: every entry is left to Entry
	Wide     bool        // the points are float32, but k needs float64
	Unstable Instability // entries in these zones are left to Entry
}

// EvaluationOf decides for the matrix K(Y,X). It takes float32 if that is accurate
// everywhere, and otherwise float64, which costs far less than the plain definition.
func EvaluationOf[T num.Float](d *Def, on Arguments, y, x num.View[T]) Evaluation {
	p := on.Precision
	switch {
	case d.CallsGo():
		return Evaluation{Plain: d.Pair != nil}
	case d.Angular():
		return d.networkEvaluation(p)
	case d.Radial() && flushesEntries(d, y, x):
		return Evaluation{Plain: true}
	}
	size := sync.OnceValue(func() float64 { return sampleSize(d, y, x, math.Inf(1)) })
	if !d.NeedsDot() && !d.NeedsDistance() && d.Instability(p, 0, 0, size).Zones != nil {
		return Evaluation{Plain: true} // A constant that cancels has no variable for a zone to be of.
	}
	instability := func(p *num.Precision) Instability {
		u := d.Instability(p, on.T, on.R, size)
		u.AtZero = exemption(d, u, p, on, y, x, size)
		return u
	}
	if p.Bytes == 8 {
		return Evaluation{Unstable: instability(p)}
	}
	// A Radial formula does not cancel, and Instability has bounded the error of a Fragile one.
	if d.Instability(p, on.T, on.R, size).Zones == nil && d.Formula.constantsFit(p) && (d.Radial() || d.Fragile() || on.keepsDigits(d.Formula)) {
		return Evaluation{}
	}
	return Evaluation{Wide: true, Unstable: instability(p.Widened())}
}

// UsualEvaluation is the Evaluation on points of unit length. It serves estimates of cost,
// which are made without the points.
func (d *Def) UsualEvaluation(p *num.Precision, dims int) Evaluation {
	point := num.NewView[float64](1, dims)
	point.Data[0] = 1
	return EvaluationOf(d, Arguments{Dims: dims, T: 1, R: 2, Precision: p}, point, point)
}

// networkEvaluation decides for an Angular kernel. Each layer of the NTK adds a relative error of
// about 2u, where u is the roundoff of the arithmetic, and a bias as much again. Besides that,
// rounding two directions to p moves their angle by 2u, and so k by depth·u/π. The NNGP
// has neither error: it is smooth in the angle, and its layers round only the gap, which they shrink.
func (d *Def) networkEvaluation(p *num.Precision) Evaluation {
	layers, roundings := float64(d.Depth), 2.0
	if d.Bias > 0 {
		roundings = 4
	}
	switch {
	case d.Family != NTK, roundings*layers*p.Roundoff <= p.Budget():
		return Evaluation{}
	case p.Bytes == 4 && layers*p.Roundoff/math.Pi <= p.Budget():
		return Evaluation{Wide: true}
	}
	return Evaluation{Plain: true}
}

// mostFlushedVariance returns the variance up to which a Radial kernel is always left to
// vector code. That gives 0 where k/Variance underflows, and so for entries up to 1e-32 in
// float32 and 1e-277 in float64. Above it, each call first looks for an entry that is larger.
func mostFlushedVariance(p *num.Precision) float64 {
	if p.Bytes == 4 {
		return 0x1p20
	}
	return 0x1p100
}

// flushesEntries reports whether a large variance brings entries back from below the range
// of T, and K(Y,X) may have no others beside which they are negligible.
func flushesEntries[T num.Float](d *Def, y, x num.View[T]) bool {
	p := num.PrecisionOf[T]()
	if d.Variance <= mostFlushedVariance(p) {
		return false
	}
	enough := d.Variance * p.LeastNormal() / p.Budget()
	if sampleSize(d, y, x, enough) >= enough {
		return false
	}
	for j := range x.Rows { // With a short length scale only near neighbours have large entries.
		if entry, err := Entry(d, y.Row(0), x.Row(j)); err == nil && float64(entry) >= enough {
			return false
		}
	}
	return true
}

// MayFlush reports whether K(Y,X) is so far above the subnormal numbers that a back end may give 0 for
// those. They are slow to make and to use, but a K that is tiny as a whole needs them for its eigenvalues.
func MayFlush[T num.Float](d *Def, y, x num.View[T]) bool {
	if d.AlwaysFlushes() {
		return true
	}
	enough := math.Sqrt(num.PrecisionOf[T]().Tiny)
	return !d.CallsGo() && sampleSize(d, y, x, enough) >= enough
}

// AlwaysFlushes reports whether MayFlush holds on any points, since the kernel's vector code gives 0 below about that size anyway.
func (d *Def) AlwaysFlushes() bool { return d.Angular() || d.Radial() && d.Variance >= 1 }

// DecidedByBounds reports whether EvaluationOf, in float64, is the same for all points within its Arguments.
func (d *Def) DecidedByBounds() bool {
	return !d.Fragile() && d.Variance <= mostFlushedVariance(num.PrecisionOf[float64]())
}

// sampleSize returns the largest magnitude among a few entries of K(Y,X), which
// bounds max|K| from below. Every other pair is on the diagonal if Y is X. It stops at one that is enough.
func sampleSize[T num.Float](d *Def, y, x num.View[T], enough float64) (largest float64) {
	const pairs = 32
	for s := 0; s < pairs && largest < enough; s++ {
		other := s
		if s%2 == 1 {
			other = (2*s + 7) % pairs
		}
		entry, err := Entry(d, y.Row(s*y.Rows/pairs), x.Row(other*x.Rows/pairs))
		if err != nil {
			break // The work that needs this entry reports it.
		}
		largest = max(largest, math.Abs(float64(entry)))
	}
	return largest
}

// FitsConstant reports whether v keeps its digits as a constant of the arithmetic p.
func FitsConstant(v float64, p *num.Precision) bool {
	return v == 0 || 1/p.Huge <= math.Abs(v) && math.Abs(v) <= p.Huge
}

// constantsFit reports whether all the constants of a formula, which may be nil, fit p.
func (n *Node) constantsFit(p *num.Precision) bool {
	if n == nil {
		return true
	}
	if v, ok := n.Constant(); ok {
		return FitsConstant(v, p)
	}
	return n.A.constantsFit(p) && n.B.constantsFit(p)
}

// keepsDigits reports whether a formula's own rounding is within the budget, or is no
// more than what it inherits from the rounding of t and r. A high power fails in float32.
func (on Arguments) keepsDigits(n *Node) bool {
	largest, excess := 0.0, 0.0
	total := on.Sample(n, true)
	for l, line := range on.Sample(n, false) {
		for i, own := range line {
			if math.Abs(own.Value) <= on.Precision.Max {
				inherited := total[l][i].Slack - own.Slack
				largest, excess = max(largest, math.Abs(own.Value)), max(excess, own.Slack-inherited)
			}
		}
	}
	return excess <= on.Precision.Budget()*largest
}

// Sample evaluates n on a grid of arguments, which are exact unless rounded is set. The
// grid's lines run along t, or along r if n has no t. Where n is undefined, the value is NaN.
func (on Arguments) Sample(n *Node, rounded bool) [][]Rounded {
	const steps = 32
	u, usesT := on.Precision.Roundoff, n.Uses(OpT)
	var slackOfT, relativeSlackOfR float64
	if rounded {
		slackOfT, relativeSlackOfR = DotSlack(on.Dims, u)*on.T, float64(on.Dims+2)*u
	}
	lines := make([][]Rounded, 1)
	if usesT && n.Uses(OpR) {
		lines = make([][]Rounded, steps/2+1)
	}
	for l := range lines {
		for step := range steps + 1 {
			t, r := on.T*(2*float64(step)/steps-1), on.R*2*float64(l)/steps
			if !usesT {
				r = on.R * float64(step) / steps
			}
			v, err := n.Eval(Rounded{Value: t, Slack: slackOfT}, Rounded{Value: r, Slack: relativeSlackOfR * r}, u)
			if err != nil {
				v = Rounded{Value: math.NaN()}
			}
			lines[l] = append(lines[l], v)
		}
	}
	return lines
}
