package fallback

import (
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// layout says how columns are multiplied by a tile. The wide ones lie in strips, whose
// rows fill vectors. Each of the narrow rest is a matrix-vector product.
type layout[T num.Float] struct {
	strips       []simd.Strip[T]
	wide, narrow int
}

// layoutOf fills a strip up with zeros if more than half of it is there.
func layoutOf[T num.Float](set *simd.Set[T], columns int) layout[T] {
	unit := set.NarrowestStrip()
	wide := (columns + (unit-1)/2) / unit * unit
	return layout[T]{set.Strips(wide), wide, max(0, columns-wide)}
}

func (l *layout[T]) columns() int { return l.wide + l.narrow }

// vectors is a matrix in a layout, one block of rows after another. A block has
// each of its strips by rows, and then each narrow column.
type vectors[T num.Float] struct {
	layout[T]
	data  []T
	scale float64 // a power of two, by which the matrix has been multiplied
}

// flushes reports whether v is so scaled that subnormal numbers are of no account.
func (v *vectors[T]) flushes() bool { return v.scale > 1 }

// from returns the strip or narrow column of a block that starts with the given column, and all that follows it.
func (v *vectors[T]) from(block, column int) []T { return v.data[edge*(block*v.columns()+column):] }

// eachPiece calls do for each strip and narrow column of blocks lo to hi−1 of m, with that of v.
// Block lo of m is block at of v.
func (v *vectors[T]) eachPiece(m num.View[float64], lo, hi, at int, do func(ofM num.View[float64], ofV []T, width int)) {
	step := 1
	if len(v.strips)+v.narrow == 1 { // the blocks of a single piece have no gap between them
		step = hi - lo
	}
	for block := lo; block < hi; block += step {
		rows := m.Slice(block*edge, min((block+step)*edge, m.Rows))
		for i, first := 0, 0; first < v.columns(); i++ {
			piece, width := rows, 1
			if i < len(v.strips) {
				width = v.strips[i].Width
			}
			piece.Cols, piece.Data = min(width, m.Cols-first), rows.Data[first:]
			do(piece, v.from(at+block-lo, first), width)
			first += width
		}
	}
}

// load sets blocks lo to hi−1 from src, and to zero beyond it.
func (v *vectors[T]) load(set *simd.Set[T], src num.View[float64], lo, hi int) {
	clear(v.data[lo*edge*v.columns() : hi*edge*v.columns()])
	v.eachPiece(src, lo, hi, lo, func(from num.View[float64], to []T, width int) { set.Narrow(to, width, from, v.scale, v.flushes()) })
}

// addTo adds the leading blocks of v to blocks lo to hi−1 of dst.
func (v *vectors[T]) addTo(set *simd.Set[T], dst num.View[float64], lo, hi int) {
	v.eachPiece(dst, lo, hi, 0, set.Accumulate)
}

// sums gathers the products of one task's tiles with the vectors v.
type sums[T num.Float] struct {
	set             *simd.Set[T]
	v               vectors[T]
	ofRow, ofColumn vectors[T] // K·v for its rows, and Kᵀ·v for its columns
	spread          []T        // the narrow sums of the current rows, a vector for each
	unused          []T        // a block of zeros, and one to write to
}

func sumsSize[T num.Float](l layout[T], side int) int {
	return edge * (2*side*l.columns() + l.narrow*simd.MaxLanes + 2)
}

func newSums[T num.Float](set *simd.Set[T], v vectors[T], side int, w *worker[T]) *sums[T] {
	clear(w.buffer)
	n := side * edge * v.columns()
	s := &sums[T]{set, v, v, v, w.buffer[2*n+2*edge:], w.buffer[2*n:][:2*edge]}
	s.ofRow.data, s.ofColumn.data = w.buffer[:n], w.buffer[n:2*n]
	return s
}

// place is a block of points: its number, and its number within the task.
type place struct{ block, local int }

// add multiplies by a tile of so many rows, and by its transpose too if it is mirrored.
// Meanwhile it prefetches ahead, which is a whole tile or empty.
func (s *sums[T]) add(tile []T, rows int, row, column place, mirrored bool, ahead []T) {
	first, flush := 0, s.v.flushes()
	for i := range s.v.strips {
		strip, part := &s.v.strips[i], 0
		if len(ahead) > 0 {
			part = len(ahead) / 2 / (len(s.v.strips) - i)
		}
		strip.Across(s.ofRow.from(row.local, first), tile, s.v.from(column.block, first), ahead[:part], rows, flush)
		if mirrored {
			strip.Down(s.ofColumn.from(column.local, first), tile, s.v.from(row.block, first), ahead[part:2*part], flush)
		}
		first, ahead = first+strip.Width, ahead[2*part:]
	}
	for j := range s.v.narrow {
		ofRow, columnSums := s.unused[:edge], s.unused[edge:]
		if mirrored {
			ofRow, columnSums = s.v.from(row.block, first+j), s.ofColumn.from(column.local, first+j)
		}
		s.set.BothWays(tile, ofRow, s.v.from(column.block, first+j), s.spread[j*edge*s.set.Lanes:], columnSums, ahead, rows, flush)
		ahead = nil
	}
}

// endRow completes the sums of a block.
func (s *sums[T]) endRow(row place) {
	for j := range s.v.narrow {
		s.set.AddLanes(s.ofRow.from(row.local, s.v.wide+j), s.spread[j*edge*s.set.Lanes:])
	}
}
