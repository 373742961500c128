package gp

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/num"
)

// This file chooses where a search starts. The likelihood often has one maximum at which a long
// length scale leaves detail to the noise, and another at which a short one explains it.

// From one start to the next, a length scale falls by the factor shorter. Each is also tried with its noise times quieter.
const shorter, quieter = 4, 0.01

// maximise returns the best point that it finds, and whether that is stationary.
func (o *objective) maximise(ctx context.Context) (best *point, stationary bool, err error) {
	best, stationary, err = o.climbFromStarts(ctx)
	for err == nil && best.exists() {
		var start []float64
		if start, err = o.highestOf(ctx, o.finerStarts(best), best.value+worthClimbing); start == nil {
			break
		}
		higher, isStationary, err := o.climb(ctx, start)
		if err != nil || !(higher.value > best.value+worthClimbing) {
			return best, stationary, err
		}
		best, stationary = higher, isStationary
	}
	return best, stationary, err
}

// worthClimbing is the gain in the log likelihood for which a finished search starts again.
const worthClimbing = 1

// highestOf returns the start with the highest likelihood, or nil if none is above toBeat. It leaves an evaluation to climb with.
func (o *objective) highestOf(ctx context.Context, starts [][]float64, toBeat float64) (highest []float64, err error) {
	for _, x := range starts {
		if o.evaluationsLeft() <= 1 {
			break
		}
		p, err := o.evaluate(ctx, x, profiled, false)
		if err != nil {
			return nil, err
		}
		if p.value > toBeat {
			highest, toBeat = x, p.value
		}
	}
	return highest, nil
}

// climbFromStarts climbs from the caller's values, if there are any, and from the
// best of the usual starts unless that is lower than where those led.
func (o *objective) climbFromStarts(ctx context.Context) (best *point, stationary bool, err error) {
	best = &point{value: math.Inf(-1)}
	if given, isGiven := o.givenStart(); isGiven {
		if best, stationary, err = o.climb(ctx, given); err != nil || len(given) == 0 {
			return best, stationary, err
		}
	}
	starts := o.usualStarts()
	start := starts[0]
	if best.exists() || len(starts) > 1 {
		switch highest, err := o.highestOf(ctx, starts, best.value); {
		case err != nil:
			return nil, false, err
		case highest != nil:
			start = highest
		case best.exists():
			return best, stationary, nil
		}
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
	if !s.learnsScale {
		return [][]float64{s.startAt(1, 1)}
	}
	if !s.def.Radial() { // A high degree needs a small gamma.
		return [][]float64{s.startAt(1, 1), s.startAt(1.0/30, 1), s.startAt(1.0/1000, 1)}
	}
	spacing := s.spacing()
	var starts [][]float64
	for length := 1.0; length >= spacing; length /= shorter {
		starts = append(starts, s.startAt(length, 1))
		if s.learnsNoise && spacing*shorter <= 1 {
			starts = append(starts, s.startAt(length, quieter))
		}
	}
	return starts
}

// spacing returns the distance between neighbouring points, in the usual length scales.
// It is that of a grid, unless the points lie in clusters and so are far closer than that.
func (s *space) spacing() float64 {
	const sample = 32
	points, scales := s.data.points, s.shapeAt(s.startAt(1, 1)).lengthscales
	var nearest []float64 // squared distances
	for i := 0; i < points.Rows; i += num.CeilDiv(points.Rows, sample) {
		from, least := points.Row(i), math.Inf(1)
		for other := range points.Rows {
			var q float64
			for j, x := range points.Row(other) {
				q += num.Square((x - from[j]) / scales[j])
			}
			if q > 0 {
				least = min(least, q)
			}
		}
		nearest = append(nearest, least)
	}
	slices.Sort(nearest)
	ofGrid := math.Pow(float64(points.Rows), -1/float64(s.data.varyingColumns()))
	return max(min(ofGrid, shorter*math.Sqrt(nearest[len(nearest)/2])), 1/lengthRange)
}

// finerStarts returns starts with a short length scale for one column, if p has left detail along it to the noise.
// The usual starts miss that, since they shorten all length scales together.
func (s *space) finerStarts(p *point) (starts [][]float64) {
	const longer = 10
	i := s.mostDetailed(p)
	if i < 0 {
		return nil
	}
	spacing := 1 / float64(len(p.leftOut)) // along one column, in its spread
	for length := 1.0 / shorter; length >= spacing; length /= shorter {
		// The other columns keep what was found for them, or start again from a small effect.
		for _, x := range [][]float64{slices.Clone(p.x), s.startAt(longer, 1)} {
			x[i] = math.Log(length * s.data.columns[s.coordinates[i].column].spread)
			if s.learnsNoise {
				x[0] = min(x[0], s.coordinates[0].usual)
			}
			starts = append(starts, s.clamp(x))
		}
	}
	return starts
}

// mostDetailed returns the coordinate of the column along which neighbours have the most alike leave-one-out errors, or −1 if chance explains all.
// If the errors are noise, the correlation of their signs over m pairs of neighbours has the standard error 1/√m, as in Wald and Wolfowitz's runs test.
func (s *space) mostDetailed(p *point) int {
	found, highest := -1, 4.0 // standard errors
	order := make([]int, len(p.leftOut))
	for i, c := range s.coordinates {
		if c.column < 0 {
			continue
		}
		for row := range order {
			order[row] = row
		}
		value := func(row int) float64 { return s.data.points.Row(row)[c.column] }
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(value(a), value(b)), a-b) })
		var alike, pairs float64
		for at, row := range order[1:] {
			if before := order[at]; value(before) != value(row) {
				alike, pairs = alike+math.Copysign(1, p.leftOut[before].Mean*p.leftOut[row].Mean), pairs+1
			}
		}
		if score := alike / math.Sqrt(pairs); score > highest {
			found, highest = i, score
		}
	}
	return found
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
