// Package fallback is the CPU back end. It needs no cgo.
//
// Points are packed once into blocks of 48. A tile of K is one matrix product
// of two blocks, followed by vector passes for k while it is still in the first
// cache. Points that are bytes times a scale are multiplied as integers. Threads share out squares of tiles from the upper triangle.
//
// Programs reach it through package device. docs/backends.md has its design.
package fallback

import (
	"context"
	"errors"
	"math"
	"sync"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Open returns the back end on the named instruction set, or on the fastest
// one if the name is empty.
func Open(instructions string) (backend.Backend, error) {
	if instructions == "" {
		instructions = simd.BestName()
	}
	if ok, reason := simd.Supported(instructions); !ok {
		return nil, fault.New(fault.ErrDevice, "cpu:%s is not usable: %s", instructions, reason)
	}
	return cpu(instructions), nil
}

type cpu string

func (c cpu) Name() string { return "cpu:" + string(c) }
func (cpu) Close() error   { return nil }

func (c cpu) Traits() backend.Traits { return backend.Traits{Instructions: string(c)} }

func (c cpu) Plan64(ctx context.Context, job backend.Job[float64]) (backend.Plan[float64], error) {
	return newPlan(ctx, c, job)
}

func (c cpu) Plan32(ctx context.Context, job backend.Job[float32]) (backend.Plan[float32], error) {
	return newPlan(ctx, c, job)
}

type plan[T num.Float] struct {
	device  cpu
	task    backend.Task
	cost    backend.Cost
	threads int
	memory  int64

	*tileMaker[T]          // K(X,X)
	schedule      triangle // of Apply
	store         *store[T]

	// X in floating point, made when integer tiles first meet a Y that does not suit them.
	generalising sync.Mutex
	general      *tileMaker[T]

	vectors sync.Pool // of *[]T
}

func newPlan[T num.Float](ctx context.Context, c cpu, job backend.Job[T]) (backend.Plan[T], error) {
	g, x, err := choose(ctx, job, simd.Named[T](string(c)))
	if err != nil {
		return nil, err
	}
	tiles := newTileMaker(g, x, x)
	// The caller's X, any copy of it and the packed points all count against the memory.
	held := job.X.Rows*g.d*g.precision.Bytes + x.bytes()
	if !job.LastingX {
		if err := g.keep(ctx, job.Threads, x); err != nil {
			return nil, err
		}
		held += len(x.raw.Data) * g.precision.Bytes
	}
	p := &plan[T]{device: c, task: job.Task(), threads: job.Threads, memory: memory.Budget(job.Memory, int64(held)), tileMaker: tiles}
	p.schedule = newTriangle(x.blocks(), job.Share, g.widestSide(), job.Threads)
	p.store = &store[T]{never: job.Recompute}
	equivalent := p.task
	equivalent.Dims = int(math.Ceil(g.instructions()))
	p.cost = c.Cost(equivalent)
	return p, nil
}

// choose returns the geometry of a job, and its points: as integers if they suit that, and otherwise in floating point.
func choose[T num.Float](ctx context.Context, job backend.Job[T], set *simd.Set[T]) (*geometry[T], *points[T], error) {
	base := baseGeometry(job.Kernel, set, job.X.Cols)
	for _, g := range base.asIntegers(job.X) {
		switch x, err := g.prepare(ctx, job.Threads, job.X, !job.LastingX); {
		case errors.Is(err, errNotIntegers):
		case err != nil || g.integersPay(x):
			return g, x, err
		}
	}
	g := base.inFloatingPoint(job.X)
	x, err := g.prepare(ctx, job.Threads, job.X, !job.LastingX)
	return g, x, err
}

func (p *plan[T]) Device() (name, note string) { return p.device.Name(), "" }

// BlockSize fills the registers with 8 columns of float64, or with 16 of float32 or under AVX-512.
func (p *plan[T]) BlockSize() int {
	if p.task.Precision.Bytes == 8 && p.device != "avx512" {
		return p.task.BlockSize(8)
	}
	return p.task.BlockSize(16)
}

func (p *plan[T]) Seconds(w backend.Work) float64 {
	return p.cost.Seconds(p.task, w)
}

// Points returns X, which lasts as long as the plan and must not be changed.
func (p *plan[T]) Points() (num.View[T], error) { return p.originals(p.columns) }

func (p *plan[T]) Close() error {
	p.tileMaker, p.store, p.general = nil, nil, nil
	return nil
}

// against returns K(Y,X).
func (p *plan[T]) against(ctx context.Context, y num.View[T]) (*tileMaker[T], error) {
	m, threads := p.tileMaker, backend.ThreadsOf(ctx, p.threads)
	rows, err := m.prepare(ctx, threads, y, false)
	if errors.Is(err, errNotIntegers) {
		if m, err = p.generalised(ctx); err == nil {
			rows, err = m.prepare(ctx, threads, y, false)
		}
	}
	if err != nil {
		return nil, err
	}
	rows.cross = true
	m.columns.restored.allowance.Add(int64(float64(y.Rows) * float64(m.columns.raw.Rows) * m.unpackingCycles() / m.repairCycles()))
	return newTileMaker(m.geometry, rows, m.columns), nil
}

func (p *plan[T]) generalised(ctx context.Context) (*tileMaker[T], error) {
	p.generalising.Lock()
	defer p.generalising.Unlock()
	if p.general == nil {
		raw, err := p.restore(p.columns)
		if err != nil {
			return nil, err
		}
		g := p.inFloatingPoint(raw)
		x, err := g.prepare(ctx, p.threads, raw, false)
		if err != nil {
			return nil, err
		}
		p.general = &tileMaker[T]{geometry: g, columns: x}
	}
	return p.general, nil
}
