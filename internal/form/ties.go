package form

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// Ordinary data repeat some arguments exactly: r = 0 and, on the sphere, t = 1 for equal
// rows, and t = 0 for one-hot rows. Those are also where formulas tend to cancel or to
// end their domain. This file finds how to keep such pairs from the plain definition.

// An Exemption takes the entries whose variable is computed as exactly 0 out of an
// unstable zone. The zero value is none. A back end is free to ignore it.
type Exemption struct {
	AsWritten bool // the formula is accurate there
	Known     bool // k reads no other variable, and has the Value there
	Value     float64
}

// exemption returns that of a matrix K(Y,X), whose formula is evaluated in the arithmetic p.
// A computed t of 0 is within the rounding that the accuracy promise allows.
func exemption[T num.Float](d *Def, u Instability, p *num.Precision, on Arguments, y, x num.View[T], size func() float64) Exemption {
	if !u.covers(0) || u.Of == OpR && (hasTinyCoordinate(x) || hasTinyCoordinate(y)) {
		return Exemption{}
	}
	if !d.NeedsDot() || !d.NeedsDistance() {
		// The longest pair has the most rounding, and so is the nearest to a pole. A short pair may not use that to reach the domain.
		_, ofLongest := d.checked(Rounded{Slack: DotSlack(on.Dims, on.Precision.Roundoff) * on.T}, 0, Rounded{}, on.Precision)
		k, err := d.checked(Rounded{}, 0, Rounded{}, on.Precision)
		return Exemption{Known: err == nil && ofLongest == nil && FitsConstant(k, on.Precision), Value: k}
	}
	const pieces = 64 // of the other variable's range, since a bound on the whole of it is too loose
	whole := d.wholeBox(p, on.T, on.R)
	for i := range pieces {
		lo, hi := float64(i)/pieces, float64(i+1)/pieces
		t, r := d.arguments(Zone{whole.t.at(lo), whole.t.at(hi)}, Zone{})
		if u.Of == OpT {
			t, r = d.computed(box{r: Zone{whole.r.at(lo), whole.r.at(hi)}}, p)
		}
		if !d.Formula.enclose(p, t, r).accurate(p, size()) {
			return Exemption{}
		}
	}
	return Exemption{AsWritten: true}
}

func (u Instability) covers(x float64) bool {
	for _, z := range u.Zones {
		if z.Lo <= x && x <= z.Hi {
			return true
		}
	}
	return false
}

// hasTinyCoordinate reports whether a point may differ from another by so little that r² is computed as 0.
func hasTinyCoordinate[T num.Float](x num.View[T]) bool {
	least := math.Sqrt(num.PrecisionOf[T]().Tiny) // the square of whose last place does not underflow to 0
	for i := range x.Rows {
		for _, v := range x.Row(i) {
			if v != 0 && math.Abs(float64(v)) < least {
				return true
			}
		}
	}
	return false
}

// UnitReach returns 0, or for a formula whose domain ends at t = 1 or −1, as that of acos(t)
// does, the |t| up to which t may be moved back to that edge. The move takes half of the
// error that the accuracy promise allows in t, and the sum of the products the other half.
func (on Arguments) UnitReach(n *Node) float64 {
	reach := 1 + DotSlack(on.Dims, on.Precision.Roundoff)/2
	if !n.Uses(OpT) || on.T*reach < 1 {
		return 0
	}
	defined := func(t, r float64) bool {
		_, err := n.Eval(Rounded{Value: t}, Rounded{Value: r}, 0)
		return err == nil
	}
	if defined(1, 0) && !defined(reach, 0) || defined(-1, 2) && !defined(-reach, 2) {
		return reach
	}
	return 0
}
