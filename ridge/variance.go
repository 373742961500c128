package ridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
)

// priors sets dst to k(y,y) at each new point.
func (q *process) priors(ctx context.Context, dst []float64, y num.View[float64], threads int) error {
	def, err := form.Kernel(q.kernel).Def()
	if err != nil {
		return err
	}
	const band = 256
	return parallel.For(ctx, threads, num.CeilDiv(y.Rows, band), func(_, task int) (err error) {
		diagonal := def.Diagonal()
		for i := task * band; i < min(y.Rows, (task+1)*band); i++ {
			if dst[i], err = diagonal(y.Row(i)); err != nil {
				return &fault.RowsError{Rows: []int{i}, Kind: ErrInput, Reason: "there is no variance, since between the point and itself the kernel " + err.Error()}
			}
		}
		return nil
	})
}

// An explainer takes columns b, which it may overwrite.
type explainer func(ctx context.Context, b *mat.Dense) (*explanation, error)

// explanation holds, for each b, what z = (K + R·I)⁻¹b explains of the prior variance.
type explanation struct {
	explained []float64 // bᵀz
	residual  []float64 // ‖b − (K + R·I)z‖, if the solver leaves one
	z         func() (*mat.Dense, error)
}

// varianceError is the share of a variance that rounding may take.
const varianceError = 0.05

// posterior sets variance to the prior one at the new points y, less what the
// training points explain. scale is that of K + R·I.
func (p *problem) posterior(ctx context.Context, q *process, variance []float64, y num.View[float64], scale []float64, explain explainer) error {
	n, ridge, batch := p.n, q.ridge, min(p.batch(), y.Rows)
	if err := q.priors(ctx, variance, y, p.cpu.Threads); err != nil {
		return err
	}
	training, err := q.training.Get(ctx, func() (*gram.Matrix[float64], error) {
		settings := p.gramSettings()
		settings.Recompute, settings.Expect = true, gram.Work{Calls: cmp.Or(num.CeilDiv(p.Rows, batch), 1), Rows: batch}
		return gram.New(ctx, q.kernel, gram.View[float64](q.x), settings)
	})
	if err != nil {
		return err
	}
	crossStorage, columnStorage := dense.New(batch, n), dense.New(n, batch)
	var lost []int
	for lo := 0; lo < len(variance); lo += batch {
		hi := min(len(variance), lo+batch)
		cross, b := reshape(crossStorage, hi-lo, n), reshape(columnStorage, n, hi-lo)
		if err := training.Cross(ctx, gram.ViewOf(cross), gram.View[float64](y.Slice(lo, hi))); err != nil {
			if entry, ok := errors.AsType[*gram.EntryError](err); ok {
				entry.Row += lo
			}
			return err
		}
		// Entry (i,j) is at most √prior·sⱼ. A far point's are all negligible beside that.
		least, _ := dense.Extremes(variance[lo:hi], 0)
		p.cpu.Flush(cross, dense.Negligible(math.Sqrt(least)*slices.Min(scale)))
		dense.Transpose(b, cross)
		e, err := explain(ctx, b)
		if err != nil {
			return err
		}
		bounds, err := e.bounds(ctx, p, q, y.Slice(lo, hi), cross, variance[lo:hi], scale)
		if err != nil {
			return err
		}
		for i := lo; i < hi; i++ {
			variance[i] -= e.explained[i-lo]
			switch bound := bounds[i-lo]; {
			case bound <= varianceError*variance[i]:
			case variance[i] < -bound:
				return &fault.RowsError{Rows: []int{i}, Kind: ErrNotConverged, Reason: fmt.Sprintf("the variance comes out as %.3g: the kernel is indefinite", variance[i])}
			case ridge == 0 && hasRow(q.x, y.Row(i)): // observed without noise
				variance[i] = 0
			default:
				lost, variance[i] = append(lost, i), math.NaN()
			}
		}
		p.reporter("variance")(int64(hi), int64(len(variance)))
	}
	if lost != nil {
		return &fault.RowsError{Rows: lost, Reason: "the variance is too small beside k(y,y) for rounding to leave it a sure digit: " +
			"fit with a larger ridge, or on centred and scaled points"}
	}
	return nil
}

// bounds returns a bound on the error of the variance at each row of y, given
// cross = K(Y,X) and the prior variances. A variance is the quadratic form of
// (1, −z) in the Gram matrix of y and X, so entries of a given relative error, the
// level, move it by about level·(k(y,y) + ‖s∘z‖²).
func (e *explanation) bounds(ctx context.Context, p *problem, q *process, y num.View[float64], cross *mat.Dense, prior, scale []float64) ([]float64, error) {
	ridge, bounds := q.ridge, make([]float64, len(prior))
	level, reach := num.PrecisionOf[float64]().Tolerance, num.Square(slices.Max(scale))/ridge
	var unsure []int
	for i := range bounds {
		left := prior[i] - e.explained[i]
		bounds[i] = plainBound(prior[i], left, reach) + num.Square(e.residual[i])/ridge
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

// plainBound bounds the rounding error of the variance that is left of a prior one, where reach is the largest s² over R.
// It takes the promised level and R·‖z‖² ≤ variance, which cost nothing and mostly suffice.
func plainBound(prior, left, reach float64) float64 {
	return num.PrecisionOf[float64]().Tolerance * (math.Abs(prior) + reach*math.Abs(left))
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

// variances takes bᵀz as ‖U⁻ᵀb‖².
func (d *direct) variances(ctx context.Context, q *process) (varianceFunc, error) {
	factor, obstacle, err := d.factor(ctx, d.wide, d.n, q.ridge)
	if obstacle != nil {
		return nil, noVariance(q.ridge, obstacle)
	}
	if err != nil {
		return nil, err
	}
	d.close() // K's own operator has done its work
	scale := scales(d.diagonal, q.ridge)
	one, err := q.oneByOne(factor, scale)
	explain := func(ctx context.Context, b *mat.Dense) (*explanation, error) {
		factor := factor.Beside(leastNorm(b))
		err := factor.Forward(ctx, b)
		none := make([]float64, b.RawMatrix().Cols)
		return &explanation{columnDots(b, b), none, func() (*mat.Dense, error) { return b, factor.Backward(ctx, b) }}, err
	}
	return func(ctx context.Context, dst []float64, y num.View[float64]) error {
		const largest = 8192 // order, whose factor one thread reads in some hundredths of a second
		if y.Rows == 1 && d.n <= largest && one(ctx, &dst[0], y.Row(0)) {
			return nil
		}
		return d.posterior(ctx, q, dst, y, scale, explain)
	}, err
}

// oneByOne returns a short way to the variance at a single point, for a factor of K + R·I with that scale. It reports
// false, and leaves the verdict to posterior, if the work is not short, or fails, or the plainBound does not suffice.
func (q *process) oneByOne(factor *dense.Cholesky[float64], scale []float64) (func(ctx context.Context, dst *float64, y []float64) bool, error) {
	def, err := form.Kernel(q.kernel).Def()
	least, reach := slices.Min(scale), num.Square(slices.Max(scale))/q.ridge
	idle := sync.Pool{New: func() any { return new(make([]float64, q.x.Rows)) }}
	return func(ctx context.Context, dst *float64, y []float64) bool {
		buffer := idle.Get().(*[]float64)
		defer idle.Put(buffer)
		b, prior, err := *buffer, def.Variance, error(nil)
		if !def.Radial() {
			prior, err = form.Entry(def, y, y)
		}
		if err != nil || !q.row(ctx, b, y) {
			return false
		}
		dense.ForwardVector(factor, b, math.Sqrt(math.Abs(prior))*least)
		*dst = prior - floats.Dot(b, b)
		return plainBound(prior, *dst, reach) <= varianceError**dst
	}, err
}

// variances takes bᵀz as 2bᵀz − zᵀ(K + R·I)z, whose error is quadratic in that of z.
func (it *iterative) variances(ctx context.Context, q *process) (varianceFunc, error) {
	m, err := it.low.preconditioner(ctx, it.n, q.ridge, nil)
	if err != nil {
		return nil, err
	}
	explain := func(ctx context.Context, b *mat.Dense) (*explanation, error) {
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
	}
	var solving parallel.Mutex // since a solve changes the solver, and takes the memory that it has counted
	scale := scales(it.diagonal, q.ridge)
	return func(ctx context.Context, dst []float64, y num.View[float64]) error {
		if err := solving.Lock(ctx); err != nil {
			return err
		}
		defer solving.Unlock()
		var solved, shown int // rows
		return it.posterior(ctx, q, dst, y, scale, func(ctx context.Context, b *mat.Dense) (*explanation, error) {
			before, rows := solved, b.RawMatrix().Cols
			solved += rows
			it.ofSolve = func(share float64) {
				shown = max(shown, before+int(share*float64(rows)))
				it.reporter("variance, by conjugate gradients")(int64(shown), int64(len(dst)))
			}
			return explain(ctx, b)
		})
	}, nil
}

// variances are R·φᵀ(ΦᵀΦ + R·I)⁻¹φ for the features φ of each new point.
func (s *primal) variances(ctx context.Context, q *process) (varianceFunc, error) {
	factor, obstacle, err := s.factorGram(ctx, q.ridge, nil, 0.01) // nothing refines the variance
	if obstacle != nil {
		return nil, noVariance(q.ridge, obstacle)
	}
	return func(ctx context.Context, dst []float64, y num.View[float64]) error {
		return eachFeatures(ctx, q.kernel, y, s.cpu.Threads, func(phi *mat.Dense, lo, hi int) error {
			b := dense.New(s.features, hi-lo)
			dense.Transpose(b, phi)
			if err := factor.Forward(ctx, b); err != nil {
				return err
			}
			if i := num.FirstNotFinite(floats.ScaleTo(dst[lo:hi], q.ridge, columnDots(b, b))); i >= 0 {
				return &fault.RowsError{Rows: []int{lo + i}, Kind: ErrInput, Reason: "the variance is too large for float64"}
			}
			return nil
		})
	}, err
}
