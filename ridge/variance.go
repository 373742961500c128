package ridge

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
)

// Variance returns the Gaussian process's posterior variance of f at the rows
// of y, without the noise R:
//
//	k(y,y) − K(y,X)·(K + R·I)⁻¹·K(X,y).
//
// It is the same for every output. A model holds no factor, so each call solves
// anew, by the method that s and its Memory choose; Ridges, Holdout and
// Checkpoint are not used. A precomputed model has no variance.
func (m *Model[T]) Variance(ctx context.Context, y gram.View[T], s *Settings) ([]float64, error) {
	rows, err := m.prepare(y)
	if err != nil {
		return nil, err
	}
	if m.precomputed() {
		return nil, fault.Input("a model of a precomputed kernel has no variance, which needs K and k(y,y)")
	}
	var settings Settings
	if s != nil {
		settings = *s
	}
	settings.Ridges, settings.Holdout, settings.Checkpoint = []float64{m.Ridge}, 0, ""
	training, err := model.CheckPoints(backend.View[T](m.Points))
	if err != nil {
		return nil, err
	}
	k := &points[T]{kernel: m.Kernel, x: training}
	p, err := newProblem(k, &settings)
	if err != nil {
		return nil, err
	}
	defer k.close()
	// Wide batches are faster, but must not take much of the memory.
	batch := max(1, min(y.Rows, 384, int(p.Memory/(8*64*int64(k.size())))))
	solver, _, err := p.newSolver(ctx, batch)
	if err != nil {
		return nil, err
	}
	at := &points[T]{kernel: m.Kernel, x: rows}
	switch solver := solver.(type) {
	case *primal:
		return solver.variance(ctx, at, m.Ridge)
	case *direct:
		explain, err := solver.explainer(ctx, m.Ridge)
		if err != nil {
			return nil, err
		}
		return posterior(ctx, p, k, at, batch, explain)
	default:
		explain, err := solver.(*iterative).explainer(ctx, m.Ridge)
		if err != nil {
			return nil, err
		}
		return posterior(ctx, p, k, at, batch, explain)
	}
}

// An explainer returns bᵀ(K + R·I)⁻¹b for each column b of a matrix that it may
// overwrite.
type explainer func(b *mat.Dense) ([]float64, error)

// posterior returns the prior variance at the new points, less what the
// training points explain.
func posterior[T float32 | float64](ctx context.Context, p *problem, k, at *points[T], batch int, explain explainer) ([]float64, error) {
	if err := at.open(ctx, p.gramSettings(p.Memory)); err != nil {
		return nil, err
	}
	variance, err := at.diagonal(ctx)
	at.close()
	if err != nil {
		return nil, err
	}
	n := k.size()
	crossStorage, columnStorage := newDense(batch, n), newDense(n, batch)
	for lo := 0; lo < len(variance); lo += batch {
		hi := min(len(variance), lo+batch)
		cross, b := reshape(crossStorage, hi-lo, n), reshape(columnStorage, n, hi-lo)
		if err := k.cross(ctx, cross, at.x, lo, hi); err != nil {
			return nil, err
		}
		transpose(b, cross)
		explained, err := explain(b)
		if err != nil {
			return nil, err
		}
		for i, prior := range variance[lo:hi] {
			left := prior - explained[i]
			if !(left >= -p.accept*math.Abs(prior)) {
				return nil, fault.New(ErrNotConverged, "the variance at row %d comes out as %.3g: the kernel is indefinite, or the ridge too small for this precision", lo+i+1, left)
			}
			variance[lo+i] = max(0, left)
		}
		p.reporter("variance")(int64(hi), int64(len(variance)))
	}
	return variance, nil
}

func noVariance(ridge float64, obstacle error) error {
	return fault.New(ErrNotConverged, "there is no variance: K + R·I with R = %g %w", ridge, obstacle)
}

// explainer gives ‖U⁻ᵀb‖².
func (d *direct) explainer(ctx context.Context, ridge float64) (explainer, error) {
	factor, obstacle, err := d.factor(ctx, d.matrix, d.k.size(), ridge)
	if obstacle != nil {
		return nil, noVariance(ridge, obstacle)
	}
	return func(b *mat.Dense) ([]float64, error) {
		err := factor.Forward(ctx, b)
		return columnDots(b, b), err
	}, err
}

// explainer gives 2bᵀz − zᵀ(K + R·I)z, whose error is quadratic in that of z.
func (it *iterative) explainer(ctx context.Context, ridge float64) (explainer, error) {
	m, err := it.low.preconditioner(ctx, ridge, nil)
	return func(b *mat.Dense) ([]float64, error) {
		s, err := it.solveWith(ctx, m, b, ridge, nil)
		if err != nil {
			return nil, err
		}
		if err := it.verdict(ridge, s); err != nil {
			return nil, err
		}
		addScaled(s.fitted, ridge, s.x)
		addScaled(s.fitted, -2, b)
		explained := columnDots(s.x, s.fitted)
		floats.Scale(-1, explained)
		return explained, nil
	}, err
}

// variance is R·φᵀ(ΦᵀΦ + R·I)⁻¹φ for the features φ of each new point.
func (s *primal) variance(ctx context.Context, at source, ridge float64) ([]float64, error) {
	factor, obstacle, err := s.factorGram(ctx, ridge, nil, 0.01) // nothing refines the variance
	if obstacle != nil {
		return nil, noVariance(ridge, obstacle)
	}
	if err != nil {
		return nil, err
	}
	variance := make([]float64, at.size())
	err = eachBlock(ctx, at, s.Threads, func(phi *mat.Dense, lo, hi int) error {
		b := newDense(s.features, hi-lo)
		transpose(b, phi)
		err := factor.Forward(ctx, b)
		floats.ScaleTo(variance[lo:hi], ridge, columnDots(b, b))
		return err
	})
	if err != nil {
		return nil, err
	}
	return variance, nil
}
