package simd

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

type conversionRoutines[T num.Float] struct {
	accumulate func(wide *float64, narrow *T, rows, cols, wideStride, narrowStride int)
	narrow     func(wide *float64, narrow *T, rows, cols, wideStride, narrowStride int, scale float64, flush int)
}

// shapeOf returns the shape in which to go through a matrix of float64 and one of T, and how
// many of its columns the assembly takes. Rows with no gap between them are joined.
func (s *Set[T]) shapeOf(wide *num.View[float64], narrow []T, stride int) (rows, cols, whole int) {
	rows, cols = wide.Rows, wide.Cols
	if cols == stride && cols == wide.Stride {
		rows, cols = 1, rows*cols
	}
	_, _ = wide.Data[(rows-1)*wide.Stride+cols-1], narrow[(rows-1)*stride+cols-1]
	if s.asm != nil {
		whole = cols &^ (s.Lanes*sizeOf[T]()/8 - 1)
	}
	return rows, cols, whole
}

// Accumulate adds src[i·stride + j] to entry (i, j) of dst.
func (s *Set[T]) Accumulate(dst num.View[float64], src []T, stride int) {
	rows, cols, whole := s.shapeOf(&dst, src, stride)
	if whole > 0 {
		s.asm.accumulate(&dst.Data[0], &src[0], rows, whole, 8*dst.Stride, sizeOf[T]()*stride)
	}
	for j := whole; j < cols; j++ {
		for i := range rows {
			dst.Data[i*dst.Stride+j] += float64(src[i*stride+j])
		}
	}
}

// Narrow sets dst[i·stride + j] to scale times entry (i, j) of src. If flush is set, a subnormal result may be 0.
func (s *Set[T]) Narrow(dst []T, stride int, src num.View[float64], scale float64, flush bool) {
	rows, cols, whole := s.shapeOf(&src, dst, stride)
	if whole > 0 {
		s.asm.narrow(&src.Data[0], &dst[0], rows, whole, 8*src.Stride, sizeOf[T]()*stride, scale, flag(flush))
	}
	least := float64(flag(flush)) * num.PrecisionOf[T]().LeastNormal()
	for j := whole; j < cols; j++ {
		for i := range rows {
			x := scale * src.Data[i*src.Stride+j]
			if math.Abs(x) < least {
				x = 0
			}
			dst[i*stride+j] = T(x)
		}
	}
}
