package fallback

import (
	"math"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

const (
	edge     = simd.Edge
	tileSize = edge * edge
)

// A measure is what a kernel needs of a pair of points, besides x·y.
type measure int

const (
	nothing            measure = iota
	expandedDistance           // ‖x‖² + ‖y‖² − 2x·y, with close pairs repaired
	differenceDistance         // Σ(xₖ − yₖ)²
	angle                      // the cosine of unit vectors, with nearly parallel pairs repaired
	chord                      // Σ(xₖ − yₖ)² of unit vectors, with nearly opposed pairs repaired
)

// geometry is how a plan turns pairs of points into the arguments of k. It is
// chosen from the kernel and X. One in floating point serves for any Y too.
type geometry[T num.Float] struct {
	def       *form.Def
	set       *simd.Set[T]
	precision *num.Precision

	d int
	slicing
	expansion form.Expansion

	dots    bool
	measure measure

	// For integer tiles, bytes is not nil, and a point is packed as its integers plus offset.
	bytes  *simd.Bytes[T]
	offset int32

	// For a distance:
	axes        form.Axes // of one coordinate only, if the length scales are equal
	axisWeights []T       // axes.Weights, or nil if the length scales are equal
	outOfRange  bool      // the length scale does not fit T, so no vector code can scale the points
	centre      []float64 // of the expansion in floating point

	// For chords, a point whose product with this is negative is packed as its opposite. It may be nil.
	pole []float64
}

// baseGeometry returns what follows from the kernel alone.
func baseGeometry[T num.Float](def *form.Def, set *simd.Set[T], d int) *geometry[T] {
	g := &geometry[T]{def: def, set: set, precision: num.PrecisionOf[T](), d: d, dots: def.NeedsDot()}
	switch {
	case def.Angular():
		g.measure = angle
	case def.NeedsDistance():
		g.measure, g.axes = expandedDistance, def.Axes(max(1, len(def.AxisScales)), def.Scale)
		if def.AxisScales == nil {
			g.outOfRange = !form.FitsConstant(g.axes.Units[0], g.precision)
			break
		}
		for _, weight := range g.axes.Weights {
			g.axisWeights = append(g.axisWeights, T(weight))
		}
	case def.Pair == nil:
		g.dots = true // even a constant formula starts from a tile of products
	}
	return g
}

// inFloatingPoint returns a copy of g that multiplies the points x in T.
func (g geometry[T]) inFloatingPoint(x num.View[T]) *geometry[T] {
	g.bytes, g.slicing = nil, newSlicing(g.d, g.precision.Bytes, 16*g.precision.Bytes, 4)
	g.expansion = g.def.Expansion(g.precision, g.d, g.run)
	switch g.measure {
	case expandedDistance:
		step := x.Rows/256 + 1 // any point amid the others will do as the centre
		g.centre = num.View[T]{Rows: num.CeilDiv(x.Rows, step), Cols: x.Cols, Data: x.Data, Stride: step * x.Stride}.Mean()
		if g.differencesPay(x) {
			g.measure = differenceDistance
		}
	case angle:
		if pay, pole := g.chordsPay(x); pay {
			// The chord of opposed points is twice as large as a cosine, and so is its error.
			g.measure, g.pole, g.expansion = chord, pole, g.def.ExpansionWith(g.precision, g.d, 2*g.expansion.DotError)
		}
	default:
	}
	return &g
}

// centred sets dst to x, centred, scaled and multiplied by √2, so that a product of two
// such points is the 2x·y of the expansion. It returns the squared norm without that factor.
func (g *geometry[T]) centred(dst, x []T) float64 {
	dst, centre := dst[:len(x)], g.centre[:len(x)]
	if g.axisWeights == nil {
		scale := g.axes.Scales[0] * math.Sqrt2
		for k, v := range x {
			dst[k] = T((float64(v) - centre[k]) * scale)
		}
	} else {
		for k, scale := range g.axes.Scales {
			dst[k] = T((float64(x[k]) - centre[k]) * (scale * math.Sqrt2))
		}
	}
	return form.SquaredNorm(dst) / 2
}

// squaredDistance returns r² from differences.
func (g *geometry[T]) squaredDistance(x, y []T, lanes *[simd.MaxLanes]T) float64 {
	if g.axisWeights == nil {
		unit := T(g.axes.Units[0])
		return g.axes.Weights[0] * g.set.Separation(x, y, unit, unit, lanes)
	}
	const run = 8 // terms that are summed plainly
	var total num.Compensated
	for lo := 0; lo < len(x); lo += run {
		sum := 0.0
		for k := lo; k < min(lo+run, len(x)); k++ {
			difference := g.axes.Units[k]*float64(x[k]) - g.axes.Units[k]*float64(y[k])
			sum += g.axes.Weights[k] * difference * difference
		}
		total.Add(sum)
	}
	return total.Total
}

// moderate reports whether the product of two such sizes keeps its digits, with room to spare.
func (g *geometry[T]) moderate(size float64) bool {
	return size*size >= g.precision.Tiny && g.belowHuge(size)
}

func (g *geometry[T]) belowHuge(size float64) bool { return size*size <= g.precision.Huge/1024 }
