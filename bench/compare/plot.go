package main

import (
	"fmt"
	"image/color"
	"io"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
)

// drawPlot draws, as SVG, a line of dots for each comparison of speed, and a rule where the speeds are equal.
func drawPlot(w io.Writer, all results) error {
	var labels []string
	dots := map[string]plotter.XYs{}
	for _, c := range slices.Backward(comparisons) {
		if c.cost {
			continue
		}
		for precision, offset := range map[string]float64{"f64": 0.15, "f32": -0.15} {
			ratios, _ := c.ratios(all, precision)
			for _, ratio := range ratios {
				dots[precision] = append(dots[precision], plotter.XY{X: ratio, Y: float64(len(labels)) + offset})
			}
		}
		label := fmt.Sprintf("%s, against %s", c.work, c.against)
		if cpu, _, _ := strings.Cut(c.machine(all), ","); all.mixed() && cpu != "" {
			label += " (" + cpu + ")"
		}
		labels = append(labels, label)
	}
	equal, err := plotter.NewLine(plotter.XYs{{X: 1, Y: -0.5}, {X: 1, Y: float64(len(labels)) - 0.5}})
	if err != nil {
		return err
	}
	p := plot.New()
	p.Title.Text, p.X.Label.Text = "kgpu's speed beside its peers", "times as fast; one dot for each case"
	p.Add(plotter.NewGrid(), equal)
	for _, series := range []struct {
		name  string
		style draw.GlyphStyle
	}{
		{"f64", draw.GlyphStyle{Color: color.RGBA{0, 114, 178, 255}, Radius: 2.5, Shape: draw.CircleGlyph{}}},
		{"f32", draw.GlyphStyle{Color: color.RGBA{213, 94, 0, 255}, Radius: 3, Shape: draw.PyramidGlyph{}}},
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
	p.NominalY(labels...)
	// The legend has a band of its own, where its marks cannot pass for results.
	const legendRows, margin = 1, vg.Inch / 6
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
