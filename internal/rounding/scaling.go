package rounding

import (
	"context"
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// A scaling gives the scale s of any point for one Expansion: √|k(y,y)|, or more if a few
// pairs of its Points show that the kernel has larger entries off its diagonal.
type scaling struct {
	def   *form.Def
	least float64
	sizes []float64 // ‖s∘α‖ of each output
}

func (e *Expansion) scaling(ctx context.Context) (*scaling, error) {
	return e.kept.scaling.Get(ctx, func() (*scaling, error) {
		def, err := form.Kernel(e.Kernel).Def()
		if err != nil {
			return nil, err
		}
		s, few := &scaling{def: def}, e.Points.Pick(spaced(num.Range(0, e.Points.Rows), 8))
		for i := 1; i < few.Rows; i++ {
			a, b := few.Row(i-1), few.Row(i)
			if pair := s.root(a, b); pair*pair > (1+Sure)*s.root(a, a)*s.root(b, b) {
				s.least = max(s.least, pair)
			}
		}
		own, err := s.ofRows(ctx, e.Points, parallel.Threads(e.Settings.Threads))
		s.sizes = WeightedNorms(own, e.Coefficients)
		return s, err
	})
}

// root returns √|k(a,b)|, or 0 if that has no value.
func (s *scaling) root(a, b []float64) float64 {
	if k := s.def.Eval(a, b); !math.IsNaN(k) {
		return math.Sqrt(math.Abs(k))
	}
	return 0
}

func (s *scaling) of(y []float64) float64 {
	if s.def.Radial() {
		return math.Sqrt(s.def.Variance)
	}
	return max(s.least, s.root(y, y))
}

func (s *scaling) ofRows(ctx context.Context, y num.View[float64], threads int) ([]float64, error) {
	if s.def.Radial() {
		return slices.Repeat([]float64{s.of(nil)}, y.Rows), nil
	}
	const band = 256
	scale := make([]float64, y.Rows)
	return scale, parallel.For(ctx, threads, num.CeilDiv(y.Rows, band), func(_, task int) error {
		for i := task * band; i < min(y.Rows, (task+1)*band); i++ {
			scale[i] = s.of(y.Row(i))
		}
		return nil
	})
}
