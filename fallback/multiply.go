package fallback

import (
	"context"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Points are multiplied a slab of coordinates at a time, so that a stripe of
// them stays in the second cache, as with KC in BLIS. The sizes are in bytes for
// each point: two stripes of 8 blocks then take 768 KiB of a cache of 1 MiB.
const (
	slabBytes     = 1024
	unslicedBytes = 1536 // points up to this size are one slab
	cachedBytes   = 64   // points up to this size need no prefetching
)

// slicing is how the coordinates of a packed point are cut up.
type slicing struct {
	size  int // of a coordinate, in bytes
	depth int // the number of coordinates, with any padding
	run   int // how many are summed in one go
	slab  int // how many are multiplied across an area in one go: some whole runs
}

// newSlicing cuts into runs of about equal length, which is a multiple of quantum.
func newSlicing(depth, size, longestRun, quantum int) slicing {
	run := num.CeilDiv(num.CeilDiv(depth, num.CeilDiv(depth, longestRun)), quantum) * quantum
	s := slicing{size, depth, run, depth}
	if s.pointBytes() > unslicedBytes {
		s.slab = max(1, slabBytes/size/run) * run
	}
	return s
}

func (s *slicing) pointBytes() int { return s.depth * s.size }

// sliced reports whether the points have several slabs.
func (s *slicing) sliced() bool { return s.slab < s.depth }

// widestSide returns the most blocks that a stripe of these points should have.
func (s *slicing) widestSide() int {
	if s.pointBytes() > slabBytes/2 {
		return widestStripe / 2
	}
	return widestStripe
}

// productsSize is the room that a worker needs for the products of an area.
func (s *slicing) productsSize() int {
	if !s.sliced() {
		return 0
	}
	return s.widestSide() * s.widestSide() * tileSize
}

// instructions returns about how many a vector of entries takes for its dot products.
func (g *geometry[T]) instructions() float64 {
	if g.bytes != nil {
		return float64(g.d) / g.bytes.Gain
	}
	return float64(g.d)
}

// factors says what is summed over the coordinates of two sets of points.
type factors[T num.Float] struct {
	sum           simd.Summand
	rows, columns []T // the packed points, or for integer tiles the scale of each
	alpha         T   // of differences
}

// factors returns those of the measure, or of x·y if there is none; and those of x·y.
func (m *tileMaker[T]) factors() (measured, dotted factors[T]) {
	dotted = factors[T]{simd.Products, m.rows.forDots, m.columns.forDots, 1}
	measured = factors[T]{simd.Products, m.rows.forMeasure, m.columns.forMeasure, 1}
	if m.bytes != nil {
		dotted.rows, dotted.columns = m.rows.integers.scales, m.columns.integers.scales
		measured.rows, measured.columns = m.rows.integers.measureScales, m.columns.integers.measureScales
	}
	switch {
	case m.measure == nothing:
		return dotted, dotted
	case m.measure == expandedDistance && (m.bytes == nil || m.exactDistances(m.rows, m.columns)):
		measured.sum = simd.Expansion
	case m.measure == differenceDistance && m.axisWeights != nil:
		measured.sum = simd.WeightedDifferences
	case m.measure == differenceDistance:
		measured.sum, measured.alpha = simd.Differences, T(m.axes.Weights[0])
	case m.measure == chord:
		measured.sum, measured.alpha = simd.Differences, 0.5
	}
	return measured, dotted
}

// multiply sets w.tile to the measured sums of a region, and returns the least if they are an Expansion in floating point.
// With several slabs, the first tile of an area takes all but the last slab for all of its tiles.
func (m *tileMaker[T]) multiply(ctx context.Context, w *worker[T], at *region) (lowest T, err error) {
	a, dst, f := at.within, w.tile, &m.measured
	if a == nil || !m.sliced() {
		return m.multiplySlab(w, dst, nil, at, f, 0, m.depth), nil
	}
	w.products = resized(w.products, (a.rowHi-a.rowLo)*(a.hi-a.lo)*tileSize)
	productsOf := func(rowBlock, block int) []T {
		return w.products[((rowBlock-a.rowLo)*(a.hi-a.lo)+block-a.lo)*tileSize:]
	}
	for ; a.formed+m.slab < m.depth; a.formed += m.slab {
		if err := ctx.Err(); err != nil {
			return 0, err
		}
		for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
			for block := a.first(rowBlock); block < a.hi; block++ {
				sums := productsOf(rowBlock, block)
				m.multiplySlab(w, sums, sums, new(m.square(a, rowBlock, block)), f, a.formed, a.formed+m.slab)
			}
		}
	}
	return m.multiplySlab(w, dst, productsOf(at.row/edge, at.block), at, f, a.formed, m.depth), nil
}

// multiplySlab takes coordinates lo to hi−1 into dst. Unless lo is 0, earlier has the sums of those before.
func (m *tileMaker[T]) multiplySlab(w *worker[T], dst, earlier []T, at *region, f *factors[T], lo, hi int) (lowest T) {
	if lo == 0 {
		earlier = nil
	}
	if m.bytes != nil {
		m.multiplyIntegers(w, dst, earlier, at, f, lo, hi)
		return 0
	}
	// Setting the fields of a Pairs that lasts saves a twentieth of the time in few dimensions.
	p, blockSize := &w.pairs, m.d*edge
	p.Rows, p.Blocks, p.AStride, p.BStride, p.BlockStep = at.rows, at.blocks, m.rows.stride, m.columns.stride, blockSize
	p.To, p.From, p.Alpha = dst, earlier, f.alpha
	rows, columns := f.rows[at.row/edge*blockSize+at.row%edge:], f.columns[at.block*blockSize:]
	ahead := nextSlab(m, at, f.rows, f.columns, lo, hi)
	for k := lo; k < hi; k += m.run {
		p.Sum, p.Depth, p.A, p.B = f.sum, min(m.run, hi-k), rows[k*p.AStride:], columns[k*p.BStride:]
		switch {
		case f.sum == simd.WeightedDifferences:
			p.Weights = m.axisWeights[k:]
		case f.sum == simd.Expansion && k+p.Depth < m.d:
			p.Sum = simd.Products
		case f.sum == simd.Expansion:
			p.OfRow, p.OfColumn, p.Least = m.rows.weight[at.row:], m.columns.weight[at.block*edge:], w.least
		}
		part := min(len(ahead), p.Depth*edge)
		p.Ahead, ahead = ahead[:part], ahead[part:]
		lowest, p.From = m.set.Pair(p), dst
	}
	return lowest
}

// nextSlab returns the slab of packed points to prefetch during a tile: the one that its
// area will soon use for the first time. Waiting for a slab takes about as long
// as multiplying by it.
func nextSlab[T num.Float, E any](m *tileMaker[T], at *region, rows, columns []E, lo, hi int) []E {
	a, rowBlock := at.within, at.row/edge
	if a == nil || m.pointBytes() <= cachedBytes {
		return nil
	}
	slab := func(packed []E, stride, block, from int) []E {
		return packed[(block*m.depth+from)*stride:][:min(hi-lo, m.depth-from)*stride]
	}
	switch lastRow, lastColumn := rowBlock == a.rowHi-1, at.block == a.hi-1; {
	case lastColumn && lastRow:
		return slab(rows, m.rows.stride, a.rowLo, hi)
	case lastColumn:
		return slab(rows, m.rows.stride, rowBlock+1, lo)
	case rowBlock == a.rowLo:
		return slab(columns, m.columns.stride, at.block+1, lo)
	case lastRow && at.block == a.lo:
		return slab(columns, m.columns.stride, a.lo, hi)
	}
	return nil
}
