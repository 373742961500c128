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

// word matches "x1", "[ppm]" and "2024 results", but not "12cm" or "1.#INF".
var word = regexp.MustCompile(`^[^\pL\pN\x{FFFD}]*[\pL\x{FFFD}]|^\d{4} \pL{3}`)

func newRow(l line, delimiter byte) row {
	cells := splitCells(make([][]byte, 0, min(MaxColumns, bytes.Count(l.text, []byte{delimiter}))+1), l.text, delimiter)
	if len(cells) > MaxColumns {
		cells = cells[:2] // The row is refused when it is read.
	}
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

// hasEmptyName reports whether r starts with the one space that pandas' empty name
// leaves between spaces, and the next row does not.
func (r row) hasEmptyName(next row) bool {
	return r.text[0] == ' ' && r.text[1] != ' ' && next.text[0] != ' '
}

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
		switch one, err := s.isOneColumn(l.data); {
		case err != nil:
			return nil, err
		case one:
			l.delimiter = '\t'
			l.split(sample)
		case l.delimiter != ',' && s.DecimalComma != Yes && len(newRow(l.typical.line, ',').numbers) > 1:
			l.delimiter = ',' // A footer hid it.
			l.split(sample)
		}
	}
	start, err := l.findHeader(l.data, labels)
	if l.above, l.data = l.data[:start], l.data[start:]; err == nil && (len(l.data) == 0 || len(sample) == 1 && !labels && strings.Trim(l.typical.kinds, "w") == "") {
		return nil, fault.Input("it has a header but no data (a line that starts with # is a comment)")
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
	l.data = nil
	for _, each := range sample {
		l.data = append(l.data, newRow(each, l.delimiter))
	}
	l.typical = l.data[len(sample)-1]
	for i := max(1, len(sample)/3); i < len(sample); i++ {
		if r, before := l.data[i], l.data[i-1]; len(r.numbers) > 0 && r.padded == before.padded {
			if l.typical = r; len(before.numbers) > len(r.numbers) && before.kinds[0] == 'n' {
				l.typical = before // r has lost a number
			}
		}
	}
	l.width = len(l.typical.cells)
}

// findHeader sets l.names if there is a header, and returns the index of the first
// row of data. A clear header may lie below anything but a row that could be data.
func (l *layout) findHeader(rows []row, labels bool) (start int, err error) {
	for i, r := range rows {
		// A title can have as many cells as a header by chance, but is then set off from it.
		setOff := i+1 < len(rows) && rows[i+1].blanks > 0 && l.isNames(rows[i+1:], labels)
		if l.isNames(rows[i:], labels) && !setOff {
			l.names = r.cells
			return i + 1, nil
		}
		if !strings.Contains(r.kinds, "w") || len(r.numbers) > 0 && (r.kinds == l.typical.kinds || !r.startsWithWord()) {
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
	first, header := rows[start], l.Header
	if header == Auto {
		header = l.judgeFirstRow(rows, start, labels)
	}
	switch header {
	case Auto:
		return 0, fault.Input("line %d (%.40q) may be a header or data; say which with %syes or %[3]sno", first.number, first.text, l.flag("header"))
	case No:
		return start, nil
	}
	if l.names = first.cells; first.padded == l.width-1 {
		l.names = slices.Insert(l.names, 0, "")
	}
	return start + 1, nil
}

// isNames reports whether the first of rows is clearly a header: it is as wide as the
// data, and has a word above some number and no number, or a name that the user gives.
func (l *layout) isNames(rows []row, labels bool) bool {
	r := rows[0]
	if !labels {
		rows = rows[:1] // Only a label can be both a word and data.
	}
	fits := len(r.cells) == l.width || len(r.cells) > l.width && l.delimiter != spaces
	return fits && l.Header != No && (l.namesAColumn(r) || len(r.numbers) == 0 && l.hasNameAboveNumber(r, rows[1:]))
}

// judgeFirstRow says whether rows[start], which could be data, is a header. It
// returns Auto if it could be either and the number of rows does not show which.
func (l *layout) judgeFirstRow(rows []row, start int, labels bool) Choice {
	first, below := rows[start], rows[start+1:]
	isSquare := func() bool { return l.Square && len(l.Target)+len(l.Drop) == 0 && l.countLines()-start == l.width }
	unnamed := len(below) > 0 && (strings.HasPrefix(first.kinds, " n") || first.padded == l.width-1 && first.hasEmptyName(below[0]))
	if unnamed && canNameRows(below) && (first.countsFromZero() && (len(below) > 1 || countsUp(below)) || isSquare()) {
		return Yes // pandas' ",0,1,2"
	}
	// A word among features is refused anyway, but not in a column that is set aside.
	unlike := l.hasNameAboveNumber(first, below) || first.kinds[0] == ' ' && l.typical.kinds[0] != ' '
	doubtful := unlike && (labels || len(l.Target)+len(l.Drop) > 0) || l.isPaired() && first.countsFromZero() || mayBeNames(first, below)
	if labels && len(l.typical.numbers) == 0 { // A class would come again.
		doubtful = all(below, func(r row) bool { return !slices.Equal(r.cells, first.cells) })
	}
	if !doubtful || isSquare() {
		return No
	}
	return l.headerByCount(start)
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
	named, counted := short && canNameRows(data), len(data) > 1 && countsUp(data)
	quoted, indented := r.text[0] == '"' && data[0].text[0] == '"', r.text[0] == ' ' && counted || r.hasEmptyName(data[0])
	// Whole numbers before columns of another kind stand out as names.
	standsOut := l.delimiter != ',' && (l.delimiter != spaces || l.typical.fraction || strings.Contains(l.typical.kinds, "w"))
	switch {
	case short && (l.Header == Yes || l.namesAColumn(r)), named && (quoted || indented), named && several && !prose.Match(r.text) && (counted || standsOut):
		l.names = slices.Insert(r.cells, 0, "")
	case named && (several || !strings.Contains(r.cells[0], " ")):
		return fault.Input("line %d (%.40q) may be a title (%[3]s%[1]d), or a header above rows that start with their names (%[4]syes)", r.number, r.text, l.flag("skip"), l.flag("header"))
	case several && l.delimiter != spaces:
		return fault.Input("line %d has %d names, but the rows have %d values; if it is a title, use %s%[1]d", r.number, len(r.cells), l.width, l.flag("skip"))
	}
	return nil
}

// mayBeNames reports whether the numbers of first are like pandas' 0,1,2, or years or
// wavelengths, and unlike every row below. A few small numbers, as in the examples
// that people type, are too often in order for that alone to count.
func mayBeNames(first row, below []row) bool {
	x := first.numbers
	if len(below) == 0 || len(x) == 0 || slices.Max(x) > 1e9 || len(slices.Compact(slices.Sorted(slices.Values(x)))) < len(x) {
		return false
	}
	onlyWhole := !first.fraction && all(below, func(r row) bool { return r.fraction })
	if first.countsFromZero() {
		// Data starts so if it goes on counting, is a grid from 0, or has 0 again.
		grid := slices.IsSortedFunc(below, func(a, b row) int { return slices.Compare(a.numbers, b.numbers) })
		again := slices.ContainsFunc(below, func(r row) bool { return r.cells[0] == "0" })
		return onlyWhole && (len(x) > 1 || !grid) || len(x) > 2 && !isEven(below[0].numbers) || len(below) > 3 && !grid && !again
	}
	onlyEven := isEven(x) && all(below, func(r row) bool { return !isEven(r.numbers) })
	tenTimesOff := (slices.IsSorted(x) || len(x) > 3 && slices.Min(x) == x[len(x)-1]) && all(below, func(r row) bool {
		return slices.EqualFunc(x, r.numbers, func(a, b float64) bool { return a > 10*math.Abs(b) || a > 0 && b > 10*a })
	})
	typed := len(x) <= 3 && x[0] < 100 && len(below) < 10
	return len(x) > 1 && (onlyWhole && len(below) > 1 && (len(x) > 2 || x[0] < x[1]) || !typed && (onlyEven || tenTimesOff))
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

func (r row) countsFromZero() bool {
	x := r.numbers
	return len(x) > 0 && !r.fraction && x[0] == 0 && x[len(x)-1] == float64(len(x)-1) && isEven(x)
}

// canNameRows reports whether the first cells of rows all differ, and none is a fraction.
func canNameRows(rows []row) bool {
	seen := map[string]bool{}
	for _, r := range rows {
		seen[r.cells[0]] = true
	}
	return len(seen) == len(rows) && all(rows, func(r row) bool { return !r.isFraction(0) })
}

func (r row) isFraction(j int) bool {
	return j < len(r.cells) && r.kinds[j] == 'n' && strings.ContainsAny(r.cells[j], ".,")
}

// countsUp reports whether the first cells of rows count from 0 or from 1.
func countsUp(rows []row) bool {
	from, _ := strconv.Atoi(rows[0].cells[0])
	for i, r := range rows {
		if r.cells[0] != strconv.Itoa(from+i) {
			return false
		}
	}
	return from == 0 || from == 1
}

// namesAColumn reports whether r has a name that --target or --drop gives.
func (s *source) namesAColumn(r row) bool {
	selectors := slices.Concat(s.Target, s.Drop)
	return slices.ContainsFunc(append(selectors, splitLists(selectors, nil)...), func(selector string) bool {
		j := slices.IndexFunc(r.cells, func(cell string) bool { return strings.EqualFold(cell, selector) })
		return j >= 0 && r.kinds[j] == 'w'
	})
}
