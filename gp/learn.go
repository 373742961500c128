package gp

import (
	"context"

	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// An outcome is the end of a search. It holds none of its matrices.
type outcome struct {
	*space
	best        *point
	evaluations int
	repeats     int   // how many rows were left out as copies of others
	failure     error // why best is not the answer, if it is not
}

func (o *outcome) hasLeastNoise() bool {
	return o.learnsNoise && (o.best.scaling == byLeastNoise || o.best.x[0] == o.coordinates[0].lo)
}

// learn searches on those rows.
//
// If a row repeats another, target and all, the likelihood grows without limit as the noise falls, whatever the other rows say.
// A search that ends that way is done again without the repeats, which tell nothing if there is indeed no noise.
func learn(ctx context.Context, rows []int, spaceOn func(rows []int) (*space, error)) (*outcome, error) {
	first, err := searchOn(ctx, rows, spaceOn, 0)
	if err != nil || !first.hasLeastNoise() {
		return first, err
	}
	distinct := first.data.distinctRows()
	if len(distinct) == len(rows) {
		return first, nil
	}
	second, err := searchOn(ctx, distinct, spaceOn, first.evaluations)
	if err == nil {
		second.repeats = len(rows) - len(distinct)
	}
	return second, err
}

// searchOn makes one search, after so many evaluations by an earlier one.
func searchOn(ctx context.Context, rows []int, spaceOn func(rows []int) (*space, error), evaluations int) (*outcome, error) {
	s, err := spaceOn(rows)
	if err != nil {
		return nil, err
	}
	c, err := newCovariance(ctx, s.plan, s.data)
	if err != nil {
		return nil, err
	}
	o := &objective{s, newLikelihood(c, s.data.y), evaluations}
	best, stationary, err := o.maximise(ctx)
	if err != nil {
		return nil, err
	}
	if !best.exists() {
		if !s.learnsNoise {
			return nil, fault.New(ErrNotConverged, "K plus a noise of %g is not positive definite; give more noise or let it be learned, and use a Mercer kernel", s.Noise)
		}
		return nil, fault.New(ErrNotConverged, "kernel %s gives these points no likelihood: K is zero, out of range or indefinite; rescale the points, or use a kernel such as matern", s.def.Family)
	}
	found := &outcome{space: s, best: best, evaluations: o.evaluations}
	valid, err := o.isCovariance(ctx, best)
	switch {
	case err != nil:
		return nil, err
	case !valid:
		found.failure = fault.New(ErrNotConverged, "kernel %s is no covariance for these points: K has negative eigenvalues; use a Mercer kernel, such as matern", s.def.Family)
	case stationary:
	case o.evaluationsLeft() <= 0:
		found.failure = fault.New(ErrNotConverged, "the likelihood is still rising after %d evaluations; allow more, or go on from the kernel and the noise that were reached", o.evaluations)
	default:
		found.failure = fault.New(ErrNotConverged, "the search is stuck short of a maximum, by rounding or at the edge of the kernel's domain, with a noise of %.1g times the variance; fix the noise at a larger value, or use a rougher kernel", best.ratio)
	}
	return found, nil
}

// forecast stands in for a search in a dry run. It adds the work of one to that of a fit from its usual start.
func forecast[T float32 | float64](rows []int, spaceOn func(rows []int) (*space, error), fitAll func(kernel.Kernel, float64) (*ridge.Result[T], error)) error {
	s, err := spaceOn(rows)
	if err != nil {
		return err
	}
	k, noise, err := s.kernelAt(&point{x: s.startAt(1, 1), variance: 1, noise: usualRatio})
	if err != nil {
		return err
	}
	_, err = fitAll(k, noise)
	if stop := dryrun.Stopped(err); stop != nil {
		stop.Garbage += 2 * s.bytes(len(rows), s.data.points.Cols)
		// Besides the factor and the inverse, an entry costs about as much as 150 multiply-adds, and 4 for each column.
		n, dims := float64(len(rows)), s.data.points.Cols
		stop.MultiplyAdds += float64(s.usualEvaluations()) * n * n * (n + 300 + 8*float64(dims)) / 2
		stop.Bytes = max(stop.Bytes, stop.Peak+s.bytes(len(rows), dims))
	}
	return err
}
