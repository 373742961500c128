package simd

import (
	"unsafe"

	"github.com/kgpu/kgpu/internal/num"
)

const lineBytes = 64 // of a cache line

// outputRoutines write past the caches, in whole lines.
type outputRoutines[T num.Float] struct {
	streamTile, streamTranspose func(dst, tile *T, dstStride, rows int)
	streamShifted               func(dst, tile, carry *T, leads *uint32, dstStride, rows, continues int)
}

// Output is a matrix that is being filled with tiles. Those at its edges are cut to fit.
type Output[T num.Float] struct {
	dst num.View[T]
	set *Set[T]

	fetched  bool // writes would each wait for their line, so all those of a tile are asked for first
	streamed bool // writes go past the caches
	shifted  bool // they do, and some rows start amid a cache line

	// The bytes from the start of each row of a tile to the next line, from 1 to 64.
	// They are the same for all tiles, since Edge numbers fill whole lines.
	leads [Edge]uint32
}

// NewOutput returns the Output for dst. If stream is set it does not bring dst into
// the cache, which saves reading it first, and each writer must end with Fence.
func (s *Set[T]) NewOutput(dst num.View[T], stream bool) *Output[T] {
	o := &Output[T]{dst: dst, set: s, streamed: stream && s.asm != nil}
	const secondCache = 1 << 20
	o.fetched = !stream && dst.Rows*dst.Cols*sizeOf[T]() > secondCache
	for i := 0; o.streamed && i < Edge; i++ {
		start := uintptr(unsafe.Pointer(&dst.Data[0])) + uintptr(i*dst.Stride*sizeOf[T]())
		o.leads[i] = uint32(lineBytes - start%lineBytes)
		o.shifted = o.shifted || o.leads[i] < lineBytes
	}
	return o
}

// A Run is the tiles from column block Lo to Hi−1 in one Block of rows. They must be put in that
// order, since only whole lines go past the caches, and a line may straddle two tiles.
type Run[T num.Float] struct {
	Block, Lo, Hi int
	Carry         []T // holds the end of one tile for the next
}

// CarrySize returns the length of a Run's Carry.
func (o *Output[T]) CarrySize() int {
	if !o.shifted {
		return 0
	}
	return Edge * 2 * lineBytes / sizeOf[T]()
}

// place returns the matrix from the corner of a tile on, and how much of the tile fits.
func (o *Output[T]) place(r *Run[T], block int) (dst []T, rows, cols int) {
	rows, cols = min(Edge, o.dst.Rows-r.Block*Edge), min(Edge, o.dst.Cols-block*Edge)
	return o.dst.Data[(r.Block*o.dst.Stride+block)*Edge:][:(rows-1)*o.dst.Stride+cols], rows, cols
}

// Put writes the tile of a run that has the given column block.
func (o *Output[T]) Put(r *Run[T], block int, tile []T) {
	dst, rows, cols := o.place(r, block)
	stride := o.dst.Stride
	switch tile = tile[:rows*Edge]; {
	case cols < Edge || o.set.asm == nil:
		if o.shifted && block > r.Lo {
			o.endRun(r, block, rows)
		}
		for i := range rows {
			copy(dst[i*stride:], tile[i*Edge:][:cols])
		}
	case o.shifted:
		o.putShifted(r, block, dst, tile, rows)
	case o.streamed:
		o.set.asm.streamTile(&dst[0], &tile[0], stride*sizeOf[T](), rows)
	default:
		if o.fetched {
			o.set.Prefetch(dst, stride, rows, Edge)
		}
		o.set.asm.paste(&dst[0], &tile[0], stride*sizeOf[T](), rows)
	}
}

// PutTransposed is Put for the transpose of a whole tile. It may spoil scratch, which is as large.
func (o *Output[T]) PutTransposed(r *Run[T], block int, tile, scratch []T) {
	switch dst, rows, cols := o.place(r, block); {
	case rows < Edge || cols < Edge || o.shifted || o.fetched:
		o.set.Transpose(scratch, Edge, tile)
		o.Put(r, block, scratch)
	case o.streamed:
		o.set.asm.streamTranspose(&dst[0], &tile[:Edge*Edge][0], o.dst.Stride*sizeOf[T](), Edge)
	default:
		o.set.Transpose(dst, o.dst.Stride, tile)
	}
}

// putShifted streams the lines that end within a tile. The two ends of a run share their lines
// with other runs, and so take ordinary stores. Those are prefetched, or each would wait for memory in turn.
func (o *Output[T]) putShifted(r *Run[T], block int, dst, tile []T, rows int) {
	stride, size := o.dst.Stride, sizeOf[T]()
	first, last := block == r.Lo, block == r.Hi-1
	if first {
		o.set.asm.prefetch(&dst[0], stride*size, rows, 1)
	}
	if last {
		o.set.asm.prefetch(&dst[Edge-1], stride*size, rows, 1)
	}
	o.set.asm.streamShifted(&dst[0], &tile[0], &r.Carry[:o.CarrySize()][0], &o.leads[0], stride*size, rows, flag(!first))
	for i := 0; first && i < rows; i++ {
		copyShort(dst[i*stride:], tile[i*Edge:][:int(o.leads[i])/size])
	}
	if last {
		o.endRun(r, block+1, rows)
	}
}

// endRun writes what has been carried, which ends where the given column block starts.
func (o *Output[T]) endRun(r *Run[T], block, rows int) {
	line, corner := lineBytes/sizeOf[T](), (r.Block*o.dst.Stride+block)*Edge
	for i := range rows {
		carried := r.Carry[2*line*i:][int(o.leads[i])/sizeOf[T]() : line]
		copyShort(o.dst.Data[corner+i*o.dst.Stride-len(carried):], carried)
	}
}

// copyShort is copy without a call, for less than a cache line.
func copyShort[T num.Float](dst, src []T) {
	dst = dst[:len(src)]
	for i, v := range src { //nolint:staticcheck // See above.
		dst[i] = v
	}
}
