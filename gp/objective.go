package gp

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
)

// objective is the likelihood as a function of the coordinates of a space.
//
// If both the variance and the noise are learned, only their ratio is a coordinate, since the best
// amplitude for any B is yᵀα/n. But once the noise has reached leastNoise, that sets the amplitude.
type objective struct {
	*space
	likelihood  *likelihood
	evaluations int
}

// A scaling says which of those two sets the amplitude. It matters only if both parameters are learned.
type scaling bool

const profiled, byLeastNoise scaling = false, true

// A point is a place in the space, and what is known there. Variances are in the units of data.y.
type point struct {
	x               []float64
	scaling         scaling
	value           float64 // −Inf if B is not positive definite, or something overflows
	variance, noise float64 // the kernel's parameter, and the noise's
	ratio           float64

	// These are set only by an evaluation with derivatives.
	gradient            []float64
	byVariance, byNoise float64 // the slopes along their logarithms, each with the other held
	information         *mat.Dense
	leftOut             []Prediction // with the error of the mean in place of the mean
}

func (p *point) exists() bool { return num.Finite(p.value) }

func (s *space) isProfiled(p *point) bool {
	return s.learnsNoise && s.learnsVariance && p.scaling == profiled
}

// evaluate returns the point at x.
func (o *objective) evaluate(ctx context.Context, x []float64, by scaling, derivatives bool) (*point, error) {
	l, p := o.likelihood, &point{x: slices.Clone(x), scaling: by, value: math.Inf(-1)}
	if o.evaluations++; o.Progress != nil {
		o.report(o.evaluations)
	}
	if err := l.fill(ctx, l.b, o.shapeAt(x), derivatives); err != nil {
		return nil, err
	}
	amplitude := o.givenVariance * l.size
	switch {
	case o.learnsNoise:
		p.ratio = math.Exp(x[0])
	case o.learnsVariance:
		amplitude = math.Exp(x[0])
		fallthrough
	default:
		p.ratio = o.givenNoise / amplitude
	}
	if definite, err := l.factor(ctx, p.ratio); !definite || err != nil {
		return p, err
	}
	fit, err := l.solve(ctx)
	if err != nil {
		return nil, err
	}
	if o.isProfiled(p) {
		amplitude = fit / float64(len(l.y))
	} else if by == byLeastNoise {
		amplitude = leastNoise / p.ratio
	}
	value := l.value(fit, amplitude)
	p.variance, p.noise = amplitude/l.size, amplitude*p.ratio
	if derivatives && num.Finite(value) {
		gradient, precisions, err := l.differentiate(ctx, p.ratio, amplitude)
		if err != nil || !allFinite(gradient) {
			return p, err
		}
		o.setDerivatives(p, gradient)
		// Rasmussen and Williams, equation 5.12.
		p.leftOut = make([]Prediction, len(l.y))
		for i, precision := range precisions {
			p.leftOut[i] = Prediction{-l.alpha.At(i, 0) / precision, amplitude / precision}
		}
	}
	if num.Finite(value) {
		p.value = value
	}
	return p, nil
}

// setDerivatives turns those of the likelihood into the gradient and the information in the space's coordinates.
func (o *objective) setDerivatives(p *point, gradient []float64) {
	if len(p.x) == 0 {
		return
	}
	scores := o.likelihood.scores
	p.gradient = make([]float64, len(p.x))
	p.byVariance, p.byNoise = gradient[byVariance], gradient[byNoise]
	o.chain(p.gradient, gradient, p.scaling)
	// The amplitude follows the other coordinates if it is at its best, so its share of each score is taken out.
	var shares []float64
	own, rows := make([]float64, len(p.x)), scores.RawMatrix().Rows
	ofAmplitude := make([]float64, rows)
	if o.isProfiled(p) {
		shares = make([]float64, len(p.x))
	}
	for i := range rows {
		row := scores.RawRowView(i)
		ofAmplitude[i] = row[byVariance] + row[byNoise]
		o.chain(own, row, p.scaling)
		if copy(row, own); shares != nil {
			floats.AddScaled(shares, ofAmplitude[i], own)
		}
	}
	scores = dense.Block(scores, 0, rows, 0, len(p.x))
	if shares != nil {
		floats.Scale(-1/floats.Dot(ofAmplitude, ofAmplitude), shares)
		for i, score := range ofAmplitude {
			floats.AddScaled(scores.RawRowView(i), score, shares)
		}
	}
	p.information = o.cpu.Product(scores.T(), scores)
}

// chain sets dst to the derivatives by the coordinates, from those that the likelihood gives.
func (o *objective) chain(dst, by []float64, amplitude scaling) {
	var bySize float64 // m changes the variance or the noise, whichever is learned, since the first coordinate stays
	switch {
	case amplitude == byLeastNoise:
		dst[0], bySize = -by[byVariance], -by[byVariance]
	case o.learnsVariance && o.learnsNoise:
		dst[0], bySize = by[byNoise], -by[byVariance]
	case o.learnsVariance:
		dst[0], bySize = by[byVariance], -by[byVariance]
	case o.learnsNoise:
		dst[0], bySize = by[byNoise], by[byNoise]
	}
	for i, c := range o.coordinates {
		if c.derivative >= byShape {
			dst[i] = by[c.derivative] + bySize*o.likelihood.sizeByScale
		}
	}
}

// isCovariance reports whether K at p has no negative eigenvalue that matters beside the noise.
func (o *objective) isCovariance(ctx context.Context, p *point) (bool, error) {
	if o.def.Radial() {
		return true, nil
	}
	l := o.likelihood
	if err := l.fill(ctx, l.b, o.shapeAt(p.x), false); err != nil {
		return false, err
	}
	return l.factor(ctx, max(min(p.ratio/100, 1e-4), leastRatio(len(l.y))))
}
