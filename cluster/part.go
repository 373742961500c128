package cluster

import (
	"context"
	"errors"
	"runtime"

	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// part is one rank's plan for its share of a matrix. Every rank runs the
// functions of this file in step, on its thread. Rank 0 passes the caller's
// matrices, and the others pass room for them.
type part[T num.Float] struct {
	*rank
	plan   backend.Plan[T]
	task   backend.Task
	memory int64  // this rank's share
	report report // on the plan, as of its last call
}

func prepare[T num.Float](ctx context.Context, r *rank, job jobHeader, spec []byte, x num.View[T]) (*part[T], error) {
	if err := mpi.BroadcastBytes(r.world, spec); err != nil {
		return nil, err
	}
	if err := mpi.Broadcast(r.world, x); err != nil {
		return nil, err
	}
	p := &part[T]{rank: r, report: report{Rank: r.world.Rank, Binding: bindingNote(job, r.world)}}
	err := p.work(ctx, func(ctx context.Context) error {
		k, err := kernel.Parse(string(spec))
		if err != nil {
			return err
		}
		def, err := form.Kernel(k).Def()
		if err != nil {
			return err
		}
		if job.Close {
			def = def.Closely()
		}
		threads, bytes := resources(job, r.world, runtime.GOMAXPROCS(0), memory.Total())
		own := backend.Job[T]{Kernel: def, X: x, LastingX: job.LastingX, Threads: threads, Memory: bytes, Recompute: job.Recompute, Share: job.Share, Expect: job.Expect}
		p.task, p.memory, p.report.Threads = own.Task(), bytes, threads
		p.plan, err = backend.NewPlan(ctx, r.local, own)
		return err
	})
	if err != nil {
		if p.plan != nil {
			p.plan.Close()
		}
		return nil, err
	}
	return p, nil
}

// work is together, after which each rank reports on its plan. A plan may change
// its device in any call.
func (p *part[T]) work(ctx context.Context, do func(context.Context) error) error {
	return p.together(ctx, func(ctx context.Context) error {
		if err := do(ctx); err != nil {
			return err
		}
		device, why := p.plan.Device()
		if device != p.report.Device {
			p.report.Device, p.report.Rate, p.report.Card = device, rateOf(p.plan, p.task.Points, p.task.Expect.Columns), cardOf(device)
		}
		p.report.Why = shortened(why)
		p.status = p.report
		return nil
	})
}

func (p *part[T]) apply(ctx context.Context, dst, v num.View[float64]) error {
	if err := mpi.Broadcast(p.world, v); err != nil {
		return err
	}
	if err := p.work(ctx, func(ctx context.Context) error { return p.plan.Apply(ctx, dst, v) }); err != nil {
		return err
	}
	return mpi.Sum(p.world, dst)
}

// applyAt multiplies the rank's own rows of y. The others are zero in its
// dst, so the sum only collects them.
func (p *part[T]) applyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64], own rowRange) error {
	if err := mpi.Broadcast(p.world, y); err != nil {
		return err
	}
	if err := mpi.Broadcast(p.world, v); err != nil {
		return err
	}
	err := p.work(ctx, func(ctx context.Context) error {
		for i := range dst.Rows {
			clear(dst.Row(i))
		}
		lo, hi := own.Lo, own.Hi
		if lo == hi {
			return nil
		}
		err := p.plan.ApplyAt(ctx, dst.Slice(lo, hi), y.Slice(lo, hi), v)
		if entry, ok := errors.AsType[*fault.EntryError](err); ok {
			inWhole := *entry
			inWhole.Row += lo
			return &inWhole
		}
		return err
	})
	if err != nil {
		return err
	}
	return mpi.Sum(p.world, dst)
}
