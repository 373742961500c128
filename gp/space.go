package gp

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// This file says what is searched over, from where and within which bounds. All three follow
// the data's own scales, so that a change of units changes only the units of the result.

const (
	// A length scale stays within this factor of its column's spread. Beyond it, a column counts for nothing, or alone.
	lengthRange = 1e5
	// leastNoise is a share of the target's variance.
	leastNoise = 1e-6
	// mostRatio is the most noise for each unit of signal.
	mostRatio = 1e6
	// With a fixed noise, the amplitude stays within this factor of the target's variance.
	amplitudeRange = 1e8
	// It also stays below 100/leastRatio times that noise, or rounding would hide the slope. But it may always reach this multiple of the target's variance.
	roomForTarget = 10
	// At the upper end, rq is the Gaussian to five digits.
	leastAlpha, mostAlpha = 1e-3, 1e5
	// usualRatio is the noise at the start, over the amplitude.
	usualRatio = 0.1
)

// leastRatio returns the least noise for each unit of signal, in a fit of n rows. Up to 10⁶ rows it keeps the condition
// number of B below 10¹², so that the fit and its variances keep their digits.
func leastRatio(n int) float64 { return min(max(1e-9, 1e-12*float64(n)), 1e-6) }

// A coordinate is the logarithm of a parameter that is learned.
type coordinate struct {
	name       string
	column     int // of a length scale that has one, or −1
	derivative int // which of the likelihood's belongs to it
	lo, hi     float64
	usual      float64 // the start that the data suggest
	given      float64 // the caller's start, or NaN
	// Where the parameter no longer matters, K is linear in its power of this size.
	power float64
}

// A space has the coordinates of a search. The first is the ratio if the noise is learned,
// or else the amplitude if the variance is.
type space struct {
	*plan
	data                      *data
	coordinates               []coordinate
	fixed                     shape   // with the values of what is not learned
	givenVariance, givenNoise float64 // in the units of data.y
}

func newSpace(p *plan, d *data) (*space, error) {
	s := &space{plan: p, data: d, fixed: shape{parameters: p.def.Parameters}}
	s.givenVariance, s.givenNoise = p.def.Variance/d.unit/d.unit, p.Noise/d.unit/d.unit
	// A value that a bare name has too was not chosen for these data.
	var defaults map[string]float64
	if bare, err := kernel.Parse(string(p.def.Family)); err == nil {
		def, _ := form.Kernel(bare).Def()
		defaults = def.Parameters
	}
	chosen := func(key string) bool {
		value, has := p.def.Parameters[key]
		return has && value != defaults[key]
	}
	add := func(c coordinate, isGiven bool) {
		c.lo, c.hi, c.usual, c.given = math.Log(c.lo), math.Log(c.hi), math.Log(c.usual), math.Log(c.given)
		if !isGiven {
			c.given = math.NaN()
		}
		s.coordinates = append(s.coordinates, c)
	}

	amplitude, hasVariance := 1.0, p.def.Variance != 1 || !p.learnsVariance
	if hasVariance {
		amplitude = s.meanPriorVariance() / d.unit / d.unit
	}
	if p.learnsNoise {
		ratio, usual, least := s.givenNoise/amplitude, usualRatio, leastRatio(d.total)
		if p.Noise == 0 {
			ratio = usualRatio / amplitude
		}
		if !p.learnsVariance && amplitude > 0 {
			usual, least = usual/amplitude, max(least, leastNoise/amplitude)
		}
		add(coordinate{"noise", -1, byNoise, least, mostRatio * max(1, usual), usual, ratio, 1}, p.Noise > 0 || hasVariance && p.learnsVariance)
	} else if p.learnsVariance {
		most := min(max(roomForTarget, 100*s.givenNoise/leastRatio(d.total)), amplitudeRange)
		add(coordinate{"variance", -1, byVariance, 1 / amplitudeRange, most, 1, amplitude, 1}, hasVariance)
	}

	next := byShape
	if p.def.Radial() {
		s.fixed.lengthscales = givenLengthscales(p, d.points.Cols)
	}
	isGiven := chosen("gamma") || chosen("lengthscale") || p.def.Lengthscales != nil
	switch {
	case !p.learnsScale:
	case !p.def.Radial():
		most := p.family.reach / d.longest
		usual := float64(d.points.Rows) / floats.Dot(d.points.Data, d.points.Data)
		add(coordinate{"gamma", -1, next, min(usual, most) / lengthRange / lengthRange, most, min(usual, most/2), p.def.Parameters["gamma"], 1}, isGiven)
		next++
	case p.ARD:
		varying := math.Sqrt(float64(d.varyingColumns()))
		for j, c := range d.columns {
			if c.deviation == 0 {
				s.fixed.lengthscales[j] = min(1e10*max(1, d.largest), math.MaxFloat64) // It then counts for nothing, even where a new point differs in it.
				continue
			}
			add(coordinate{"lengthscale", j, next + j, c.spread / lengthRange, c.deviation * lengthRange, varying * c.spread, s.fixed.lengthscales[j], 2}, isGiven)
		}
		next += len(d.columns)
	default:
		var least, spread, deviation = math.Inf(1), 0.0, 0.0
		for _, c := range d.columns {
			if c.deviation > 0 {
				least, spread, deviation = min(least, c.spread), math.Hypot(spread, c.spread), math.Hypot(deviation, c.deviation)
			}
		}
		add(coordinate{"lengthscale", -1, next, max(least, 1e-100*deviation) / lengthRange, deviation * lengthRange, spread, s.fixed.lengthscales[0], 2}, isGiven)
		next++
	}
	if p.learnsAlpha {
		add(coordinate{"alpha", -1, next, leastAlpha, mostAlpha, 1, p.def.Parameters["alpha"], 1}, chosen("alpha"))
	}
	for _, c := range s.coordinates {
		if !(max(math.Abs(c.lo), math.Abs(c.hi)) < 700) {
			return nil, fault.Input("in the units of these data, the %s may leave the range of float64; rescale them", c.name)
		}
	}
	return s, nil
}

// givenLengthscales returns one for each coordinate, however the kernel spells them.
func givenLengthscales(p *plan, dims int) []float64 {
	if p.def.Lengthscales != nil {
		return slices.Clone(p.def.Lengthscales)
	}
	l, has := p.def.Parameters["lengthscale"]
	if !has {
		one, _ := form.Kernel(p.given.WithLengthscale(1)).Def()
		l = one.Scale / p.def.Scale
	}
	return slices.Repeat([]float64{l}, dims)
}

// meanPriorVariance returns the mean size of k(x, x) for the given kernel, or its variance if that is not finite.
func (s *space) meanPriorVariance() float64 {
	diagonal, points, mean := s.def.Diagonal(), s.data.points, 0.0
	for i := range points.Rows {
		k, err := diagonal(points.Row(i))
		if err != nil {
			return s.def.Variance
		}
		mean += math.Abs(k) / float64(points.Rows)
	}
	return mean
}

// clamp moves x within the bounds.
func (s *space) clamp(x []float64) []float64 {
	for i, c := range s.coordinates {
		x[i] = min(max(x[i], c.lo), c.hi)
	}
	return x
}

func (s *space) shapeAt(x []float64) shape {
	at := shape{maps.Clone(s.fixed.parameters), slices.Clone(s.fixed.lengthscales)}
	for i, c := range s.coordinates {
		switch value := math.Exp(x[i]); {
		case c.derivative < byShape:
		case c.column >= 0:
			at.lengthscales[c.column] = value
		case c.name == "lengthscale":
			at.lengthscales = slices.Repeat([]float64{value}, len(at.lengthscales))
		default:
			at.parameters[c.name] = value
		}
	}
	return at
}

// kernelAt returns the kernel and the noise at p, in the data's own units. What is fixed keeps every digit.
func (s *space) kernelAt(p *point) (k kernel.Kernel, noise float64, err error) {
	squaredUnit := s.data.unit * s.data.unit
	if k, noise = s.given, s.Noise; s.learnsNoise {
		noise = p.noise * squaredUnit
	}
	if s.learnsScale || s.learnsAlpha {
		k, err = s.withShape(s.shapeAt(p.x))
	}
	if s.learnsVariance && err == nil {
		k, err = withVariance(k, p.variance*squaredUnit)
	}
	if err != nil {
		return k, 0, fmt.Errorf("the learned kernel cannot be written in the units of these data, so rescale them: %w", err)
	}
	return k, noise, nil
}

// withShape returns the given kernel with that shape. It keeps a gamma in place of a length scale if it can.
func (s *space) withShape(at shape) (kernel.Kernel, error) {
	var settings []string
	_, hasGamma := at.parameters["gamma"]
	hasLengthscale := s.def.Radial() && (s.learnsScale || !hasGamma)
	if hasLengthscale && hasGamma && !s.ARD {
		if gamma := s.family.gamma(at.lengthscales[0]); gamma >= num.LeastNormal64 && num.Finite(gamma) {
			at.parameters["gamma"], hasLengthscale = gamma, false
		}
	}
	for key, value := range at.parameters {
		settings = append(settings, key+"="+spell(value))
	}
	k, err := kernel.Parse(string(s.def.Family) + ":" + strings.Join(settings, ","))
	switch {
	case err != nil || !hasLengthscale:
		return k, err
	case s.def.Lengthscales != nil || s.ARD && s.learnsScale:
		k = k.WithLengthscale(at.lengthscales...)
	default:
		k = k.WithLengthscale(at.lengthscales[0])
	}
	return k, k.Err()
}

func spell(v float64) string { return strconv.FormatFloat(v, 'g', -1, 64) }

// withVariance is k.WithVariance. A formula or a Go function, which has no such parameter, is multiplied by v.
func withVariance(k kernel.Kernel, v float64) (kernel.Kernel, error) {
	def, _ := form.Kernel(k).Def()
	switch def.Family {
	case form.Expr:
		return kernel.Parse(fmt.Sprintf("expr:%s*(%s)", spell(v), strings.TrimPrefix(def.Spec, "expr:")))
	case form.DotFunc:
		k = kernel.Dot(spell(v)+"*"+def.Spec, func(t float64) float64 { return v * def.Dot(t) })
	case form.PairFunc:
		k = kernel.Func(spell(v)+"*"+def.Spec, func(x, y []float64) float64 { return v * def.Pair(x, y) })
	default:
		k = k.WithVariance(v)
	}
	return k, k.Err()
}

// report tells of the evaluation that begins. How many there will be is not known, so the total stays ahead of them.
func (s *space) report(evaluations int) {
	s.Progress(ridge.Progress{Stage: "learning", Done: int64(evaluations - 1), Total: int64(max(s.usualEvaluations(), evaluations+4))})
}

// usualEvaluations is about what searches on tables of 1 to 64 columns took.
func (s *space) usualEvaluations() int {
	if len(s.coordinates) == 0 {
		return 1
	}
	return min(12+len(s.coordinates)/3, 60)
}
