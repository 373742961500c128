package validate

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
)

// scaled is the operator D·A·D for a diagonal D. It keeps the hints that A gives
// the eigensolver.
type scaled struct {
	eig.Operator
	diagonal []float64
	scratch  mat.Dense
}

func newScaled(a eig.Operator, diagonal []float64) *scaled {
	return &scaled{Operator: a, diagonal: diagonal}
}

func (a *scaled) Apply(ctx context.Context, dst, v *mat.Dense) error {
	a.scratch.Reset()
	a.scratch.ReuseAs(v.Dims())
	for i, factor := range a.diagonal {
		floats.ScaleTo(a.scratch.RawRowView(i), factor, v.RawRowView(i))
	}
	if err := a.Operator.Apply(ctx, dst, &a.scratch); err != nil {
		return err
	}
	for i, factor := range a.diagonal {
		floats.Scale(factor, dst.RawRowView(i))
	}
	return nil
}

func (a *scaled) Roundoff() float64 { return roundoffOf(a.Operator) }

func (a *scaled) BlockSize() int {
	if sized, ok := a.Operator.(interface{ BlockSize() int }); ok {
		return sized.BlockSize()
	}
	return 0
}

// roundoffOf returns 0 for an operator that does not tell.
func roundoffOf(a eig.Operator) float64 {
	if coarse, ok := a.(interface{ Roundoff() float64 }); ok {
		return coarse.Roundoff()
	}
	return 0
}

func inverseRoots(values []float64) []float64 {
	roots := make([]float64, len(values))
	for i, v := range values {
		roots[i] = 1 / math.Sqrt(v)
	}
	return roots
}
