package fallback

import (
	"math"
	"math/rand/v2"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// This file chooses between a quick measure whose close pairs need repair, and a slower one that
// needs none, by a sample of pairs. Costs are in cycles for each pair, at two vector instructions a cycle.

// repairCycles is the cost of a repair, which is a call, and reads two points that may not be in the cache.
func (g *geometry[T]) repairCycles() float64 {
	if g.axisWeights != nil { // which are scalar
		return 60 + 2*float64(g.d)
	}
	return 60 + 4*float64(g.d)/float64(g.set.Lanes)
}

// cycles is the cost of so many vector instructions.
func (g *geometry[T]) cycles(instructions float64) float64 {
	return instructions / float64(2*g.set.Lanes)
}

// repairsExceed reports whether repairs cost more than the given cycles for each pair of n points.
// It asks needsRepair about enough pairs to meet a dozen if the two are level.
func (g *geometry[T]) repairsExceed(cycles float64, n int, needsRepair func(i, j int) bool) bool {
	samples, repairs := int(min(1024, float64(n/4+1), 12*g.repairCycles()/cycles+1)), 0
	var source rand.PCG
	source.Seed(1, 1)
	for range samples {
		if i, j := int(source.Uint64()%uint64(n)), int(source.Uint64()%uint64(n)); i != j && needsRepair(i, j) {
			repairs++
		}
	}
	return float64(repairs)*g.repairCycles() > float64(samples)*cycles
}

// differencesPay reports whether summing differences, at two instructions for each
// dimension, beats the expansion and its repairs. It does in few dimensions, and on
// data with many pairs that are close beside their distance from the centre.
func (g *geometry[T]) differencesPay(x num.View[T]) bool {
	const fewDimensions = 4 // up to here they cost three instructions more at most, and keep more digits
	if g.expansion.DotError/2 > g.precision.Budget() {
		return false // a micro-kernel would round so long a sum too much, whereas a repair sums in float64
	}
	if g.d <= fewDimensions {
		return true
	}
	extra := float64(g.d - 1)
	if g.axisWeights != nil {
		extra += float64(g.d)
	}
	var lanes [simd.MaxLanes]T
	centred := make([]T, g.d)
	return g.repairsExceed(g.cycles(extra), x.Rows, func(i, j int) bool {
		return g.squaredDistance(x.Row(i), x.Row(j), &lanes) < g.expansion.Limit(g.centred(centred, x.Row(i)))
	})
}

// chordsPay is differencesPay for angles. If the sample has opposed pairs, it also returns
// a pole: a direction that is at right angles to none of them, so that it separates each pair.
func (g *geometry[T]) chordsPay(x num.View[T]) (pay bool, pole []float64) {
	if g.expansion.DotError > g.precision.Budget() {
		return false, nil
	}
	pay = g.repairsExceed(g.cycles(float64(g.d+2)), x.Rows, func(i, j int) bool {
		near, opposed := g.alongOneLine(x.Row(i), x.Row(j))
		if opposed {
			pole = append(pole, make([]float64, g.d-len(pole))...)
			weight := math.Copysign(math.Sqrt(float64(i+2)/form.SquaredNorm(x.Row(i))), side(x.Row(i), pole))
			for k, v := range x.Row(i) {
				pole[k] += weight * float64(v)
			}
		}
		return near
	})
	return pay, pole
}

// alongOneLine reports whether the cosine of two points needs repair, and if so whether it is negative.
func (g *geometry[T]) alongOneLine(x, y []T) (near, opposed bool) {
	normX, normY := math.Sqrt(form.SquaredNorm(x)), math.Sqrt(form.SquaredNorm(y))
	if !g.moderate(normX) || !g.moderate(normY) {
		return false, false
	}
	var lanes [simd.MaxLanes]T
	gap := g.set.Separation(x, y, T(1/normX), T(1/normY), &lanes) / 2
	opposed = 2-gap < g.expansion.Gap
	return opposed || gap < g.expansion.Gap, opposed
}

// side returns −1 if x·pole is negative, and otherwise 1.
func side[T num.Float](x []T, pole []float64) float64 {
	sum := 0.0
	for k, v := range pole {
		sum += v * float64(x[k])
	}
	if sum < 0 {
		return -1
	}
	return 1
}

// integersPay reports whether the repairs that integer tiles need cost less than the tiles save. They
// have no centre, so points that lie close together, far from the origin, can need many.
func (g *geometry[T]) integersPay(p *points[T]) bool {
	return !g.integerRepairsExceed(g.cycles(float64(g.d)*(1-1/g.bytes.Gain)), p)
}

// recipesPay reports whether repairs are so few that they may start by unpacking their points.
func (g *geometry[T]) recipesPay(p *points[T]) bool {
	return !g.integerRepairsExceed(g.unpackingCycles(), p)
}

// unpackingCycles is the most that repairs may cost for each pair if they are to unpack their points,
// which makes them about sixteen times as slow. They then add a quarter to the time of the tiles.
func (g *geometry[T]) unpackingCycles() float64 { return g.cycles(g.instructions()) / 4 / 16 }

func (g *geometry[T]) integerRepairsExceed(cycles float64, p *points[T]) bool {
	if g.measure == nothing || g.exactDistances(p, p) {
		return false
	}
	var lanes [simd.MaxLanes]T
	return g.repairsExceed(cycles, p.raw.Rows, func(i, j int) bool {
		x, y := p.raw.Row(i), p.raw.Row(j)
		if g.measure == angle {
			near, _ := g.alongOneLine(x, y)
			return near
		}
		return g.squaredDistance(x, y, &lanes) < float64(p.limit[i])
	})
}
