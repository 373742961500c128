package fallback

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// mostColumns is how many columns one sweep over K multiplies. More would push
// the sums out of the cache, and save little.
const mostColumns = 192

// A sweep adds the product of a matrix with v to dst.
type sweep[T num.Float] func(ctx context.Context, dst num.View[float64], v vectors[T]) error

// inGroups sets dst by a sweep for each group of columns.
//
// A short length scale gives subnormal terms, each of which would take an Intel core over a
// hundred cycles. So they are flushed to zero. That loses nothing, because v is first scaled up
// by as many bits as a subnormal number has. If the sums then overflow, the sweep is repeated without.
func (p *plan[T]) inGroups(ctx context.Context, dst, v num.View[float64], do sweep[T]) error {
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
		reporting := backend.WithProgress(ctx, func(done, total int64) {
			report(int64(first/group)*total+done, int64(num.CeilDiv(v.Cols, group))*total)
		})
		err := p.scaledSweep(reporting, out, in, vectors[T]{l, *buffer, 1 / p.precision.Roundoff}, do)
		if errors.Is(err, errOverflow) {
			err = p.scaledSweep(backend.WithProgress(ctx, func(int64, int64) {}), out, in, vectors[T]{l, *buffer, 1}, do)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var errOverflow = errors.New("the scaled sums overflow")

// scaledSweep loads v into packed, and sets dst by a sweep. It returns errOverflow
// if packed is scaled up and the result is not finite.
func (p *plan[T]) scaledSweep(ctx context.Context, dst, v num.View[float64], packed vectors[T], do sweep[T]) error {
	parts := stripes{p.columns.blocks(), max(widestStripe, 1024/v.Cols)}
	err := parallel.For(ctx, p.threads, parts.count(), func(_, part int) error {
		lo, hi := parts.span(part)
		packed.load(p.set, v, lo, hi)
		return nil
	})
	if err == nil {
		err = p.inRuns(ctx, dst, func(run []float64) error {
			clear(run)
			return nil
		})
	}
	if err == nil {
		err = do(ctx, dst, packed)
	}
	if err != nil || !packed.flushes() {
		return err
	}
	return p.inRuns(ctx, dst, func(run []float64) error {
		if num.FirstNotFinite(run) >= 0 {
			return errOverflow
		}
		floats.Scale(1/packed.scale, run)
		return nil
	})
}

// inRuns calls do in parallel for runs of neighbouring entries, which together are all of m.
func (p *plan[T]) inRuns(ctx context.Context, m num.View[float64], do func(run []float64) error) error {
	bands := stripes{m.Rows, num.CeilDiv(1<<16, m.Cols)} // half a mebibyte, which repays waking a thread
	return parallel.For(ctx, p.threads, bands.count(), func(_, band int) error {
		rows := m.Slice(bands.span(band))
		if m.Stride == m.Cols {
			return do(rows.Span())
		}
		for i := range rows.Rows {
			if err := do(rows.Row(i)); err != nil {
				return err
			}
		}
		return nil
	})
}

// Apply reads each tile of the upper triangle once, for both of its products.
// Each stripe of dst takes the sums of its tasks in their order.
func (p *plan[T]) Apply(ctx context.Context, dst, v num.View[float64]) error {
	return p.inGroups(ctx, dst, v, func(ctx context.Context, dst num.View[float64], v vectors[T]) error {
		schedule, buffer := p.schedule, sumsSize(v.layout, p.schedule.side)
		busy := int64((len(v.data) + p.threadsFor(buffer)*(workerSize+p.productsSize()+buffer)) * p.precision.Bytes)
		kept := p.store.startProduct(schedule, p.costs(v.columns()), p.memory-busy)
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
					s.ofRow.addTo(p.set, dst, a.rowLo, a.rowHi)
					if i == j {
						s.ofColumn.addTo(p.set, dst, a.lo, a.hi)
					}
				})
				if i != j {
					turns.Take(j, turnOfJ, func() { s.ofColumn.addTo(p.set, dst, a.lo, a.hi) })
				}
				return nil
			})
		})
	})
}

func (p *plan[T]) symmetricTask(ctx context.Context, w *worker[T], s *sums[T], a *area, stored tileCursor[T]) error {
	defer stored.release(p.set)
	for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
		row, at := place{rowBlock, rowBlock - a.rowLo}, p.square(a, rowBlock, a.first(rowBlock))
		for ; at.block < a.hi; at.block++ {
			tile, ahead := stored.read()
			if tile == nil {
				var err error
				if tile, err = p.tile(ctx, w, &at); err != nil {
					return err
				}
				stored.write(p.set, tile)
			}
			s.add(tile, at.rows, row, place{at.block, at.block - a.lo}, at.block > rowBlock, ahead)
		}
		s.endRow(row)
	}
	return nil
}

func (p *plan[T]) ApplyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64]) error {
	cross, err := p.against(ctx, y)
	if err != nil {
		return err
	}
	schedule := newRectangle(cross.rows.blocks(), cross.columns.blocks(), cross.widestSide(), p.threads)
	return p.inGroups(ctx, dst, v, func(ctx context.Context, dst num.View[float64], v vectors[T]) error {
		turns, side := parallel.NewTurns(schedule.rows.count()), min(schedule.rows.side, schedule.rows.blocks)
		return p.each(ctx, schedule.tasks(), sumsSize(v.layout, side), func(w *worker[T], task int) error {
			return turns.Task(func() error {
				s, a := newSums(p.set, v, side, w), schedule.area(task)
				for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
					row, at := place{rowBlock, rowBlock - a.rowLo}, cross.square(a, rowBlock, a.lo)
					for ; at.block < a.hi; at.block++ {
						t, err := cross.tile(ctx, w, &at)
						if err != nil {
							return err
						}
						s.add(t, at.rows, row, place{block: at.block}, false, nil)
					}
					s.endRow(row)
				}
				i, j := schedule.task(task)
				turns.Take(i, j, func() { s.ofRow.addTo(p.set, dst, a.rowLo, a.rowHi) })
				return nil
			})
		})
	})
}
