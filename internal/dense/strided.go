package dense

import (
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Strided is a matrix whose entry (i, j) is data[i·down + j·across]. It lies by rows
// if across is 1, and otherwise by columns, with down = 1. It has a row and a column at least.
type Strided[T num.Float] struct {
	rows, cols   int
	data         []T
	down, across int
}

// ByRows returns a view of a matrix whose rows are stride apart.
func ByRows[T num.Float](rows, cols int, data []T, stride int) Strided[T] {
	return Strided[T]{rows, cols, data, stride, 1}
}

// stridedOf returns a view of a *mat.Dense or its T().
func stridedOf(m mat.Matrix) Strided[float64] {
	if t, ok := m.(mat.Transpose); ok {
		return stridedOf(t.Matrix).T()
	}
	raw := m.(*mat.Dense).RawMatrix()
	return ByRows(raw.Rows, raw.Cols, raw.Data, raw.Stride)
}

// T returns a view of the transpose.
func (m Strided[T]) T() Strided[T] { return Strided[T]{m.cols, m.rows, m.data, m.across, m.down} }

// part returns the block at (i, j) of at most the given size.
func (m Strided[T]) part(i, j, rows, cols int) Strided[T] {
	return Strided[T]{min(rows, m.rows-i), min(cols, m.cols-j), m.data[i*m.down+j*m.across:], m.down, m.across}
}

// pack copies src to m, which lies by rows, and clears any further columns.
func (m Strided[T]) pack(set *simd.Set[T], src Strided[T]) {
	if src.cols < m.cols {
		clear(m.data[:m.rows*m.down])
	}
	m.copy(set, src)
}

// copy copies all of src to the top left of m.
func (m Strided[T]) copy(set *simd.Set[T], src Strided[T]) {
	if m.across != 1 {
		m, src = m.T(), src.T()
	}
	j := 0
	if src.across == 1 && src.cols >= set.Lanes {
		for i := range src.rows {
			copy(m.data[i*m.down:], src.data[i*src.down:][:src.cols])
		}
		return
	}
	for ; j+set.Lanes <= src.cols; j += set.Lanes {
		set.TransposeRows(m.data[j:], m.down, src.data[j*src.across:], src.across, src.rows)
	}
	for ; j < src.cols; j++ {
		copyEvery(m.data[j:], m.down, src.data[j*src.across:], src.down, src.rows)
	}
}

//go:noinline // or its loop would be short of registers
func copyEvery[T num.Float](dst []T, dstStep int, src []T, srcStep, count int) {
	for i := range count {
		dst[i*dstStep] = src[i*srcStep]
	}
}

// CopyUpper copies the entries on and above the diagonal of the square src to dst.
func (cpu CPU) CopyUpper(dst, src Strided[float64]) { dst.copyUpper(cpu.set, src) }

func (m Strided[T]) copyUpper(set *simd.Set[T], src Strided[T]) {
	n := src.rows
	switch {
	case m.across == 1 && src.across == 1:
		for i := range n {
			copy(m.data[i*m.down+i:], src.data[i*src.down:][i:n])
		}
	case m.across != 1 && src.across != 1:
		for j := range n {
			copy(m.data[j*m.across:], src.data[j*src.across:][:j+1])
		}
	default: // a band of the rows, or columns, of src at a time: first what is beside its block on the diagonal
		for lo := 0; lo < n; lo += set.Lanes {
			hi, top := min(n, lo+set.Lanes), lo
			switch {
			case src.across == 1 && hi < n:
				set.TransposeRows(m.data[hi*m.across+lo:], m.across, src.data[lo*src.down+hi:], src.down, n-hi)
			case src.across != 1 && lo > 0 && hi-lo == set.Lanes:
				set.TransposeRows(m.data[lo:], m.down, src.data[lo*src.across:], src.across, lo)
			case src.across != 1:
				top = 0
			}
			for j := lo; j < hi; j++ {
				copyEvery(m.data[top*m.down+j*m.across:], m.down, src.data[top*src.down+j*src.across:], src.down, j+1-top)
			}
		}
	}
}

// fastest serves copies, which are the same on every instruction set.
var fastest = sync.OnceValue(simd.Best[float64])

// Transpose sets dst = srcᵀ, a span of src's columns at a time, which stays in the cache.
func Transpose(dst, src *mat.Dense) {
	const span = 128
	to, from := stridedOf(dst), stridedOf(src).T()
	if to.rows != from.rows || to.cols != from.cols {
		panic(mat.ErrShape)
	}
	for i := 0; i < to.rows; i += span {
		to.part(i, 0, span, to.cols).copy(fastest(), from.part(i, 0, span, to.cols))
	}
}

// scale multiplies m by beta. It does not read m if beta is 0.
func (m Strided[T]) scale(beta T) {
	if m.across != 1 {
		m = m.T()
	}
	for i := 0; i < m.rows && beta != 1; i++ {
		if row := m.data[i*m.down:][:m.cols]; beta == 0 {
			clear(row)
		} else {
			scaleRow(row, beta)
		}
	}
}

func scaleRow[T num.Float](row []T, beta T) {
	if wide, ok := any(row).([]float64); ok {
		floats.Scale(float64(beta), wide)
		return
	}
	for j := range row {
		row[j] *= beta
	}
}

// update sets m = beta·m + src, where src may be larger. It does
// not read m if beta is 0.
func (m Strided[T]) update(src Strided[T], beta T) {
	if m.cols < m.rows {
		m, src = m.T(), src.T() // for a long inner loop
	}
	for i := range m.rows {
		updateEvery(m.data[i*m.down:], m.across, src.data[i*src.down:], src.across, m.cols, beta)
	}
}

func updateEvery[T num.Float](dst []T, dstStep int, src []T, srcStep, count int, beta T) {
	if beta == 0 {
		copyEvery(dst, dstStep, src, srcStep, count)
		return
	}
	for i := range count {
		dst[i*dstStep] = beta*dst[i*dstStep] + src[i*srcStep]
	}
}
