package dense

import (
	"context"
	"math"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Factor overwrites the upper triangle of a with the U of a = UᵀU, and returns how many pivots were
// positive. It is the right-looking block Cholesky (Golub and Van Loan, Matrix
// Computations, section 4.2). With A₁₁ the next panel of rows and columns, a step is
//
//	U₁₁ᵀ·U₁₁ = A₁₁,   U₁₂ = U₁₁⁻ᵀ·A₁₂,   A₂₂ ← A₂₂ − U₁₂ᵀ·U₁₂.
//
// It looks ahead: the task that updates the next A₁₁ also factors it, so that no
// thread waits for that. progress may be nil.
func (cpu CPU) Factor(ctx context.Context, a Strided[float64], progress func(done, total int64)) (int, error) {
	return core[float64](cpu).factor(ctx, a, 0, progress)
}

// factor is Factor, in which an entry of U below floor becomes 0 as soon as it is made.
func (cpu core[T]) factor(ctx context.Context, a Strided[T], floor T, progress func(done, total int64)) (int, error) {
	n, own := a.rows, borrow[T]()
	defer own.release()
	order := own.factor(cpu.set, a.part(0, 0, panel, panel), floor)
	for hi := panel; hi < n && order == hi; hi += panel { // order < hi if a pivot has failed
		lo, pivots := hi-panel, 0
		u12, a22 := own.packedRows(cpu.set, n-hi), a.part(hi, hi, n, n)
		cpu.solveAndPack(u12, a.part(lo, hi, panel, n), Triangular[T]{Strided: a.part(lo, lo, panel, panel)}.T(), floor)
		side := max(panel, tileSide(n-hi))
		tiles := upperTiles(n-hi, side)
		err := eachUntil(ctx, cpu.threadsFor(n-hi, (n-hi)/2, panel), len(tiles), func(w *workspace[T], task int) {
			top, left := tiles[task][0], tiles[task][1]
			if top < left {
				u12.subtract(w, a22.part(top, left, side, side), top, left)
				return
			}
			u12.subtractUpper(w, a22.part(top, top, side, side), top)
			if task == 0 {
				pivots = w.factor(cpu.set, a22.part(0, 0, panel, panel), floor)
			}
		})
		if err != nil {
			return 0, err
		}
		order += pivots
		if progress != nil {
			// The work that is left is cubic in the rows that are left.
			done := 1 - math.Pow(float64(max(0, n-hi-panel))/float64(n), 3)
			progress(int64(done*float64(n)), int64(n))
		}
	}
	return order, nil
}

// packedRows is U₁₂, with its columns in the micro-kernel's panels. It is packed once, and is both operands of every tile.
type packedRows[T num.Float] struct {
	set  *simd.Set[T]
	data []T
}

func (w *workspace[T]) packedRows(set *simd.Set[T], columns int) packedRows[T] {
	if size := panel * (columns + edge); len(w.rows) < size {
		w.rows = memory.Make[T](size)
	}
	return packedRows[T]{set, w.rows}
}

// solveAndPack overwrites b, a panel of rows, with t⁻¹·b, and copies that to u.
func (cpu core[T]) solveAndPack(u packedRows[T], b Strided[T], t Triangular[T], floor T) {
	each(cpu.threadsFor(panel, b.cols, panel), num.CeilDiv(b.cols, edge), func(w *workspace[T], task int) {
		part := b.part(0, task*edge, panel, edge)
		x := w.scratch(panel, edge)
		x.pack(cpu.set, part)
		strip[T]{cpu.set, x.part(0, 0, panel, roundUp(part.cols, cpu.set)), t, floor}.solve()
		part.copy(cpu.set, x.part(0, 0, panel, part.cols))
		cpu.set.CopyPanels(u.data[task*edge*panel:], x.data, edge, panel, edge/cpu.set.PanelWidth())
	})
}

// subtract subtracts from c the block of uᵀ·u at the given row and column, which are multiples of edge.
func (u packedRows[T]) subtract(w *workspace[T], c Strided[T], top, left int) {
	if c.across != 1 {
		c, top, left = c.T(), left, top
	}
	width := u.set.PanelWidth()
	whole := c.cols / width * width
	for i := 0; i < c.rows; i += width {
		rows := min(width, c.rows-i)
		if whole > 0 {
			u.set.SubtractPanels(c.data[i*c.down:], c.down, rows, u.data[(top+i)*panel:], u.data[left*panel:], panel, whole/width)
		}
		if whole < c.cols {
			rest := ByRows(rows, width, w.packedA, width)
			rest.scale(0)
			u.set.SubtractPanels(rest.data, width, rows, u.data[(top+i)*panel:], u.data[(left+whole)*panel:], panel, 1)
			c.part(i, whole, rows, width).update(rest, 1)
		}
	}
}

// subtractUpper is subtract for the upper triangle of a block on the diagonal.
func (u packedRows[T]) subtractUpper(w *workspace[T], c Strided[T], top int) {
	for i := 0; i < c.rows; i += edge {
		block := c.part(i, i, edge, edge)
		whole := w.scratch(edge, edge)
		whole.scale(0)
		whole.copyUpper(u.set, block)
		u.subtract(w, whole.part(0, 0, block.rows, edge), top+i, top+i)
		block.copyUpper(u.set, whole.part(0, 0, block.rows, block.cols))
		if i+edge < c.rows {
			u.subtract(w, c.part(i, i+edge, edge, c.cols), top+i, top+i+edge)
		}
	}
}

// factor is Factor on one thread, for at most a panel. It makes a strip of columns at a time, from the left:
//
//	U₁₂ = U₁₁⁻ᵀ·A₁₂,   U₂₂ᵀ·U₂₂ = A₂₂ − U₁₂ᵀ·U₁₂.
func (w *workspace[T]) factor(set *simd.Set[T], a Strided[T], floor T) int {
	for left := 0; left < a.cols; left += edge {
		above, block := a.part(0, left, left, edge), a.part(left, left, edge, edge)
		x := w.scratch(left+block.rows, roundUp(block.cols, set))
		own := x.part(left, 0, block.rows, block.cols)
		clear(x.data[:x.rows*x.cols])
		own.copyUpper(set, block)
		if left > 0 {
			x.copy(set, above)
			strip[T]{set, x.part(0, 0, left, edge), Triangular[T]{Strided: a.part(0, 0, left, left)}.T(), floor}.solve()
			above.copy(set, x.part(0, 0, left, above.cols))
			set.Multiply(&simd.Product[T]{
				Rows: block.rows, Cols: x.cols, Depth: left, Alpha: -1, Add: true,
				A: x.data, RowStep: 1, DepthStep: x.down, B: x.data, BStride: x.down, C: own.data, CStride: x.down,
			})
		}
		pivots := factorBlock(set, x.part(left, 0, edge, edge), floor)
		block.copyUpper(set, own)
		if pivots < block.rows {
			return left + pivots
		}
	}
	return a.rows
}

// factorBlock is Factor for a block that is padded to whole vectors, and may be spoilt below its diagonal.
// It solves Uᵀ·x = a for x = U, since each row needs only the rows above it.
func factorBlock[T num.Float](set *simd.Set[T], x Strided[T], floor T) int {
	for top := 0; top < x.rows; top += group {
		s := strip[T]{set, x.part(0, top&^(set.Lanes-1), x.rows, x.cols), Triangular[T]{Strided: x.T(), Lower: true}, floor}
		s.addAbove(top, -1)
		for i := top; i < min(x.rows, top+group); i++ {
			pivot := x.data[i*x.down+i]
			for k := top; k < i; k++ {
				pivot -= x.data[k*x.down+i] * x.data[k*x.down+i]
			}
			if pivot <= 0 || !num.Finite(float64(pivot)) {
				x.data[i*x.down+i] = pivot
				return i
			}
			root := T(math.Sqrt(float64(pivot)))
			s.combine(i, 1, -1, 1/root)
			x.data[i*x.down+i] = root
		}
	}
	return x.rows
}
