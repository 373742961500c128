package chart

import (
	"cmp"
	"image/color"
	"io"
	"math"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/kgpu/kgpu/internal/fault"
)

// Axis describes one axis of Curves.
type Axis struct {
	Label string
	Log   bool // values that are not positive are then left out
}

// Style is how a Series is drawn.
type Style int

// The styles.
const (
	Line   Style = iota // with a band from Low to High
	Dashed              // likewise
	Dots                // with bars from Low to High
	Cloud               // many small dots, which lie under the lines
)

// Series is one entry of the legend of Curves, or has none if it has no Name.
type Series struct {
	Name      string
	Style     Style
	X, Y      []float64
	Low, High []float64 // nil, or the ends of the range in which each Y may lie
	// Colour is a number from 1, and series with the same number look alike.
	// The default is the series' own place among them all.
	Colour int
}

// dotShapes tell the colours apart in grey.
var dotShapes = []draw.GlyphDrawer{
	draw.CircleGlyph{}, draw.BoxGlyph{}, draw.PyramidGlyph{}, draw.RingGlyph{}, draw.SquareGlyph{}, draw.CrossGlyph{},
}

// Curves plots the series. Points that are not finite are left out, and a line breaks there. A band or
// bar whose end is infinite, or not positive on a logarithmic axis, runs to the edge of the plot.
func Curves(w io.Writer, format Format, title string, x, y Axis, all ...Series) error {
	f := newFigure(title, x.Label, y.Label)
	placed, inClouds := make([][]estimate, len(all)), 0
	for i, s := range all {
		if err := s.check(); err != nil {
			return err
		}
		if placed[i] = s.place(x, y); s.Style == Cloud {
			inClouds += len(s.X)
		}
		for _, e := range placed[i] {
			if e.drawable() {
				cover(&f.X, e.x)
				cover(&f.Y, e.y, e.low, e.high)
			}
		}
	}
	x.rule(&f.X)
	y.rule(&f.Y)

	var clouds, lines, dots []plot.Plotter // Dots lie over lines, lines over clouds, and those over bands.
	for i, s := range all {
		look := cmp.Or(s.Colour, i+1) - 1
		c, shape := palette[look%len(palette)], dotShapes[look%len(dotShapes)]
		var sample []plot.Thumbnailer
		switch s.Style {
		case Cloud:
			points := pointsOf(slices.Concat(runs(placed[i], estimate.drawable)...))
			clouds = append(clouds, marker(draw.CircleGlyph{}, c, min(max(30/vg.Length(math.Sqrt(float64(inClouds))), 0.6), 2), points))
			sample = append(sample, marker(draw.CircleGlyph{}, c, 2, nil))
		case Dots:
			points := pointsOf(slices.Concat(runs(placed[i], estimate.drawable)...))
			lines = append(lines, f.bars(placed[i], c)...)
			dots = append(dots, marker(shape, c, 1.15*dotRadius(len(points)), points))
			sample = append(sample, marker(shape, c, 1.15*largestDot, nil))
		default:
			for _, run := range runs(placed[i], estimate.bounded) {
				band, edges := f.band(run, c)
				lines, sample = append(lines, edges...), []plot.Thumbnailer{band}
			}
			for _, run := range runs(placed[i], estimate.drawable) {
				lines = append(lines, s.Style.line(c, pointsOf(run)))
				if len(run) == 1 {
					dots = append(dots, marker(draw.CircleGlyph{}, c, 1.2, pointsOf(run)))
				}
			}
			sample = append(sample, s.Style.line(c, nil))
		}
		if s.Name != "" {
			f.explain(roundNumbers(s.Name), sample...)
		}
	}
	f.Add(slices.Concat(clouds, lines, dots)...)
	return f.write(w, format)
}

func (s Series) check() error {
	if n := len(s.X); len(s.Y) != n || len(s.Low) != len(s.High) || len(s.Low) != 0 && len(s.Low) != n {
		return fault.Input("cannot plot %q: it has %d X, %d Y, %d Low and %d High", s.Name, n, len(s.Y), len(s.Low), len(s.High))
	}
	if s.Colour < 0 {
		return fault.Input("cannot plot %q: there is no colour %d", s.Name, s.Colour)
	}
	return nil
}

// An estimate is where one point of a series lies on the axes. low and high are NaN if it has none.
type estimate struct{ x, y, low, high float64 }

func (e estimate) drawable() bool { return !notFinite(e.x) && !notFinite(e.y) }
func (e estimate) bounded() bool  { return e.drawable() && e.low <= e.high }

func (s Series) place(x, y Axis) []estimate {
	placed := make([]estimate, len(s.X))
	for i := range placed {
		placed[i] = estimate{x.place(s.X[i]), y.place(s.Y[i]), math.NaN(), math.NaN()}
		if len(s.Low) > 0 {
			placed[i].low, placed[i].high = y.place(s.Low[i]), y.place(s.High[i])
		}
	}
	return placed
}

// runs returns the longest stretches in which every estimate is good.
func runs(all []estimate, good func(estimate) bool) (stretches [][]estimate) {
	start := 0
	for i := range len(all) + 1 {
		if i < len(all) && good(all[i]) {
			continue
		}
		if i > start {
			stretches = append(stretches, all[start:i])
		}
		start = i + 1
	}
	return stretches
}

func pointsOf(run []estimate) (points plotter.XYs) {
	for _, e := range run {
		points = append(points, plotter.XY{X: e.x, Y: e.y})
	}
	return points
}

func (s Style) line(c color.Color, points plotter.XYs) *plotter.Line {
	if s == Dashed {
		return dashed(line(c, 1.1, points))
	}
	return line(c, 1.1, points)
}

// ends returns the ends of an estimate's range, as far as they are on the plot.
func (f *figure) ends(e estimate) (low, high plotter.XY) {
	within := func(y float64) plotter.XY { return plotter.XY{X: e.x, Y: min(max(y, f.Y.Min), f.Y.Max)} }
	return within(e.low), within(e.high)
}

func (f *figure) bars(all []estimate, c color.Color) (bars []plot.Plotter) {
	for _, e := range all {
		if e.bounded() {
			low, high := f.ends(e)
			bars = append(bars, line(c, 0.7, plotter.XYs{low, high}))
		}
	}
	return bars
}

// band adds a band to the plot. Its edges, if drawn later, still show it where another band covers it.
func (f *figure) band(run []estimate, c color.Color) (band *plotter.Polygon, edges []plot.Plotter) {
	low, high := make(plotter.XYs, len(run)), make(plotter.XYs, len(run))
	for i, e := range run {
		low[i], high[len(run)-1-i] = f.ends(e)
	}
	band = &plotter.Polygon{XYs: []plotter.XYs{slices.Concat(low, high)}, Color: paler(c, 0.8)}
	f.Add(band)
	return band, []plot.Plotter{line(paler(c, 0.5), 0.3, low), line(paler(c, 0.5), 0.3, high)}
}

// place puts a value that is not positive infinitely far down a logarithmic axis.
func (a Axis) place(value float64) float64 {
	if a.Log {
		return math.Log10(max(value, 0))
	}
	return value
}

func (a Axis) rule(axis *plot.Axis) {
	if a.Log {
		logarithmic(axis)
	} else {
		linear(axis)
	}
}

// cover stretches an axis over those of the places that are finite.
func cover(axis *plot.Axis, places ...float64) {
	for _, at := range places {
		if !notFinite(at) {
			axis.Min, axis.Max = min(axis.Min, at), max(axis.Max, at)
		}
	}
}
