package nearest

import (
	"context"

	"github.com/kgpu/kgpu/internal/num"
)

// Order returns the rows of x as they lie in the leaves of a k-d tree. So each half of the
// order is a box of points, as is each half of a half. Weights are as in a Problem.
func Order[T num.Float](ctx context.Context, x num.View[T], weights []float64, threads int) ([]int32, error) {
	s := &search[T]{Problem: Problem[T]{X: x, Threads: threads}, points: make([]int32, x.Rows)}
	for i := range s.points {
		s.points[i] = int32(i)
	}
	s.metric = newMetric(x, s.points, weights)
	t, err := s.newTree(ctx)
	if err != nil {
		return nil, err
	}
	return t.rows, nil
}
