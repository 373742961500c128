package gp

import (
	"context"
	"math"
)

// This file chooses where a search starts. The likelihood often has one maximum at which a long
// length scale leaves detail to the noise, and another at which a short one explains it.

// maximise returns the best point that it finds, and whether that is stationary. It climbs from the
// caller's values, if there are any, and from the best of its own starts unless that is lower than where those led.
func (o *objective) maximise(ctx context.Context) (best *point, stationary bool, err error) {
	best = &point{value: math.Inf(-1)}
	if given, isGiven := o.givenStart(); isGiven {
		if best, stationary, err = o.climb(ctx, given); err != nil || len(given) == 0 {
			return best, stationary, err
		}
	}
	starts := o.usualStarts()
	start, toBeat := starts[0], best.value
	if best.exists() {
		start = nil
	} else if len(starts) == 1 {
		starts = nil // There is nothing to compare it with.
	}
	for _, x := range starts {
		if o.evaluationsLeft() <= 1 {
			break
		}
		p, err := o.evaluate(ctx, x, profiled, false)
		if err != nil {
			return nil, false, err
		}
		if p.value > toBeat {
			start, toBeat = x, p.value
		}
	}
	if start == nil {
		return best, stationary, nil
	}
	// A smaller gamma may bring K into the kernel's domain, and more noise may hide a negative eigenvalue.
	const retreats = 4
	for retreat := 1.0; ; retreat++ {
		best, stationary, err = o.climb(ctx, start)
		if err != nil || best.exists() || retreat > retreats || o.evaluationsLeft() <= 0 {
			return best, stationary, err
		}
		start = o.startAt(math.Pow(100, -retreat), math.Pow(10, retreat))
	}
}

// givenStart returns the caller's values, with the usual ones for the rest. A space without coordinates has only that point.
func (s *space) givenStart() (x []float64, isGiven bool) {
	x, isGiven = s.startAt(1, 1), len(s.coordinates) == 0
	for i, c := range s.coordinates {
		if !math.IsNaN(c.given) {
			x[i], isGiven = c.given, true
		}
	}
	return s.clamp(x), isGiven
}

// usualStarts returns the usual one, and those with shorter length scales down to the spacing
// of the points, each with less noise too. In many columns that spacing is the usual length scale already.
func (s *space) usualStarts() [][]float64 {
	const shorter, quieter = 4, 0.01
	if !s.learnsScale {
		return [][]float64{s.startAt(1, 1)}
	}
	if !s.def.Radial() { // A high degree needs a small gamma.
		return [][]float64{s.startAt(1, 1), s.startAt(1.0/30, 1), s.startAt(1.0/1000, 1)}
	}
	spacing := math.Pow(float64(len(s.data.y)), -1/float64(s.data.varyingColumns()))
	var starts [][]float64
	for length := 1.0; length >= spacing; length /= shorter {
		starts = append(starts, s.startAt(length, 1))
		if s.learnsNoise && spacing*shorter <= 1 {
			starts = append(starts, s.startAt(length, quieter))
		}
	}
	return starts
}

// startAt returns the usual start, with its length scales or gamma, and its share of noise, multiplied by these factors.
func (s *space) startAt(scale, noise float64) []float64 {
	x := make([]float64, len(s.coordinates))
	for i, c := range s.coordinates {
		switch x[i] = c.usual; c.name {
		case "lengthscale", "gamma":
			x[i] += math.Log(scale)
		case "noise":
			x[i] += math.Log(noise)
		case "variance":
			x[i] -= math.Log(noise)
		}
	}
	return s.clamp(x)
}
