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

	"gonum.org/v1/gonum/mat"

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
	// LogMarginalLikelihood is log p(y − mean) on those rows.
	LogMarginalLikelihood float64
	// LeftOut predicts the target of each of those rows from the others among them.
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
// random subset of the rows if there are more than Settings.Rows. T is the precision of K's entries in the fit of all rows.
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
	rows, err := p.chooseRows(points.Rows, points.Cols)
	if err != nil {
		return nil, err
	}
	fitAll := func(k kernel.Kernel, noise float64) (*ridge.Result[T], error) {
		return ridge.Fit(ctx, k, x, ridge.Targets{Values: mat.NewDense(len(y), 1, y)}, p.forFit(noise))
	}
	spaceOn := func(rows []int) (*space, error) {
		d, err := newData(p, points, y, rows)
		if err != nil {
			return nil, err
		}
		return newSpace(p, d)
	}
	if dryrun.Active(ctx) {
		return nil, forecast(rows, spaceOn, fitAll)
	}
	found, err := learn(ctx, rows, spaceOn)
	if err != nil {
		return nil, err
	}
	k, noise, err := found.kernelAt(found.best)
	if err != nil {
		return nil, err
	}
	fit, err := fitAll(k, noise)
	if err != nil {
		err = fmt.Errorf("fitting all rows with the learned parameters: %w", err)
	}
	if fit == nil {
		return nil, cmp.Or(found.failure, err)
	}
	failure, d := cmp.Or(found.failure, err), found.data
	fit.Model.GaussianProcess, fit.Model.Converged = true, failure == nil
	result := &Result[T]{
		Model: fit.Model, Rows: d.rows, LogMarginalLikelihood: found.best.value - float64(len(d.rows))*math.Log(d.unit),
		LeftOut: found.best.leftOut, Evaluations: found.evaluations, Converged: failure == nil, Form: fit.Form, Device: fit.Device,
	}
	for i, row := range d.rows {
		left := &result.LeftOut[i]
		left.Mean, left.Variance = y[row]+left.Mean*d.unit, left.Variance*d.unit*d.unit
	}
	result.OnBound, result.Notes = found.explain()
	result.Notes = append(result.Notes, fit.Notes...)
	return result, failure
}
