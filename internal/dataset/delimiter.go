package dataset

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/kgpu/kgpu/internal/fault"
)

// spaces as a delimiter stands for any run of spaces and tabs.
const spaces = ' '

// splitCells appends the cells of text to dst, trimmed and unquoted, and without a
// comment that follows a number. It stops once there are too many.
func splitCells(dst [][]byte, text []byte, delimiter byte) [][]byte {
	// Between spaces or tabs #f00 may be a cell, so there a space must follow the #.
	if at := bytes.IndexByte(text, '#'); at > 0 && text[at-1] <= ' ' && (delimiter > spaces || bytes.HasPrefix(text[at:], []byte("# "))) {
		if cells := splitCells(dst, text[:at-1], delimiter); len(cells) > 0 && isNumber(cells[len(cells)-1]) {
			return cells
		}
	}
	if delimiter == spaces && bytes.IndexByte(text, '\t') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\t"), []byte(" "))
	}
	// Cutting is several times as fast as encoding/csv, and right until quotes hide something.
	crowded := len(text) > MaxColumns && bytes.Count(text, []byte{delimiter}) > 2*MaxColumns
	for end := 0; end >= 0 && len(dst) <= MaxColumns; text = text[end+1:] {
		cell := text
		if end = bytes.IndexByte(text, delimiter); end >= 0 {
			cell = text[:end]
		}
		switch cell = bytes.TrimSpace(cell); {
		case len(cell) == 0 && delimiter == spaces:
		case len(cell) == 0 || cell[0] != '"' || crowded:
			dst = append(dst, cell)
		case len(cell) > 1 && bytes.IndexByte(cell[1:], '"') == len(cell)-2:
			dst = append(dst, bytes.TrimSpace(cell[1:len(cell)-1]))
		default:
			return splitQuoted(dst, bytes.Trim(text, " "), delimiter)
		}
	}
	return dst
}

var buffers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

func splitQuoted(dst [][]byte, text []byte, delimiter byte) [][]byte {
	buffer := buffers.Get().(*bufio.Reader)
	defer buffers.Put(buffer)
	buffer.Reset(bytes.NewReader(text))
	r := csv.NewReader(buffer)
	r.Comma, r.LazyQuotes, r.TrimLeadingSpace = rune(delimiter), true, delimiter != '\t'
	cells, _ := r.Read() // With LazyQuotes, any line is a record.
	for _, cell := range cells {
		dst = append(dst, bytes.TrimSpace([]byte(cell)))
	}
	return dst
}

var spacedThousands = regexp.MustCompile(`\t.*\d \d{3}\b|\d \d{3}\b.*\t`)

// delimiters are in the order in which they are tried. Commas, which can be part
// of a number, and spaces, which can be part of a label, come last.
var delimiters = []byte{'\t', ';', '|', ',', spaces}

// findDelimiter tries the delimiters on a line late in the sample, below any title
// and above any footer. It takes the first that leaves only numbers, or else leaves
// some number, or splits another line alike, or best both. A tab stands in for none.
func (s *source) findDelimiter(sample []line, labels bool) (byte, error) {
	late := len(sample) * 9 / 10
	for i, l := range sample[:late+1] {
		if !labels && bytes.ContainsAny(l.text, "0123456789") && (i > 0 || isNumber(l.text)) {
			late = i
		}
	}
	probe, quoted := sample[late], bytes.IndexByte(sample[late].text, '"') >= 0
	alike := func(r row, delimiter byte) bool { return newRow(sample[late/2], delimiter).padded == r.padded }
	for _, fits := range []func(r row, delimiter byte) bool{
		func(r row, _ byte) bool { return strings.Trim(r.kinds, "n ") == "" },
		func(r row, d byte) bool { return len(r.numbers) > 0 && !labels && alike(r, d) && d != spaces },
		func(r row, _ byte) bool { return len(r.numbers) > 0 && !labels },
		func(r row, d byte) bool { return alike(r, d) && (d != spaces || quoted) },
	} {
		for _, delimiter := range delimiters {
			r := newRow(probe, delimiter)
			switch {
			case r.padded < 2 || !fits(r, delimiter), delimiter == ',' && s.DecimalComma == Yes && !quoted, delimiter == spaces && bytes.IndexByte(probe.text, '\t') >= 0 && spacedThousands.Match(probe.text):
			case delimiter != ',' || len(bytes.Fields(probe.text)) == 1 || slices.ContainsFunc(sample, hasCommaOutsideNumbers):
				return delimiter, nil
			case strings.Trim(r.kinds, "n ") != "" && bytes.IndexByte(sample[0].text, ',') < 0:
				return spaces, nil // "1,5 2 oak" below a header that has no comma
			default:
				return 0, fault.Input("line %d (%.40q) can be split in two ways; say which with %scomma or %[3]sspace", probe.number, probe.text, s.flag("delimiter"))
			}
		}
	}
	return '\t', nil
}

func hasCommaOutsideNumbers(l line) bool {
	return slices.ContainsFunc(bytes.Fields(l.text), func(word []byte) bool { return bytes.IndexByte(word, ',') >= 0 && !isNumber(word) })
}

var (
	zeroAfterComma = regexp.MustCompile(`,0\d|^-0,`)
	likeFraction   = regexp.MustCompile(`,\d{3}|^0,`)
)

// isOneColumn reports whether rows that commas would split are single numbers, such
// as 0,05 or 1,250. Two signs tell those from the point (3,4): the digits, and a
// single name above them. Both together decide it, and one alone leaves a doubt.
func (s *source) isOneColumn(rows []row) (bool, error) {
	isOne := func(r row) bool { return isNumber(bytes.TrimSpace(r.text)) }
	isSplit := func(r row) bool { return len(splitCells(nil, r.text, ',')) > 1 }
	start := max(0, slices.IndexFunc(rows, isOne))
	data := slices.DeleteFunc(slices.Clone(rows[start:]), func(r row) bool { return !bytes.ContainsAny(r.text, "0123456789") })
	if !all(data, isOne) || !slices.ContainsFunc(data, isSplit) || start > 0 && isSplit(rows[start-1]) {
		return false, nil
	}
	oneName, ragged := start > 0 && data[0].blanks == 0, !all(data, isSplit)
	odd := ragged || slices.ContainsFunc(data, func(r row) bool { return zeroAfterComma.Match(r.text) })
	// Of many fractions, one in ten starts with 0. Of a few, none need to.
	long := len(data) < 100 && !countsUp(data) && all(data, func(r row) bool { return len(r.cells) == 2 && likeFraction.Match(r.text) }) &&
		slices.ContainsFunc(data, func(r row) bool { return len(r.cells[1]) > 2 })
	switch {
	case s.DecimalComma == No:
		return (oneName || ragged) && all(data, func(r row) bool { return spell(bytes.TrimSpace(r.text), '.') != "" }), nil
	case s.DecimalComma == Yes, oneName && (odd || long && all(data, func(r row) bool { return r.cells[0] == "0" })):
		return true, nil
	case !oneName && !odd && !long:
		return false, nil
	}
	r := data[slices.IndexFunc(data, isSplit)]
	return false, fault.Input("line %d (%.40q) may be several numbers (%scomma) or one (%scomma; for thousands, %[3]stab %[4]spoint)", r.number, r.text, s.flag("delimiter"), s.flag("decimal"))
}

func all[E any](list []E, test func(E) bool) bool {
	return !slices.ContainsFunc(list, func(e E) bool { return !test(e) })
}
