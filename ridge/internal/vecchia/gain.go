package vecchia

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Gain says how far neighbours lower the logarithm of a point's variance, in the mean. Summed over
// all points, that is how far they lower log det (GᵀG)⁻¹ towards log det A.
type Gain struct {
	All float64 // from no neighbours to all of them
	Far float64 // from the nearer half to all; it is small if near points screen the others
	// Clump is about how many points are as good as copies of a point, itself included.
	Clump float64
}

// Gain estimates it from a few blocks, without the search for the others.
func (p *Pattern) Gain(ctx context.Context, r Remainder) (Gain, error) {
	blocks, err := p.some(ctx)
	if err != nil {
		return Gain{}, err
	}
	gains, workers := make([]Gain, len(blocks)), p.newWorkers(r)
	err = parallel.For(ctx, len(workers), len(blocks), func(thread, b int) (err error) {
		gains[b], err = workers[thread].gain(ctx, blocks[b])
		return err
	})
	var mean Gain
	for _, g := range gains {
		mean.All += g.All / float64(len(gains))
		mean.Clump += g.Clump / float64(len(gains))
		mean.Far += g.Far / float64(len(gains))
	}
	return mean, err
}

func (w *worker) gain(ctx context.Context, b block) (Gain, error) {
	a, _, err := w.entries(ctx, b.rows)
	if err != nil {
		return Gain{}, err
	}
	others := len(b.rows) - b.own
	var alone float64
	for i := others; i < len(b.rows); i++ {
		alone += math.Log(max(0, a.At(i, i))+w.Shift) / float64(b.own)
	}
	kept := slices.Concat(num.Range(0, others/2), num.Range(others, len(b.rows)))
	half := dense.New(len(kept), len(kept))
	half.Apply(func(i, j int, _ float64) float64 { return a.At(kept[i], kept[j]) }, half)
	clump := clumpOf(a, others)
	var logs [2]float64 // of the variances, which are the pivots of Cholesky's factorisation
	for k, of := range []*mat.Dense{half, a} {
		u, err := w.cholesky(ctx, of)
		if err != nil {
			return Gain{}, err
		}
		for i := u.Order() - b.own; i < u.Order(); i++ {
			logs[k] += 2 * math.Log(u.Root(i)) / float64(b.own)
		}
	}
	return Gain{All: alone - logs[1], Far: logs[0] - logs[1], Clump: clump}, nil
}

// clumpOf counts the rows of a that have a correlation above 0.999 with each row from the given one
// on. It takes the mean by their variances, since L leaves some of them nothing but rounding.
func clumpOf(a *mat.Dense, first int) float64 {
	var sum, total float64
	for i := first; i < a.RawMatrix().Rows; i++ {
		variance := max(0, a.At(i, i))
		for j, entry := range a.RawRowView(i) {
			if entry > 0.999*(variance+a.At(j, j))/2 {
				sum += variance
			}
		}
		total += variance
	}
	if total == 0 {
		return 1
	}
	return sum / total
}
