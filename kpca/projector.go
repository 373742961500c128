package kpca

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
)

// Projector is a Model that is ready for many calls, as in a service. It is safe for concurrent
// use, and calls run side by side.
type Projector[T float32 | float64] struct{ f *model.Prepared[T] }

// Prepare returns a Projector with its own copy of the model. It packs the training
// points at the first call that needs them, and keeps them until it is closed.
func (m *Model[T]) Prepare(ctx context.Context, s *gram.Settings) (*Projector[T], error) {
	function, err := m.function()
	if err != nil {
		return nil, err
	}
	f, err := function.Prepare(ctx, s)
	if err != nil {
		return nil, err
	}
	// A component's spread is √(λ/N). The faintest are judged beside the first.
	spread := make([]float64, len(m.Values))
	for j, value := range m.Values {
		spread[j] = max(math.Sqrt(max(0, value)/float64(m.Coefficients.RawMatrix().Rows)), rounding.Sure*spread[0])
	}
	f.Typical = spread
	return &Projector[T]{f}, nil
}

// Project sets dst to the coordinates of the rows of y, which at the training points
// are Result.Scores. An empty dst is allocated. For a precomputed model, y is K(new, training).
//
// Rounding leaves each coordinate three digits, of its own or of the component's
// spread: rows that would have fewer in float32 are done in float64. Rows that have
// fewer even so are named by an ErrNotConverged, which comes with the coordinates.
// After an ErrNotConverged that names no rows, dst is NaN, or still empty.
func (p *Projector[T]) Project(ctx context.Context, dst *mat.Dense, y gram.View[T]) error {
	f := p.prepared()
	return f.Use(ctx, y, func(rows num.View[float64]) error {
		if err := model.CheckDestination("dst", dst, y, len(f.Typical)); err != nil {
			return err
		}
		return f.At(ctx, dst, y, rows)
	})
}

// Close waits for calls in progress, then frees the points. Later calls
// are an ErrInput. Closing twice is harmless, as is closing nil.
func (p *Projector[T]) Close() error { return p.prepared().Close(nil) }

func (p *Projector[T]) prepared() *model.Prepared[T] {
	if p == nil {
		return nil
	}
	return p.f
}
