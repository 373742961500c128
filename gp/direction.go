package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/optimize"

	"github.com/kgpu/kgpu/internal/dense"
)

// This file runs L-BFGS in coordinates in which the information is the identity. On most of a dozen tables that took
// a half to a seventh of the evaluations of SciPy's L-BFGS-B on the logarithms themselves.

// A turn is a stretch of one coordinate over which its slope has changed sign. For a parameter that
// matters little, the information may have far less than the curvature that this shows.
type turn struct{ lo, hi, curvature float64 }

// turns has the latest of each coordinate.
type turns []turn

func (t turn) curvatureAt(x float64) float64 {
	if x < t.lo || x > t.hi {
		return 0
	}
	return t.curvature
}

// observe learns from a trial step. A coordinate that has hardly moved owes its change of slope to the others.
func (t turns) observe(from, to *point) {
	enough := min(0.1, floats.Distance(from.x, to.x, math.Inf(1))/2)
	for i := range t {
		step, before, after := to.x[i]-from.x[i], from.gradient[i], to.gradient[i]
		switch {
		case math.Abs(step) >= enough && before*step > 0 && after*step < 0:
			t[i] = turn{min(from.x[i], to.x[i]), max(from.x[i], to.x[i]), (before - after) / step}
		case after/before > 0.5: // The turn was not where it promised to be.
			t[i].curvature /= 4
		}
	}
}

// quadratic is a model of the likelihood near a point, in its free coordinates.
type quadratic struct {
	at        *point
	free      []int
	root      blas64.Triangular // U, where UᵀU is the curvature
	steepest  float64           // the largest size of a slope
	gainAlone float64           // the most that the information expects from moving one coordinate
	onPlateau bool              // some coordinate has far more slope than information
}

// modelAt takes the information as the curvature, with more on its diagonal.
//
// Where a parameter θ hardly matters, K is linear in some power θᵖ, and Newton's step for θᵖ
// changes log θ by log(1 + p·r)/p, if r is the step for log θ itself. The diagonal makes that the step of each
// coordinate alone. It then grows where a step is still out of reach, as in Levenberg and Marquardt's method.
func (o *objective) modelAt(ctx context.Context, p *point, free []int, turns turns) (*quadratic, error) {
	n := len(free)
	q := &quadratic{at: p, free: free, root: blas64.Triangular{Uplo: blas.Upper, Diag: blas.NonUnit, N: n, Stride: n, Data: make([]float64, n*n)}}
	curvature := dense.New(n, n)
	for a, i := range free {
		for b, j := range free {
			curvature.Set(a, b, p.information.At(i, j))
		}
		slope, power := math.Abs(p.gradient[i]), o.coordinates[i].power
		own := max(p.information.At(i, i), turns[i].curvatureAt(p.x[i]), 1e-12*slope)
		// The margin outweighs the rounding of the information, and so makes the curvature positive definite.
		curvature.Set(a, a, max(own*(1+1e-9), slope*power/math.Log1p(power*slope/own)))
		q.steepest, q.gainAlone = max(q.steepest, slope), max(q.gainAlone, slope*slope/own/2)
		q.onPlateau = q.onPlateau || slope > 4*own
	}
	for round, within := 0, false; round < 8 && !within; round++ {
		copy(q.root.Data, curvature.RawMatrix().Data)
		if _, err := o.cpu.Factor(ctx, dense.ByRows(n, n, q.root.Data, n), nil); err != nil {
			return nil, err
		}
		step := q.direction(nil)
		within = true
		for a, i := range free {
			least, most := o.reach(p, i)
			if excess := max(step[i]/least, step[i]/most); excess > 1.2 {
				curvature.Set(a, a, curvature.At(a, a)*min(excess, 1.5))
				within = false
			}
		}
	}
	return q, nil
}

// direction returns the step of L-BFGS after those moves, which is Newton's if there are none.
func (q *quadratic) direction(moves []move) []float64 {
	restrict := func(v []float64) blas64.Vector {
		part := blas64.Vector{N: len(q.free), Inc: 1, Data: make([]float64, len(q.free))}
		for a, i := range q.free {
			part.Data[a] = v[i]
		}
		return part
	}
	whiteStep := func(v []float64) []float64 {
		part := restrict(v)
		blas64.Trmv(blas.NoTrans, q.root, part)
		return part.Data
	}
	whiteSlope := func(v []float64) []float64 {
		part := restrict(v)
		blas64.Trsv(blas.Trans, q.root, part)
		return part.Data
	}
	// The coordinates change with each point, so L-BFGS is led anew along the moves, to this point. It minimises.
	path := []optimize.Location{{X: make([]float64, len(q.free)), Gradient: whiteSlope(q.at.gradient)}}
	floats.Scale(-1, path[0].Gradient)
	for _, m := range slices.Backward(moves) {
		step, fall := whiteStep(m.step), whiteSlope(m.fall)
		// A move whose curvature is far from the model's was made too far away to be of use.
		if bend := floats.Dot(step, fall); bend > floats.Dot(fall, fall)/10 && bend > floats.Dot(step, step)/100 {
			later := path[len(path)-1]
			path = append(path, optimize.Location{X: floats.SubTo(step, later.X, step), Gradient: floats.SubTo(fall, later.Gradient, fall)})
		}
	}
	method, white := optimize.LBFGS{Store: len(path)}, blas64.Vector{N: len(q.free), Inc: 1, Data: make([]float64, len(q.free))}
	slices.Reverse(path)
	method.InitDirection(&path[0], white.Data)
	for i := 1; i < len(path); i++ {
		method.NextDirection(&path[i], white.Data)
	}
	blas64.Trsv(blas.NoTrans, q.root, white)
	direction := make([]float64, len(q.at.x))
	for a, i := range q.free {
		direction[i] = white.Data[a]
	}
	return direction
}
