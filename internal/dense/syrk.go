package dense

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// AddSquare adds uᵀu to dst, on and above the diagonal only.
func (cpu CPU) AddSquare(ctx context.Context, dst, u *mat.Dense) error {
	return cpu.Square(ctx, stridedOf(dst), 1, stridedOf(u).T(), 1)
}

// Square sets c = alpha·a·aᵀ + beta·c, on and above the diagonal only. c is not read when beta is 0.
func (cpu CPU) Square(ctx context.Context, c Strided[float64], alpha float64, a Strided[float64], beta float64) error {
	side := tileSide(c.rows)
	if c.rows <= side {
		w := borrow[float64]()
		w.square(cpu.set, c, alpha, a, beta)
		w.release()
		return ctx.Err()
	}
	tiles := upperTiles(c.rows, side)
	return eachUntil(ctx, core[float64](cpu).threadsFor(c.rows, c.rows/2, a.cols), len(tiles), func(w *workspace[float64], task int) {
		top, left := tiles[task][0], tiles[task][1]
		tile, rows := c.part(top, left, side, side), a.part(top, 0, side, a.cols)
		if top < left {
			w.block(cpu.set, tile, alpha, rows, a.part(left, 0, side, a.cols).T(), beta)
		} else {
			w.square(cpu.set, tile, alpha, rows, beta)
		}
	})
}

// tileSide returns the side of a task's tile. A larger one packs less, but leaves fewer tasks to share.
func tileSide(n int) int {
	switch {
	case n > 12*panel:
		return 2 * panel
	case n > 2*panel:
		return panel
	}
	return 2 * edge
}

// upperTiles returns the first row and column of the tiles that cover the upper triangle of an n×n matrix,
// the first diagonal tile first. The other diagonal tiles are half the work, so they come last.
func upperTiles(n, side int) [][2]int {
	tiles := [][2]int{{0, 0}}
	for top := 0; top < n; top += side {
		for left := top + side; left < n; left += side {
			tiles = append(tiles, [2]int{top, left})
		}
	}
	for top := side; top < n; top += side {
		tiles = append(tiles, [2]int{top, top})
	}
	return tiles
}

// square is Square on one thread. It halves c until a block on the diagonal is small enough to be made whole.
func (w *workspace[T]) square(set *simd.Set[T], c Strided[T], alpha T, a Strided[T], beta T) {
	n := c.rows
	if n > edge {
		h := num.CeilDiv(n/2, few) * few
		upper, lower := a.part(0, 0, h, a.cols), a.part(h, 0, n, a.cols)
		w.square(set, c.part(0, 0, h, h), alpha, upper, beta)
		w.block(set, c.part(0, h, h, n), alpha, upper, lower.T(), beta)
		w.square(set, c.part(h, h, n, n), alpha, lower, beta)
		return
	}
	whole := w.scratch(n, n)
	w.byRuns(set, whole, alpha, a, a.T(), 0)
	if c.across != 1 {
		whole = whole.T() // which is the same, but for rounding, and lies as c does
	}
	if beta == 0 {
		c.copyUpper(set, whole)
		return
	}
	for i := range n {
		updateEvery(c.data[i*(c.down+c.across):], c.across, whole.data[i*(n+1):], whole.across, n-i, beta)
	}
}
