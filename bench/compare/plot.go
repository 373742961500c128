package main

import (
	"cmp"
	"fmt"
	"image/color"
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// drawPlot draws, as SVG, a line of dots for each target of speed, with a cross at the target.
func drawPlot(w io.Writer, list []standing) error {
	list = slices.DeleteFunc(list, func(s standing) bool { return s.atMost > 0 })
	slices.Reverse(list)
	var labels []string
	dots := map[string]plotter.XYs{}
	for _, s := range list {
		label := fmt.Sprintf("%s, against %s", s.work, s.against)
		if s.each == 0 {
			label += " (target: the mean)"
		}
		if !slices.Contains(labels, label) {
			labels = append(labels, label)
			dots["target"] = append(dots["target"], plotter.XY{X: cmp.Or(s.each, s.mean), Y: float64(len(labels) - 1)})
		}
		y := float64(len(labels)-1) + map[string]float64{"f64": 0.15, "f32": -0.15}[s.precision]
		for _, ratio := range s.ratios {
			dots[s.precision] = append(dots[s.precision], plotter.XY{X: ratio, Y: y})
		}
	}
	p := plot.New()
	p.Title.Text, p.X.Label.Text = "kgpu's speed beside its targets", "times as fast; one dot for each case"
	p.Add(plotter.NewGrid())
	for _, series := range []struct {
		name  string
		style draw.GlyphStyle
	}{
		{"f64", draw.GlyphStyle{Color: color.RGBA{0, 114, 178, 255}, Radius: 2.5, Shape: draw.CircleGlyph{}}},
		{"f32", draw.GlyphStyle{Color: color.RGBA{213, 94, 0, 255}, Radius: 3, Shape: draw.PyramidGlyph{}}},
		{"target", draw.GlyphStyle{Color: color.Black, Radius: 6, Shape: draw.PlusGlyph{}}},
	} {
		scatter, err := plotter.NewScatter(dots[series.name])
		if err != nil {
			return err
		}
		scatter.GlyphStyle = series.style
		p.Add(scatter)
		p.Legend.Add(series.name, scatter)
	}
	p.X.Scale, p.X.Min, p.X.Max = plot.LogScale{}, min(p.X.Min, 0.5), max(p.X.Max, 16)
	var ticks plot.ConstantTicks
	for x := 0.125; x < 1000; x *= 2 {
		ticks = append(ticks, plot.Tick{Value: x, Label: fmt.Sprint(x)})
	}
	p.X.Tick.Marker = ticks
	if len(labels) > 0 {
		p.NominalY(labels...)
	}
	// The legend has a band of its own, where its marks cannot pass for results.
	const legendRows, margin = 2, vg.Inch / 6
	p.Y.Min, p.Y.Max, p.Legend.Top = -0.5, float64(len(labels))+legendRows-0.5, true
	image, err := draw.NewFormattedCanvas(10*vg.Inch, vg.Inch*(1.2+0.3*vg.Length(len(labels)+legendRows)), "svg")
	if err == nil {
		canvas := draw.New(image)
		canvas.SetColor(color.White)
		canvas.Fill(canvas.Path())
		p.Draw(draw.Crop(canvas, margin, -margin, margin, -margin))
		_, err = image.WriteTo(w)
	}
	return err
}
