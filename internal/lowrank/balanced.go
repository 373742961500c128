package lowrank

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
)

// balanced is the Gram matrix of a sample, with row and column i divided by a power of two sᵢ
// that brings the diagonal near 1. Pivots that are chosen on it serve small rows as well as large ones.
type balanced struct {
	plan     backend.Plan[float64]
	diagonal []float64
	scales   []float64 // s
	inverses []float64
	largest  float64 // max|K|, before scaling
}

// balance returns the matrix of some rows. The caller closes its plan.
func (p *Problem) balance(ctx context.Context, rows []int) (*balanced, error) {
	plan, err := p.plan(ctx, p.Host, p.pick(rows), backend.Work{})
	if err != nil {
		return nil, err
	}
	b := &balanced{plan: plan, diagonal: slices.Repeat([]float64{p.Job.Kernel.Variance}, len(rows))}
	if !p.Job.Kernel.Radial() {
		if err := plan.Diag(ctx, b.diagonal); err != nil {
			plan.Close()
			return nil, err
		}
	}
	b.largest = floats.Max(b.diagonal)
	for i, own := range b.diagonal {
		scale := math.Ldexp(1, math.Ilogb(max(own, sweep.LeastScale))>>1)
		b.diagonal[i], b.scales, b.inverses = own/scale/scale, append(b.scales, scale), append(b.inverses, 1/scale)
	}
	return b, nil
}

func (b *balanced) rows(ctx context.Context, dst *mat.Dense, index []int) error {
	if err := b.plan.Rows(silent(ctx), dense.ViewOf(dst), index); err != nil {
		return err
	}
	for to, i := range index {
		row, own := dst.RawRowView(to), b.inverses[i]
		for j, other := range b.inverses {
			row[j] *= own * other
		}
	}
	return nil
}

// worst returns the largest remainder of a row, over its diagonal entry.
func (b *balanced) worst(rest []float64) (share float64) {
	for i, left := range rest {
		share = max(share, math.Abs(left)/max(1, b.diagonal[i]))
	}
	return share
}

// trace returns the sum of the sizes of a diagonal's entries, before scaling.
func (b *balanced) trace(diagonal []float64) (sum float64) {
	for i, entry := range diagonal {
		sum += math.Abs(entry) * b.scales[i] * b.scales[i]
	}
	return sum
}

// square returns the squared length of a row of the factor, before scaling.
func (b *balanced) square(row []float64) (sum float64) {
	for i, entry := range row {
		sum += entry * b.scales[i] * entry * b.scales[i]
	}
	return sum
}

// choice returns the pivots of p, where the sample has the given rows of n.
func (b *balanced) choice(p *Pivoting, rows []int, n int) choice {
	c := choice{u: columnsAt(p.F(), p.Pivots), left: b.worst(p.Rest), trace: b.trace(b.diagonal) * float64(n) / float64(len(rows))}
	var scales []float64
	for k, i := range p.Pivots {
		c.index, scales = append(c.index, rows[i]), append(scales, b.scales[i])
		if c.coarse == k && c.u.At(k, k)*c.u.At(k, k) > coarse*b.diagonal[i] {
			c.coarse++
		}
	}
	for k := range scales {
		floats.Mul(c.u.RawRowView(k), scales)
	}
	return c
}
