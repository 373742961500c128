package device

import (
	"context"
	"errors"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	cuda "github.com/kgpu/kgpu/kernels_cuda"
)

// plan is a job of auto. The CPU's plan is always ready, and a GPU's is made when
// work first goes there. If a GPU fails, the call starts again on the next device.
//
// A job that expects some work gives every call to the device for that work, so
// that rounding which is measured on a few rows is the rounding of all. Otherwise
// each call is judged as it comes: see workOf.
type plan[T num.Float] struct {
	auto   *auto
	choice *choice
	job    backend.Job[T] // with only the shape of X, since the CPU holds the points
	cpu    backend.Plan[T]
	block  int // of the device that the plan starts on, so that a solver's blocks keep their width

	turn chan struct{}              // full during a call on a GPU, which guards gpus
	gpus map[string]backend.Plan[T] // by the card's name; nil once closed

	mu       sync.Mutex
	calls    map[size]int    // made so far
	working  backend.Plan[T] // the GPU that last did work, unless it has failed since
	lost     bool            // a GPU that had done work has failed
	failed   []string        // the names of the cards that have failed
	failures []string        // and why, for Device
}

// size is the bit lengths of a call's rows and columns. Calls of one size differ by less than a factor of two in each.
type size struct{ rows, columns int }

func newPlan[T num.Float](ctx context.Context, a *auto, job backend.Job[T]) (backend.Plan[T], error) {
	cpu, err := backend.NewPlan(ctx, a.cpu, job)
	if errors.Is(err, fault.ErrMemory) && !job.Kernel.CallsGo() {
		return planOnGPU(ctx, a, job, err)
	} else if err != nil {
		return nil, err
	}
	job.X.Data = nil
	p := &plan[T]{
		auto: a, choice: a.newChoice(job.Task()), job: job, cpu: cpu,
		turn: make(chan struct{}, 1), gpus: map[string]backend.Plan[T]{}, calls: map[size]int{},
	}
	if job.Expect.Calls > 0 { // so that Device is right before the first call
		if err := p.run(ctx, 0, 0, func(backend.Plan[T]) error { return nil }); err != nil {
			return nil, errors.Join(err, p.Close())
		}
	}
	p.block = cpu.BlockSize()
	if p.working != nil {
		p.block = p.working.BlockSize()
	}
	return p, nil
}

// planOn prepares the points that the CPU holds for another device.
func (p *plan[T]) planOn(ctx context.Context, b backend.Backend) (_ backend.Plan[T], err error) {
	job := p.job
	job.LastingX = true
	if job.X, err = p.cpu.(interface{ Points() (num.View[T], error) }).Points(); err != nil {
		return nil, err
	}
	return backend.NewPlan(ctx, b, job)
}

// planOnGPU serves points that the CPU has refused, since the host has no room for its packed
// copies of them. A GPU needs one copy there. If none will do, the CPU's refusal stands.
func planOnGPU[T num.Float](ctx context.Context, a *auto, job backend.Job[T], refusal error) (backend.Plan[T], error) {
	for _, o := range a.newChoice(job.Task()).ranked(backend.Iterations(backend.UsualBlock)) {
		if gpu, err := a.open(o.card); err == nil {
			if p, err := backend.NewPlan(ctx, gpu, job); !failedThere(err) {
				return p, err
			}
		}
	}
	return nil, refusal
}

// failedThere reports whether another device might not give err.
func failedThere(err error) bool {
	return errors.Is(err, fault.ErrDevice) || errors.Is(err, fault.ErrMemory)
}

// workOf returns the work by which to choose the device for a call of the given shape.
//
// If nobody has said what is coming, the n-th call of a size stands for n calls. So a loop
// moves to a GPU once it has lost as much time on the CPU as the start takes, and
// loses at most twice that in all. This is the break-even rule for the ski rental problem.
func (p *plan[T]) workOf(ctx context.Context, rows, columns int) backend.Work {
	if p.job.Expect.Calls > 0 {
		return p.job.Expect
	}
	work := backend.WorkOf(ctx, rows, columns)
	if work.Calls == 1 {
		p.mu.Lock()
		defer p.mu.Unlock()
		s := size{bits.Len(uint(rows)), bits.Len(uint(columns))}
		p.calls[s]++
		work.Calls = p.calls[s]
	}
	return work
}

// run makes a call of the given shape, as in backend.Work, on the quickest device that can.
func (p *plan[T]) run(ctx context.Context, rows, columns int, call func(backend.Plan[T]) error) error {
	work := p.workOf(ctx, rows, columns)
	if !p.choice.mayRepay(work) {
		return call(p.cpu)
	}
	for _, o := range p.choice.quicker(work) {
		if done, err := p.try(ctx, o.card, call); done {
			return err
		}
	}
	if err := p.choice.noCards; err != nil {
		p.giveUp(nil, err.Error())
	}
	return call(p.cpu)
}

// try makes the call on a card. It is not done if the card fails, or has failed before.
func (p *plan[T]) try(ctx context.Context, c card, call func(backend.Plan[T]) error) (done bool, err error) {
	select {
	case p.turn <- struct{}{}:
		defer func() { <-p.turn }()
	case <-ctx.Done():
		return true, ctx.Err()
	}
	if p.gpus == nil || p.hasFailed(c) {
		return false, nil
	}
	gpu, planned := p.gpus[c.Name()]
	if !planned {
		var opened backend.Backend
		if opened, err = p.auto.open(c); err == nil {
			gpu, err = p.planOn(ctx, opened)
		}
	}
	if err == nil {
		p.gpus[c.Name()] = gpu
		err = call(gpu)
	}
	if !failedThere(err) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if err == nil {
			p.working = gpu
		}
		return true, err
	}

	reason := err.Error()
	if !strings.Contains(reason, c.Name()) {
		reason = c.Name() + ": " + reason
	}
	p.giveUp(gpu, reason)
	p.mu.Lock()
	p.failed = append(p.failed, c.Name())
	p.mu.Unlock()
	delete(p.gpus, c.Name())
	if gpu != nil {
		_ = gpu.Close() // which would only repeat err
	}
	return false, nil
}

// giveUp records why a GPU is not used. Its plan is nil if it has none.
func (p *plan[T]) giveUp(gpu backend.Plan[T], reason string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if gpu != nil && gpu == p.working {
		p.working, p.lost = nil, true
	}
	if !slices.Contains(p.failures, reason) {
		p.failures = append(p.failures, reason)
	}
}

// Device names the GPU once it has been given work, unless it has failed since.
// The calls that stay on the CPU beside it are the small ones.
func (p *plan[T]) Device() (name, note string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	name, note = p.cpu.Device()
	subject := "the CPU"
	if p.working != nil {
		name, note = p.working.Device()
		subject = name
	}
	if p.failures == nil {
		return name, note
	}
	reasons := strings.Join(p.failures, "; ")
	if note != "" {
		reasons += "; " + note
	}
	if p.lost {
		return name, subject + " took over: " + reasons
	}
	return name, "using " + subject + ": " + reasons
}

func (p *plan[T]) BlockSize() int { return p.block }

// Seconds is the time on the device that w would go to, with the start of a GPU. It opens none.
func (p *plan[T]) Seconds(w backend.Work) float64 {
	deciding := w
	if p.job.Expect.Calls > 0 {
		deciding = p.job.Expect
	}
	for _, o := range p.choice.quicker(deciding) {
		if !p.hasFailed(o.card) {
			return cuda.StartSeconds + o.cost.Seconds(p.choice.task, w)
		}
	}
	return p.cpu.Seconds(w)
}

func (p *plan[T]) hasFailed(c card) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Contains(p.failed, c.Name())
}

func (p *plan[T]) Fill(ctx context.Context, dst num.View[T]) error {
	return p.run(ctx, 0, 0, func(on backend.Plan[T]) error { return on.Fill(ctx, dst) })
}

func (p *plan[T]) Rows(ctx context.Context, dst num.View[T], index []int) error {
	return p.run(ctx, len(index), 0, func(on backend.Plan[T]) error { return on.Rows(ctx, dst, index) })
}

// Diag is the host's work on any device.
func (p *plan[T]) Diag(ctx context.Context, dst []T) error { return p.cpu.Diag(ctx, dst) }

func (p *plan[T]) Cross(ctx context.Context, dst, y num.View[T]) error {
	return p.run(ctx, y.Rows, 0, func(on backend.Plan[T]) error { return on.Cross(ctx, dst, y) })
}

func (p *plan[T]) Apply(ctx context.Context, dst, v num.View[float64]) error {
	return p.run(ctx, 0, v.Cols, func(on backend.Plan[T]) error { return on.Apply(ctx, dst, v) })
}

func (p *plan[T]) ApplyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64]) error {
	return p.run(ctx, y.Rows, v.Cols, func(on backend.Plan[T]) error { return on.ApplyAt(ctx, dst, y, v) })
}

func (p *plan[T]) Close() error {
	p.turn <- struct{}{}
	defer func() { <-p.turn }()
	for _, gpu := range p.gpus {
		_ = gpu.Close() // every result has reached the host, so a failure now spoils none
	}
	p.gpus = nil
	return p.cpu.Close()
}
