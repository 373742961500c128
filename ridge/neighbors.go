package ridge

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge/internal/vecchia"
)

// This file decides whether the preconditioner takes nearest neighbours, and how many.
// Its thresholds have no theory behind them: they were tuned on jobs like those in docs/preconditioner.md.

// A space holds points whose near neighbours say most about them.
type space struct {
	kernel *form.Def
	dims   int
	points func() num.View[float64]
}

// A choice is what a dry run and the fit of its sample tell each other about the preconditioner.
type choice struct {
	noRoom    bool    // the whole job has no memory for neighbours, so the sample must do without
	rankIsCap bool    // the sample's Rank stands for the job's default, so it may stop short as that may
	neighbors bool    // some solve has taken them
	shortRank float64 // the rank over √N, if they have cut it short
}

// spaceOf returns nil unless k depends on distance, and in so few coordinates that the search may pay.
// k need not be proved positive semi-definite, since GᵀG is so whatever it is made from.
func spaceOf[T num.Float](k kernel.Kernel, x num.View[T]) *space {
	const mostDims = 64
	def, err := form.Kernel(k).Def()
	if err != nil || x.Cols > mostDims || !def.NeedsDistance() {
		return nil
	}
	return &space{def, x.Cols, func() num.View[float64] { return num.Convert[float64](x) }}
}

// hasFewDims reports whether the search is cheap, and near neighbours can be relied on to screen a point from the others.
func (s *space) hasFewDims() bool { return s.dims <= vecchia.FewDims }

// neighborhood returns how many neighbours a block of points may share, or 0 for none, and their memory.
// That is 2.5√N, so that the set-up costs a few passes over K at any N, as far as half of the spare memory holds it.
func (p *problem) neighborhood(columns int) (size vecchia.Size, bytes float64) {
	const leastRows, most = 500, 384
	rank := p.preconditionerRank(columns)
	if p.space == nil || p.choice.noRoom || p.n < leastRows || rank == 0 {
		return 0, 0
	}
	vectors := 8 * float64(p.n) * float64(columns) // one more block of them
	spare := (float64(p.Memory) - iterativeBytes(p.n, rank, columns)) / 2
	for size = vecchia.Size(min(most, 2.5*math.Sqrt(float64(p.n)))); size >= vecchia.LeastSize; size-- {
		if bytes = size.Bytes(p.n, p.space.dims, rank) + vectors; bytes <= spare {
			return size, bytes
		}
	}
	return 0, 0
}

// mayStopShort reports whether neighbours may stand in for some of the rank. They may not if the caller
// has set the rank, nor in many dimensions or for many columns, where the steps that it saves cost more than it does.
func (p *problem) mayStopShort(columns int) bool {
	return (p.Rank == 0 || p.choice.rankIsCap) && columns <= 8 && p.space.hasFewDims()
}

// recomputes reports whether to keep none of K. In a few dimensions neighbours leave some 20 passes, and
// an entry takes about twice as long to compute as to read. Keeping less than half of them then gains little for all that memory.
func (p *problem) recomputes(columns, solves int) bool {
	size, _ := p.neighborhood(columns)
	if size == 0 || !p.space.kernel.Radial() || !p.space.hasFewDims() || solves > 1 {
		return false
	}
	triangle := 4 * num.Square(float64(p.n)) / float64(max(1, (*backend.Handle)(p.Device).Traits().Hosts))
	if p.single() {
		triangle /= 2
	}
	return float64(p.Memory) < triangle/2
}

// newPattern returns nil if there are to be no neighbours.
func (it *iterative) newPattern(ctx context.Context) (*vecchia.Pattern, error) {
	if it.neighbors == 0 {
		return nil, nil
	}
	pattern, err := vecchia.NewPattern(ctx, vecchia.Points{Kernel: it.space.kernel, X: it.space.points(), CPU: it.cpu, Memory: it.Memory / 16}, it.neighbors)
	if err != nil {
		return nil, ctx.Err()
	}
	return pattern, nil
}

// worth returns what neighbours add to L at that ridge, and whether they save more steps than they cost.
// They do not if they cannot be had, as when a distance overflows, since a preconditioner can do without them.
func (a *approximation) worth(ctx context.Context, ridge float64) (gain vecchia.Gain, pays bool, err error) {
	// No variance falls below the ridge, which bounds the gain.
	if a.pattern == nil || a.lt == nil || a.meanRest() < a.leastGain*ridge {
		return gain, false, nil
	}
	if gain, err = a.pattern.Gain(ctx, a.remainder(ridge)); err != nil {
		return gain, false, ctx.Err()
	}
	// A few close pairs hardly move the mean gain, yet each leaves a small eigenvalue if the ridge is far below the remainder.
	if a.fewDims && gain.Far < mostFar && a.meanRest() > 10*max(ridge, a.floor) {
		return gain, true, nil
	}
	// If the far neighbours matter, so do the points beyond them, and the steps stay many.
	return gain, gain.All-3*gain.Far > a.leastGain, nil
}

// mostFar is the gain from far neighbours below which the near ones count as screening a point.
const mostFar = 0.03

// leastGain returns the gain that repays the set-up. The steps saved grow about as its root, and as the digits wanted.
func (p *problem) leastGain() float64 { return 0.06 * num.Square(math.Log(1e-12)/math.Log(p.aim)) }

// remainder returns the matrix that G is to invert, K − L·Lᵀ + R·I.
func (a *approximation) remainder(ridge float64) vecchia.Remainder {
	r := vecchia.Remainder{LT: a.lt, Pivots: a.pivots, Shift: max(ridge, a.floor)}
	if ridge < a.floor/8 { // The products' rounding hides it, so it is as good as 0.
		r.CopyVariance = max(a.floor, a.meanRest())
	}
	return r
}

// almostNothing is the share of the ridge below which a remainder leaves a solve only a handful of steps.
const almostNothing = 0.002

// takesNeighbors reports whether W is to have them at that ridge. An L that was cut short relies on them.
func (a *approximation) takesNeighbors(ctx context.Context, ridge float64) (bool, error) {
	if a.spared > 0 {
		return a.meanRest() >= almostNothing*ridge, nil
	}
	_, pays, err := a.worth(ctx, ridge)
	return pays, err
}

// screened reports whether neighbours leave so little at the least ridge that L need not grow to the given rank.
// It should grow all the same if it would leave almostNothing.
func (a *approximation) screened(ctx context.Context, ridge float64, rank int) (bool, error) {
	if a.restAt(rank) < almostNothing*ridge {
		return false, nil
	}
	gain, pays, err := a.worth(ctx, ridge)
	// If the points lie in clumps, the rest falls at once when the rank reaches their number.
	fewClumps := float64(len(a.rest)) < 1.5*float64(rank)*gain.Clump
	return pays && gain.Far < mostFar && !fewClumps, err
}

// restAt extrapolates meanRest to a higher rank, as if it went on falling geometrically, as that of a smooth kernel does.
func (a *approximation) restAt(rank int) float64 {
	now, rest := a.l.Rank(), a.meanRest()
	atHalf := rest + num.Square(mat.Norm(dense.Rows(a.lt, now/2, now), 2))/float64(len(a.rest))
	return rest * math.Pow(rest/atHalf, float64(rank-now)/float64(now-now/2))
}

// meanRest returns the mean of the diagonal of K − L·Lᵀ.
func (a *approximation) meanRest() float64 { return floats.Sum(a.rest) / float64(len(a.rest)) }
