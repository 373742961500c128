package nearest

import (
	"context"
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// postpone leaves a query to byDifferences.
func (s *search[T]) postpone(row int32) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.postponed = append(s.postponed, row)
}

// byDifferences answers the queries whose neighbours float32 cannot tell apart, such as those in a tight
// cluster far from the centre. It screens by tiles of squared differences in float64, which do not cancel.
func (s *search[T]) byDifferences(ctx context.Context, queries []int32) error {
	if len(queries) == 0 {
		return nil
	}
	const enough = 5 * edge // queries to repay the packing of a block of points
	d := s.X.Cols
	threads, most, err := s.share(8*int64(d), edge+1) // a block of points, and a query
	if err != nil {
		return err
	}
	size := min(enough, most-edge, num.CeilDiv(len(queries), threads))
	s.total += int64(len(queries)) * int64(len(s.points))
	set, tilers := simd.Named[float64](s.instructions()), newTilers[float64](threads)
	units, weights := s.splitFactors()
	zeros, shut := make([]float64, edge), slices.Repeat([]float64{math.Inf(1)}, edge)

	summand := simd.Differences
	if weights != nil {
		summand = simd.WeightedDifferences
	}
	return parallel.For(ctx, threads, num.CeilDiv(len(queries), size), func(worker, task int) error {
		w, rows := tilers(worker), queries[task*size:min((task+1)*size, len(queries))]
		a, b, bar := memory.Make[float64](len(rows)*d), memory.Make[float64](edge*d), make([]float64, len(rows))
		for i, row := range rows {
			scale(a[i:], len(rows), s.Y.Row(int(row)), units)
			s.listOf(row).reset()
			bar[i] = math.Inf(-1)
		}
		for points := range slices.Chunk(s.points, edge) {
			if err := ctx.Err(); err != nil {
				return err
			}
			for j, point := range points {
				scale(b[j:], edge, s.X.Row(int(point)), units)
			}
			for lo := 0; lo < len(rows); lo += edge {
				height := min(edge, len(rows)-lo)
				set.Pair(&simd.Pairs[float64]{
					Sum: summand, Rows: height, Blocks: 1, Depth: d, A: a[lo:], AStride: len(rows), B: b, BStride: edge,
					To: w.tile, Alpha: -1, Weights: weights,
				})
				for _, at := range set.Sift(&w.sieve, w.tile, edge, simd.Bars[float64]{Base: zeros[:height], Bar: bar[lo:]}, simd.Bars[float64]{Base: zeros, Bar: shut}) {
					i, j := lo+int(at.Row), int(at.Col)
					if j < len(points) && w.tile[int(at.Row)*edge+j] > bar[i] && (!s.Others || rows[i] != points[j]) {
						found := s.listOf(rows[i])
						found.offer(int(points[j]), s.distance(s.Y.Row(int(rows[i])), s.X.Row(int(points[j]))))
						bar[i] = -s.reach(found.radius())
					}
				}
			}
		}
		for _, row := range rows {
			s.listOf(row).sort()
		}
		s.advance(len(rows) * len(s.points))
		return nil
	})
}

// splitFactors returns the factors as form.Axes does: powers of two, which round no point, and
// weights for the squared differences. Those are nil if all are 1.
func (s *search[T]) splitFactors() (units, weights []float64) {
	for _, factor := range s.factors {
		unit := form.PowerOfTwoBelow(factor)
		units, weights = append(units, unit), append(weights, num.Square(factor/unit))
	}
	if s.even {
		return units, nil
	}
	return units, weights
}

// scale sets every step-th element of dst from x∘units, clamped so that no sum of squares overflows.
func scale[T num.Float](dst []float64, step int, x []T, units []float64) {
	const greatest = 0x1p480
	for k, unit := range units[:len(x)] {
		v := float64(x[k]) * unit
		if math.Abs(v) > greatest {
			v = math.Copysign(greatest, v)
		}
		dst[k*step] = v
	}
}
