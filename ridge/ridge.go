// Package ridge fits kernel ridge regression, which is also the posterior mean
// of a Gaussian process:
//
//	(K + R·I)·α = Y,   f(x) = Σ αᵢ·k(xᵢ, x).
//
// The ridge R is not multiplied by N, there is no intercept unless Settings.Mean asks
// for the mean of Y, and nothing else is ever added to the diagonal. Y may have many columns.
//
// [Fit] makes a model from points, and [Model.Prepare] makes it ready for many calls.
// [Solve] solves the same system for any gram.Operator.
package ridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// The kinds of error, for use with errors.Is.
var (
	ErrInput  = fault.ErrInput
	ErrMemory = fault.ErrMemory
	ErrDevice = fault.ErrDevice
	// ErrNotConverged covers singular and indefinite systems too. It comes
	// with the Result that was reached.
	ErrNotConverged = fault.ErrNotConverged
)

// Result is a fitted model and how well its system was solved.
type Result[T float32 | float64] struct {
	Model  *Model[T]
	Method Method // never Auto
	Form   gram.Form
	// Iterations counts this call's steps of conjugate gradients, or of
	// refinement after a primal solve, those of the Trials included.
	Iterations int
	// Residual is the largest ‖y − (K + R·I)α‖/‖y‖ of a column, recomputed from
	// α, with what the rounding of K's entries, and a low-rank product's error, may add to it.
	// After a primal solve that found no singularity it is that of the
	// normal equations, in the norm that bounds the error of the fitted values,
	// over ‖y‖.
	Residual  float64
	Converged bool
	// RKHSNorm is √(αᵀKα), with the columns' squares summed. It is NaN if an
	// indefinite kernel makes that sum negative, and, with a note, if rounding
	// leaves it fewer than three digits.
	RKHSNorm float64
	// LogMarginalLikelihood is log p(Y) for a Gaussian process with covariance
	// k and noise of variance R, summed over the columns, of Y less the model's Mean. It is NaN after
	// conjugate gradients on the direct product, after a failure and, with a note, if rounding could move
	// it by 1e-4 of its size or of the number of targets, whichever is more.
	LogMarginalLikelihood float64
	// Trials has the score of each ridge on the held-out rows, if there were any.
	Trials []Trial
	// Device names what evaluated the kernel, and Notes holds remarks for the
	// user, such as that K is numerically the identity, or that the best ridge is at an end of the list.
	Device string
	Notes  []string
}

// Trial is how one ridge, fitted to the other rows, did on the held-out ones.
type Trial struct {
	Ridge     float64
	RMSE      float64 // over all columns
	Accuracy  float64 // the share of right labels; NaN without labels
	Residual  float64
	Converged bool
}

// Fit fits y at the rows of x, of which the model keeps a copy. T is the
// precision of K's entries. The solution is always in float64, though Cholesky may refine it from a
// float32 factor. With kernel.Precomputed, x is K itself, as for FitPrecomputed.
func Fit[T float32 | float64](ctx context.Context, k kernel.Kernel, x gram.View[T], y Targets, s *Settings) (*Result[T], error) {
	points, err := model.CheckInput(k, x, cmp.Or(s, &Settings{}).Threads)
	if err != nil {
		return nil, err
	}
	p, err := newProblem(ctx, points.Rows, s)
	if err != nil {
		return nil, err
	}
	if err := p.setTargets(y); err != nil {
		return nil, err
	}
	if !k.IsPrecomputed() {
		p.preferProducts()
	}
	var center, scale []float64
	if p.Standardize {
		if points, center, scale, err = standardize(k, points, p.Threads); err != nil {
			return nil, err
		}
	}
	result, failure := fit(ctx, p, k, points)
	if result == nil {
		return nil, failure
	}
	result.Model.Kernel, result.Model.Points = model.Training(k, points, p.Threads)
	result.Model.Center, result.Model.Scale, result.Model.Targets = center, scale, slices.Clone(y.Names)
	return result, failure
}

// FitPrecomputed is Fit for a given K, which it does not change. Its model
// predicts from K(new, training) in place of points. If K's numbers show that they
// were rounded, as to float32, the ridge must be large enough to bear that.
func FitPrecomputed(ctx context.Context, k *mat.SymDense, y Targets, s *Settings) (*Result[float64], error) {
	return Fit(ctx, kernel.Kernel(form.PrecomputedUpper), gram.View[float64](dense.ViewOfUpper(k)), y, s)
}

// fit is fitBy, again without a low-rank product if that was not asked for and has fallen
// short of what the direct one may do.
func fit[T num.Float](ctx context.Context, p *problem, k kernel.Kernel, x num.View[T]) (*Result[T], error) {
	defer p.close()
	result, failure := fitBy(ctx, p, k, x)
	if result == nil || p.openDirect == nil {
		return result, failure
	}
	unsolved := failure != nil || slices.ContainsFunc(result.Trials, func(t Trial) bool { return !t.Converged })
	lacks := unsolved || math.IsNaN(result.RKHSNorm) || math.IsNaN(result.LogMarginalLikelihood)
	if p.instead == Cholesky && lacks || unsolved && !p.limited {
		p.close()
		p.Method, p.Product = p.instead, gram.Direct
		return fitBy(ctx, p, k, x)
	}
	return result, failure
}

// fitBy scores each ridge on the held-out rows, if there are any, and solves with the best on all rows.
func fitBy[T num.Float](ctx context.Context, p *problem, k kernel.Kernel, x num.View[T]) (*Result[T], error) {
	solver, err := openSolver(ctx, p, k, x, p.y.RawMatrix().Cols, p.factorisations())
	if err != nil {
		return nil, err
	}

	result := &Result[T]{Method: p.Method, Form: p.form}
	ridge := p.Ridges[0]
	if p.held != nil {
		for _, ridge := range p.Ridges {
			trial, err := p.solveBy(ctx, solver, ridge, p.held)
			if err != nil {
				return nil, err
			}
			result.Iterations += trial.iterations
			result.Trials = append(result.Trials, p.score(ridge, trial))
		}
		ridge = slices.MinFunc(result.Trials, betterFirst).Ridge
	}
	best, err := p.solveBy(ctx, solver, ridge, nil)
	if err != nil {
		return nil, err
	}
	if result.Device, result.Notes, err = gram.Describe(ctx, p.k); err != nil {
		return nil, err
	}
	failure := p.verdict(ridge, best)
	if note := atEndOfList(result.Trials); note != "" && failure == nil {
		result.Notes = append(result.Notes, note)
	}
	result.Iterations += best.iterations
	result.Residual, result.Converged = best.residual, failure == nil
	if err := figures(ctx, p, result, best, ridge); err != nil {
		return nil, err
	}
	result.Model = &Model[T]{Ridge: ridge, Mean: p.mean, Classes: p.classes, Converged: failure == nil}
	if p.Method == Primal {
		result.Model.Weights = best.x
	} else {
		result.Model.Coefficients = best.x
	}
	return result, failure
}

// betterFirst orders trials: solved ones, then by accuracy, then by RMSE.
func betterFirst(a, b Trial) int {
	switch {
	case a.Converged && !b.Converged:
		return -1
	case b.Converged && !a.Converged:
		return 1
	case !a.Converged:
		return cmp.Compare(b.Ridge, a.Ridge)
	}
	return cmp.Or(cmp.Compare(b.Accuracy, a.Accuracy), cmp.Compare(a.RMSE, b.RMSE))
}

// atEndOfList returns a note if the best trial has the least or the greatest ridge, so that a better one
// may lie beyond. Nothing is below a ridge of 0, or better than every label right.
func atEndOfList(trials []Trial) string {
	if len(trials) == 0 {
		return ""
	}
	best := slices.MinFunc(trials, betterFirst)
	var smaller, larger, tied bool
	for _, t := range trials {
		smaller, larger = smaller || t.Ridge < best.Ridge, larger || t.Ridge > best.Ridge
		tied = tied || t.Ridge != best.Ridge && betterFirst(t, best) == 0
	}
	switch {
	case smaller == larger, tied, best.Ridge == 0, best.Accuracy == 1, !best.Converged:
		return ""
	case larger:
		return fmt.Sprintf("the best ridge, %g, is the smallest of those tried; a smaller one may do better", best.Ridge)
	}
	return fmt.Sprintf("the best ridge, %g, is the largest of those tried; a larger one may do better", best.Ridge)
}
