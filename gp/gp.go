// Package gp learns a Gaussian process from data. The targets are taken to be
//
//	y = mean + f(x) + noise,
//
// where f has the covariance k and the noise is independent and normal. [Fit] finds the parameters of k, and the
// variance of the noise, under which the targets are most likely. Its result is a [ridge.Model], which
// predicts at new points with a variance. Everything is in the data's own units.
package gp

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// The kinds of error, for use with errors.Is.
var (
	ErrInput  = fault.ErrInput
	ErrMemory = fault.ErrMemory
	ErrDevice = fault.ErrDevice
	// ErrNotConverged says that the search or the fit of all rows has failed.
	// It comes with the Result that was reached, if there is one.
	ErrNotConverged = fault.ErrNotConverged
)

// Result is a learned process.
type Result[T float32 | float64] struct {
	// Model is fitted to all rows. Its Kernel is the learned one, its Ridge is the variance
	// of the noise, and its Mean is that of the targets.
	Model *ridge.Model[T]
	// Rows has the indices of the rows that the parameters were learned from, in order.
	Rows []int
	// LogMarginalLikelihood is log p(y − mean) on those rows. It includes any copies among them, which the search counts once.
	LogMarginalLikelihood float64
	// LeftOut predicts the target of each of those rows from the others among them, but for its own copies.
	LeftOut []Prediction
	// Evaluations counts those of the likelihood.
	Evaluations int
	// Converged says that the search ended where no parameter can raise the likelihood
	// within its bounds, and that the fit of all rows has converged. There may be a higher maximum elsewhere.
	Converged bool
	// OnBound names the parameters that ended on a bound, such as noise, or lengthscale[3] for that of the third column.
	OnBound []string
	// Form, Device and Notes are as in a ridge.Result. The notes also explain OnBound and Rows.
	Form   gram.Form
	Device string
	Notes  []string
}

// A Prediction is the normal distribution of a target. Its Variance includes the noise.
type Prediction struct{ Mean, Variance float64 }

// Covers reports whether y lies in the interval about the mean that has the given probability.
func (p Prediction) Covers(y, probability float64) bool {
	return math.Erf(math.Abs(y-p.Mean)/math.Sqrt(2*p.Variance)) <= probability
}

// Fit learns the noise and the parameters of k from the targets y at the rows of x, and fits all rows with them.
//
// The parameters are k's variance, lengthscale, gamma and alpha, where it has them. A formula or a Go function is
// multiplied by a learned variance. The search starts from k's values, but for those that are the
// defaults of its name. The zero Kernel stands for Matérn 5/2 with Settings.ARD.
//
// The search is exact and in float64, on the CPU, and takes n³ operations a step. So it takes a
// random subset of the rows if there are more than Settings.Rows. T is the precision of K's entries in the fit of all rows,
// unless the noise is too small for float32: that fit is then in float64, with a note.
func Fit[T float32 | float64](ctx context.Context, k kernel.Kernel, x gram.View[T], y []float64, s *Settings) (*Result[T], error) {
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	points, err := dense.CheckedFinite(num.View[T](x), "X", cmp.Or(s, &Settings{}).Threads)
	if err != nil {
		return nil, err
	}
	if len(y) != points.Rows {
		return nil, fault.Input("there are %d targets for %d points", len(y), points.Rows)
	}
	if i := num.FirstNotFinite(y); i >= 0 {
		return nil, fault.Input("the target of row %d is %g, and must be finite", i+1, y[i])
	}
	p, err := newPlan(ctx, k, points.Cols, s)
	if err != nil {
		return nil, err
	}
	count, err := p.countRows(points.Rows, points.Cols)
	if err != nil {
		return nil, err
	}
	rows := drawRows(points, count, p.Seed)
	firsts := rows
	if p.learnsNoise {
		firsts = originals(points, y, rows)
	}
	distinct := slices.Compact(slices.Sorted(slices.Values(firsts)))
	space, err := spaceOn(p, points, y, distinct)
	if err != nil {
		return nil, err
	}
	if dryrun.Active(ctx) {
		return nil, forecast(ctx, space, points, y)
	}
	found, err := space.learn(ctx)
	if err != nil {
		return nil, err
	}
	k, noise, err := found.kernelAt(found.best)
	if err != nil {
		return nil, err
	}
	result := &Result[T]{Rows: rows, LogMarginalLikelihood: found.logLikelihood(), Evaluations: found.evaluations}
	if p.learnsNoise && found.failure == nil {
		if err := checkCopies(ctx, found, k, noise, points, y); err != nil {
			return nil, err
		}
	}
	if len(distinct) < len(rows) {
		all, err := withFixed(ctx, p, k, noise, points, y, rows)
		if err != nil {
			return nil, cmp.Or(found.failure, err)
		}
		result.LogMarginalLikelihood = all.logLikelihood()
	}
	for i, row := range rows {
		at, _ := slices.BinarySearch(distinct, firsts[i])
		left, unit := found.best.leftOut[at], space.data.unit
		result.LeftOut = append(result.LeftOut, Prediction{y[row] + left.Mean*unit, left.Variance * unit * unit})
	}
	result.OnBound, result.Notes = found.explain(len(rows))

	fit, err := fitAll(ctx, p, k, noise, found.best.ratio, points, y)
	if err != nil {
		err = fmt.Errorf("fitting all rows with the learned parameters: %w", err)
	}
	failure := cmp.Or(found.failure, err)
	if fit == nil {
		return nil, failure
	}
	result.Model, result.Form, result.Device, result.Notes = fit.Model, fit.Form, fit.Device, append(result.Notes, fit.Notes...)
	result.Converged, fit.Model.Converged, fit.Model.GaussianProcess = failure == nil, failure == nil, true
	return result, failure
}

// spaceOn returns the space of a search on those rows.
func spaceOn[T num.Float](p *plan, x num.View[T], y []float64, rows []int) (*space, error) {
	d, err := newData(p, x, y, rows)
	if err != nil {
		return nil, err
	}
	return newSpace(p, d)
}

// withFixed evaluates the likelihood of those rows, by a search in which all is fixed.
func withFixed[T num.Float](ctx context.Context, p *plan, k kernel.Kernel, noise float64, x num.View[T], y []float64, rows []int) (*outcome, error) {
	fixed, err := newPlan(ctx, k, x.Cols, &Settings{Noise: noise, Fix: []string{"all"}, Device: p.Device, Threads: p.Threads})
	if err != nil {
		return nil, err
	}
	space, err := spaceOn(fixed, x, y, rows)
	if err != nil {
		return nil, err
	}
	return space.learn(ctx)
}
