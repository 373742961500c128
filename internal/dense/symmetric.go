package dense

import (
	"context"
	"slices"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Symmetric keeps a symmetric matrix A and one factor in the storage of A alone:
// A below the diagonal, and U on and above it.
type Symmetric[T num.Float] struct {
	data     Strided[T]
	diagonal []float64 // of A
	cpu      CPU
	own      core[T]
	spoilt   int // the order of the leading block whose upper triangle no longer holds A
}

// Hold takes over a, which must hold both triangles of a symmetric matrix.
func Hold[T num.Float](cpu CPU, a num.View[T]) *Symmetric[T] {
	m := &Symmetric[T]{data: ByRows(a.Rows, a.Cols, a.Data, a.Stride), diagonal: make([]float64, a.Rows), cpu: cpu, own: coreOf[T](cpu)}
	for i := range a.Rows {
		m.diagonal[i] = float64(a.Row(i)[i])
	}
	return m
}

// flush sets to 0 those entries of the leading n×n block that are negligible beside all of its diagonal. It
// leaves the other rows alone: a held-out row's class may be decided by entries that are all tiny.
func (m *Symmetric[T]) flush(n int) {
	least, _ := Extremes(m.diagonal[:n], 0)
	m.own.flushIfCommon(m.data.part(0, 0, n, n), T(min(riskOf[T](), negligible*least)))
}

// Diagonal returns the diagonal of A, which must not be changed.
func (m *Symmetric[T]) Diagonal() []float64 { return m.diagonal }

// Apply sets dst = A·v in float64, for the leading block of A that has as many rows as v.
// It reads only what lies below the diagonal, since U may lie above.
func (m *Symmetric[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	dst.Zero()
	n, _ := v.Dims()
	a := m.data.part(0, 0, n, n)
	return addSymmetric(ctx, m.cpu, stridedOf(dst), 1, stridedOf(v), func(w *workspace[float64], i, j int) Strided[float64] {
		below := a.part(j, i, symmTile, symmTile)
		if wide, ok := any(below).(Strided[float64]); ok && i < j {
			return wide.T()
		}
		tile := w.scratch(below.rows, below.cols)
		m.own.set.Widen(tile.data, tile.down, below.data, below.down, below.rows, below.cols)
		if i == j {
			tile.copyUpper(m.cpu.set, tile.T())
			copyEvery(tile.data, tile.down+1, m.diagonal[i:], 1, tile.rows)
		}
		return tile.T()
	})
}

// restore puts A back on and above the diagonal.
func (m *Symmetric[T]) restore(ctx context.Context) error {
	n := m.spoilt
	err := parallel.For(ctx, m.cpu.Threads, num.CeilDiv(n, edge), func(_, task int) error {
		lo, hi := task*edge, min(n, (task+1)*edge)
		block := m.data.part(lo, lo, hi-lo, hi-lo)
		block.copyUpper(m.own.set, block.T())
		for i := lo; i < hi; i++ {
			m.data.data[i*(m.data.down+1)] = T(m.diagonal[i])
		}
		const span = 4 * edge // rows that are read side by side, and so stay in the cache
		for j := hi; j < n; j += span {
			m.data.part(lo, j, hi-lo, span).copy(m.own.set, m.data.part(j, lo, min(span, n-j), hi-lo).T())
		}
		return nil
	})
	if err == nil {
		m.spoilt = 0
	}
	return err
}

// Convert returns the same matrix in the other precision, and m is of no more use. Both lie at the
// start of the given memory, which has room for the matrix in float64. The rows of m must lie together.
func Convert[To, From num.Float](m *Symmetric[From], room []float64) *Symmetric[To] {
	n := m.data.rows
	to := &Symmetric[To]{data: ByRows(n, n, SquareIn[To](room, n).Data, n), diagonal: m.diagonal, cpu: m.cpu, own: coreOf[To](m.cpu), spoilt: n}
	// Rows lo to 2·lo−1 in float32 lie before those rows in float64, and so can be converted
	// together. Widening goes from the last rows, and narrowing from the first.
	var starts []int
	for lo := 1; lo < n; lo *= 2 {
		starts = append(starts, lo)
	}
	if !num.IsFloat32[To]() {
		slices.Reverse(starts)
	}
	for _, lo := range starts {
		parallel.Bands(m.cpu.Threads, min(lo, n-lo), n, func(_, first, end int) {
			for i := lo + first; i < lo+end; i++ {
				num.ConvertRow(to.data.data[i*n:][:i], m.data.data[i*n:][:i])
			}
		})
	}
	return to
}

// SquareIn returns an n×n matrix at the start of the given memory.
func SquareIn[T num.Float](room []float64, n int) num.View[T] {
	return num.View[T]{Rows: n, Cols: n, Stride: n, Data: unsafe.Slice((*T)(unsafe.Pointer(&room[:n*n][0])), n*n)}
}

// Mirror copies the upper triangle of the square matrix a to the lower.
func Mirror[T num.Float](a num.View[T]) {
	const band = 32
	for lo := 0; lo < a.Rows; lo += band {
		for j := range min(a.Rows, lo+band) {
			for i := max(lo, j+1); i < min(a.Rows, lo+band); i++ {
				a.Data[i*a.Stride+j] = a.Data[j*a.Stride+i]
			}
		}
	}
}
