package fallback

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// output returns dst, to be written past the caches if it would not stay in them.
func (p *plan[T]) output(dst num.View[T]) *simd.Output[T] {
	const cache = 16 << 20 // half of the third cache of a Zen 5
	return p.set.NewOutput(dst, dst.Rows*dst.Cols*p.precision.Bytes > cache)
}

// Fill writes each tile, and its mirror image, while it is in the first cache. A task has
// one run of tiles for the current row of its area, and one for each column's images.
func (p *plan[T]) Fill(ctx context.Context, dst num.View[T]) error {
	out := p.output(dst)
	schedule, carry := newTriangle(p.columns.blocks(), backend.Share{Hi: dst.Rows}, p.widestSide(), p.threads), out.CarrySize()
	return p.each(ctx, schedule.tasks(), (1+schedule.side)*carry, func(w *worker[T], task int) error {
		defer p.set.Fence()
		a := schedule.staggered(task, p.threads)
		var across, images simd.Run[T]
		for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
			across = simd.Run[T]{Block: rowBlock, Lo: a.first(rowBlock), Hi: a.hi, Carry: w.buffer}
			for at := p.square(a, rowBlock, across.Lo); at.block < a.hi; at.block++ {
				t, err := p.tile(ctx, w, &at)
				if err != nil {
					return err
				}
				out.Put(&across, at.block, t)
				if at.block > rowBlock {
					images.Block, images.Lo, images.Hi = at.block, a.rowLo, min(at.block, a.rowHi)
					images.Carry = w.buffer[(1+at.block-a.lo)*carry:]
					out.PutTransposed(&images, rowBlock, t, w.second)
				}
			}
		}
		return nil
	})
}

func (p *plan[T]) Cross(ctx context.Context, dst, y num.View[T]) error {
	m, err := p.against(ctx, y)
	if err != nil {
		return err
	}
	return p.fillFrom(ctx, dst, m)
}

// fillFrom sets dst to the whole of m's matrix.
func (p *plan[T]) fillFrom(ctx context.Context, dst num.View[T], m *tileMaker[T]) error {
	if dst.Rows < fewRows {
		return p.fillRows(ctx, dst, m, []int{0, 1, 2}[:dst.Rows], nil)
	}
	out := p.output(dst)
	schedule := newRectangle(m.rows.blocks(), m.columns.blocks(), m.widestSide(), backend.ThreadsOf(ctx, p.threads))
	return p.each(ctx, schedule.tasks(), out.CarrySize(), func(w *worker[T], task int) error {
		defer p.set.Fence()
		a := schedule.area(task)
		for rowBlock := a.rowLo; rowBlock < a.rowHi; rowBlock++ {
			across := simd.Run[T]{Block: rowBlock, Lo: a.lo, Hi: a.hi, Carry: w.buffer}
			for at := m.square(a, rowBlock, a.lo); at.block < a.hi; at.block++ {
				t, err := m.tile(ctx, w, &at)
				if err != nil {
					return err
				}
				out.Put(&across, at.block, t)
			}
		}
		return nil
	})
}

func (p *plan[T]) Diag(ctx context.Context, dst []T) error {
	tasks := stripes{len(dst), backend.ShareUnit}
	return p.each(ctx, tasks.count(), 0, func(_ *worker[T], task int) (err error) {
		lo, hi := tasks.span(task)
		for i := lo; i < hi; i++ {
			if dst[i], err = p.entry(i, i); err != nil {
				return err
			}
		}
		return nil
	})
}
