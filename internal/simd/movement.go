package simd

import (
	"unsafe"

	"github.com/kgpu/kgpu/internal/num"
)

// Transpose sets dst[j·stride + i] to tile[i·Edge + j] for a whole square tile.
func (s *Set[T]) Transpose(dst []T, stride int, tile []T) {
	_, _ = dst[(Edge-1)*stride+Edge-1], tile[Edge*Edge-1]
	if s.asm != nil {
		s.asm.transpose(&dst[0], &tile[0], stride*sizeOf[T](), Edge)
		return
	}
	for j := range Edge {
		for i := range Edge {
			dst[j*stride+i] = tile[i*Edge+j]
		}
	}
}

// Stream copies src to dst without bringing dst into the cache, which saves
// reading it first. Other threads may not see the copy until Fence is called.
func (s *Set[T]) Stream(dst, src []T) {
	dst = dst[:len(src)]
	size := sizeOf[T]()
	head := int(-uintptr(unsafe.Pointer(unsafe.SliceData(dst)))%64) / size
	lines := (len(src) - head) * size &^ 63
	if s.asm == nil || lines <= 0 {
		copy(dst, src)
		return
	}
	copy(dst[:head], src)
	s.asm.stream(&dst[head], &src[head], lines)
	copy(dst[head+lines/size:], src[head+lines/size:])
}

// Fence completes the calls to Stream that this goroutine has made.
func (s *Set[T]) Fence() {
	if s.asm != nil {
		s.asm.fence()
	}
}

// Prefetch asks for a block of the matrix A(i,j) = a[i·stride + j] to be brought into the second cache.
// It does not wait for a few dozen cache lines, but would for more.
func (s *Set[T]) Prefetch(a []T, stride, rows, cols int) {
	if s.asm != nil && rows > 0 && cols > 0 {
		s.asm.prefetch(&a[0], stride*sizeOf[T](), rows, cols*sizeOf[T]()+63) // a row may begin anywhere in a line
	}
}

// Sum returns the sum of x. lanes is scratch space.
func (s *Set[T]) Sum(x []T, lanes *[MaxLanes]T) (sum T) {
	if n := len(x) - len(x)%(6*MaxLanes); s.asm != nil && n > 0 {
		s.asm.sum(&lanes[0], &x[0], n)
		for _, v := range lanes[:s.Lanes] {
			sum += v
		}
		x = x[n:]
	}
	for _, v := range x {
		sum += v
	}
	return sum
}

// Separation returns ‖p·x − q·y‖², within a few roundings however long the points are. Each product
// is rounded on its own, so that exchanging the two changes nothing. lanes is scratch space.
func (s *Set[T]) Separation(x, y []T, p, q T, lanes *[MaxLanes]T) float64 {
	const run = 8 // terms that are summed plainly
	var total num.Compensated
	if y = y[:len(x)]; s.asm != nil && len(x) >= 2*s.Lanes {
		vectors := len(x) / s.Lanes
		s.asm.separation(&lanes[0], &x[0], &y[0], vectors/4, vectors%4, p, q)
		for _, v := range lanes[:s.Lanes] {
			total.Total += float64(v)
		}
		x, y = x[vectors*s.Lanes:], y[vectors*s.Lanes:]
	}
	for lo := 0; lo < len(x); lo += run {
		sum := 0.0
		for i := lo; i < min(lo+run, len(x)); i++ {
			difference := float64(T(p*x[i]) - T(q*y[i])) //nolint:unconvert // Converting forbids a fused operation.
			sum += difference * difference
		}
		total.Add(sum)
	}
	return total.Total
}
