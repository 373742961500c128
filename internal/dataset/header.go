package dataset

import (
	"bytes"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kgpu/kgpu/internal/fault"
)

// row is a line of the sample in cells, without the empty ones at its end.
type row struct {
	line
	cells    []string
	kinds    string    // for each cell: n a number, w a word, a space if empty, ? if damaged or missing
	numbers  []float64 // with any comma read as a decimal mark
	fraction bool      // some number is more than digits
	padded   int       // the number of cells with the empty ones
}

// word matches "x1", "[ppm]" and "2024 results", but not "1.2.3" or "1.#INF".
var word = regexp.MustCompile(`^[^\pL\pN\x{FFFD}]*[\pL\x{FFFD}]|^\d+[ _-]?\pL\pL`)

func newRow(l line, delimiter byte) row {
	cells := splitCells(nil, l.text, delimiter)
	r, kinds := row{line: l, padded: len(cells)}, []byte{}
	for _, cell := range trimEmpty(cells, 1) {
		kind := byte('?')
		if _, truth := truthValue(cell); truth || isNumber(cell) {
			x, _ := strconv.ParseFloat(strings.Replace(string(cell), ",", ".", 1), 64)
			kind, r.numbers, r.fraction = 'n', append(r.numbers, x), r.fraction || !allDigits(bytes.TrimPrefix(cell, []byte("-")))
		} else if len(cell) == 0 {
			kind = ' '
		} else if word.Match(cell) && !isMissing(cell) {
			kind = 'w'
		}
		r.cells, kinds = append(r.cells, string(cell)), append(kinds, kind)
	}
	r.kinds = string(kinds)
	return r
}

func (r row) startsWithWord() bool { return strings.HasPrefix(strings.TrimSpace(r.kinds), "w") }

// layout is what the first lines of a delimited text show of the whole.
type layout struct {
	*source
	delimiter   byte
	typical     row      // the last row of numbers that is as wide as the one before it
	width       int      // the cells in a row
	names       []string // nil without a header
	above, data []row    // the title and the header, and the rest of the sample
}

// findLayout tells the title, the header and the data apart. A row that might be
// data is never skipped: it is read, and refused if it has a bad cell.
func (s *source) findLayout(sample []line, labels bool) (l *layout, err error) {
	l = &layout{source: s, delimiter: s.Delimiter}
	if s.Delimiter == 0 {
		l.delimiter, err = s.findDelimiter(sample, labels)
	}
	if err != nil {
		return nil, err
	}
	if l.split(sample); s.Delimiter == 0 && (l.delimiter == ',' || l.width == 1) {
		if one, err := s.isOneColumn(l.data); err != nil {
			return nil, err
		} else if one {
			l.delimiter = '\t'
			l.split(sample)
		}
	}
	start, err := l.findHeader(l.data, labels)
	if l.above, l.data = l.data[:start], l.data[start:]; err == nil && (len(l.data) == 0 || len(sample) == 1 && !labels && strings.Trim(l.typical.kinds, "w") == "") {
		return nil, fault.Input("it has a header but no data")
	}
	if l.names != nil {
		l.names = append(l.names, make([]string, max(0, l.width-len(l.names)))...)
		l.width, start = len(l.names), start-1
	}
	for _, r := range l.above[:start] {
		s.note("line %d (%.40q) is skipped as a title", r.number, r.text)
	}
	return l, err
}

func (l *layout) split(sample []line) {
	l.data, l.typical = nil, newRow(sample[len(sample)-1], l.delimiter)
	for i, each := range sample {
		r := newRow(each, l.delimiter)
		if l.data = append(l.data, r); i > 0 && 3*i >= len(sample) && len(r.numbers) > 0 && r.padded == l.data[i-1].padded && (i == 1 || len(r.cells) == len(l.data[i-1].cells)) {
			l.typical = r
			if i == 1 && len(l.data[0].numbers) > len(r.numbers) && l.data[0].kinds[0] == 'n' {
				l.typical = l.data[0]
			}
		}
	}
	l.width = len(l.typical.cells)
}

// findHeader sets l.names if there is a header, and returns the index of the first
// row of data. The header is the first row as wide as the data that has no number
// and a word above some number, or has a name that --target or --drop gives.
func (l *layout) findHeader(rows []row, labels bool) (start int, err error) {
	isNames := func(r row, below []row) bool {
		fits := len(r.cells) == l.width || len(r.cells) > l.width && l.delimiter != spaces
		return fits && l.Header != No && (l.namesAColumn(r) || len(r.numbers) == 0 && l.hasNameAboveNumber(r, below))
	}
	for i, r := range rows {
		below := rows[i+1:]
		if !labels {
			below = nil // Only a label can be both a word and data.
		}
		if isNames(r, below) && !(i+1 < len(rows) && rows[i+1].blanks > 0 && isNames(rows[i+1], nil)) {
			l.names = r.cells
			return i + 1, nil
		}
		if len(r.numbers) > 0 && (r.kinds == l.typical.kinds || !r.startsWithWord()) || len(r.numbers) == 0 && !strings.Contains(r.kinds, "w") {
			break
		}
	}
	for start < len(rows)-1 && l.isTitle(rows[start]) {
		start++
	}
	if start > 0 && rows[start].blanks == 0 && l.Header != No {
		if err := l.checkShortHeader(rows[start-1], rows[start:]); err != nil || l.names != nil {
			return start, err
		}
	}
	first, below := rows[start], rows[start+1:]
	header := l.Header
	switch {
	case header != Auto:
	case l.Square && len(l.Target)+len(l.Drop) == 0 && len(first.numbers) == l.width && l.countLines()-start == l.width:
		header = No
	case l.Square && first.kinds[0] == ' ' && len(first.numbers) == l.width-1 && l.countLines()-start == l.width && canNameRows(below):
		header = Yes // the numbers name the points
	case strings.HasPrefix(first.kinds, " n") && countsFromZero(first.numbers) && len(below) > 0 && canNameRows(below) && (len(below) > 1 || countsUp(below)):
		header = Yes // pandas' ",0,1,2"
	case mayBeNames(first, below), l.isPaired() && !first.fraction && countsFromZero(first.numbers),
		labels && len(l.typical.numbers) == 0 && !slices.ContainsFunc(below, func(r row) bool { return slices.Equal(r.cells, first.cells) }),
		(labels || len(l.Target)+len(l.Drop) > 0) && (l.hasNameAboveNumber(first, below) || first.kinds[0] == ' ' && l.typical.kinds[0] != ' '):
		if header = l.headerByCount(start); header == Auto {
			return 0, fault.Input("line %d (%.40q) may be a header or data; say which with %syes or %[3]sno", first.number, first.text, l.flag("header"))
		}
	}
	if header != Yes {
		return start, nil
	}
	if l.names = first.cells; first.padded == l.width-1 {
		l.names = slices.Insert(l.names, 0, "")
	}
	return start + 1, nil
}

// hasNameAboveNumber reports whether r has a word where the data has numbers, or
// after pandas' empty name, and none of the rows below has that word there too.
func (l *layout) hasNameAboveNumber(r row, below []row) bool {
	for j := range min(len(r.cells), l.width) {
		differs := func(b row) bool { return j >= len(b.cells) || b.cells[j] != r.cells[j] }
		if r.kinds[j] == 'w' && (l.typical.kinds[j] == 'n' || r.kinds[0] == ' ' && l.typical.kinds[0] != ' ') && all(below, differs) {
			return true
		}
	}
	return false
}

// isTitle reports whether r, with no header below it, is a title and not a
// damaged row. Only between spaces does a title have numbers: "Trial 7".
func (l *layout) isTitle(r row) bool {
	return len(r.cells) != l.width && r.startsWithWord() && (len(l.typical.numbers) > 0 || r.text[0] == '"') &&
		(len(r.numbers) == 0 || l.delimiter == spaces && l.typical.kinds[0] == 'n' && 2*len(r.numbers) <= len(r.cells))
}

var prose = regexp.MustCompile(`^\p{Lu}\p{Ll}*(?: \pL+)+$|:`)

// checkShortHeader examines r, a title just above the data. R's write.table gives
// the column of row names no name, so its header is one cell short. Unquoted, and
// between spaces or commas, a title can look the same.
func (l *layout) checkShortHeader(r row, data []row) error {
	short, several := r.padded == l.width-1 && len(r.numbers) == 0, len(r.cells) > 1
	switch named := short && canNameRows(data); {
	case short && (l.Header == Yes || l.namesAColumn(r)), named && (r.text[0] == '"' && data[0].text[0] == '"' || r.text[0] == ' ' && countsUp(data)),
		named && several && !prose.Match(r.text) && (len(data) > 1 && countsUp(data) || l.delimiter != ',' && (l.delimiter != spaces || l.typical.fraction || strings.Contains(l.typical.kinds, "w"))):
		l.names = slices.Insert(r.cells, 0, "")
	case named && (several || !strings.Contains(r.cells[0], " ")):
		return fault.Input("line %d (%.40q) may be a title (%[3]s%[1]d), or a header above rows that start with their names (%[4]syes)", r.number, r.text, l.flag("skip"), l.flag("header"))
	case several && l.delimiter != spaces:
		return fault.Input("line %d has %d names, but the rows have %d values; if it is a title, use %s%[1]d", r.number, len(r.cells), l.width, l.flag("skip"))
	}
	return nil
}

// mayBeNames reports whether the numbers of first are like years, wavelengths or
// pandas' 0,1,2, and unlike every row below: only they are whole, or evenly spaced,
// or they are in order and ten times off. A few small numbers, as in the examples
// that people type, are in order too often for that alone to count.
func mayBeNames(first row, below []row) bool {
	x := first.numbers
	if len(below) == 0 || len(x) == 0 || slices.Max(x) > 1e9 || len(slices.Compact(slices.Sorted(slices.Values(x)))) < len(x) {
		return false
	}
	onlyWhole := !first.fraction && all(below, func(r row) bool { return r.fraction })
	if len(x) == 1 { // A grid that starts at 0 is data.
		return onlyWhole && first.cells[0] == "0" && !slices.IsSortedFunc(below, func(a, b row) int { return slices.Compare(a.numbers, b.numbers) })
	}
	farOff := func(r row) bool {
		return slices.EqualFunc(x, r.numbers, func(a, b float64) bool { return a > 10*math.Abs(b) || a > 0 && b > 10*a })
	}
	typed := len(x) <= 3 && x[0] < 100 && len(below) < 10
	return onlyWhole && (len(x) > 2 || x[0] < x[1]) && (len(below) > 1 || x[0] == 0) ||
		len(x) > 2 && countsFromZero(x) && !first.fraction && !isEven(below[0].numbers) ||
		!typed && (isEven(x) && all(below, func(r row) bool { return !isEven(r.numbers) }) || (slices.IsSorted(x) || len(x) > 3 && slices.Min(x) == x[len(x)-1]) && all(below, farOff))
}

// isEven reports whether x has equal steps, which for two numbers must be 1.
func isEven(x []float64) bool {
	for j := 2; j < len(x); j++ {
		if !(math.Abs(x[j]-2*x[j-1]+x[j-2]) < 1e-6*math.Abs(x[1]-x[0])) {
			return false
		}
	}
	return len(x) != 2 || x[1] == x[0]+1
}

func countsFromZero(x []float64) bool {
	return len(x) > 0 && x[0] == 0 && x[len(x)-1] == float64(len(x)-1) && isEven(x)
}

// canNameRows reports whether the first cells of rows all differ, and none is a fraction.
func canNameRows(rows []row) bool {
	seen := map[string]bool{}
	return all(rows, func(r row) bool {
		defer func() { seen[r.cells[0]] = true }()
		return !seen[r.cells[0]] && !r.isFraction(0)
	})
}

func (r row) isFraction(j int) bool {
	return j < len(r.cells) && r.kinds[j] == 'n' && strings.ContainsAny(r.cells[j], ".,")
}

// countsUp reports whether the first cells of rows count from 0 or from 1.
func countsUp(rows []row) bool {
	from := strings.Count(rows[0].cells[0], "1")
	for i, r := range rows {
		if r.cells[0] != strconv.Itoa(from+i) {
			return false
		}
	}
	return true
}

// namesAColumn reports whether r has a name that --target or --drop gives.
func (s *source) namesAColumn(r row) bool {
	selectors := slices.Concat(s.Target, s.Drop)
	return slices.ContainsFunc(append(selectors, splitLists(selectors, nil)...), func(selector string) bool {
		j := slices.IndexFunc(r.cells, func(cell string) bool { return strings.EqualFold(cell, selector) })
		return j >= 0 && r.kinds[j] == 'w'
	})
}
