package cluster

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// This file shares the sweep of a low-rank factor among the ranks, whose plan is on its pivots.

// sweepHeader is a sweep.Job but for its matrices, which follow it.
type sweepHeader struct {
	sweep.Options
	Scaled bool // it has a Diagonal
}

var _ sweep.Spreader = (*plan[float64])(nil)

// Sweep gives the ranks rows in proportion to their threads, since the hosts do nearly all of the work.
func (p *plan[T]) Sweep(ctx context.Context, job sweep.Job) (tally *sweep.Tally, square *mat.Dense, err error) {
	err = p.multiply(ctx, func() error {
		var threads []float64
		for _, r := range *p.reports.Load() {
			threads = append(threads, float64(r.Threads))
		}
		rows, header := splitRows(job.X.Rows, threads), sweepHeader{job.Options, job.Diagonal != nil}
		for to := 1; to < len(rows); to++ {
			p.rank.post(to, note{Verb: sweepRows, Plan: p.id, Rows: job.X.Rows, Cols: job.X.Cols, OwnRows: rows[to], Sweep: header})
		}
		tally, square, err = p.part.sweep(ctx, job, rows[0])
		return err
	})
	return tally, square, err
}

func (s *partServer[T]) followSweep(order *note) {
	job := sweep.Job{Options: order.Sweep.Options, X: num.NewView[float64](order.Rows, order.Cols), U: dense.New(s.task.Points, s.task.Points)}
	if order.Sweep.Scaled {
		job.Diagonal = make([]float64, order.Rows)
	}
	_, _, _ = s.sweep(s.ctx, job, order.OwnRows) // Rank 0 has the result, and reports any error.
}

// sweep takes the rank's own rows of the job. Each rank has a row of the tallies, so their sum only collects them.
func (p *part[T]) sweep(ctx context.Context, job sweep.Job, own rowRange) (*sweep.Tally, *mat.Dense, error) {
	inputs := []num.View[float64]{job.X, dense.ViewOf(job.U)}
	if job.Diagonal != nil {
		inputs = append(inputs, num.View[float64]{Rows: 1, Cols: job.X.Rows, Stride: job.X.Rows, Data: job.Diagonal})
		job.Diagonal = job.Diagonal[own.Lo:own.Hi]
	}
	for _, input := range inputs {
		if err := mpi.Broadcast(p.world, input); err != nil {
			return nil, nil, err
		}
	}
	tally := sweep.NewTally(job.Worst)
	tallies := num.NewView[float64](p.world.Size, len(tally.Numbers()))
	var square *mat.Dense
	err := p.work(ctx, func(ctx context.Context) error {
		if own.Lo == own.Hi {
			return nil
		}
		job.X, job.First = job.X.Slice(own.Lo, own.Hi), own.Lo
		host := sweep.Host{CPU: dense.On(p.local.Traits().Instructions, p.task.Threads), Memory: p.memory}
		part, sum, err := job.Run(ctx, host, p.task.Kernel, any(p.plan).(backend.Plan[float64]))
		if err == nil {
			copy(tallies.Row(p.world.Rank), part.Numbers())
			square = sum
		}
		return err
	})
	if err != nil {
		return nil, nil, err
	}
	if err := mpi.Sum(p.world, tallies); err != nil {
		return nil, nil, err
	}
	for rank := range tallies.Rows {
		tally.Merge(sweep.TallyOf(tallies.Row(rank)))
	}
	if !job.Square {
		return tally, nil, nil
	}
	if square == nil {
		square = dense.New(p.task.Points+1, p.task.Points+1)
	}
	return tally, square, mpi.Sum(p.world, dense.ViewOf(square))
}
