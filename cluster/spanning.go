package cluster

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
)

// spanning is the back end that rank 0 sees.
type spanning struct {
	rank *rank
	name string
}

func (s *spanning) Name() string { return s.name }

func (s *spanning) Traits() backend.Traits {
	traits := s.rank.local.Traits()
	traits.Hosts = s.rank.world.Size
	return traits
}

// Cost takes the other ranks to be like this one.
func (s *spanning) Cost(task backend.Task) backend.Cost {
	cost, ranks := s.rank.local.Cost(task), float64(s.rank.world.Size)
	cost.Entry, cost.Multiply, cost.Read = cost.Entry/ranks, cost.Multiply/ranks, cost.Read/ranks
	cost.Store *= int64(ranks)
	return cost
}

// Close does nothing, as the device lasts until Run returns.
func (s *spanning) Close() error { return nil }

func (s *spanning) Plan64(ctx context.Context, job backend.Job[float64]) (backend.Plan[float64], error) {
	return newPlan(ctx, s.rank, prepare64, job)
}

func (s *spanning) Plan32(ctx context.Context, job backend.Job[float32]) (backend.Plan[float32], error) {
	return newPlan(ctx, s.rank, prepare32, job)
}

// step runs do on the thread, unless there is a reason not to start.
func (r *rank) step(ctx context.Context, do func() error) error {
	return r.onThread(func() error {
		switch {
		case r.world.Err() != nil:
			return r.world.Err()
		case r.ctx.Err() != nil:
			return whyDone(r.ctx)
		case ctx.Err() != nil:
			return ctx.Err()
		}
		return do()
	})
}
