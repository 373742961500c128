package simd

import (
	"unsafe"

	"github.com/kgpu/kgpu/internal/num"
)

// This file serves products of large matrices, whose B is copied into panels: as many columns
// as the micro-kernel makes at once, with their rows next to each other.

type panelRoutines[T num.Float] struct {
	panels         panelKernel[T]
	subtractPanels func(c, a, b *T, ahead, depth, cStride, count, aNext, aheadStep int)
	copyPanels     func(dst, src *T, rows, panelStep, srcStride, panels int)
	transposeRows  func(dst, src *T, dstStride, srcStride, columns int)
	flush          func(dst, src *T, n int, floor T)
	widen          func(dst *float64, src *T, dstStride, srcStride, rows, n int) // nil for float64

	combineRow, combineAndFlush func(row, weights, rows *T, n, weightStep, stride, terms int, own, sign, scale, floor T)
}

// A panelKernel is a microKernel that also prefetches each block of C as it begins, and moves ahead
// on by aheadNext between blocks. That is a number, since it may point past its matrix.
type panelKernel[T num.Float] func(c, a, b *T,
	ahead, aheadNext, depth, rowStep, depthStep, bStride, cStride, count, aNext, bNext, cNext, aheadStep, add int, alpha T)

// PanelWidth returns the number of columns of a panel.
func (s *Set[T]) PanelWidth() int { return 3 * s.Lanes }

// Upcoming is the A of a later product, which is worth prefetching. Data may be empty.
type Upcoming[T num.Float] struct {
	Data               []T
	RowStep, DepthStep int
}

// MultiplyPanels is Multiply for a B of whole panels, each panelStep elements after the last.
// It goes along the rows of C, which suits a C that is not in the cache. It ignores p.Ahead.
func (s *Set[T]) MultiplyPanels(p *Product[T], panels, panelStep int, next Upcoming[T]) {
	width := s.PanelWidth()
	_ = p.A[(p.Rows-1)*p.RowStep+(p.Depth-1)*p.DepthStep]
	_ = p.B[(panels-1)*panelStep+(p.Depth-1)*p.BStride+width-1]
	_ = p.C[(p.Rows-1)*p.CStride+panels*width-1]
	if min(p.Rows, panels, p.Depth) < 1 {
		panic("simd: bad shape of product")
	}
	if s.asm == nil {
		for j := range panels {
			one := *p
			one.Cols, one.B, one.C = width, p.B[j*panelStep:], p.C[j*width:]
			s.Multiply(&one)
		}
		return
	}
	size, height, add := sizeOf[T](), s.asm.rows[2], 0
	if p.Add {
		add = 1
	}
	if len(next.Data) == 0 {
		next = Upcoming[T]{Data: p.B}
	}
	aNext, bNext, i := -size*p.Depth*p.DepthStep, size*(panelStep-p.Depth*p.BStride), 0
	for ; i+height <= p.Rows; i += height { // each panel prefetches one row of next
		s.asm.panels(&p.C[i*p.CStride], &p.A[i*p.RowStep], &p.B[0],
			int(uintptr(unsafe.Pointer(&next.Data[0])))+size*i*next.RowStep, size*(next.RowStep-p.Depth*next.DepthStep),
			p.Depth, size*p.RowStep, size*p.DepthStep, size*p.BStride, size*p.CStride, panels,
			aNext, bNext, size*width, size*next.DepthStep, add, p.Alpha)
	}
	for ; i < p.Rows; i++ {
		s.asm.line[2](&p.C[i*p.CStride], &p.A[i*p.RowStep], &p.B[0], &p.B[0],
			p.Depth, 0, size*p.DepthStep, size*p.BStride, 0, panels, aNext, bNext, size*width, 0, add, p.Alpha)
	}
}

// SubtractPanels sets C −= Aᵀ·B. B is so many panels of that depth, one after the other, and A is the first
// columns of another, one for each row of C. It is quicker than MultiplyPanels, since it knows their strides.
// The depth is a multiple of 4, and at least Edge.
func (s *Set[T]) SubtractPanels(c []T, cStride, rows int, a, b []T, depth, panels int) {
	width, size, i := s.PanelWidth(), sizeOf[T](), 0
	_, _, _ = c[(rows-1)*cStride+panels*width-1], a[depth*width-1], b[panels*depth*width-1]
	if rows > width || depth%4 != 0 || depth < Edge {
		panic("simd: bad shape of product")
	}
	if s.asm != nil {
		height := s.asm.rows[2]
		// Between them, the calls prefetch the panel after A.
		next, share := int(uintptr(unsafe.Pointer(&a[0])))+size*depth*width, size*depth*height
		for ; i+height <= rows; i, next = i+height, next+share {
			s.asm.subtractPanels(&c[i*cStride], &a[i], &b[0], next, depth, size*cStride, panels, -size*depth*width, num.CeilDiv(share, panels*(depth/4-height)))
		}
	}
	if i < rows {
		s.MultiplyPanels(&Product[T]{
			Rows: rows - i, Depth: depth, Alpha: -1, Add: true,
			A: a[i:], RowStep: 1, DepthStep: width, B: b, BStride: width, C: c[i*cStride:], CStride: cStride,
		}, panels, depth*width, Upcoming[T]{})
	}
}

// CopyPanels copies the first columns of a matrix, whose rows are stride apart, into so many panels.
func (s *Set[T]) CopyPanels(dst, src []T, stride, rows, panels int) {
	width, size := s.PanelWidth(), sizeOf[T]()
	_, _ = dst[panels*rows*width-1], src[(rows-1)*stride+panels*width-1]
	if s.asm != nil {
		s.asm.copyPanels(&dst[0], &src[0], rows, size*rows*width, size*stride, panels)
		return
	}
	for i := range rows {
		for j := range panels {
			copy(dst[(j*rows+i)*width:][:width], src[i*stride+j*width:])
		}
	}
}

// TransposeRows sets dst[j·dstStride + i] to src[i·srcStride + j], for Lanes rows of so many columns.
func (s *Set[T]) TransposeRows(dst []T, dstStride int, src []T, srcStride, columns int) {
	_, _ = dst[(columns-1)*dstStride+s.Lanes-1], src[(s.Lanes-1)*srcStride+columns-1]
	j := 0
	if piece := 16 / sizeOf[T](); s.asm != nil && columns >= piece {
		j = columns &^ (piece - 1)
		s.asm.transposeRows(&dst[0], &src[0], sizeOf[T]()*dstStride, sizeOf[T]()*srcStride, j)
	}
	for ; j < columns; j++ {
		for i := range s.Lanes {
			dst[j*dstStride+i] = src[i*srcStride+j]
		}
	}
}

// Widen copies so many rows and columns of src to dst.
func (s *Set[T]) Widen(dst []float64, dstStride int, src []T, srcStride, rows, columns int) {
	_, _ = dst[(rows-1)*dstStride+columns-1], src[(rows-1)*srcStride+columns-1]
	j := 0
	if s.asm != nil && s.asm.widen != nil && columns >= s.Lanes {
		j = columns &^ (s.Lanes - 1)
		s.asm.widen(&dst[0], &src[0], 8*dstStride, sizeOf[T]()*srcStride, rows, j)
	}
	for i := 0; i < rows && j < columns; i++ {
		num.ConvertRow(dst[i*dstStride:][j:columns], src[i*srcStride:][j:columns])
	}
}

// CombineRow sets row = scale·(own·row + sign·Σₖ weights[k·weightStep]·rowₖ), over a few terms or none,
// where rowₖ begins at rows[k·stride]. A result whose size is below floor becomes 0.
// It is quick if the length of row is a multiple of Lanes.
func (s *Set[T]) CombineRow(row, weights, rows []T, weightStep, stride, terms int, own, sign, scale, floor T) {
	last := max(0, terms-1)
	_, _ = weights[last*weightStep], rows[last*stride+len(row)-1]
	if s.asm != nil && len(row)&(s.Lanes-1) == 0 {
		combine := s.asm.combineRow
		if floor > 0 {
			combine = s.asm.combineAndFlush
		}
		combine(&row[0], &weights[0], &rows[0], len(row), sizeOf[T]()*weightStep, sizeOf[T]()*stride, terms, own, sign, scale, floor)
		return
	}
	for j, x := range row {
		var sum T
		for k := range terms {
			sum += weights[k*weightStep] * rows[k*stride+j]
		}
		if x = scale * (own*x + sign*sum); max(x, -x) < floor {
			x = 0
		}
		row[j] = x
	}
}

// Flush copies src to dst, which may be the same, with 0 for each entry whose size is below floor.
func (s *Set[T]) Flush(dst, src []T, floor T) {
	dst, done := dst[:len(src)], 0
	if s.asm != nil && len(src) >= s.Lanes {
		done = len(src) &^ (s.Lanes - 1)
		s.asm.flush(&dst[0], &src[0], done, floor)
	}
	for j := done; j < len(src); j++ {
		if dst[j] = src[j]; max(src[j], -src[j]) < floor {
			dst[j] = 0
		}
	}
}
