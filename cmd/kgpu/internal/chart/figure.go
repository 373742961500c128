// Package chart draws the command's plots from plain data, as SVG, PNG or PDF.
package chart

import (
	"image/color"
	"io"
	"path/filepath"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
	"gonum.org/v1/plot/vg/vgpdf"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/kgpu/kgpu/internal/fault"
)

// Format is a file format for plots.
type Format string

// The formats.
const (
	SVG Format = ".svg"
	PNG Format = ".png"
	PDF Format = ".pdf"
)

// FormatOf returns the format that a file's extension asks for.
func FormatOf(path string) (Format, error) {
	switch format := Format(strings.ToLower(filepath.Ext(path))); format {
	case SVG, PNG, PDF:
		return format, nil
	}
	return "", fault.Input("cannot plot to %q: the name must end in .svg, .png or .pdf", path)
}

const (
	plotWidth  = 5.4 * vg.Inch
	plotHeight = 3.8 * vg.Inch
	margin     = 8 // points
	pngDPI     = 200
)

// palette is Okabe and Ito's, which readers with any colour vision can tell apart.
var palette = []color.Color{
	color.RGBA{0x00, 0x72, 0xb2, 0xff}, color.RGBA{0xd5, 0x5e, 0x00, 0xff}, color.RGBA{0x00, 0x9e, 0x73, 0xff},
	color.RGBA{0xcc, 0x79, 0xa7, 0xff}, color.RGBA{0xe6, 0x9f, 0x00, 0xff}, color.RGBA{0x56, 0xb4, 0xe9, 0xff},
	color.Black,
}

var (
	grey      = color.Gray{0x90}
	lightGrey = color.Gray{0xe6}
)

// figure is a plot whose legend stands to its right, where it hides no data.
type figure struct {
	*plot.Plot
	legend plot.Legend
}

func newFigure(title, xLabel, yLabel string) *figure {
	f := &figure{plot.New(), plot.NewLegend()}
	f.Title.Text, f.X.Label.Text, f.Y.Label.Text = oneLine(roundNumbers(title), 70), xLabel, yLabel
	f.Title.Padding, f.X.Label.Padding, f.Y.Label.Padding = margin, margin/2, margin/2
	f.legend.Top, f.legend.Left, f.legend.Padding, f.legend.TextStyle.Font.Size = true, true, 1, 10
	grid := plotter.NewGrid()
	grid.Horizontal.Color, grid.Vertical.Color = lightGrey, lightGrey
	f.Add(grid)
	return f
}

func (f *figure) explain(text string, marks ...plot.Thumbnailer) {
	f.legend.Add(oneLine(text, 44), marks...)
}

func marker(shape draw.GlyphDrawer, c color.Color, radius vg.Length, points plotter.XYs) *plotter.Scatter {
	return &plotter.Scatter{XYs: points, GlyphStyle: draw.GlyphStyle{Shape: shape, Color: c, Radius: radius}}
}

func line(c color.Color, width vg.Length, points plotter.XYs) *plotter.Line {
	return &plotter.Line{XYs: points, LineStyle: draw.LineStyle{Color: c, Width: width}}
}

func (f *figure) write(w io.Writer, format Format) error {
	legend := f.legend.Rectangle(draw.Canvas{}).Size()
	legendWidth, height := legend.X, max(plotHeight, legend.Y+4*margin)
	if legendWidth > 0 {
		legendWidth += margin
	}
	var canvas vg.CanvasWriterTo
	switch width := plotWidth + legendWidth; format {
	case PNG:
		canvas = vgimg.PngCanvas{Canvas: vgimg.NewWith(vgimg.UseWH(width, height), vgimg.UseDPI(pngDPI))}
	case PDF:
		canvas = outlined{vgpdf.New(width, height)}
	default:
		canvas = portable{vgsvg.New(width, height)}
	}
	page := draw.New(canvas)
	page.SetColor(color.White)
	page.Fill(page.Path())
	page = draw.Crop(page, margin, -margin, margin, -margin)
	f.Draw(draw.Crop(page, 0, -legendWidth, 0, 0))
	f.legend.Draw(draw.Crop(page, plotWidth-margin, 0, 0, -2*margin))
	_, err := canvas.WriteTo(w)
	return err
}
