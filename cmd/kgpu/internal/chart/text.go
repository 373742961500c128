package chart

import (
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/image/font/sfnt"
	"golang.org/x/image/math/fixed"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/text"
	"gonum.org/v1/plot/vg"
)

// oneLine returns s with spaces for the characters that have no place in a
// label, cut to at most limit characters.
func oneLine(s string, limit int) string {
	runes := []rune(s)
	if len(runes) > limit {
		runes = append(runes[:limit-1], '…')
	}
	for i, r := range runes {
		if !unicode.IsGraphic(r) {
			runes[i] = ' '
		}
	}
	return string(runes)
}

var longDecimal = regexp.MustCompile(`\d+\.\d{9,}`)

// roundNumbers shortens the 17 digits with which a computed gamma is spelled.
func roundNumbers(s string) string {
	return longDecimal.ReplaceAllStringFunc(s, func(number string) string {
		x, _ := strconv.ParseFloat(number, 64)
		return strconv.FormatFloat(x, 'g', 5, 64)
	})
}

// portable names, in an SVG, the fonts that have the widths of the one used for
// its layout, for viewers that lack that one.
type portable struct{ vg.CanvasWriterTo }

func (c portable) WriteTo(w io.Writer) (int64, error) {
	const style = `style="font-family:Liberation Serif`
	var svg strings.Builder
	if _, err := c.CanvasWriterTo.WriteTo(&svg); err != nil {
		return 0, err
	}
	n, err := io.WriteString(w, strings.ReplaceAll(svg.String(), style, style+",Times New Roman,Times,serif"))
	return int64(n), err
}

// powers typesets right-aligned tick labels of the form base^exponent.
type powers struct{ text.Handler }

func (p powers) Draw(c vg.Canvas, label string, style text.Style, at vg.Point) {
	base, exponent, _ := strings.Cut(label, "^")
	raised := style
	raised.Font.Size *= 0.75
	p.Handler.Draw(c, base, style, at.Sub(vg.Point{X: raised.Width(exponent)}))
	p.Handler.Draw(c, exponent, raised, at.Add(vg.Point{Y: 0.3 * style.Font.Size}))
}

// outlined draws text as the outlines of its glyphs. The PDF canvas would write
// it in a one-byte code page, which has no Greek and garbles users' labels.
type outlined struct{ vg.CanvasWriterTo }

func (c outlined) FillString(face font.Face, pen vg.Point, s string) {
	unitsPerEm := fixed.I(int(face.Face.UnitsPerEm()))
	scale := face.Font.Size / vg.Length(unitsPerEm)
	at := func(p fixed.Point26_6) vg.Point {
		return pen.Add(vg.Point{X: vg.Length(p.X) * scale, Y: -vg.Length(p.Y) * scale})
	}
	var path vg.Path
	for _, r := range s {
		// The fonts are compiled in and well formed; one that lacks r gives its empty box.
		glyph, _ := face.Face.GlyphIndex(nil, r)
		segments, _ := face.Face.LoadGlyph(nil, glyph, unitsPerEm, nil)
		var last vg.Point
		for _, segment := range segments {
			to := at(segment.Args[0])
			switch segment.Op {
			case sfnt.SegmentOpMoveTo:
				path.Move(to)
			case sfnt.SegmentOpLineTo:
				path.Line(to)
			default: // TrueType curves are quadratic, and PDF's are cubic.
				control := to.Scale(2.0 / 3)
				to = at(segment.Args[1])
				path.CubeTo(last.Scale(1.0/3).Add(control), to.Scale(1.0/3).Add(control), to)
			}
			last = to
		}
		pen.X += face.Width(string(r))
	}
	c.Fill(path)
}
