package ridge

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// Variance returns the Gaussian process's posterior variance of f at the rows
// of y, without the noise R:
//
//	k(y,y) − K(y,X)·(K + R·I)⁻¹·K(X,y).
//
// It is the same for every output. A model holds no factor, so each call solves
// anew, by the method that s and its Memory choose; Ridges, Holdout and
// Checkpoint are not used. A precomputed model has no variance.
//
// The difference cancels, so it is taken in float64 for either T. Rows at which
// rounding could still move it by 5% are named by an ErrNotConverged.
func (m *Model[T]) Variance(ctx context.Context, y gram.View[T], s *Settings) ([]float64, error) {
	f, err := m.function()
	if err != nil {
		return nil, err
	}
	if f.Precomputed() {
		return nil, fault.Input("a model of a precomputed kernel has no variance, which needs K and k(y,y)")
	}
	q := &query{kernel: m.Kernel, ridge: m.Ridge}
	if q.x, q.y, err = f.Prepare(y); err != nil {
		return nil, err
	}
	s = s.withRidge(m.Ridge)
	s.Checkpoint = ""
	p, err := newProblem(ctx, q.x.Rows, s)
	if err != nil {
		return nil, err
	}
	defer p.close()
	// Wide batches are faster, but one block of vectors may take only a 64th of the memory.
	q.batch = max(1, min(q.y.Rows, 384, int(p.Memory/(64*8*int64(p.n)))))
	if _, err := p.choosePrimal(ctx, lowrank.MonomialsOf(q.kernel, q.x, p.cpu.Threads), q.batch); err != nil {
		return nil, err
	}
	if p.Method != Primal && p.Method != Cholesky && p.Product != gram.Direct && (p.Rank >= 0 || p.Product == gram.LowRank) {
		variance, err := q.byFactor(ctx, p)
		if err == nil || p.Product == gram.LowRank || ctx.Err() != nil || dryrun.Stopped(err) != nil {
			return variance, err
		}
	}
	if p.Method != Primal {
		p.Product = gram.Direct
	}
	solver, err := openSolver(ctx, p, q.kernel, q.x, q.batch, num.CeilDiv(q.y.Rows, q.batch))
	if err != nil {
		return nil, err
	}
	return solver.variance(ctx, q)
}

// A query asks for the variance at the points y, given the training points x.
type query struct {
	kernel kernel.Kernel
	ridge  float64
	x, y   num.View[float64]
	batch  int // rows of y at a time
}

// priors returns k(y,y) at each new point.
func (q *query) priors(ctx context.Context, s *gram.Settings) ([]float64, error) {
	at, err := gram.New(ctx, q.kernel, gram.View[float64](q.y), s)
	if err != nil {
		return nil, err
	}
	defer at.Close()
	priors := make([]float64, q.y.Rows)
	return priors, at.Diag(ctx, priors)
}

// An explainer takes columns b, which it may overwrite.
type explainer func(b *mat.Dense) (*explanation, error)

// explanation holds, for each b, what z = (K + R·I)⁻¹b explains of the prior variance.
type explanation struct {
	explained []float64 // bᵀz
	residual  []float64 // ‖b − (K + R·I)z‖, if the solver leaves one
	z         func() (*mat.Dense, error)
}

// varianceError is the share of a variance that rounding may take.
const varianceError = 0.05

// posterior returns the prior variance at the new points, less what the
// training points explain.
func (p *problem) posterior(ctx context.Context, q *query, explain explainer) ([]float64, error) {
	n, ridge, batch, scale := p.n, q.ridge, q.batch, scales(p.diagonal, q.ridge)
	settings := p.gramSettings()
	variance, err := q.priors(ctx, settings)
	if err != nil {
		return nil, err
	}
	settings.Recompute, settings.Expect = true, gram.Work{Calls: num.CeilDiv(q.y.Rows, batch), Rows: batch}
	training, err := gram.New(ctx, q.kernel, gram.View[float64](q.x), settings)
	if err != nil {
		return nil, err
	}
	defer training.Close()
	crossStorage, columnStorage := dense.New(batch, n), dense.New(n, batch)
	var lost []int
	for lo := 0; lo < len(variance); lo += batch {
		hi := min(len(variance), lo+batch)
		cross, b := reshape(crossStorage, hi-lo, n), reshape(columnStorage, n, hi-lo)
		if err := training.Cross(ctx, gram.ViewOf(cross), gram.View[float64](q.y.Slice(lo, hi))); err != nil {
			if entry, ok := errors.AsType[*gram.EntryError](err); ok {
				entry.Row += lo
			}
			return nil, err
		}
		// Entry (i,j) is at most √prior·sⱼ. A far point's are all negligible beside that.
		least, _ := dense.Extremes(variance[lo:hi], 0)
		p.cpu.Flush(cross, dense.Negligible(math.Sqrt(least)*slices.Min(scale)))
		dense.Transpose(b, cross)
		e, err := explain(b)
		if err != nil {
			return nil, err
		}
		bounds, err := e.bounds(ctx, p, q, q.y.Slice(lo, hi), cross, variance[lo:hi], scale)
		if err != nil {
			return nil, err
		}
		for i := lo; i < hi; i++ {
			variance[i] -= e.explained[i-lo]
			switch bound := bounds[i-lo]; {
			case bound <= varianceError*variance[i]:
			case variance[i] < -bound:
				return nil, fault.New(ErrNotConverged, "the variance at row %d comes out as %.3g: the kernel is indefinite", i+1, variance[i])
			case ridge == 0 && hasRow(q.x, q.y.Row(i)): // observed without noise
				variance[i] = 0
			default:
				lost = append(lost, i)
			}
		}
		p.reporter("variance")(int64(hi), int64(len(variance)))
	}
	if lost != nil {
		return nil, &fault.RowsError{Rows: lost, Reason: "the variance is too small beside k(y,y) for rounding to leave it a sure digit: " +
			"fit with a larger ridge, or on centred and scaled points"}
	}
	return variance, nil
}

// bounds returns a bound on the error of the variance at each row of y, given
// cross = K(Y,X) and the prior variances. A variance is the quadratic form of
// (1, −z) in the Gram matrix of y and X, so entries of a given relative error, the
// level, move it by about level·(k(y,y) + ‖s∘z‖²).
func (e *explanation) bounds(ctx context.Context, p *problem, q *query, y num.View[float64], cross *mat.Dense, prior, scale []float64) ([]float64, error) {
	ridge, bounds := q.ridge, make([]float64, len(prior))
	// The promised level and R·‖z‖² ≤ variance cost nothing, and mostly suffice.
	level, reach := num.PrecisionOf[float64]().Tolerance, num.Square(slices.Max(scale))/ridge
	var unsure []int
	for i := range bounds {
		left := prior[i] - e.explained[i]
		bounds[i] = level*(math.Abs(prior[i])+reach*math.Abs(left)) + num.Square(e.residual[i])/ridge
		if !(bounds[i] <= varianceError*left) {
			unsure = append(unsure, i)
		}
	}
	if unsure == nil {
		return bounds, nil
	}
	sample := unsure[:min(8, len(unsure))]
	computed := dense.Of(dense.ViewOf(cross).Pick(sample))
	exact := mat.DenseCopyOf(computed)
	if err := rounding.Exact(ctx, q.kernel, exact, y.Pick(sample), q.x, p.cpu.Threads); err != nil {
		return nil, err
	}
	computed.Sub(computed, exact)
	if mat.Norm(exact, 2) > 0 {
		level = min(level, rounding.Safety*(mat.Norm(computed, 2)/mat.Norm(exact, 2)+factorError))
	}
	z, err := e.z()
	if err != nil {
		return nil, err
	}
	sizes, lengths := rounding.WeightedNorms(scale, z), columnNorms(z)
	for _, i := range unsure {
		// The solver's error is rᵀ(K + R·I)⁻¹r, which is rᵀ·(the error of z).
		unsolved := e.residual[i] * lengths[i]
		if ridge > 0 {
			unsolved = min(unsolved, num.Square(e.residual[i])/ridge)
		}
		bounds[i] = level*(math.Abs(prior[i])+num.Square(sizes[i])) + unsolved
	}
	return bounds, nil
}

func hasRow(x num.View[float64], row []float64) bool {
	for i := range x.Rows {
		if slices.Equal(x.Row(i), row) {
			return true
		}
	}
	return false
}

func noVariance(ridge float64, obstacle error) error {
	return fault.New(ErrNotConverged, "there is no variance: K + R·I with R = %g %w", ridge, obstacle)
}

// variance takes bᵀz as ‖U⁻ᵀb‖².
func (d *direct) variance(ctx context.Context, q *query) ([]float64, error) {
	factor, obstacle, err := d.factor(ctx, d.wide, d.n, q.ridge)
	if obstacle != nil {
		return nil, noVariance(q.ridge, obstacle)
	}
	if err != nil {
		return nil, err
	}
	return d.posterior(ctx, q, func(b *mat.Dense) (*explanation, error) {
		factor := factor.Beside(leastNorm(b))
		err := factor.Forward(ctx, b)
		none := make([]float64, b.RawMatrix().Cols)
		return &explanation{columnDots(b, b), none, func() (*mat.Dense, error) { return b, factor.Backward(ctx, b) }}, err
	})
}

// variance takes bᵀz as 2bᵀz − zᵀ(K + R·I)z, whose error is quadratic in that of z.
func (it *iterative) variance(ctx context.Context, q *query) ([]float64, error) {
	m, err := it.low.preconditioner(ctx, it.n, q.ridge, nil)
	if err != nil {
		return nil, err
	}
	return it.posterior(ctx, q, func(b *mat.Dense) (*explanation, error) {
		s, err := it.solveWith(ctx, m, b, q.ridge, nil)
		if err != nil {
			return nil, err
		}
		if err := it.verdict(q.ridge, s); err != nil {
			return nil, err
		}
		excess := s.fitted // (K + R·I)z − b
		addScaled(excess, q.ridge, s.x)
		addScaled(excess, -1, b)
		explained := columnDots(s.x, b)
		floats.Sub(explained, columnDots(s.x, excess))
		return &explanation{explained, columnNorms(excess), func() (*mat.Dense, error) { return s.x, nil }}, nil
	})
}

// variance is R·φᵀ(ΦᵀΦ + R·I)⁻¹φ for the features φ of each new point.
func (s *primal) variance(ctx context.Context, q *query) ([]float64, error) {
	ridge := q.ridge
	factor, obstacle, err := s.factorGram(ctx, ridge, nil, 0.01) // nothing refines the variance
	if obstacle != nil {
		return nil, noVariance(ridge, obstacle)
	}
	if err != nil {
		return nil, err
	}
	variance := make([]float64, q.y.Rows)
	err = lowrank.MonomialsOf(q.kernel, q.y, s.cpu.Threads).EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		b := dense.New(s.features, hi-lo)
		dense.Transpose(b, phi)
		err := factor.Forward(ctx, b)
		floats.ScaleTo(variance[lo:hi], ridge, columnDots(b, b))
		return err
	})
	if err != nil {
		return nil, err
	}
	return variance, nil
}
