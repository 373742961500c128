package simd

import (
	"math"
	"math/bits"
	"slices"
	"unsafe"

	"github.com/kgpu/kgpu/internal/num"
)

// A Summand is what Pairs sums over the coordinates a of a row's point and b of a column's.
type Summand int

// The summands. F is an entry of From, or 0.
const (
	Products            Summand = iota // F + Σ a·b
	Expansion                          // OfRow + OfColumn − (F + Σ a·b), which is a squared distance
	Differences                        // F + Alpha·Σ (a − b)²
	WeightedDifferences                // F + Alpha·Σ Weights·(a − b)²
	summandCount
)

// Pairs describes a tile that has a sum for each pair of points. It is one block of Edge
// columns, or a single row of several blocks. An entry does not depend on the tile's shape,
// nor on which of its two points is the row.
type Pairs[T num.Float] struct {
	Sum                 Summand
	Rows, Blocks, Depth int

	A         []T // coordinate k of row i is A[k·AStride + i]
	AStride   int
	B         []T // that of column j in block b is B[b·BlockStep + k·BStride + j]
	BStride   int
	BlockStep int

	To   []T // the tile
	From []T // a tile of sums over earlier coordinates, which may be To, or nil

	Alpha           T
	Weights         []T
	OfRow, OfColumn []T
	// An Expansion sets Least[j] to the least entry in column j.
	Least []T
	// Ahead is memory to bring into the cache meanwhile. It may be empty.
	Ahead []T

	lowest T
}

// A pairKernel computes count blocks of a Pairs. Strides and steps are in bytes. A kernel of
// differences multiplies by alpha unless ofRow is nil, and finds any weights at ahead.
// One of an Expansion starts each block of least from seed, and lowers the number at lowest.
type pairKernel[T num.Float] func(to, from, a, b, ahead, ofRow, ofColumn, seed, least, lowest *T,
	depth, aStride, bStride, count, blockStep, aheadStep int, alpha T)

// Pair computes p. For an Expansion it returns the least entry.
func (s *Set[T]) Pair(p *Pairs[T]) (lowest T) {
	cols := p.Blocks * Edge
	if min(p.Rows, p.Blocks, p.Depth) < 1 || min(p.Rows, p.Blocks) > 1 {
		panic("simd: bad shape of pairs")
	}
	_, _ = p.A[(p.Depth-1)*p.AStride+p.Rows-1], p.B[(p.Blocks-1)*p.BlockStep+(p.Depth-1)*p.BStride+Edge-1]
	_ = p.To[p.Rows*cols-1]
	if p.From != nil {
		_ = p.From[p.Rows*cols-1]
	}
	if p.Sum == Expansion {
		_, _, _ = p.OfRow[p.Rows-1], p.OfColumn[cols-1], p.Least[cols-1]
		p.lowest = *infinities[T]()
	}
	if s.asm == nil {
		return p.plain()
	}
	height, width := s.asm.rows[2], 3*s.Lanes
	whole := p.Rows &^ (height - 1)
	for j := 0; j < Edge && whole > 0; j += width {
		p.run(s.asm.pairBlock[p.Sum], infinities[T](), 0, j, whole>>bits.TrailingZeros(uint(height)), width)
	}
	for i := whole; i < p.Rows; i++ {
		seed := infinities[T]()
		if i > 0 && p.Sum == Expansion {
			seed = &p.Least[0]
		}
		p.run(s.asm.pairLine[p.Sum], seed, i, 0, p.Blocks, 0)
	}
	return p.lowest
}

// run calls a kernel from the given row and column on. It prefetches the share of Ahead that so many columns have.
func (p *Pairs[T]) run(kernel pairKernel[T], seed *T, row, column, count, width int) {
	size := sizeOf[T]()
	var from, ofRow, ofColumn, least, lowest *T
	if p.From != nil {
		from = &p.From[row*Edge+column]
	}
	if p.Sum == Expansion {
		ofRow, ofColumn, least, lowest = &p.OfRow[row], &p.OfColumn[column], &p.Least[column], &p.lowest
	} else if p.Alpha != 1 {
		ofRow = &p.A[0]
	}
	ahead, aheadStep := &p.B[0], 0
	if p.Sum == WeightedDifferences {
		ahead = &p.Weights[:p.Depth][0]
	} else if len(p.Ahead) > 0 && p.Depth >= 4 {
		ahead = &p.Ahead[len(p.Ahead)*column/Edge]
		aheadStep = int(uint32(len(p.Ahead)*size*width/Edge)/uint32(count*(p.Depth/4))) + 1
	}
	kernel(&p.To[row*Edge+column], from, &p.A[row], &p.B[column], ahead, ofRow, ofColumn, seed, least, lowest,
		p.Depth, size*p.AStride, size*p.BStride, count, size*p.BlockStep, aheadStep, p.Alpha)
}

func (p *Pairs[T]) plain() (lowest T) {
	for j := 0; p.Sum == Expansion && j < p.Blocks*Edge; j++ {
		p.Least[j] = p.lowest
	}
	for i := range p.Rows {
		for j := 0; j < p.Blocks*Edge; j += 4 {
			for n, sum := range p.fourSums(p.A[i:], p.B[j/Edge*p.BlockStep+j%Edge:]) {
				if p.Sum >= Differences {
					sum *= p.Alpha
				}
				if p.From != nil {
					sum += p.From[i*Edge+j+n]
				}
				if p.Sum == Expansion {
					sum = p.OfRow[i] + p.OfColumn[j+n] - sum
					p.Least[j+n] = min(p.Least[j+n], sum)
				}
				p.To[i*Edge+j+n] = sum
			}
		}
	}
	if p.Sum != Expansion {
		return 0
	}
	return lowestOf(p.Least[:p.Blocks*Edge])
}

// fourSums returns those of the row that starts at a, with the four columns that start at b.
func (p *Pairs[T]) fourSums(a, b []T) [4]T {
	var s0, s1, s2, s3 T
	switch p.Sum {
	case WeightedDifferences:
		for k, w := range p.Weights[:p.Depth] {
			a, b := a[k*p.AStride], (*[4]T)(b[k*p.BStride:])
			d0, d1, d2, d3 := a-b[0], a-b[1], a-b[2], a-b[3]
			s0, s1, s2, s3 = s0+w*d0*d0, s1+w*d1*d1, s2+w*d2*d2, s3+w*d3*d3
		}
	case Differences:
		for k := range p.Depth {
			a, b := a[k*p.AStride], (*[4]T)(b[k*p.BStride:])
			d0, d1, d2, d3 := a-b[0], a-b[1], a-b[2], a-b[3]
			s0, s1, s2, s3 = s0+d0*d0, s1+d1*d1, s2+d2*d2, s3+d3*d3
		}
	default:
		for k := range p.Depth {
			a, b := a[k*p.AStride], (*[4]T)(b[k*p.BStride:])
			s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
		}
	}
	return [4]T{s0, s1, s2, s3}
}

// lowestOf returns the least of x.
func lowestOf[T num.Float](x []T) T {
	lowest := T(math.Inf(1))
	for _, v := range x {
		if v < lowest {
			lowest = v
		}
	}
	return lowest
}

var (
	infinities32 = slices.Repeat([]float32{float32(math.Inf(1))}, Edge)
	infinities64 = slices.Repeat([]float64{math.Inf(1)}, Edge)
)

// infinities returns the first of Edge of them.
func infinities[T num.Float]() *T {
	if sizeOf[T]() == 4 {
		return (*T)(unsafe.Pointer(&infinities32[0]))
	}
	return (*T)(unsafe.Pointer(&infinities64[0]))
}
