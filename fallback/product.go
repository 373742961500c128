package fallback

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// mostColumns is how many columns one sweep over K multiplies. More would push
// the sums out of the cache, and save little.
const mostColumns = 192

// inGroups clears dst, and calls sweep for each group of columns.
func (p *plan[T]) inGroups(ctx context.Context, dst, v num.View[float64],
	sweep func(ctx context.Context, dst num.View[float64], v vectors[T]) error,
) error {
	buffer, ok := p.vectors.Get().(*[]T)
	if !ok {
		buffer = new([]T)
	}
	defer p.vectors.Put(buffer)
	blocks, report := p.columns.blocks(), backend.ProgressOf(ctx)
	affordable := int(min(mostColumns, p.memory/4/int64(blocks*edge*p.precision.Bytes)))
	group := max(1, affordable/16) * 16
	for first := 0; first < v.Cols; first += group {
		in, out := v, dst
		in.Cols, in.Data = min(group, v.Cols-first), v.Data[first:]
		out.Cols, out.Data = in.Cols, dst.Data[first:]
		l := layoutOf(p.set, in.Cols)
		*buffer = resized(*buffer, blocks*edge*l.columns())
		packed, parts := vectors[T]{l, *buffer}, stripes{blocks, max(widestStripe, 256/in.Cols)}
		outParts := stripes{out.Rows, num.CeilDiv(out.Rows, parts.count())}
		err := parallel.For(ctx, p.threads, parts.count(), func(_, part int) error {
			lo, hi := parts.span(part)
			packed.load(in, lo, hi)
			for i, end := outParts.span(part); i < end; i++ {
				clear(out.Row(i))
			}
			return nil
		})
		if err == nil {
			err = sweep(backend.WithProgress(ctx, func(done, total int64) {
				report(int64(first/group)*total+done, int64(num.CeilDiv(v.Cols, group))*total)
			}), out, packed)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Apply reads each tile of the upper triangle once, for both of its products.
// Each stripe of dst takes the sums of its tasks in their order.
func (p *plan[T]) Apply(ctx context.Context, dst, v num.View[float64]) error {
	return p.inGroups(ctx, dst, v, func(ctx context.Context, dst num.View[float64], v vectors[T]) error {
		schedule, buffer := p.schedule, sumsSize(v.layout, p.schedule.side)
		busy := int64((len(v.data) + p.threadsFor(buffer)*(workerSize+p.productsSize()+buffer)) * p.precision.Bytes)
		kept := p.store.startProduct(schedule, p.costs(v.layout), p.memory-busy)
		if kept != nil {
			backend.ReportStore(ctx)
		}
		turns := parallel.NewTurns(schedule.count())
		return p.each(ctx, schedule.tasks(), buffer, func(w *worker[T], task int) error {
			return turns.Task(func() error {
				s, a := newSums(p.set, v, schedule.side, w), schedule.area(task)
				if err := p.symmetricTask(ctx, w, s, a, kept.claim(task)); err != nil {
					return err
				}
				i, j := schedule.task(task)
				turnOfI, turnOfJ := schedule.turns(i, j)
				turns.Take(i, turnOfI, func() {
					s.ofRow.addTo(dst, a.rowLo, a.rowHi)
					if i == j {
						s.ofColumn.addTo(dst, a.lo, a.hi)
					}
				})
				if i != j {
					turns.Take(j, turnOfJ, func() { s.ofColumn.addTo(dst, a.lo, a.hi) })
				}
				return nil
			})
		})
	})
}

func (p *plan[T]) symmetricTask(ctx context.Context, w *worker[T], s *sums[T], a *area, stored tileCursor[T]) error {
	defer stored.release(p.set)
	for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
		row := place{rowBlock, rowBlock - a.rowLo}
		for block := a.first(rowBlock); block < a.hi; block++ {
			at := p.square(a, rowBlock, block)
			t, ahead, ok := stored.read(at.rows)
			if !ok {
				var err error
				if t, err = p.tile(ctx, w, at); err != nil {
					return err
				}
				stored.write(p.set, t)
			}
			s.add(t, row, place{block, block - a.lo}, block > rowBlock, ahead)
		}
		s.endRow(row, p.height(rowBlock))
	}
	return nil
}

func (p *plan[T]) ApplyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64]) error {
	cross, err := p.against(ctx, y)
	if err != nil {
		return err
	}
	schedule := newRectangle(cross.rows.blocks(), cross.columns.blocks(), p.widestSide(), p.threads)
	return p.inGroups(ctx, dst, v, func(ctx context.Context, dst num.View[float64], v vectors[T]) error {
		turns, side := parallel.NewTurns(schedule.rows.count()), min(schedule.rows.side, schedule.rows.blocks)
		return p.each(ctx, schedule.tasks(), sumsSize(v.layout, side), func(w *worker[T], task int) error {
			return turns.Task(func() error {
				s, a := newSums(p.set, v, side, w), schedule.area(task)
				for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
					row := place{rowBlock, rowBlock - a.rowLo}
					for block := a.lo; block < a.hi; block++ {
						t, err := cross.tile(ctx, w, cross.square(a, rowBlock, block))
						if err != nil {
							return err
						}
						s.add(t, row, place{block: block}, false, nil)
					}
					s.endRow(row, cross.height(rowBlock))
				}
				i, j := schedule.task(task)
				turns.Take(i, j, func() { s.ofRow.addTo(dst, a.rowLo, a.rowHi) })
				return nil
			})
		})
	})
}
