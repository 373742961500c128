package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
)

// This file climbs to a maximum within the bounds. gonum's L-BFGS gives the directions, but it has
// no bounds, so the steps are taken here.

const (
	// At a stationary point no free coordinate has a steeper slope than this,
	flatSlope = 0.02
	// and Newton's method expects no more gain in the log likelihood than this.
	smallGain = 1e-4
	// A slope below this may be mere rounding. A length scale on its upper bound has 1e-10 of its usual slope.
	noSlope = 1e-12
	// remembered is how many moves L-BFGS is told of.
	remembered = 5
)

// A move is an accepted step, and the fall of the gradient along it.
type move struct{ step, fall []float64 }

// climb returns the best point that it finds from x, and whether that is stationary. It does not exist if x does not.
//
// It ascends with the best amplitude at each step. If that takes the noise below its bound, it goes on with
// the noise held there, and changes back if the likelihood then asks for more noise.
func (o *objective) climb(ctx context.Context, x []float64) (at *point, stationary bool, err error) {
	for by := profiled; ; by = !by {
		from, err := o.evaluate(ctx, x, by, true)
		if err != nil || !from.exists() {
			return cmp.Or(at, from), false, err
		}
		if at, stationary, err = o.ascend(ctx, from); err != nil {
			return nil, false, err
		}
		switch x = slices.Clone(at.x); {
		case o.isBelowLeastNoise(at):
			x[0] = max(x[0]+math.Log(leastNoise/at.noise), o.coordinates[0].lo) // which keeps the amplitude
		case by == profiled, !stationary, !o.wantsMoreNoise(at):
			return at, stationary, nil
		}
		if o.evaluationsLeft() <= 0 {
			return at, false, nil
		}
	}
}

func (o *objective) isBelowLeastNoise(p *point) bool {
	return o.isProfiled(p) && p.noise < leastNoise && p.byNoise <= flatSlope
}

// wantsMoreNoise reports whether the likelihood rises with the noise: alone, or with the variance that it bounds.
func (o *objective) wantsMoreNoise(p *point) bool {
	return p.byNoise > flatSlope || p.x[0] == o.coordinates[0].lo && p.byNoise+p.byVariance > flatSlope
}

// ascend is climb with one scaling. It stops early if the noise falls too low.
func (o *objective) ascend(ctx context.Context, at *point) (_ *point, stationary bool, err error) {
	var moves []move
	turns := make(turns, len(at.x))
	for !o.isBelowLeastNoise(at) {
		free := o.freeAt(at)
		if len(free) == 0 {
			return at, true, nil
		}
		local, err := o.modelAt(ctx, at, free, turns)
		if err != nil {
			return nil, false, err
		}
		if local.onPlateau { // The curvature there changes by orders of magnitude with each move.
			moves = nil
		}
		newton, direction := local.direction(nil), local.direction(moves)
		gain := max(floats.Dot(newton, at.gradient), floats.Dot(direction, at.gradient)) / 2
		if local.steepest <= flatSlope && max(gain, local.gainAlone) <= smallGain {
			return at, true, nil
		}
		// A coordinate that the others would push through its bound stays there, and they move without it.
		blocked := func(i int) bool { return !o.canMove(at, i, direction[i]) }
		if rest := slices.DeleteFunc(slices.Clone(free), blocked); len(rest) < len(free) && len(rest) > 0 {
			if local, err = o.modelAt(ctx, at, rest, turns); err != nil {
				return nil, false, err
			}
			direction = local.direction(moves)
		}
		next, err := o.along(ctx, at, direction, turns)
		if next == nil && err == nil && moves != nil {
			moves = nil
			next, err = o.along(ctx, at, newton, turns)
		}
		if next == nil {
			// Rounding may hide a gain that is too small to matter.
			return at, gain <= 10*smallGain && o.evaluationsLeft() > 0, err
		}
		moves = append(moves, move{difference(next.x, at.x), difference(at.gradient, next.gradient)})
		at, moves = next, moves[max(0, len(moves)-remembered):]
	}
	return at, false, nil
}

func difference(a, b []float64) []float64 { return floats.SubTo(make([]float64, len(a)), a, b) }

func (o *objective) evaluationsLeft() int {
	return cmp.Or(o.MaxEvaluations, defaultEvaluations) - o.evaluations
}

// freeAt returns the coordinates that have a slope, and that it does not press against a bound.
func (o *objective) freeAt(p *point) (free []int) {
	for i, slope := range p.gradient {
		if math.Abs(slope) > noSlope && o.canMove(p, i, slope) {
			free = append(free, i)
		}
	}
	return free
}

// canMove reports whether the bounds let a coordinate move with that sign.
func (s *space) canMove(p *point, i int, sign float64) bool {
	return sign > 0 && p.x[i] < s.coordinates[i].hi || sign < 0 && p.x[i] > s.coordinates[i].lo
}

// along returns a point that is higher than from, on the projection of a line onto the bounds, or nil if it finds none.
// It backs off by quadratic interpolation until Armijo's condition holds (Nocedal and Wright, Numerical Optimization, section 3.5).
func (o *objective) along(ctx context.Context, from *point, direction []float64, turns turns) (*point, error) {
	const tries = 8
	x, length := make([]float64, len(from.x)), 1.0
	straight := math.Inf(1) // the length at which a coordinate that matters first meets a bound
	for i, c := range o.coordinates {
		least, most := o.reach(from, i)
		direction[i] = min(max(direction[i], least), most)
		if math.Abs(from.gradient[i]) > flatSlope && o.canMove(from, i, direction[i]) {
			straight = min(straight, (1+1e-9)*max((c.lo-from.x[i])/direction[i], (c.hi-from.x[i])/direction[i]))
		}
	}
	shorten := func(factor float64) {
		if length > straight {
			length = straight
		} else {
			length *= factor
		}
	}
	for try := 0; try < tries && o.evaluationsLeft() > 0; try++ {
		o.clamp(floats.AddScaledTo(x, from.x, length, direction))
		var expected float64
		for i, slope := range from.gradient {
			expected += slope * (x[i] - from.x[i])
		}
		if !(expected > 0) { // The bounds have bent the line downhill.
			shorten(0.25)
			continue
		}
		to, err := o.evaluate(ctx, x, from.scaling, true)
		if err != nil {
			return nil, err
		}
		if to.exists() {
			turns.observe(from, to)
		}
		gained := to.value - from.value
		if gained >= 1e-4*expected {
			return to, nil
		}
		if expected < smallGain/100 {
			break
		}
		shorten(max(0.1, expected/(expected-gained)/2))
	}
	return nil, nil
}

// reach returns the steps between which a coordinate stays in one move. A leap can land by a worse
// maximum, so only a parameter that hardly matters may go on to its bound at once, or come half of the way back.
// The figures are from trials on a dozen tables of 1 to 64 columns, where they matter little within a factor of 2.
func (o *objective) reach(p *point, i int) (least, most float64) {
	const longestStep, faintSlope = 3, 0.3
	c, x := o.coordinates[i], p.x[i]
	least, most = -longestStep/c.power, longestStep/c.power
	switch back := (c.usual - x) / 2; {
	case math.Abs(p.gradient[i]) > faintSlope:
	case x > c.usual:
		least, most = min(least, back), math.Inf(1)
	case c.name != "lengthscale":
		least, most = math.Inf(-1), max(most, back)
	}
	if i == 0 && o.isProfiled(p) { // only just beyond the least noise
		least = max(least, min(0, math.Log(leastNoise/p.noise))-0.5)
	}
	return least, most
}
