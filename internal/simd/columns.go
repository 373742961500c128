package simd

import "github.com/kgpu/kgpu/internal/num"

// A stripKernel adds to sums the product of a tile, or of its transpose, with v. It takes
// whole blocks of rows, until it has the given number. At each of its steps it prefetches
// from ahead, which moves by aheadStep, unless that is 0.
type stripKernel[T num.Float] func(tile, v, sums, ahead *T, aheadStep, rows, flush int)

// columnRoutines are indexed by the width of a strip in vectors, where 0 is for half of one.
type columnRoutines[T num.Float] struct {
	across, down [4]struct {
		kernel stripKernel[T] // or nil
		steps  int            // for a whole tile
	}
	bothWays func(tile, ofRow, ofColumn, rowSums, columnSums, ahead *T, rows, flush int)
	addLanes func(totals, spread *T, rows int)
}

// A Strip is some columns of a matrix that tiles are multiplied by. Each block of
// it is Edge rows with no gap between them.
type Strip[T num.Float] struct {
	Width  int
	asm    *columnRoutines[T]
	kernel int
}

// NarrowestStrip returns the number that divides the width of every strip.
func (s *Set[T]) NarrowestStrip() int {
	if s.asm != nil && s.asm.across[0].kernel != nil {
		return s.Lanes / 2
	}
	return s.Lanes
}

// Strips cuts columns, a multiple of NarrowestStrip, into the strips that are quickest.
func (s *Set[T]) Strips(columns int) (strips []Strip[T]) {
	for columns > 0 {
		vectors := min(3, columns/s.Lanes)
		if columns/s.Lanes == 4 { // two and two take fewer loads than three and one
			vectors = 2
		}
		strip := Strip[T]{Width: max(vectors*s.Lanes, s.Lanes/2), kernel: vectors}
		if s.asm != nil {
			strip.asm = &s.asm.columnRoutines
		}
		strips, columns = append(strips, strip), columns-strip.Width
	}
	return strips
}

// Across adds tile·v to the first rows of sums, and may spoil its other rows. The tile
// has room for all Edge. If flush is set, a subnormal result may be 0.
// Meanwhile it prefetches ahead, which is at most half a tile.
func (s *Strip[T]) Across(sums, tile, v, ahead []T, rows int, flush bool) {
	_, _, _ = sums[Edge*s.Width-1], tile[:Edge*Edge], v[Edge*s.Width-1]
	if s.asm == nil {
		s.plain(sums, tile, v, rows, Edge, 1)
		return
	}
	routine := &s.asm.across[s.kernel]
	next, step := prefetching(ahead, routine.steps)
	routine.kernel(&tile[0], &v[0], &sums[0], next, step, rows, flag(flush))
}

// Down is Across for the transpose of a whole tile.
func (s *Strip[T]) Down(sums, tile, v, ahead []T, flush bool) {
	_, _, _ = sums[Edge*s.Width-1], tile[Edge*Edge-1], v[Edge*s.Width-1]
	if s.asm == nil {
		s.plain(sums, tile, v, Edge, 1, Edge)
		return
	}
	routine := &s.asm.down[s.kernel]
	next, step := prefetching(ahead, routine.steps)
	routine.kernel(&tile[0], &v[0], &sums[0], next, step, Edge, flag(flush))
}

// prefetching returns where to start, and the bytes to move on by, to cover ahead in so many steps.
func prefetching[T num.Float](ahead []T, steps int) (*T, int) {
	if len(ahead) == 0 {
		return nil, 0
	}
	return &ahead[0], int(uint32(len(ahead)*sizeOf[T]()-1)/uint32(steps)) + 1
}

func flag(set bool) int {
	if set {
		return 1
	}
	return 0
}

func (s *Strip[T]) plain(sums, tile, v []T, rows, rowStep, termStep int) {
	for i := range rows {
		for j := 0; j < s.Width; j += 4 {
			var s0, s1, s2, s3 T
			for k := range Edge {
				a, b := tile[i*rowStep+k*termStep], (*[4]T)(v[k*s.Width+j:])
				s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
			}
			c := (*[4]T)(sums[i*s.Width+j:])
			c[0], c[1], c[2], c[3] = c[0]+s0, c[1]+s1, c[2]+s2, c[3]+s3
		}
	}
}

// BothWays adds tileᵀ·ofRow to columnSums, and tile·ofColumn to rowSums, where each row's
// sum is spread over Lanes elements. With fewer than Edge rows it may spoil the other rowSums
// and all columnSums. ahead is empty or a whole tile, and the rest is as for Across.
func (s *Set[T]) BothWays(tile, ofRow, ofColumn, rowSums, columnSums, ahead []T, rows int, flush bool) {
	_, _, _, _, _ = tile[:Edge*Edge], ofRow[Edge-1], ofColumn[Edge-1], rowSums[Edge*s.Lanes-1], columnSums[Edge-1]
	if s.asm != nil {
		var next *T
		if len(ahead) > 0 {
			next = &ahead[0]
		}
		s.asm.bothWays(&tile[0], &ofRow[0], &ofColumn[0], &rowSums[0], &columnSums[0], next, rows, flag(flush))
		return
	}
	for j := range Edge {
		var sum T
		for i := range rows {
			entry := tile[i*Edge+j]
			sum += entry * ofRow[i]
			rowSums[i*s.Lanes+j&(s.Lanes-1)] += entry * ofColumn[j]
		}
		columnSums[j] += sum
	}
}

// AddLanes sets each of Edge totals to the sum of its Lanes elements of spread, and clears those.
func (s *Set[T]) AddLanes(totals, spread []T) {
	totals, spread = totals[:Edge], spread[:Edge*s.Lanes]
	if s.asm != nil {
		s.asm.addLanes(&totals[0], &spread[0], Edge)
		return
	}
	for i := range totals {
		lanes := (*[4]T)(spread[4*i:])
		totals[i] = (lanes[0] + lanes[1]) + (lanes[2] + lanes[3])
	}
	clear(spread)
}
