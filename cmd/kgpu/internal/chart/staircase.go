package chart

import (
	"image/color"
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// Step is a run of equal analytic eigenvalues.
type Step struct {
	First, Count int // the ranks it covers, from 0
	Mu           float64
	Label        string
	Failed       bool // the values under it are not what theory expects
}

// Staircase plots empirical eigenvalues, in falling order, over the analytic
// ones. key, unless empty, says in the legend what the steps' labels mean.
func Staircase(w io.Writer, format Format, title, key string, values []float64, steps []Step) error {
	f, s := newFigure(title, "rank", "eigenvalue of K/N"), ranked(values)
	var falling, rising plotter.XYs // the magnitudes of the positive and of the negative steps
	var names stepNames
	var failures []plot.Plotter
	for _, step := range steps {
		y, drawable := height(step.Mu)
		if !drawable {
			continue
		}
		tread := plotter.XYs{{X: float64(step.First) + 0.5, Y: y}, {X: float64(step.First+step.Count) + 0.5, Y: y}}
		if step.Mu > 0 {
			falling, names = append(falling, tread...), append(names, stepName{step.Label, tread[1], text.XLeft})
		} else {
			rising, names = append(rising, tread...), append(names, stepName{step.Label, tread[0], text.XRight})
		}
		if step.Failed {
			failures = append(failures, line(palette[1], 2.5, tread))
		}
	}
	f.Add(line(color.Black, 0.8, falling), line(color.Black, 0.8, rising), names)
	f.Add(failures...)
	f.explain("analytic μ", line(color.Black, 0.8, nil))
	f.explain("empirical", f.dots(s, palette[0], dotRadius(len(values))))
	if len(s.negative) > 0 {
		f.Y.Label.Text = "|eigenvalue| of K/N"
		f.explain("negative", marker(draw.TriangleGlyph{}, palette[0], 3.4, nil))
	}
	if len(failures) > 0 {
		f.explain("fails the test", line(palette[1], 2.5, nil))
	}
	if key != "" {
		f.explain(key)
	}
	counting(&f.X, 1, len(values))
	logarithmic(&f.Y)
	return f.write(w, format)
}

// A stepName stands above the outer corner of its step, where the stairs fall away.
type stepName struct {
	text   string
	corner plotter.XY
	align  text.XAlignment
}

// stepNames is a plotter that leaves out any name which would run into an earlier one.
type stepNames []stepName

func (n stepName) place(p *plot.Plot) (style text.Style, offset vg.Point) {
	style = p.X.Tick.Label
	style.Font.Size, style.XAlign, style.YAlign = 8, n.align, text.YBottom
	return style, vg.Point{X: vg.Length(2 + 4*n.align), Y: 1}
}

// Plot implements plot.Plotter.
func (names stepNames) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	var taken []vg.Rectangle
	for _, name := range names {
		style, offset := name.place(p)
		at := vg.Point{X: x(name.corner.X), Y: y(name.corner.Y)}.Add(offset)
		box := style.Rectangle(name.text).Add(at)
		overlaps := func(other vg.Rectangle) bool {
			return box.Min.X < other.Max.X+2 && other.Min.X < box.Max.X+2 && box.Min.Y < other.Max.Y && other.Min.Y < box.Max.Y
		}
		if name.text != "" && !slices.ContainsFunc(taken, overlaps) {
			c.FillText(style, at, name.text)
			taken = append(taken, box)
		}
	}
}

// GlyphBoxes implements plot.GlyphBoxer, so that the names stay on the page.
func (names stepNames) GlyphBoxes(p *plot.Plot) (boxes []plot.GlyphBox) {
	for _, name := range names {
		style, offset := name.place(p)
		boxes = append(boxes, plot.GlyphBox{X: p.X.Norm(name.corner.X), Y: p.Y.Norm(name.corner.Y), Rectangle: style.Rectangle(name.text).Add(offset)})
	}
	return boxes
}
