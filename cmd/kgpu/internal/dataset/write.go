package dataset

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
)

// Format is a format that arrays are written in.
type Format string

// The formats.
const (
	NPY    Format = "npy"
	CSV    Format = "csv"
	TSV    Format = "tsv"
	LIBSVM Format = "libsvm" // its form for precomputed kernels
)

var formatsByExtension = map[string]Format{".npy": NPY, ".csv": CSV, ".tsv": TSV, ".txt": TSV, ".libsvm": LIBSVM, ".svm": LIBSVM}

// FormatOf returns the format of that name or, with no name, of that extension.
func FormatOf(name, extension string) (Format, error) {
	if name == "" {
		if format, ok := formatsByExtension[extension]; ok {
			return format, nil
		}
		return "", fault.Input("the name does not tell the format; end it in .npy, .csv or .tsv, or use --format")
	}
	switch format := Format(strings.ToLower(name)); format {
	case NPY, CSV, TSV, LIBSVM:
		return format, nil
	}
	return "", fault.Input("there is no format %q; use npy, csv, tsv or libsvm", name)
}

// Writer writes a matrix, some rows at a time. Text has the fewest digits that
// read back as the same T.
type Writer[T num.Float] struct {
	Labels []float64 // one for each row; LIBSVM needs them

	w       io.Writer
	format  Format
	shape   []int
	written int // rows
	text    []byte
}

// NewWriter returns a writer of an array of that shape.
func NewWriter[T num.Float](w io.Writer, format Format, shape ...int) *Writer[T] {
	return &Writer[T]{w: w, format: format, shape: shape}
}

// Write writes the next rows.
func (w *Writer[T]) Write(rows num.View[T]) error {
	if w.format == NPY && w.written == 0 {
		if err := npy.WriteHeader(w.w, npy.TypeOf[T](), w.shape...); err != nil {
			return err
		}
	}
	if w.format == NPY && rows.Stride == rows.Cols {
		w.written += rows.Rows
		_, err := w.w.Write(npy.Bytes(rows.Data[:rows.Rows*rows.Cols]))
		return err
	}
	for i := range rows.Rows {
		w.appendRow(rows.Row(i))
		w.written++
		if len(w.text) >= bufferBytes || i == rows.Rows-1 {
			if _, err := w.w.Write(w.text); err != nil {
				return err
			}
			w.text = w.text[:0]
		}
	}
	return nil
}

func (w *Writer[T]) appendRow(row []T) {
	text := w.text
	switch w.format {
	case NPY:
		text = append(text, npy.Bytes(row)...)
	case LIBSVM:
		// LIBSVM finds entries by position, so no zero may be left out.
		text = append(appendNumber(text, flushSubnormal(w.Labels[w.written])), " 0:"...)
		text = strconv.AppendInt(text, int64(w.written+1), 10)
		for j, x := range row {
			text = strconv.AppendInt(append(text, ' '), int64(j+1), 10)
			text = appendNumber(append(text, ':'), flushSubnormal(x))
		}
		text = append(text, '\n')
	default:
		delimiter := w.format.delimiter()
		for _, x := range row {
			text = append(appendNumber(text, x), delimiter)
		}
		text[len(text)-1] = '\n'
	}
	w.text = text
}

// flushSubnormal returns 0 for a number that C's strtod reports as out of range,
// at which LIBSVM stops.
func flushSubnormal[T num.Float](x T) T {
	if math.Abs(float64(x)) < num.LeastNormal64 {
		return 0
	}
	return x
}

func (f Format) delimiter() byte {
	if f == TSV {
		return '\t'
	}
	return ','
}

// appendNumber writes whole numbers without an exponent, as labels need.
func appendNumber[T num.Float](text []byte, x T) []byte {
	notation := byte('g')
	if size := math.Abs(float64(x)); 1 <= size && size < 1e15 {
		notation = 'f'
	}
	return strconv.AppendFloat(text, float64(x), notation, -1, 8*npy.TypeOf[T]().Size)
}

// WriteLabels writes one label a row: as numbers if all are, and otherwise as
// text. In CSV and TSV, text that a spreadsheet would run as a formula gets an
// apostrophe before it, which reading takes off again.
func WriteLabels(w io.Writer, format Format, labels []string) error {
	numbers := make([]float64, 0, len(labels))
	integers := make([]int64, 0, len(labels))
	for _, label := range labels {
		if x, ok := asNumber(label); ok {
			numbers = append(numbers, x)
		}
		if n, err := strconv.ParseInt(label, 10, 64); err == nil && strconv.FormatInt(n, 10) == label {
			integers = append(integers, n)
		}
	}
	switch {
	case format != NPY:
		return writeTextLabels(w, labels)
	case len(integers) == len(labels):
		return npy.Write(w, integers, len(labels))
	case len(numbers) == len(labels):
		return npy.Write(w, numbers, len(labels))
	}
	return npy.WriteStrings(w, labels, len(labels))
}

func asNumber(label string) (float64, bool) {
	x, ok := parsePlain(label, '.')
	return x, ok && !isCode(label)
}

// startsFormula reports whether a spreadsheet would run text. It looks past
// apostrophes, so that an escaped label differs from every other.
func startsFormula(text string) bool {
	return strings.IndexAny(strings.TrimLeft(text, "' "), "=+-@\t\r") == 0
}

// unescapeFormula returns the label that WriteLabels writes as text.
func unescapeFormula(text string) string {
	if label, escaped := strings.CutPrefix(text, "'"); escaped && startsFormula(label) {
		return label
	}
	return text
}

func writeTextLabels(w io.Writer, labels []string) error {
	var text []byte
	for _, label := range labels {
		text = append(appendText(text, label), '\n')
	}
	_, err := w.Write(text)
	return err
}

// WriteTable writes rows of numbers and text, as CSV or TSV. A nil cell is
// empty, and text is kept from being a formula as by WriteLabels.
func WriteTable(w io.Writer, format Format, rows [][]any) error {
	var text []byte
	for _, row := range rows {
		for _, cell := range row {
			if x, isNumber := cell.(float64); isNumber {
				text = appendNumber(text, x)
			} else if cell != nil {
				text = appendText(text, fmt.Sprint(cell))
			}
			text = append(text, format.delimiter())
		}
		text[len(text)-1] = '\n'
	}
	_, err := w.Write(text)
	return err
}

func appendText(text []byte, cell string) []byte {
	if _, isNumber := asNumber(cell); !isNumber && startsFormula(cell) {
		cell = "'" + cell
	}
	// A spreadsheet may split at any of these, whatever the file's delimiter is.
	// A colon could make the line one of LIBSVM.
	if strings.ContainsAny(cell, ",;|\t\r\n\"#:") || cell != strings.TrimSpace(cell) {
		cell = `"` + strings.ReplaceAll(cell, `"`, `""`) + `"`
	}
	return append(text, cell...)
}
