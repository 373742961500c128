package ridge

import (
	"cmp"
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
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// Predictor is a Model that is ready for many calls, as in a service. It is safe for concurrent use.
// Calls run side by side, but for variances by conjugate gradients, which keep all threads busy and so take turns.
type Predictor[T float32 | float64] struct {
	f       *model.Prepared[T]
	weights *mat.Dense
	mean    []float64
	outputs int
	process *process
}

// Prepare returns a Predictor with its own copy of the model. It packs the training points at the first call
// that needs them, factors K + R·I at the first that asks for a variance, and keeps both until it is closed.
// So means alone cost no factor; to have one before a service opens, ask for one variance.
//
// The factor is that of the Method that s and its Memory choose. If K does not fit, it is the preconditioner
// of conjugate gradients. Ridges, Holdout, Mean, Standardize and Checkpoint are not used.
func (m *Model[T]) Prepare(ctx context.Context, s *Settings) (*Predictor[T], error) {
	if m == nil {
		return nil, model.ErrNotFitted
	}
	s = s.withRidge(m.Ridge)
	s.Checkpoint, s.Progress = "", parallel.Serially(s.Progress)
	if err := s.check(); err != nil {
		return nil, err
	}
	ofMeans := &gram.Settings{Device: s.Device, Threads: s.Threads, Memory: s.Memory, Product: s.Product, Accuracy: s.Accuracy,
		Expect: gram.Work{Calls: 1, Rows: s.Rows}}
	if s.Progress != nil {
		ofMeans.Progress = func(g gram.Progress) { s.Progress(Progress{cmp.Or(g.Stage, "computing"), g.Done, g.Total}) }
	}
	return m.prepare(ctx, ofMeans, s)
}

// prepare is Prepare with checked settings. Those of the variances may be nil if none will be asked for.
func (m *Model[T]) prepare(ctx context.Context, ofMeans *gram.Settings, ofVariances *Settings) (*Predictor[T], error) {
	function, err := m.function()
	if err != nil {
		return nil, err
	}
	f, err := function.Prepare(ctx, ofMeans)
	if err != nil {
		return nil, err
	}
	if m.Classes != nil {
		f.Classes = make([]float64, len(m.Classes))
		copy(f.Classes, m.Mean)
	}
	if m.Weights == nil {
		// The targets were at least as long as R·α.
		f.Typical = columnNorms(m.Coefficients)
		floats.Scale(m.Ridge/math.Sqrt(float64(m.Coefficients.RawMatrix().Rows)), f.Typical)
	}
	p := &Predictor[T]{f: f, mean: slices.Clone(m.Mean), outputs: m.Outputs(), process: newProcess(f.Expansion, m.Ridge, ofVariances)}
	if m.Weights != nil {
		p.weights = mat.DenseCopyOf(m.Weights)
	}
	return p, nil
}

// Predict sets mean to f at the rows of y, with a column for each target or class, and variance to the
// Gaussian process's posterior variance of f there, without the noise R:
//
//	k(y,y) − K(y,X)·(K + R·I)⁻¹·K(X,y).
//
// One of them may be nil, and an empty mean is allocated. The variance is the same for every output.
// For a precomputed model, y is K(new, training), and there is no variance.
//
// Rounding leaves each value of f three digits, of its own or of f's usual size, with the model's Mean
// left out of both: rows that would have fewer in float32 are done in float64. Rows that have fewer even so, or at which
// all of a classifier's scores underflow, are named by an ErrNotConverged. So are those at which rounding could move
// the variance by 5%, though it is taken in float64 for either T; it is NaN there. The other rows are then sound.
// An ErrNotConverged may also leave no variance at all, as when K + R·I is singular, or no mean and no variance. What
// is missing is then NaN. After an error of any other kind, mean and variance hold nothing of use.
func (p *Predictor[T]) Predict(ctx context.Context, mean *mat.Dense, variance []float64, y gram.View[T]) error {
	return p.prepared().Use(ctx, y, func(rows num.View[float64]) error {
		if err := p.checkResults(mean, variance, y); err != nil {
			return err
		}
		var ofMean, ofVariance error
		if mean != nil {
			if ofMean = p.means(ctx, mean, y, rows); !model.HasValues(ofMean) {
				model.Blank(variance)
				return ofMean
			}
		}
		if variance != nil {
			if ofVariance = p.process.variances(ctx, variance, rows); !model.HasValues(ofVariance) {
				model.Blank(variance)
			}
		}
		if ofMean != nil && errors.Is(ofVariance, ErrNotConverged) {
			return errors.Join(ofMean, ofVariance)
		}
		return cmp.Or(ofVariance, ofMean)
	})
}

// Close waits for calls in progress, then frees the points and the factor. Later
// calls are an ErrInput. Closing twice is harmless, as is closing nil.
func (p *Predictor[T]) Close() error {
	return p.prepared().Close(func() {
		p.process.close()
		p.process = nil
	})
}

func (p *Predictor[T]) prepared() *model.Prepared[T] {
	if p == nil {
		return nil
	}
	return p.f
}

func (p *Predictor[T]) checkResults(mean *mat.Dense, variance []float64, y gram.View[T]) error {
	if variance != nil {
		column := num.View[float64]{Rows: 1, Cols: len(variance), Stride: len(variance), Data: variance}
		switch {
		case p.f.Precomputed():
			return errNoPoints
		case len(variance) != y.Rows:
			return fault.Input("variance has %d elements, and Y has %d rows", len(variance), y.Rows)
		case model.Overlaps(column, y), mean != nil && !mean.IsEmpty() && column.Overlaps(dense.ViewOf(mean)):
			return fault.Input("variance shares memory with Y or with mean")
		case mean == nil:
			return nil
		}
	}
	return model.CheckDestination("mean", mean, y, p.outputs)
}

var errNoPoints = fault.Input("a model of a precomputed kernel has no variance, which needs K and k(y,y)")

// means sets dst to f at the points y, which the kernel takes as rows.
func (p *Predictor[T]) means(ctx context.Context, dst *mat.Dense, y gram.View[T], rows num.View[float64]) (failure error) {
	if p.weights != nil {
		failure = p.byWeights(ctx, dst, rows)
	} else {
		failure = p.f.At(ctx, dst, y, rows)
	}
	if !model.HasValues(failure) {
		return failure
	}
	if p.mean != nil { // only now, since a large mean would excuse any error of f
		addToRows(dst, 1, p.mean)
		failure = cmp.Or(model.CheckOutputs(dst), failure)
	}
	if failure != nil || p.f.Classes == nil {
		return failure
	}
	return checkScores(dst, p.mean)
}

// byWeights sets dst = Φ(y)·Weights.
func (p *Predictor[T]) byWeights(ctx context.Context, dst *mat.Dense, y num.View[float64]) error {
	cpu, weights := model.CPU(&p.f.Settings), p.weights.RawMatrix().Rows
	rounding.ReportForm(ctx, gram.Form{Product: gram.LowRank, Rank: weights})
	if dst.IsEmpty() {
		dst.ReuseAs(y.Rows, p.outputs)
	}
	if dryrun.Active(ctx) {
		return forecastFeatures(ctx, cpu, float64(y.Rows), weights, p.outputs)
	}
	err := eachFeatures(ctx, p.f.Kernel, y, cpu.Threads, func(phi *mat.Dense, lo, hi int) error {
		if features := phi.RawMatrix().Cols; features != weights {
			return fault.Input("the model is damaged: it has %d weights for %d features", weights, features)
		}
		cpu.Gemm(dense.Rows(dst, lo, hi), 1, phi, p.weights, 0)
		return nil
	})
	return cmp.Or(err, model.CheckOutputs(dst))
}

// eachFeatures is Monomials.EachBlock at the new points y. If the features of one overflow, a *fault.RowsError names it.
func eachFeatures(ctx context.Context, k kernel.Kernel, y num.View[float64], threads int, do func(phi *mat.Dense, lo, hi int) error) error {
	features, next, refused := lowrank.MonomialsOf(k, y, threads), 0, false
	err := features.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		err := do(phi, lo, hi)
		next, refused = hi, err != nil
		return err
	})
	if refused || !errors.Is(err, ErrInput) {
		return err
	}
	if _, ofKernel := features.Count(ctx); ofKernel != nil { // no row is to blame
		return err
	}
	for i := next; i < min(y.Rows, next+sweep.BatchRows); i++ {
		alone := lowrank.MonomialsOf(k, y.Slice(i, i+1), 1).EachBlock(ctx, func(*mat.Dense, int, int) error { return nil })
		if errors.Is(alone, ErrInput) {
			return &fault.RowsError{Rows: []int{i}, Kind: ErrInput, Reason: "the kernel's features overflow: scale the points down, or normalize them"}
		}
	}
	return err
}
