package cluster

import (
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// server is a part on a rank other than 0, in either precision.
type server interface {
	multiply(order *note)
	close()
}

// serve follows rank 0's orders until it says stop. Rank 0 reports the errors of
// each step, so only a failure of MPI is returned.
func (r *rank) serve() error {
	servers := make(map[int]server)
	defer func() {
		for _, s := range servers {
			s.close()
		}
	}()
	for order := r.await(); order != nil; order = r.await() {
		switch order.Verb {
		case prepare64:
			addServer[float64](r, order, servers)
		case prepare32:
			addServer[float32](r, order, servers)
		case apply, applyAt, sweepRows:
			servers[order.Plan].multiply(order)
		case release:
			servers[order.Plan].close()
			delete(servers, order.Plan)
		case stop:
			r.post(0, note{Verb: reply})
			return r.named(r.world.Err())
		}
	}
	return r.named(r.world.Err())
}

type partServer[T num.Float] struct {
	*part[T]
	room []float64 // for V and the result, kept from one product to the next
}

func addServer[T num.Float](r *rank, order *note, servers map[int]server) {
	spec, x := make([]byte, order.Job.SpecLength), num.NewView[T](order.Rows, order.Cols)
	if p, err := prepare(r.ctx, r, order.Job, spec, x); err == nil {
		servers[order.Plan] = &partServer[T]{part: p}
	}
}

func (s *partServer[T]) multiply(order *note) {
	if order.Verb == sweepRows {
		s.followSweep(order)
		return
	}
	both := reuse(&s.room, order.Rows+s.task.Points, order.Vectors)
	dst, v := both.Slice(0, order.Rows), both.Slice(order.Rows, both.Rows)
	if order.Verb == apply {
		_ = s.apply(s.ctx, dst, v)
	} else {
		_ = s.applyAt(s.ctx, dst, num.NewView[T](order.Rows, order.Cols), v, order.OwnRows)
	}
}

func (s *partServer[T]) close() { s.plan.Close() }

func reuse(room *[]float64, rows, cols int) num.View[float64] {
	if len(*room) < rows*cols {
		*room = memory.Make[float64](rows * cols)
	}
	return num.View[float64]{Rows: rows, Cols: cols, Data: (*room)[:rows*cols], Stride: cols}
}
