package simd

import "github.com/kgpu/kgpu/internal/num"

// A microKernel computes count blocks of a Product. Between blocks it moves a,
// b and c on by aNext, bNext and cNext, from where the block left them: a and b
// are then depth steps further on. At each step it prefetches from ahead, which
// moves by aheadStep.
type microKernel[T num.Float] func(c, a, b, ahead *T,
	depth, rowStep, depthStep, bStride, cStride, count, aNext, bNext, cNext, aheadStep, add int, alpha T)

// Product describes C = Alpha·A·B, or C += Alpha·A·B if Add is set. Each entry
// is summed in the order of depth, from zero, whatever the shape.
type Product[T num.Float] struct {
	Rows, Cols, Depth int // C is Rows×Cols, and Cols is a multiple of Lanes

	A                  []T // A(i,k) = A[i·RowStep + k·DepthStep]
	RowStep, DepthStep int
	B                  []T // B(k,j) = B[k·BStride + j]
	BStride            int
	C                  []T // C(i,j) = C[i·CStride + j]
	CStride            int

	Alpha T
	Add   bool
	// Ahead is memory to bring into the cache meanwhile. It may be empty.
	Ahead []T
}

// Multiply computes p.
func (s *Set[T]) Multiply(p *Product[T]) {
	_ = p.A[(p.Rows-1)*p.RowStep+(p.Depth-1)*p.DepthStep]
	_ = p.B[(p.Depth-1)*p.BStride+p.Cols-1]
	_ = p.C[(p.Rows-1)*p.CStride+p.Cols-1]
	if min(p.Rows, p.Cols, p.Depth) < 1 || p.Cols&(s.Lanes-1) != 0 {
		panic("simd: bad shape of product")
	}
	if s.asm == nil {
		p.plain()
		return
	}
	asm := s.asm
	if p.Cols == Edge {
		whole := p.Rows &^ (asm.rows[2] - 1)
		for j := 0; j < Edge; j += 3 * s.Lanes {
			p.run(asm.block[2], asm.rows[2], 0, whole, j, 3*s.Lanes)
		}
		p.run(asm.wideLine, 1, whole, p.Rows, 0, Edge)
		return
	}
	for j := 0; j < p.Cols; j += 3 * s.Lanes {
		width := min(3*s.Lanes, p.Cols-j)
		v := width/s.Lanes - 1
		whole := p.Rows - p.Rows%asm.rows[v]
		p.run(asm.block[v], asm.rows[v], 0, whole, j, width)
		p.run(asm.line[v], 1, whole, p.Rows, j, width)
	}
}

// run computes rows lo to hi−1 of a panel of columns, height rows at a time,
// and spreads that panel's share of the prefetching over them.
func (p *Product[T]) run(kernel microKernel[T], height, lo, hi, column, width int) {
	if lo == hi {
		return
	}
	size, count, add := sizeOf[T](), int(uint32(hi-lo)/uint32(height)), 0
	if p.Add {
		add = 1
	}
	ahead, aheadStep := &p.B[0], 0
	if len(p.Ahead) > 0 && lo == 0 {
		ahead = &p.Ahead[len(p.Ahead)*column/p.Cols]
		aheadStep = (len(p.Ahead)*size*width-1)/(p.Cols*count*p.Depth) + 1
	}
	kernel(&p.C[lo*p.CStride+column], &p.A[lo*p.RowStep], &p.B[column], ahead,
		p.Depth, size*p.RowStep, size*p.DepthStep, size*p.BStride, size*p.CStride, count,
		size*(height*p.RowStep-p.Depth*p.DepthStep), -size*p.Depth*p.BStride, size*height*p.CStride,
		aheadStep, add, p.Alpha)
}

// RowTimesBlocks is Multiply for one row and several blocks of Edge columns,
// each blockStep elements of B after the last, and side by side in C.
func (s *Set[T]) RowTimesBlocks(p *Product[T], blocks, blockStep int) {
	_ = p.A[(p.Depth-1)*p.DepthStep]
	_ = p.B[(blocks-1)*blockStep+(p.Depth-1)*p.BStride+Edge-1]
	_ = p.C[blocks*Edge-1]
	if s.asm == nil {
		for b := range blocks {
			one := *p
			one.B, one.C = p.B[b*blockStep:], p.C[b*Edge:]
			one.plain()
		}
		return
	}
	size, add := sizeOf[T](), 0
	if p.Add {
		add = 1
	}
	s.asm.wideLine(&p.C[0], &p.A[0], &p.B[0], &p.B[0], p.Depth, 0, size*p.DepthStep, size*p.BStride, 0, blocks,
		-size*p.Depth*p.DepthStep, size*(blockStep-p.Depth*p.BStride), size*Edge, 0, add, p.Alpha)
}

func (p *Product[T]) plain() {
	for i := range p.Rows {
		for j := 0; j < p.Cols; j += 4 {
			var s0, s1, s2, s3 T
			for k := range p.Depth {
				a, b := p.A[i*p.RowStep+k*p.DepthStep], (*[4]T)(p.B[k*p.BStride+j:])
				s0, s1, s2, s3 = s0+a*b[0], s1+a*b[1], s2+a*b[2], s3+a*b[3]
			}
			c := p.C[i*p.CStride+j:][:4]
			if !p.Add {
				clear(c)
			}
			c[0], c[1], c[2], c[3] = c[0]+p.Alpha*s0, c[1]+p.Alpha*s1, c[2]+p.Alpha*s2, c[3]+p.Alpha*s3
		}
	}
}
