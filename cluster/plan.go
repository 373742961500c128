package cluster

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// plan spreads products over the ranks, and leaves the rest to rank 0's own part.
//
// Which device a rank has is certain only once it has planned. So the ranks first
// plan equal shares, and plan again if their rates turn out to differ, or change.
// Rank 0 alone cuts the shares, since unlike machines might round a cut differently.
type plan[T num.Float] struct {
	rank    *rank
	verb    verb
	block   int                      // that of rank 0's first part
	reports atomic.Pointer[[]report] // of the last step that succeeded

	replacing sync.RWMutex // guards part against those who use it off the thread
	part      *part[T]

	// These belong to the thread.
	job      backend.Job[T] // with a copy of X, if the ranks may have to plan again
	id       int            // of the other ranks' parts
	weights  []float64      // by which the shares were cut
	rates    []float64      // the lowest that each rank has reported
	released bool
}

func newPlan[T num.Float](ctx context.Context, r *rank, verb verb, job backend.Job[T]) (backend.Plan[T], error) {
	if job.Kernel.CallsGo() {
		return nil, fault.Input("the kernel %s is Go code, which cannot be sent to other ranks: spell it with expr:", job.Kernel.Spec)
	}
	if job.Expect.Calls == 0 { // Given some work, auto keeps to one device.
		job.Expect = backend.Iterations(backend.UsualBlock)
	}
	p := &plan[T]{rank: r, verb: verb, job: job, rates: slices.Repeat([]float64{math.Inf(1)}, r.world.Size)}
	err := r.step(ctx, func() error {
		if err := p.share(ctx, slices.Repeat([]float64{1}, r.world.Size)); err != nil {
			return err
		}
		// Only a GPU can be lost, so a cluster of CPUs needs no copy of X.
		mayLose := slices.ContainsFunc(r.reports, func(r report) bool { return !onCPU(r.Device) })
		if err := p.balance(ctx); err != nil {
			p.dismiss()
			return err
		}
		p.block = p.part.plan.BlockSize()
		p.job.X = num.View[T]{}
		if r.world.Size > 1 && mayLose {
			p.job.X = num.NewView[T](job.X.Rows, job.X.Cols)
			for i := range job.X.Rows {
				copy(p.job.X.Row(i), job.X.Row(i))
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return p, nil
}

// share has every rank plan a share of K in proportion to its weight. The parts
// that they had stay in use unless all succeed.
func (p *plan[T]) share(ctx context.Context, weights []float64) error {
	r, job := p.rank, p.job
	header := jobHeader{SpecLength: len(job.Kernel.Spec), Close: job.Kernel.Close, Threads: job.Threads, Memory: job.Memory, Recompute: job.Recompute, Expect: job.Expect}
	if job.AllCores {
		header.Threads = 0
	}
	r.plans++
	shares := job.Share.Split(job.X.Rows, weights)
	for to := 1; to < r.world.Size; to++ {
		header.Share, header.LastingX = shares[to], true // What it receives is its own.
		r.post(to, note{Verb: p.verb, Plan: r.plans, Rows: job.X.Rows, Cols: job.X.Cols, Job: header})
	}
	header.Share, header.LastingX = shares[0], job.LastingX
	own, err := prepare(ctx, r, header, []byte(job.Kernel.Spec), job.X)
	if err != nil {
		return err
	}
	p.replacing.Lock()
	defer p.replacing.Unlock()
	if p.part != nil {
		p.dismiss()
	}
	p.part, p.id, p.weights = own, r.plans, weights
	p.record()
	return nil
}

// dismiss closes every rank's part.
func (p *plan[T]) dismiss() {
	p.rank.announce(note{Verb: release, Plan: p.id})
	p.part.plan.Close()
}

// record takes in the reports of a step. A rank's rate never rises again, so that
// a GPU that comes and goes does not make the ranks plan for ever. Its note stays too.
func (p *plan[T]) record() {
	reports := p.rank.reports
	for rank, rate := range ratesOf(reports) {
		p.rates[rank] = min(p.rates[rank], rate)
		if earlier := p.reports.Load(); earlier != nil {
			reports[rank].Why = cmp.Or(reports[rank].Why, (*earlier)[rank].Why)
		}
	}
	p.reports.Store(&reports)
}

// balance cuts the shares again if they do not follow the rates.
func (p *plan[T]) balance(ctx context.Context) error {
	if weights := relative(p.rates); !slices.Equal(weights, p.weights) && p.job.X.Rows > 0 {
		return p.share(ctx, weights)
	}
	return nil
}

func (p *plan[T]) Device() (name, note string) {
	reports := *p.reports.Load()
	return deviceName(reports), deviceNote(reports)
}

func (p *plan[T]) BlockSize() int { return p.block }

// Seconds is the time that rank 0 would take alone, times its part of the ranks'
// total rate if w is a product. It leaves out the time on the network.
func (p *plan[T]) Seconds(w backend.Work) float64 {
	p.replacing.RLock()
	defer p.replacing.RUnlock()
	seconds := p.part.plan.Seconds(w)
	if w.Columns == 0 {
		return seconds
	}
	rates := ratesOf(*p.reports.Load())
	return seconds * rates[0] / floats.Sum(rates)
}

func (p *plan[T]) Apply(ctx context.Context, dst, v num.View[float64]) error {
	return p.multiply(ctx, func() error {
		p.rank.announce(note{Verb: apply, Plan: p.id, Rows: dst.Rows, Vectors: v.Cols})
		return p.part.apply(ctx, dst, v)
	})
}

func (p *plan[T]) ApplyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64]) error {
	return p.multiply(ctx, func() error {
		rows := splitRows(y.Rows, p.weights)
		for to := 1; to < len(rows); to++ {
			p.rank.post(to, note{Verb: applyAt, Plan: p.id, Rows: y.Rows, Cols: y.Cols, Vectors: v.Cols, OwnRows: rows[to]})
		}
		return p.part.applyAt(ctx, dst, y, v, rows[0])
	})
}

func (p *plan[T]) multiply(ctx context.Context, do func() error) error {
	return p.rank.step(ctx, func() error {
		if p.released {
			return fault.Input("the matrix is closed")
		}
		if err := p.balance(ctx); err != nil {
			return err
		}
		if err := do(); err != nil {
			return err
		}
		p.record()
		return nil
	})
}

// alone makes a call on rank 0's own plan.
func (p *plan[T]) alone(call func(own backend.Plan[T]) error) error {
	p.replacing.RLock()
	defer p.replacing.RUnlock()
	return call(p.part.plan)
}

func (p *plan[T]) Fill(ctx context.Context, dst num.View[T]) error {
	return p.alone(func(own backend.Plan[T]) error { return own.Fill(ctx, dst) })
}

func (p *plan[T]) Rows(ctx context.Context, dst num.View[T], index []int) error {
	return p.alone(func(own backend.Plan[T]) error { return own.Rows(ctx, dst, index) })
}

func (p *plan[T]) Diag(ctx context.Context, dst []T) error {
	return p.alone(func(own backend.Plan[T]) error { return own.Diag(ctx, dst) })
}

func (p *plan[T]) Cross(ctx context.Context, dst, y num.View[T]) error {
	return p.alone(func(own backend.Plan[T]) error { return own.Cross(ctx, dst, y) })
}

func (p *plan[T]) Close() error {
	// This fails only after Run, by when the other ranks have released everything.
	_ = p.rank.onThread(func() error {
		if !p.released {
			p.released, p.job.X = true, num.View[T]{}
			p.rank.announce(note{Verb: release, Plan: p.id})
		}
		return nil
	})
	return p.alone(backend.Plan[T].Close)
}
