package gp

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// This file fits all rows, once the parameters are known.

// fitAll returns the model of that kernel and noise. The ratio is the noise over the mean of k(x, x).
//
// A caller who chose float32 could not know how small the noise would be, so float64 takes over if that does not serve.
func fitAll[T num.Float](ctx context.Context, p *plan, k kernel.Kernel, noise, ratio float64, x num.View[T], y []float64) (*ridge.Result[T], error) {
	targets, roundoff := ridge.Targets{Values: mat.NewDense(len(y), 1, y)}, num.PrecisionOf[T]().Roundoff
	settings, wideSettings := p.forFit(noise), p.forFit(noise)
	wideSettings.Tolerance = cmp.Or(wideSettings.Tolerance, reachableTolerance(noise, ratio, y))
	isWide := roundoff == num.PrecisionOf[float64]().Roundoff
	if isWide {
		settings = wideSettings
	}
	// Random errors of size u in the entries move K's eigenvalues by up to about 2u·√n. It is no use to try unless the noise is well above that.
	if isWide || ratio > 16*roundoff*math.Sqrt(float64(x.Rows)) {
		fit, err := ridge.Fit(ctx, k, gram.View[T](x), targets, settings)
		if isWide || !errors.Is(err, ErrNotConverged) {
			return fit, err
		}
	}
	wide, err := ridge.Fit(ctx, k, gram.View[float64](num.Convert[float64](x)), targets, wideSettings)
	if wide == nil {
		return nil, err
	}
	m := wide.Model
	return &ridge.Result[T]{
		Model: &ridge.Model[T]{
			Kernel: m.Kernel, Points: gram.View[T](num.Convert[T](num.View[float64](m.Points))),
			Coefficients: m.Coefficients, Weights: m.Weights, Mean: m.Mean, Ridge: m.Ridge,
		},
		Form: wide.Form, Device: wide.Device, Notes: slices.Insert(wide.Notes, 0, "the noise is too small for f32, so the model is fitted in f64"),
	}, err
}

// reachableTolerance returns the residual to ask of a fit in float64, or 0 for the default.
//
// A trend or a product of columns can take the ratio to its bound. α is then about the noise's deviation over R, and rounding leaves a residual
// of some u·√n/ratio such deviations, which can be above the default. That is harmless while it is small beside the noise: a solution
// with the residual r is the exact one for the targets y − r.
func reachableTolerance(noise, ratio float64, y []float64) float64 {
	const usual, margin, mostOfNoise = 1e-6, 100, 1e-3 // trials took up to a fifth of the margin
	centred := slices.Clone(y)
	floats.AddConst(-meanOf(y), centred)
	deviations := min(mostOfNoise, margin*num.Roundoff64*math.Sqrt(float64(len(y)))/ratio)
	if tolerance := deviations * min(1, math.Sqrt(noise)/rootMeanSquare(centred)); tolerance > usual {
		return tolerance
	}
	return 0
}

// forecast stands in for a search and its fit in a dry run.
func forecast[T num.Float](ctx context.Context, s *space, x num.View[T], y []float64) error {
	// The less noise is found, the longer an iterative fit takes. This is between that of measurements and that of a simulation.
	const ratio = 1e-3
	k, noise, err := s.kernelAt(&point{x: s.startAt(1, 1), variance: 1, noise: ratio})
	if err != nil {
		return err
	}
	_, err = fitAll(ctx, s.plan, k, noise, ratio, x, y)
	if stop := dryrun.Stopped(err); stop != nil {
		rows := len(s.data.rows)
		stop.Garbage += 2 * s.bytes(rows, x.Cols)
		stop.Bytes = max(stop.Bytes, stop.Peak+s.bytes(rows, x.Cols))
		// Besides the factor and the inverse, an entry costs about as much as 150 multiply-adds, and 4 for each column.
		n := float64(rows)
		stop.MultiplyAdds += float64(s.usualEvaluations()) * n * n * (n + 300 + 8*float64(x.Cols)) / 2
	}
	return err
}
