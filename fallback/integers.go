package fallback

import (
	"errors"
	"math"
	"sync/atomic"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Integer tiles serve points x = s·q, where s is a scale and q is a vector of bytes: from 0 to 255 for
// all points, or from −128 to 127 for all. Then x·y = s·s′·(q·q′), and q·q′ is exact. Each run of
// coordinates is summed in 32 bits, which a run is too short to overflow, and the runs are added in T.

var errNotIntegers = errors.New("the points are not bytes times a scale")

// fewestForIntegers is the dimension from which integer tiles are used. Below it, the ten or so
// instructions that turn their sums into T take about what they save.
const fewestForIntegers = 32

// integers is the packed form of some points for integer tiles.
type integers[T num.Float] struct {
	packed                []byte      // q + offset, in blocks as simd.Bytes describes them
	scales, measureScales []T         // s; and s in the kernel's length scale, or for an angle 1/‖q‖
	scaled                atomic.Bool // some point is not made of whole numbers as it stands

	// The routines subtract 128 from the bytes of a row, and leave the offset in those of a column. These terms make
	// up for both in q·q′, and in ‖q − q′‖². There is one for each run and point: that of point i is at run·len(scales) + i.
	dot, distance terms
}

type terms struct{ ofRow, ofColumn []int32 }

func (n *integers[T]) allocate(g *geometry[T], blocks, stride int) {
	n.packed = memory.Make[byte](blocks*stride*g.depth + simd.ByteSlack)
	n.scales, n.measureScales = make([]T, blocks*edge), make([]T, blocks*edge)
	size := num.CeilDiv(g.depth, g.run) * blocks * edge
	n.dot = terms{make([]int32, size), make([]int32, size)}
	if g.measure == expandedDistance {
		n.distance = terms{make([]int32, size), make([]int32, size)}
	}
}

// asIntegers returns the geometries of integer tiles that may suit x, as far as the starts of a few points show.
func (g *geometry[T]) asIntegers(x num.View[T]) (all []*geometry[T]) {
	if g.d < fewestForIntegers || g.def.Pair != nil || g.axisWeights != nil || g.outOfRange {
		return nil
	}
	routines := g.set.Bytes()
	if len(routines) == 0 || routines[len(routines)-1].Gain <= 1 {
		return nil
	}
	var q [256]byte
	for _, offset := range []int32{0, 128} {
		suits := true
		for i := 0; suits && i < x.Rows; i += x.Rows/8 + 1 {
			_, suits = quantise(g.set, q[:], x.Row(i)[:min(g.d, len(q))], offset)
		}
		if suits {
			all = append(all, g.withBytes(routines[len(routines)-1], offset))
		}
	}
	return all
}

// withBytes returns a copy of g that multiplies by those routines.
func (g geometry[T]) withBytes(routines *simd.Bytes[T], offset int32) *geometry[T] {
	depth, longestRun := num.CeilDiv(g.d, simd.ByteQuantum)*simd.ByteQuantum, unslicedBytes
	if depth > unslicedBytes {
		longestRun = slabBytes
	}
	g.bytes, g.offset, g.slicing = routines, offset, newSlicing(depth, 1, longestRun, simd.ByteQuantum)
	// Converting and scaling a sum round it five times, and each further run once more. Besides, x may be up to
	// η = 9u from s·q. That moves r² by at most 4η·‖x‖·r ≤ η·‖x‖² + 4η·r², of which the last part is harmless.
	rounding := 5 + 4.5 + float64(depth/g.run)/2
	g.expansion = g.def.ExpansionWith(g.precision, g.d, rounding*g.precision.Roundoff)
	return &g
}

// exactDistances reports whether the squared distances of two sets of points are summed as integers, and so need no repair.
func (g *geometry[T]) exactDistances(rows, columns *points[T]) bool {
	return g.measure == expandedDistance && !rows.integers.scaled.Load() && !columns.integers.scaled.Load() &&
		g.expansion.DotError <= g.precision.Budget()
}

// placeAsIntegers packs the points lo to hi−1 of x.
func (g *geometry[T]) placeAsIntegers(p *points[T], x num.View[T], lo, hi int) error {
	n, q := &p.integers, make([]byte, g.depth)
	for k := g.d; k < g.depth; k++ {
		q[k] = byte(g.offset)
	}
	for i := lo; i < hi; i++ {
		found, ok := quantise(g.set, q[:g.d], x.Row(i), g.offset)
		if !ok {
			return errNotIntegers
		}
		if !found.whole && !n.scaled.Load() {
			n.scaled.Store(true)
		}
		moveGroups(g.packedPoint(p, i), g.bytes.Group*p.stride, q, g.bytes.Group, g.bytes.Group, g.depth)
		squares := g.setTerms(n, i, q)

		s, measureScale := summary{norm: found.scale * math.Sqrt(squares), zero: squares == 0}, 1.0
		s.extreme = !g.moderate(found.scale) || !g.belowHuge(s.norm)
		if g.measure == expandedDistance {
			measureScale = float64(T(found.scale * g.def.Scale))
			g.describeDistance(p, i, &s, measureScale*measureScale*squares)
			s.extreme = s.extreme || !g.moderate(measureScale)
		} else if g.measure == angle && !s.extreme {
			g.describeAngle(p, i, &s, 1)
			measureScale = 1 / math.Sqrt(max(1, squares))
		}
		if s.extreme {
			return errNotIntegers
		}
		n.scales[i], n.measureScales[i] = T(found.scale), T(measureScale)
		p.summary[i/edge].include(&s)
	}
	return nil
}

// packedPoint returns the packed bytes from the first of point i on.
func (g *geometry[T]) packedPoint(p *points[T], i int) []byte {
	return p.integers.packed[i/edge*edge*g.depth+i%edge*g.bytes.Group:]
}

// moveGroups copies n bytes in groups of 2 or 4, which lie a step apart on each side.
func moveGroups(dst []byte, dstStep int, src []byte, srcStep, group, n int) {
	for to, from := 0, 0; group == 4 && n > 0; to, from, n = to+dstStep, from+srcStep, n-4 {
		*(*[4]byte)(dst[to:]) = [4]byte(src[from:])
	}
	for to, from := 0, 0; group == 2 && n > 0; to, from, n = to+dstStep, from+srcStep, n-2 {
		*(*[2]byte)(dst[to:]) = [2]byte(src[from:])
	}
}

// setTerms sets those of point i from its packed bytes, and returns ‖q‖².
func (g *geometry[T]) setTerms(n *integers[T], i int, packed []byte) (squares float64) {
	for at, lo := i, 0; lo < g.depth; at, lo = at+len(n.scales), lo+g.run {
		run := packed[lo:min(lo+g.run, g.depth)]
		ofBytes, square := g.set.Moments(run)
		sum := ofBytes - g.offset*int32(len(run))
		square -= g.offset * (ofBytes + sum)
		// With no offset, q·q′ = (q − 128)·q′ + 128·Σq′. With one, q·q′ = q·(q′ + 128) − 128·Σq.
		ofRow, ofColumn := -g.offset*sum, (128-g.offset)*sum
		n.dot.ofRow[at], n.dot.ofColumn[at] = ofRow, ofColumn
		if g.measure == expandedDistance {
			n.distance.ofRow[at], n.distance.ofColumn[at] = square-2*ofRow, square-2*ofColumn
		}
		squares += float64(square)
	}
	return squares
}

// multiplyIntegers is multiplySlab for integer tiles.
func (m *tileMaker[T]) multiplyIntegers(w *worker[T], dst, earlier []T, at *region, f *factors[T], lo, hi int) {
	y, x, first := &m.rows.integers, &m.columns.integers, at.block*edge
	p := simd.BytePairs[T]{
		Rows: at.rows, Blocks: at.blocks, Row: at.row % edge, AStride: m.rows.stride, BStride: m.columns.stride, BlockStep: m.depth * edge,
		To: dst, From: earlier, Factor: 1, RowScales: f.rows[at.row:], ColumnScales: f.columns[first:],
		Ahead: nextSlab(m, at, y.packed, x.packed, lo, hi),
	}
	ofRow, ofColumn := y.dot.ofRow, x.dot.ofColumn
	if f.sum == simd.Expansion {
		p.Factor, ofRow, ofColumn = -2, y.distance.ofRow, x.distance.ofColumn
	}
	for k := lo; k < hi; k += m.run {
		p.Depth = min(m.run, hi-k)
		if rows := y.packed[at.row/edge*p.BlockStep+k*p.AStride:][:p.Depth*p.AStride]; w.signedFrom != &rows[0] {
			w.signed, w.signedFrom = m.bytes.Signed(w.signed, rows), &rows[0]
		}
		p.A, p.B = w.signed, x.packed[at.block*p.BlockStep+k*p.BStride:]
		p.RowTerms, p.ColumnTerms = ofRow[k/m.run*len(y.scales)+at.row:], ofColumn[k/m.run*len(x.scales)+first:]
		m.bytes.Pair(&p)
		p.From = dst
	}
}
