package nearest

import (
	"context"
	"math"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

const edge = simd.Edge

// packed is some points, centred, scaled by the metric's unit and rounded to float32.
// If t is the computed product of points i and j, their squared distance in that unit lies between
//
//	low = 2·(base[i] + base[j] − t)  and  low + spread[i] + spread[j].
type packed struct {
	rows         []int32 // which rows they are
	data         []float32
	base, spread []float32 // padded to whole blocks
}

// slack returns the error of ‖x‖² + ‖y‖² − 2x·y, over ‖x‖² + ‖y‖², if no term of the product is rounded
// more than so many times. That is the usual bound γ = nu/(1 − nu) for an inner product. Of the
// 40 that it adds, 4 are for rounding the points, and the rest for the few sums that follow the product.
func slack(roundings int) float64 {
	nu := float64(roundings+40) * num.Roundoff32
	return nu / (1 - nu)
}

// pack prepares some rows of x. They lie one after the other, or in blocks that have coordinate k of point i at k·edge + i.
func (s *search[T]) pack(ctx context.Context, x num.View[T], rows []int32, slack float64, inBlocks bool) (*packed, error) {
	blocks, d := num.CeilDiv(len(rows), edge), x.Cols
	if err := memory.Require(4*float64(blocks*edge)*float64(d), "packing %d points of %d coordinates", len(rows), d); err != nil {
		return nil, err
	}
	p := &packed{rows, memory.Make[float32](blocks * edge * d), make([]float32, blocks*edge), make([]float32, blocks*edge)}
	for i := len(rows); i < len(p.base); i++ {
		p.base[i] = 0x1p120 // so that padding is far from every point
	}
	floor := float64(d) * 0x1p-88 // the most that flushing coordinates to zero adds to the error
	perTask := num.CeilDiv(1<<19, edge*d) * edge
	return p, parallel.For(ctx, s.Threads, num.CeilDiv(len(rows), perTask), func(_, task int) error {
		point := make([]float32, d)
		for i := task * perTask; i < min((task+1)*perTask, len(rows)); i++ {
			clamped := s.round(point, x.Row(int(rows[i])))
			squares := form.SquaredNorm(point)
			doubt := slack*squares + floor
			p.base[i], p.spread[i] = float32((squares-doubt)/2), float32(2*doubt)
			if clamped {
				p.spread[i] = float32(math.Inf(1))
			}
			if !inBlocks {
				copy(p.data[i*d:], point)
				continue
			}
			column := p.data[i/edge*edge*d+i%edge:]
			for k, v := range point {
				column[k*edge] = v
			}
		}
		return nil
	})
}

// round sets dst to x, centred and scaled, and keeps it where products of float32 neither overflow nor
// underflow. Clamping moves no two points apart, so it keeps a lower bound on their distance, but no upper one.
func (m *metric[T]) round(dst []float32, x []T) (clamped bool) {
	const least, greatest = 0x1p-60, 0x1p40
	dst, centre, weights := dst[:len(x)], m.centre[:len(x)], m.weights[:len(x)]
	for k := range x {
		offset := float64(x[k]) - centre[k]
		v := offset * weights[k] * m.unit
		size := math.Abs(v)
		if size > greatest {
			if math.IsInf(offset, 0) {
				v = (float64(x[k])/2 - centre[k]/2) * weights[k] * m.unit * 2
			}
			v, clamped = max(-greatest, min(v, greatest)), true
		}
		bits := math.Float32bits(float32(v))
		if size < least {
			bits = 0
		}
		dst[k] = math.Float32frombits(bits)
	}
	return clamped
}
