package fallback

import (
	"context"
	"slices"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// fewRows is the number of rows below which each is computed alone. The micro-kernels
// take 4 or 8 rows at a time, so fewer gain nothing from being packed together.
const fewRows = 4

// Rows takes the quickest of three ways, which all give the same bits: it copies
// from a square of all K, gathers from the tiles that Apply has stored, or computes.
func (p *plan[T]) Rows(ctx context.Context, dst num.View[T], index []int) error {
	c, kept := p.rowCosts(len(index)), p.store.tiles()
	square, err := p.store.square.Load(), error(nil)
	if square == nil && !kept.complete() { // K is not stored twice
		square, err = p.squareFor(ctx, len(index), c)
	}
	if c.gather >= c.compute {
		kept = nil
	}
	// Rows that are packed together make a block, and all of an extreme block goes to the plain definition.
	extreme := func(row int) bool { return p.columns.summary[row/edge].extreme }
	switch {
	case err != nil:
		return err
	case square != nil:
		return p.copyRows(ctx, dst, *square, index)
	case len(index) < fewRows || kept.complete() || slices.ContainsFunc(index, extreme):
		return p.fillRows(ctx, dst, p.tileMaker, index, kept)
	}
	chosen := num.NewView[T](len(index), p.d)
	for i, row := range index {
		copy(chosen.Row(i), p.original(p.columns, row, new(chosen.Row(i))))
	}
	rows, err := p.prepare(ctx, p.threads, chosen, false)
	if err != nil {
		return err
	}
	rows.index = index
	m := *p.tileMaker
	m.rows = rows
	m.measured, m.dotted = m.factors()
	m.measured.alpha = p.measured.alpha
	return p.fillFrom(ctx, dst, &m)
}

// rowCosts are the cycles that one thread spends on a call of Rows in each way, on filling all of K, and on the first touch of its memory.
type rowCosts struct{ compute, gather, copy, fill, touch float64 }

// rowCosts has rates that were measured on a Zen 5. A call that computes reads all the points, however
// few its rows. In the stored triangle, half of a row lies across the tiles, with a cache line for each entry.
func (p *plan[T]) rowCosts(rows int) rowCosts {
	const gather, copying = 14, 3 // cycles for each entry
	const touch = 3               // cycles for each byte of fresh pages on a virtual machine, which faults twice for each
	c, n := p.costs(0), float64(p.columns.raw.Rows)
	points, entries, bytesPerCycle := n*float64(p.pointBytes()), n*float64(rows), 64.0
	if points > 16<<20 { // past the third cache
		bytesPerCycle = 8
	} else if points > 1<<20 { // past the second
		bytesPerCycle = 20
	}
	return rowCosts{points/bytesPerCycle + entries*c.compute, entries * gather, entries * copying, n * n * (c.compute/2 + 2*c.read), n * n * float64(touch*p.precision.Bytes)}
}

// squareFor returns all of K for a call with so many rows, or nil. It fills it when that is due.
//
// As in startProduct, that is once the missed savings show it to be worth its price. Here a quarter of the arithmetic
// is enough, since a caller who has asked for hundreds of single rows is usually in a loop of many thousands.
// The first touch counts in full: where it is most of the price, the rows are cheap and there is little to gain.
func (p *plan[T]) squareFor(ctx context.Context, rows int, c rowCosts) (*num.View[T], error) {
	if rows >= edge { // whole bands are mostly asked for once
		return nil, nil
	}
	const fewestCalls = 100 // more than a look at a sample of the rows takes
	saving, n := c.compute-c.copy, p.columns.raw.Rows
	due := max(c.fill/4+c.touch, fewestCalls*saving)
	if expect := p.task.Expect; expect.Columns == 0 && expect.Rows == rows && float64(expect.Calls)*saving >= c.fill+c.touch {
		due = 0
	}
	// The last quarter of the memory is for buffers, and for the vectors of a product.
	if !p.store.reserveSquare(saving, due, int64(n)*int64(n)*int64(p.precision.Bytes), p.memory-p.memory/4) {
		return nil, nil
	}
	square := &num.View[T]{Rows: n, Cols: n, Data: memory.Make[T](n * n), Stride: n}
	if p.Fill(backend.WithProgress(ctx, func(int64, int64) {}), *square) != nil {
		// An entry that has no value is reported only if its row is asked for.
		p.store.releaseSquare(ctx.Err() != nil)
		return nil, ctx.Err()
	}
	p.store.square.Store(square)
	return square, nil
}

// copyRows sets the rows of dst to those of square with the given numbers.
func (p *plan[T]) copyRows(ctx context.Context, dst, square num.View[T], index []int) error {
	tasks := stripes{len(index), num.CeilDiv(taskWork, square.Cols)}
	return p.each(ctx, tasks.count(), 0, func(_ *worker[T], task int) error {
		for i, end := tasks.span(task); i < end; i++ {
			copy(dst.Row(i), square.Row(index[i]))
		}
		return nil
	})
}

// taskWork is how many numbers a task reads: 2 MiB in float64, which takes far longer than waking a thread.
const taskWork = 1 << 18

// rowRun is how many blocks of a row are taken at a time. One pair that needs repair has them all searched.
const rowRun = 12

// runAt returns how many blocks, from the given one on and before hi, make one tile of a row.
// An extreme block would send its whole tile to the plain definition, so it goes alone.
func (p *points[T]) runAt(block, hi int) int {
	count := min(rowRun, hi-block)
	if extreme := slices.IndexFunc(p.summary[block:][:count], func(s summary) bool { return s.extreme }); extreme >= 0 {
		return max(1, extreme)
	}
	return count
}

// fillRows sets the rows of dst to those of m's matrix with the given numbers, in tiles
// that are one row high. It reads what it can from kept, which may be nil.
func (p *plan[T]) fillRows(ctx context.Context, dst num.View[T], m *tileMaker[T], index []int, kept *storedTiles[T]) error {
	blocks, work := m.columns.blocks(), p.pointBytes()/p.precision.Bytes+4
	if kept.complete() {
		work = 8 * len(index)
	}
	tasks := stripes{blocks, num.CeilDiv(blocks, num.CeilDiv(blocks*edge*work, taskWork))}
	return p.each(ctx, tasks.count(), 0, func(w *worker[T], task int) error {
		for block, hi := tasks.span(task); block < hi; {
			count := m.columns.runAt(block, hi)
			for i, row := range index {
				to := dst.Row(i)[block*edge : min(dst.Cols, (block+count)*edge)]
				if kept.copyRow(to, row, block, count) {
					continue
				}
				t, err := m.tile(ctx, w, &region{row, 1, block, count, nil})
				if err != nil {
					return err
				}
				copy(to, t)
			}
			block += count
		}
		return nil
	})
}

// copyRow sets dst to a row of K within so many blocks from the given one on, and reports whether all of that is stored.
//
// It waits for memory, so it first finds the tiles and then runs a loop of little but loads.
// Twice as many of them are then under way at once.
func (s *storedTiles[T]) copyRow(dst []T, row, block, blocks int) bool {
	var tiles [rowRun][]T
	rowBlock, i := row/edge, row%edge
	for b := range blocks {
		if tiles[b] = s.tile(min(rowBlock, block+b), max(rowBlock, block+b)); tiles[b] == nil {
			return false
		}
	}
	for b, tile := range tiles[:blocks] {
		if block+b >= rowBlock {
			copy(dst[b*edge:], tile[i*edge:][:edge])
			continue
		}
		to, column := (*[edge]T)(dst[b*edge:]), (*[tileSize - edge + 1]T)(tile[i:])
		for j := 0; j < edge; j += 4 {
			to[j], to[j+1], to[j+2], to[j+3] = column[j*edge], column[(j+1)*edge], column[(j+2)*edge], column[(j+3)*edge]
		}
	}
	return true
}
