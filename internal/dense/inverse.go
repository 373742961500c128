package dense

import (
	"context"

	"github.com/kgpu/kgpu/internal/num"
)

// NegatedInverse overwrites U, which is the upper triangle of a, with that of −(UᵀU)⁻¹, in 2n³/3
// operations. It uses the lower triangle as working space.
//
// The inverse is VᵀV, for the lower triangle V that solves UᵀV = B = I. With U₂ the next panel of rows
// of U, and 1 and 3 standing for what comes before and after it, a step is
//
//	V₂ = U₂₂⁻ᵀ·B₂,   B₃ ← B₃ − U₂₃ᵀ·V₂,   C ← C − V₂ᵀ·V₂.
//
// B lies below the diagonal, and the result C takes the place of the rows of U that are done with.
// Both updates are those of Factor, on one packed panel.
func (cpu CPU) NegatedInverse(ctx context.Context, a Strided[float64]) error {
	n, own, ops := a.rows, borrow[float64](), core[float64](cpu)
	defer own.release()
	for lo := 0; lo < n; lo += panel {
		hi := min(n, lo+panel)
		block, v := a.part(lo, lo, panel, panel), a.part(lo, 0, panel, hi)
		u22 := own.scratch(panel, panel).part(0, 0, block.rows, block.rows)
		u22.copyUpper(cpu.set, block)
		block.scale(0)
		for i := range block.rows {
			block.data[i*(block.down+1)] = 1
		}
		packed, t := own.packedRows(cpu.set, n), Triangular[float64]{Strided: u22}.T()
		if block.rows < panel { // The last rows are too few to be packed.
			ops.byStrips(v, t, 0, solving)
			last := ByRows(v.rows, n, packed.data, n)
			last.copy(cpu.set, v)
			block.scale(0)
			return cpu.Square(ctx, a, -1, last.T(), 1)
		}
		ops.solveAndPack(packed, v, t, 0)
		block.scale(0)
		each(ops.threadsFor(panel, n-hi, panel), num.CeilDiv(n-hi, edge), func(w *workspace[float64], task int) {
			at := hi + task*edge
			x, u23 := w.scratch(panel, edge), a.part(lo, at, panel, edge)
			x.pack(cpu.set, u23)
			cpu.set.CopyPanels(packed.data[at*panel:], x.data, edge, panel, edge/cpu.set.PanelWidth())
			u23.scale(0)
			a.part(at, lo, edge, panel).scale(0)
		})
		if err := ops.updateInverse(ctx, a, packed, lo); err != nil {
			return err
		}
	}
	return nil
}

// updateInverse makes both updates of a step of NegatedInverse, whose panel starts at row lo.
func (cpu core[T]) updateInverse(ctx context.Context, a Strided[T], packed packedRows[T], lo int) error {
	var tiles [][2]int
	for left := 0; left <= lo; left += panel {
		for top := 0; top < a.rows; top += panel {
			if top < left || top > lo {
				tiles = append(tiles, [2]int{top, left})
			}
		}
	}
	for top := 0; top <= lo; top += panel { // Those on the diagonal are half the work, so they come last.
		tiles = append(tiles, [2]int{top, top})
	}
	return eachUntil(ctx, cpu.threadsFor(a.rows, lo+panel, panel), len(tiles), func(w *workspace[T], task int) {
		top, left := tiles[task][0], tiles[task][1]
		switch c := a.part(top, left, panel, panel); {
		case top == left:
			packed.subtractUpper(w, c, top)
		case left == lo:
			packed.subtractTriangle(c, top, left)
		default:
			packed.subtract(w, c, top, left)
		}
	})
}

// subtractTriangle is subtract for a panel of columns of c, if those columns of u are a lower triangle. It skips most of the zeros.
func (u packedRows[T]) subtractTriangle(c Strided[T], top, left int) {
	width := u.set.PanelWidth()
	for i := 0; i < c.rows; i += width {
		for j := 0; j < panel; j += width {
			zeros := min(j, panel-edge)
			u.set.SubtractPanels(c.data[i*c.down+j:], c.down, min(width, c.rows-i),
				u.data[(top+i)*panel+zeros*width:], u.data[(left+j)*panel+zeros*width:], panel-zeros, 1)
		}
	}
}
