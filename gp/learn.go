package gp

import (
	"context"
	"math"
	"runtime/debug"

	"github.com/kgpu/kgpu/internal/fault"
)

// An outcome is the end of a search. It holds none of its matrices.
type outcome struct {
	*space
	best        *point
	evaluations int
	failure     error // why best is not the answer, if it is not
}

// hasLeastNoise reports whether a bound holds the noise up: its own, or that on the variance over the noise. The second
// counts only if Newton's step for log R alone, which is about 2·slope/n, would lower the noise by a tenth.
func (o *outcome) hasLeastNoise() bool {
	byRatio := o.learnsNoise && o.best.x[0] == o.coordinates[0].lo &&
		(!o.learnsVariance || -2*o.best.byNoise/float64(len(o.data.rows)) > 0.1)
	return byRatio || o.learnsNoise && o.best.scaling == byLeastNoise
}

// learn searches the space, and judges where that ends.
func (s *space) learn(ctx context.Context) (*outcome, error) {
	// What follows may take all of the memory too, and the collector would free these matrices only after that.
	if s.bytes(len(s.data.rows), s.data.points.Cols) > 16<<20 {
		defer debug.FreeOSMemory()
	}
	c, err := newCovariance(ctx, s.plan, s.data)
	if err != nil {
		return nil, err
	}
	o := &objective{space: s, likelihood: newLikelihood(c, s.data.y)}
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

// logLikelihood returns that of the best point, in the data's own units.
func (o *outcome) logLikelihood() float64 {
	return o.best.value - float64(len(o.data.rows))*math.Log(o.data.unit)
}
