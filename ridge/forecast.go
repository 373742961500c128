package ridge

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// This file adds the work of each method to the Stop of a dry run.

// forecast completes the Stop of gram.Open for so many solves with right-hand sides
// of the given width, and returns it, or else the solver's refusal.
func forecast[T num.Float](ctx context.Context, p *problem, stop *dryrun.Stop, k kernel.Kernel, x num.View[T], columns, solves int) error {
	if p.Checkpoint != "" {
		if err := (&iterative{problem: p}).openCheckpoint(checkpoint.MatrixKey(form.Kernel(k), x)); err != nil {
			return err
		}
	}
	n, width := float64(p.n), float64(columns)
	if p.y == nil { // a variance, which holds K(Y,X) and its transpose
		stop.Bytes += 2 * 8 * n * width
	}
	switch {
	case stop.Rank > 0:
		return forecastFactored(ctx, p, stop, k, x, columns, solves)
	case p.Method == Cholesky:
		return forecastDirect(ctx, p, stop, k, x, columns)
	}
	steps, like, err := countSteps(ctx, p, stop, k, x, columns)
	if err != nil {
		return err
	}
	stop.Passes = (steps + 1) * float64(solves)
	// A step goes through the preconditioner's factor twice, and takes some small products of the blocks.
	rank := forecastNeighbors(p, stop, like, columns)
	stop.Seconds += stop.Pass * 2 * rank / n // its rows of K
	work := p.stepWork(int(rank), false)
	stop.MultiplyAdds += stop.Passes * width * (work.of(width/float64(work.groups(columns))) - n*n)
	stop.Traffic += stop.Passes * 2 * 8 * n * rank
	return stop
}

// forecastNeighbors corrects stop for a preconditioner that takes neighbours as that of a sample did, and returns its rank.
// So far stop has their memory but not their work, and both for the full rank.
func forecastNeighbors(p *problem, stop *dryrun.Stop, like choice, columns int) (rank float64) {
	n, full := float64(p.n), float64(p.preconditionerRank(columns))
	size, bytes := p.neighborhood(columns)
	if size == 0 || !like.neighbors {
		stop.Bytes -= bytes
		return full
	}
	rank, factors := full, float64(p.factorisations())
	if like.shortRank > 0 {
		rank = min(full, like.shortRank*math.Sqrt(n))
	}
	stop.Bytes -= iterativeBytes(p.n, int(full), 0) - iterativeBytes(p.n, int(rank), 0)
	stop.MultiplyAdds -= n * (full*full - rank*rank) * (1 + factors) / 2
	search, factor := size.MultiplyAdds(p.n, p.space.dims, int(rank))
	entries := n * float64(size.Width()) // of G, which a step goes through four times, and at the speed of 8 columns at least
	stop.MultiplyAdds += search + factors*factor + stop.Passes*4*entries*float64(max(8, columns))
	stop.Traffic += stop.Passes * 2 * 8 * entries
	return rank
}

// forecastDirect completes the Stop of Cholesky, which has counted float64 factors so far. It takes the fit's own pilot.
func forecastDirect[T num.Float](ctx context.Context, p *problem, stop *dryrun.Stop, k kernel.Kernel, x num.View[T], columns int) error {
	if !num.IsFloat32[T]() || !p.repaysFloat32(columns) {
		return stop
	}
	ctx, m, s := dryrun.Live(ctx), pilotOrder(p.n), p.gramSettings()
	s.Product, s.Recompute, s.Expect = gram.Direct, true, gram.Work{Calls: 1}
	leading := num.Convert[float32](dryrun.Sample(x, num.Range(0, m), k.IsPrecomputed()))
	a, _, err := gram.Open(ctx, k, gram.View[float32](leading), gram.Use{}, s)
	if err != nil { // about the sample, which is not the job
		return cmp.Or[error](ctx.Err(), stop)
	}
	defer a.Close()
	entries := num.NewView[float32](m, m)
	if gram.Fill(ctx, gram.View[float32](entries), a) != nil {
		return cmp.Or[error](ctx.Err(), stop)
	}
	n, block, share := float64(p.n), dense.Hold(p.cpu, entries), 0.0
	for _, ridge := range p.Ridges {
		if suits, err := suitsFloat32(ctx, block, p.n, ridge); err != nil {
			return err
		} else if suits {
			share++
		}
	}
	if share /= float64(len(p.Ridges)); share > 0 { // The room for float64 stays, since the pilot may have misled.
		stop.Bytes += refinementBytes(p.n, columns)
	}
	// A float32 factor takes half the time, and then two steps that each pass over K and twice over the factor.
	mixed := share * float64(p.factorisations())
	stop.MultiplyAdds += mixed * n * n * (2*float64(columns+leastProbes) - n/12)
	stop.Traffic += mixed * 2 * 3 * 2 * n * n
	return stop
}

// forecastFactored completes the Stop of a low-rank product. A sample whose ridge is smaller in proportion
// is as ill-conditioned, so it takes as many steps, and leaves about the same misfit.
func forecastFactored[T num.Float](ctx context.Context, p *problem, stop *dryrun.Stop, k kernel.Kernel, x num.View[T], columns, solves int) error {
	const rows = 1500
	misfit := 1.0
	err := stop.Pilot(ctx, func(ctx context.Context) {
		s := p.sampleSettings(gram.LowRank)
		s.Ridges, s.Holdout = slices.Clone(p.Ridges), p.Holdout
		floats.Scale(min(1, rows/float64(p.n)), s.Ridges)
		if r, y, _ := fitSample(ctx, p, k, x, rows, columns, s); r != nil {
			misfit = r.Model.Ridge * relativeNorm(r.Model.Coefficients, columnNorms(y))
			steps := float64(r.Iterations) / float64(p.factorisations())
			stop.Passes = 2 * (steps + 1) * float64(solves) // with K, and with its inverse
		}
	})
	if err != nil {
		return err
	}
	// α is the misfit over R. If the factor's error times that leaves the residual in doubt, a fit measures it directly.
	if p.Product != gram.Auto || stop.ErrorBound*misfit <= p.accept*slices.Min(p.Ridges) {
		return stop
	}
	s := p.gramSettings()
	s.Product, s.Recompute, s.Expect = gram.Direct, true, gram.Work{Calls: solves, Columns: columns}
	_, _, err = gram.Open(ctx, k, gram.View[float64](num.Convert[float64](x)), gram.Use{}, s)
	direct := dryrun.Stopped(err)
	if direct == nil {
		return err
	}
	stop.Seconds += direct.Passes * direct.Pass
	return stop
}

// countSteps returns about how many steps one solve by conjugate gradients takes, and with what preconditioner. They
// grow as a small power of N, which two samples show.
func countSteps[T num.Float](ctx context.Context, p *problem, stop *dryrun.Stop, k kernel.Kernel, x num.View[T], columns int) (_ float64, like choice, err error) {
	const small, large = 750, 3000
	steps, power := float64(usualSteps), 0.25
	err = stop.Pilot(ctx, func(ctx context.Context) {
		var before float64
		for _, rows := range []int{small, large} {
			s := p.sampleSettings(gram.Direct)
			s.Rank = cmp.Or(int(float64(p.preconditionerRank(columns))*math.Sqrt(min(1, float64(rows)/float64(p.n)))), -1)
			r, _, chosen := fitSample(ctx, p, k, x, rows, columns, s)
			if r == nil {
				return
			}
			like = chosen
			count := float64(r.Iterations)
			if before > 0 {
				power = min(0.5, max(0.1, math.Log(count/before)/math.Log(large/small)))
			}
			steps, before = count*math.Pow(max(1, float64(p.n)/float64(rows)), power), count
		}
	})
	return min(steps, float64(p.MaxIterations)), like, err
}

// sampleSettings returns those of conjugate gradients on a sample, with the median ridge.
func (p *problem) sampleSettings(product gram.Product) *Settings {
	s := p.withRidge(slices.Sorted(slices.Values(p.Ridges))[(len(p.Ridges)-1)/2])
	s.Method, s.Product, s.Checkpoint, s.Progress, s.Memory = CG, product, "", nil, 0
	return s
}

// fitSample fits a few columns at so many of the points, and returns
// the result, which may be nil, those targets, and its preconditioner. A variance has none, so they are random.
func fitSample[T num.Float](ctx context.Context, p *problem, k kernel.Kernel, x num.View[T], count, columns int, s *Settings) (*Result[T], *mat.Dense, choice) {
	rows, random := dryrun.Spread(p.n, count), rand.New(rand.NewPCG(p.Seed, 2))
	// The block spans no larger a share of the sample's space than it would of the whole.
	y := dense.New(len(rows), min(16, num.CeilDiv(columns*len(rows), p.n)))
	y.Apply(func(i, j int, _ float64) float64 {
		if p.y == nil {
			return random.NormFloat64()
		}
		return p.y.At(rows[i], j)
	}, y)
	sample, err := newProblem(ctx, len(rows), s)
	if err != nil || sample.setTargets(Targets{Values: y}) != nil {
		return nil, y, choice{}
	}
	size, _ := p.neighborhood(columns)
	sample.choice = choice{noRoom: size == 0, rankIsCap: size > 0 && p.mayStopShort(columns)}
	r, _ := fit(ctx, sample, k, dryrun.Sample(x, rows, k.IsPrecomputed()))
	return r, y, sample.choice
}

// forecastPrimal returns the Stop of the primal solver, with so many features.
func (p *problem) forecastPrimal(ctx context.Context, features, columns, solves int) error {
	const gradients = 3 // in a solve, with its refinement
	n, f := float64(p.n), float64(features)
	squares, passes := float64(min(2, p.factorisations())), float64(gradients*solves)
	if p.y == nil { // a variance solves for the features of each new point
		n, passes = n+float64(columns*solves), 0
	}
	stop := forecastFeatures(ctx, p.cpu, n*(squares+2*passes), features, 0)
	stop.MultiplyAdds = f*f*(n/2*squares+f/6*float64(p.factorisations())) + 2*passes*n*f*float64(max(8, columns))
	stop.Bytes += primalBytes(p.n, f, columns)
	return stop
}

// forecastFeatures returns the Stop of making the features of so many rows, and multiplying them by so many columns.
func forecastFeatures(ctx context.Context, cpu dense.CPU, rows float64, features, columns int) *dryrun.Stop {
	stop, entries := dryrun.Here(ctx, cpu), rows*float64(features)
	stop.Rank, stop.Traffic, stop.MultiplyAdds = features, 2*8*entries, entries*float64(max(8, columns))
	stop.Garbage = 8 * entries
	return stop
}
