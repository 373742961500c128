package form

import (
	"cmp"
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/num"
)

// An Instability says where evaluating a formula as written may break the accuracy
// promise, by cancellation, underflow or overflow: where the variable Of, which
// is OpT or OpR, lies in one of the Zones. A back end leaves those entries to Entry.
type Instability struct {
	Of     Op
	Zones  []Zone
	Share  float64 // of the variable's range
	AtZero Exemption
}

// A Zone is a closed interval.
type Zone struct{ Lo, Hi float64 }

// Fragile reports whether the kernel's formula can lose digits on the way. Of the
// named ones only a root or a large variance can, by bringing back what has underflowed.
func (d *Def) Fragile() bool { return d.Family == Expr || d.Magnifies }

// Limits on the search for zones. They trade its time against that of the
// entries that it fails to clear, and have no bearing on accuracy.
const (
	mostBoxes = 4096
	mostZones = 4
)

type box struct {
	t, r  Zone
	depth int
}

// Instability examines the arithmetic p on a matrix in which |t| ≤ mostT and r ≤ mostR,
// and r² may have underflowed. size returns the magnitude of any of its entries:
// the larger, the fewer the zones. It halves the range of the arguments until the
// error bound on a part is small enough, or is plainly too large.
func (d *Def) Instability(p *num.Precision, mostT, mostR float64, size func() float64) Instability {
	if !d.Fragile() {
		return Instability{}
	}
	whole, largest := d.wholeBox(p, mostT, mostR), 0.0
	accurate := func(b box) bool {
		t, r := d.computed(b, p)
		impossible := d.NeedsDistance() && b.r.Hi*b.r.Hi+4*b.t.Hi*(1-1e-3) < 0 // since r² + 4t = ‖x+y‖²
		return impossible || d.Formula.enclose(p, t, r).accurate(p, largest)
	}
	if accurate(whole) {
		return Instability{}
	}
	largest = size()
	var ofT, ofR []Zone
	for boxes, next := []box{whole}, 0; next < len(boxes); next++ {
		switch b := boxes[next]; {
		case accurate(b):
		case len(boxes) < mostBoxes && b.depth < 60 && (accurate(b.point(0.3, 0.6)) || accurate(b.point(0.7, 0.2))):
			boxes = append(boxes, b.halves()...)
		default:
			ofT, ofR = append(ofT, b.t), append(ofR, b.r)
		}
	}
	inT, inR := merge(OpT, ofT, whole.t, p), merge(OpR, ofR, whole.r, p)
	if !d.NeedsDistance() || d.NeedsDot() && inT.Share < inR.Share {
		return inT
	}
	return inR
}

// wholeBox returns the range of the arguments that the formula reads.
func (d *Def) wholeBox(p *num.Precision, mostT, mostR float64) (whole box) {
	const margin = 1.001 // for the rounding of the limits themselves
	if d.NeedsDot() {
		whole.t = Zone{-margin * mostT, margin * mostT}
	}
	if d.NeedsDistance() {
		whole.r = Zone{0, margin*mostR + math.Sqrt(p.Tiny)}
	}
	return whole
}

// computed is arguments for a box in which r² may have underflowed.
func (d *Def) computed(b box, p *num.Precision) (t, r enclosure) {
	t, r = d.arguments(b.t, b.r)
	if b.r.Lo < math.Sqrt(p.Tiny) {
		r.abs = math.Sqrt(p.Tiny)
	}
	return t, r
}

// arguments returns t and r as exact operands in the given ranges.
func (d *Def) arguments(t, r Zone) (ofT, ofR enclosure) {
	return enclosure{lo: t.Lo, hi: t.Hi, monomial: d.Formula.count(OpT) == 1},
		enclosure{lo: r.Lo, hi: r.Hi, monomial: d.Formula.count(OpR) == 1}
}

func (z Zone) at(share float64) float64 { return (1-share)*z.Lo + share*z.Hi }

func (b box) point(alongT, alongR float64) box {
	t, r := b.t.at(alongT), b.r.at(alongR)
	return box{t: Zone{t, t}, r: Zone{r, r}}
}

// halves cuts across t and r in turn, if both have a range.
func (b box) halves() []box {
	b.depth++
	first, second := b, b
	if b.r.Hi == b.r.Lo || b.t.Hi > b.t.Lo && b.depth%2 == 0 {
		first.t.Hi, second.t.Lo = b.t.at(0.5), b.t.at(0.5)
	} else {
		first.r.Hi, second.r.Lo = b.r.at(0.5), b.r.at(0.5)
	}
	return []box{first, second}
}

// merge joins zones across their narrowest gaps, and widens them by enough to
// allow for the rounding of a test.
func merge(of Op, parts []Zone, whole Zone, p *num.Precision) Instability {
	slices.SortFunc(parts, func(a, b Zone) int { return cmp.Compare(a.Lo, b.Lo) })
	var zones []Zone
	for _, z := range parts {
		if last := len(zones) - 1; last >= 0 && z.Lo <= zones[last].Hi {
			zones[last].Hi = max(zones[last].Hi, z.Hi)
			continue
		}
		zones = append(zones, z)
		if len(zones) > mostZones {
			narrowest := 1
			for i := 2; i < len(zones); i++ {
				if zones[i].Lo-zones[i-1].Hi < zones[narrowest].Lo-zones[narrowest-1].Hi {
					narrowest = i
				}
			}
			zones[narrowest-1].Hi = zones[narrowest].Hi
			zones = slices.Delete(zones, narrowest, narrowest+1)
		}
	}
	unstable := Instability{Of: of}
	for _, z := range zones {
		rounding := 8 * p.Roundoff * max(-z.Lo, z.Hi)
		unstable.Zones = append(unstable.Zones, Zone{z.Lo - rounding, z.Hi + rounding})
		unstable.Share += (z.Hi - z.Lo) / max(whole.Hi-whole.Lo, p.Tiny)
	}
	return unstable
}
