// Package fallback is the CPU back end.
package fallback

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
)

type cpu struct{}

// Open returns the back end.
func Open(string) (backend.Backend, error) { return cpu{}, nil }

func (cpu) Name() string { return "cpu:go" }
func (cpu) Close() error { return nil }
func (cpu) Plan64(_ context.Context, j backend.Job[float64]) (backend.Plan[float64], error) {
	return newPlan(j), nil
}
func (cpu) Plan32(_ context.Context, j backend.Job[float32]) (backend.Plan[float32], error) {
	return newPlan(j), nil
}

type plan[T form.Float] struct{ backend.Job[T] }

func newPlan[T form.Float](j backend.Job[T]) plan[T] {
	x := backend.NewView[T](j.X.Rows, j.X.Cols)
	for i := range x.Rows {
		copy(x.Row(i), j.X.Row(i))
	}
	j.X = x
	return plan[T]{j}
}

func (plan[T]) Device() (string, string) { return "cpu:go", "" }
func (plan[T]) Close() error             { return nil }

func (p plan[T]) each(ctx context.Context, y backend.View[T], cross bool, use func(i, j int, v T)) error {
	for i := range y.Rows {
		for j := range p.X.Rows {
			if !cross && j < i {
				continue
			}
			v, err := form.Entry(p.Kernel, y.Row(i), p.X.Row(j))
			if err != nil {
				return &fault.EntryError{Row: i, Col: j, Cross: cross, Reason: err.Error()}
			}
			use(i, j, v)
		}
		if ctx.Err() != nil {
			break
		}
	}
	return ctx.Err()
}

func (p plan[T]) Fill(ctx context.Context, dst backend.View[T]) error {
	return p.each(ctx, p.X, false, func(i, j int, v T) { dst.Row(i)[j], dst.Row(j)[i] = v, v })
}

func (p plan[T]) Cross(ctx context.Context, dst, y backend.View[T]) error {
	return p.each(ctx, y, true, func(i, j int, v T) { dst.Row(i)[j] = v })
}

func (p plan[T]) Rows(ctx context.Context, dst backend.View[T], index []int) error {
	for k, i := range index {
		if err := p.Cross(ctx, dst.Slice(k, k+1), p.X.Slice(i, i+1)); err != nil {
			return err
		}
	}
	return nil
}

func (p plan[T]) Diag(_ context.Context, dst []T) (err error) {
	for i := range dst {
		if dst[i], err = form.Entry(p.Kernel, p.X.Row(i), p.X.Row(i)); err != nil {
			return &fault.EntryError{Row: i, Col: i, Reason: err.Error()}
		}
	}
	return nil
}

func (p plan[T]) product(ctx context.Context, dst backend.View[float64], y backend.View[T], v backend.View[float64], cross bool) error {
	for i := range dst.Rows {
		clear(dst.Row(i))
	}
	add := func(i, j int, k T) {
		row := dst.Row(i)
		for c, x := range v.Row(j) {
			row[c] += float64(k) * x
		}
	}
	return p.each(ctx, y, cross, func(i, j int, k T) {
		if cross || p.Share.Lo <= i && i < p.Share.Hi {
			add(i, j, k)
			if !cross && i != j {
				add(j, i, k)
			}
		}
	})
}

func (p plan[T]) Apply(ctx context.Context, dst, v backend.View[float64]) error {
	return p.product(ctx, dst, p.X, v, false)
}

func (p plan[T]) ApplyAt(ctx context.Context, dst backend.View[float64], y backend.View[T], v backend.View[float64]) error {
	return p.product(ctx, dst, y, v, true)
}
