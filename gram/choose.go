package gram

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/num"
)

// This file chooses between the direct product and a factor.

// fewPasses is about how many a solver takes on a spectrum that falls fast.
const fewPasses = 8

// lowRank returns K as a factor that takes so many bytes at most, or nil for the direct product.
// If y has rows, it is the Gram matrix of X and then y, of which only K(Y,X) need be accurate.
func (r *request[T]) lowRank(ctx context.Context, y num.View[T], use Use, bytes int64) (*factored[T], error) {
	if r.Product == Direct {
		return nil, nil
	}
	// The direct product is no choice if it cannot keep the accuracy.
	must := r.checkDirect(num.PrecisionOf[T]()) != nil
	p, err := r.problem(y, use, bytes, must)
	if err != nil {
		return nil, err
	}
	if n, k := r.job.X.Rows, use.Eigenpairs; k > 0 && !use.Eig.ValuesOnly { // refused now, and not after the search
		if err := dense.RequireVectors(cmp.Or(use.Eig.Memory, bytes), n, k); err != nil {
			return nil, err
		}
	}
	var factor *lowrank.Certified
	search, err := lowrank.Begin(ctx, p)
	if err == nil && dryrun.Active(ctx) {
		stop := dryrun.Here(ctx, dense.On(r.instructions(), r.job.Threads))
		if err = search.Forecast(dryrun.Live(ctx), stop); err == nil {
			return nil, stop
		}
	} else if err == nil {
		factor, err = search.Finish(ctx)
	}
	if entry, ok := errors.AsType[*EntryError](err); ok && !entry.Cross && max(entry.Row, entry.Col) >= r.job.X.Rows {
		err = fault.Input("a low-rank product needs k among the points of Y too, and at row %d of Y the kernel %s", max(entry.Row, entry.Col)-r.job.X.Rows+1, entry.Reason)
	}
	switch {
	case err == nil:
		return r.factoredBy(factor, search.Job.X), nil
	case ctx.Err() != nil: // err may only say why no factor would do
		return nil, ctx.Err()
	case r.Product == LowRank:
		return nil, err
	case must:
		return nil, fmt.Errorf("%w; and %s", r.checkDirect(num.PrecisionOf[T]()), err.Error())
	}
	return nil, nil // If the fault is the input's, the direct product meets it too.
}

// problem says what a factor must do, and what it must beat unless it must be had.
func (r *request[T]) problem(y num.View[T], use Use, bytes int64, must bool) (lowrank.Problem, error) {
	host, err := fallback.Open(r.instructions())
	if err != nil {
		return lowrank.Problem{}, err
	}
	precision, work := num.PrecisionOf[T](), r.job.Expect
	p := lowrank.Problem{
		Job: backend.Job[float64]{
			Kernel: r.job.Kernel, X: num.Convert[float64](r.job.X), LastingX: use.LastingX || num.IsFloat32[T](),
			Threads: r.job.Threads, AllCores: r.job.AllCores, Memory: bytes,
		},
		Device: r.on, Host: host, Accuracy: cmp.Or(r.Accuracy, precision.Tolerance), MostRank: use.Rank, Products: work,
	}
	if y.Rows > 0 {
		p.Y = num.Convert[float64](y)
	}
	if r.Progress != nil {
		p.Report = func(stage string, done, total int64) { r.Progress(Progress{done, total, stage}) }
	}
	switch {
	case use.Eigenpairs > 0:
		work.Calls = min(work.Calls, fewPasses)
		r.forEigenpairs(&p, use, work)
		if !iterates(use.Eig) { // Many pairs take a basis of at least 1.3 vectors for each, whose upkeep the factor saves too.
			vectors := 1.3 * float64(use.Eigenpairs)
			work.Calls = max(work.Calls, int(vectors)/max(1, work.Columns))
			use.DirectMultiplyAdds += 2 * float64(r.job.X.Rows) * vectors * vectors
		}
	case use.spectrum:
		p.Square, p.Products = true, backend.Work{}
	case use.Preconditioned.Calls > 0:
		work.Calls = min(work.Calls, fewPasses)
		p.Square, p.Products = true, backend.Work(use.Preconditioned)
	case work.Calls == 0: // nothing is known, so it is taken for an iteration
		work = backend.Iterations(backend.UsualBlock)
		p.Products = work
	}
	if use.ErrorBound > 0 {
		p.Norm = lowrank.NormGoal{Absolute: use.ErrorBound}
	}
	if !must {
		task := r.job.Task()
		p.Direct = r.on.Cost(task).Seconds(task, work) + p.HostSeconds(use.DirectMultiplyAdds)
	}
	return p, nil
}

// iterates reports whether Lanczos would multiply by a factor, and not take its pairs from the small matrix.
func iterates(s eig.Settings) bool {
	return s.Which == eig.Smallest || s.Checkpoint != "" || s.Deflate != nil
}

// forEigenpairs sets the goal of p so that the residuals, with the factor's error, meet the
// tolerance or lie within the floor that they would have without it.
func (r *request[T]) forEigenpairs(p *lowrank.Problem, use Use, passes backend.Work) {
	const share = 0.75 // of a residual, which leaves the rest for rounding
	s, precision := use.Eig, num.PrecisionOf[T]()
	p.Square, p.Products = true, backend.Work{Calls: 2, Columns: use.Eigenpairs}
	if iterates(s) {
		p.Products = passes
	} else if s.ValuesOnly {
		p.Products = backend.Work{}
	}
	if r.Accuracy > precision.Tolerance {
		return // The caller has asked for less, and the floor will show it.
	}
	p.Norm = lowrank.NormGoal{OfLargest: share * num.ResidualFloor(precision.Roundoff), Binding: r.Product == Auto}
	if s.Which == eig.Smallest {
		return
	}
	if s.Checkpoint != "" { // which a run with any tolerance may resume
		s.Tolerance = min(s.Tolerance, eig.DefaultTolerance)
	}
	// One value more covers a centred matrix, whose values interlace with those of K.
	p.Norm.OfValue, p.Norm.Value = share*cmp.Or(s.Tolerance, eig.DefaultTolerance), use.Eigenpairs+1
	if r.Accuracy == 0 && s.Tolerance > eig.DefaultTolerance {
		p.Accuracy = max(p.Accuracy, s.Tolerance)
	}
}
