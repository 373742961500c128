package simd

import (
	"unsafe"

	"github.com/kgpu/kgpu/internal/num"
)

// Bytes is the routines that multiply points whose coordinates are bytes, exactly.
//
// A packed block keeps Group coordinates of a point together: coordinate k of point j
// is at (k/Group·stride + j)·Group + k%Group, where stride is the number of its points.
type Bytes[T num.Float] struct {
	Name  string
	Group int
	// Gain is how many coordinates take the time that one takes in T, by a count of instructions.
	Gain float64
	asm  *byteRoutines[T]
}

const (
	// ByteQuantum divides the Depth of every BytePairs.
	ByteQuantum = 8
	// ByteSlack is how far past the end of their points the routines may read or write.
	ByteSlack = 4 * Edge
)

type byteRoutines[T num.Float] struct {
	rows, columns int // of a block
	block, line   byteKernel[T]
	signed        func(dst, src *byte, n int)
}

// A byteKernel computes count blocks of a BytePairs, in an even number of steps of one Group.
type byteKernel[T num.Float] func(to, from, rowScales, columnScales *T, a, b, ahead *byte, rowTerms, columnTerms *int32,
	steps, aStride, bStride, count, blockStep, aheadStep int, factor int32)

// Bytes returns the routines for bytes that this CPU can run with the Set, the fastest last. Only x86 has any.
func (s *Set[T]) Bytes() (all []*Bytes[T]) {
	if s.words {
		all = append(all, &Bytes[T]{"16-bit", 2, float64(sizeOf[T]()) / 4, &s.asm.bytes[0]})
		if s.Name == "avx2" { // The additions have ports to themselves.
			all[0].Gain *= 1.4
		}
	}
	if s.words && s.vnni {
		all = append(all, &Bytes[T]{"VNNI", 4, float64(sizeOf[T]()), &s.asm.bytes[1]})
	}
	return all
}

// Signed returns packed bytes as the rows of a BytePairs need them, with 128 taken from each. It uses
// the memory of buffer if there is room. src must have ByteSlack elements of capacity to spare.
func (s *Bytes[T]) Signed(buffer, src []byte) []byte {
	_ = src[:len(src)+ByteSlack]
	if n := len(src)*4/s.Group + ByteSlack; cap(buffer) < n {
		buffer = make([]byte, n+64)
		buffer = buffer[-uintptr(unsafe.Pointer(&buffer[0]))%64:]
	}
	s.asm.signed(&buffer[:1][0], &src[0], len(src))
	return buffer[:len(src)*4/s.Group]
}

// BytePairs describes a tile, shaped as that of a Pairs, with the entries
//
//	From(i,j) + RowScales[i]·ColumnScales[j]·(Factor·Σ (a − 128)·b + RowTerms[i] + ColumnTerms[j])
//
// for the bytes a of row i and b of column j. The bracket is exact if its value fits an int32, whatever its parts do.
type BytePairs[T num.Float] struct {
	Rows, Blocks, Depth int

	A                []byte // a block as Signed returns it
	Row              int    // the first of its points that the tile has
	B                []byte // packed blocks, each BlockStep bytes after the last
	AStride, BStride int
	BlockStep        int

	To, From []T // From may be To, or nil

	Factor                  int32
	RowTerms, ColumnTerms   []int32
	RowScales, ColumnScales []T
	Ahead                   []byte // to bring into the cache meanwhile
}

// Pair computes p.
func (s *Bytes[T]) Pair(p *BytePairs[T]) {
	cols, steps := p.Blocks*Edge, p.Depth/s.Group
	if min(p.Rows, p.Blocks, p.Depth) < 1 || min(p.Rows, p.Blocks) > 1 || p.Depth%ByteQuantum != 0 {
		panic("simd: bad shape of pairs")
	}
	_, _ = p.A[4*((steps-1)*p.AStride+p.Row+p.Rows)-1], p.B[(p.Blocks-1)*p.BlockStep+s.Group*((steps-1)*p.BStride+Edge)-1]
	_, _, _, _, _ = p.To[p.Rows*cols-1], p.RowTerms[p.Rows-1], p.RowScales[p.Rows-1], p.ColumnTerms[cols-1], p.ColumnScales[cols-1]
	if p.From != nil {
		_ = p.From[p.Rows*cols-1]
	}
	run := func(kernel byteKernel[T], row, column, count int) {
		var from *T
		if p.From != nil {
			from = &p.From[row*Edge+column]
		}
		ahead, aheadStep := &p.B[0], 0
		if len(p.Ahead) > 0 {
			ahead, aheadStep = &p.Ahead[len(p.Ahead)*column/Edge], len(p.Ahead)*s.asm.columns/(Edge*count*steps/2)+1
		}
		kernel(&p.To[row*Edge+column], from, &p.RowScales[row], &p.ColumnScales[column], &p.A[4*(p.Row+row)], &p.B[s.Group*column], ahead,
			&p.RowTerms[row], &p.ColumnTerms[column], steps, 4*p.AStride, s.Group*p.BStride, count, p.BlockStep, aheadStep, p.Factor)
	}
	count := p.Rows / s.asm.rows
	for j := 0; j < Edge && count > 0; j += s.asm.columns {
		run(s.asm.block, 0, j, count)
	}
	for i := count * s.asm.rows; i < p.Rows; i++ {
		run(s.asm.line, i, 0, p.Blocks)
	}
}
