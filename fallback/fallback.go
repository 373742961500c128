// Package fallback is the CPU back end. It needs no cgo.
//
// Points are packed once into blocks of 48. A tile of K is one matrix product
// of two blocks, followed by vector passes for k while it is still in the first
// cache. Threads share out squares of tiles from the upper triangle.
//
// Programs reach it through package device. docs/backends.md has its design.
package fallback

import (
	"context"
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
	threads int
	memory  int64

	*tileMaker[T]          // K(X,X)
	schedule      triangle // of Apply
	store         *store[T]

	workers sync.Pool // of *worker[T]
	vectors sync.Pool // of *[]T
}

func newPlan[T num.Float](ctx context.Context, c cpu, job backend.Job[T]) (backend.Plan[T], error) {
	g := newGeometry(job.Kernel, simd.Named[T](string(c)), job.X)
	x, err := g.prepare(ctx, job.Threads, job.X, true)
	if err != nil {
		return nil, err
	}
	// The caller's X, our copy of it and the packed points all count against the memory.
	held := (2*len(x.raw.Data) + len(x.forDots) + len(x.forMeasure)) * g.precision.Bytes
	p := &plan[T]{device: c, task: job.Task(), threads: job.Threads, memory: memory.Budget(job.Memory, int64(held)), tileMaker: newTileMaker(g, x, x)}
	p.schedule = newTriangle(x.blocks(), job.Share, g.widestSide(), job.Threads)
	p.store = &store[T]{never: job.Recompute}
	return p, nil
}

func (p *plan[T]) Device() (name, note string) { return p.device.Name(), "" }

// BlockSize fills the registers with 8 columns of float64, or with 16 of float32 or under AVX-512.
func (p *plan[T]) BlockSize() int {
	if p.task.Precision.Bytes == 8 && p.device != "avx512" {
		return p.task.BlockSize(8)
	}
	return p.task.BlockSize(16)
}

func (p *plan[T]) Seconds(w backend.Work) float64 { return p.device.Cost(p.task).Seconds(p.task, w) }

// Points returns the plan's own copy of X, which must not be changed.
func (p *plan[T]) Points() num.View[T] { return p.columns.raw }

func (p *plan[T]) Close() error {
	p.tileMaker, p.store = nil, nil
	return nil
}

// against returns K(Y,X).
func (p *plan[T]) against(ctx context.Context, y num.View[T]) (*tileMaker[T], error) {
	rows, err := p.prepare(ctx, backend.ThreadsOf(ctx, p.threads), y, false)
	if err != nil {
		return nil, err
	}
	rows.cross = true
	return newTileMaker(p.geometry, rows, p.columns), nil
}
