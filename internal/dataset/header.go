package dataset

import (
	"bytes"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/kgpu/kgpu/internal/fault"
)

// layout is what the first lines of a delimited text show of the whole.
type layout struct {
	delimiter byte
	width     int
	numeric   []bool   // the columns that are mostly numbers
	margin    int      // the empty columns on the left
	names     []string // nil without a header
	index     bool     // the first column after the margin names the rows
	above     []row    // the title and the header
	data      []row    // the rest of the sample; not empty
}

// findLayout tells the title, the header and the data apart. A row that might be
// data is data: it is better refused for a bad cell than silently left out.
func (s *source) findLayout(sample []line, whole, labels bool) (*layout, error) {
	l := &layout{}
	var rows []row
	l.delimiter, rows = s.chooseDelimiter(sample, labels)
	l.measure(rows)
	if l.width > MaxColumns {
		return nil, fault.Input("it has more columns than the limit of %d", MaxColumns)
	}

	header, err := s.findHeader(l, rows, whole, labels)
	if err != nil {
		return nil, err
	}
	start := header + 1
	for header < 0 && start < len(rows)-1 && l.isTitle(rows[start]) {
		start++
	}
	if start == len(rows) {
		return nil, fault.Input("it has a header but no data")
	}
	l.above, l.data = rows[:start], rows[start:]
	if header >= 0 {
		l.setNames(rows[header])
	} else if start > 0 && !l.data[0].afterBlank {
		if err := l.checkShortHeader(rows[start-1]); err != nil {
			return nil, err
		}
	}
	if l.delimiter == ',' && l.width == 2 && s.DecimalComma == Auto {
		if decimal, err := s.hasDecimalCommas(l.above, l.data); err != nil {
			return nil, err
		} else if decimal {
			s.note("it is read as one column with decimal commas; for two columns, use --decimal point")
			s.DecimalComma = Yes
			return s.findLayout(sample, whole, labels)
		}
	}
	for i, r := range l.above {
		if i < len(l.above)-1 || l.names == nil {
			s.note("line %d (%.40q) is skipped as a title", r.number, r.text)
		}
	}
	if l.names == nil && l.data[0].padded > l.width {
		s.note("column %d is empty, and is ignored", l.width+1)
	}
	return l, nil
}

// measure finds the width at which most numbers lie, and the columns they lie in.
func (l *layout) measure(rows []row) {
	weight := map[int]int{}
	l.width = len(rows[len(rows)-1].cells)
	for _, r := range rows {
		if weight[len(r.cells)] += r.numbers; weight[len(r.cells)] > weight[l.width] {
			l.width = len(r.cells)
		}
	}
	votes, voters := make([]int, l.width), 0
	l.margin = l.width - 1
	for _, r := range rows {
		if first := slices.IndexFunc(r.cells, isFilled); first >= 0 && (len(r.cells) == l.width || r.numbers > 0) {
			l.margin = min(l.margin, first)
		}
		if len(r.cells) != l.width || r.numbers == 0 {
			continue
		}
		voters++
		for j, number := range r.isNumber {
			if number {
				votes[j]++
			}
		}
	}
	l.numeric = make([]bool, l.width)
	for j, n := range votes {
		l.numeric[j] = n > 0 && 2*n >= voters
	}
}

// findHeader returns the index of the header among rows, or −1.
func (s *source) findHeader(l *layout, rows []row, whole, labels bool) (int, error) {
	if s.Header == No && !labels {
		return -1, nil
	}
	first := 0
	for first < len(rows)-1 && len(rows[first].cells) != l.width && !l.isNames(rows[first]) && l.canBeAboveHeader(rows[first]) {
		first++
	}
	if !slices.Contains(l.numeric, true) && labels {
		return s.findHeaderOfText(rows, whole)
	}
	if labels && whole && len(rows) == s.PairedRows && (s.Header == No || firstRecurs(rows)) {
		return -1, nil
	}
	if r := rows[first]; labels && l.width == 2 && len(r.cells) == 2 && !isFilled(r.cells[0]) && isName(r.cells[1]) {
		return first, nil // pandas' index, and one column of labels
	}
	header := -1
	for i, r := range rows {
		if l.isNames(r) || s.namesAColumn(r, l.width) {
			header = i
			// A title can have as many cells as a header by chance.
			if i+1 == len(rows) || !rows[i+1].afterBlank && (l.delimiter != spaces && l.width > 1 || !bytes.Contains(r.text, []byte(" "))) {
				break
			}
		} else if !l.canBeAboveHeader(r) || header >= 0 && len(r.cells) == l.width {
			break
		}
	}
	switch r := rows[first]; {
	case header >= 0:
		return header, nil
	case s.Header == Yes && !labels:
		return first, nil
	case len(r.cells) != l.width || first+1 == len(rows):
		return -1, nil
	case len(r.cells[l.margin]) == 0 && countsFromZero(r.cells[l.margin+1:]) && l.numbersRows(rows[first+1:], 0):
		return first, nil
	case !countsFromZero(r.cells) || s.Header == No:
		return -1, nil
	case s.PairedRows > 0 && whole:
		if len(rows)-first-1 == s.PairedRows {
			return first, nil
		}
	case l.width > 1 && (l.width > 2 || len(rows) > 10) && len(rows) > 2 && !slices.ContainsFunc(rows[first+1:], hasOnlyIntegers):
		return -1, fault.Input("line %d counts from 0, as the column names of pandas do; say whether it is a header with --header yes or --header no", r.number)
	}
	return -1, nil
}

// usualNames are headers that no one would call a class.
var usualNames = []string{"label", "labels", "class", "classes", "target", "targets", "category", "species", "y"}

// findHeaderOfText is findHeader for labels, none of which is a number.
func (s *source) findHeaderOfText(rows []row, whole bool) (int, error) {
	first := rows[0]
	counted := s.PairedRows > 0 && whole
	switch {
	case firstRecurs(rows):
		return -1, nil
	case counted && len(rows) == s.PairedRows+1,
		s.Header != No && slices.Contains(usualNames, strings.ToLower(string(first.cells[0]))):
		return 0, nil
	case counted, s.Header == No:
		return -1, nil
	case s.Header == Yes:
		return 0, nil
	}
	return -1, fault.Input("line %d (%.40q) may be a header or a label; say which with --header yes or --header no", first.number, first.text)
}

func firstRecurs(rows []row) bool {
	return slices.ContainsFunc(rows[1:], func(r row) bool { return slices.EqualFunc(r.cells, rows[0].cells, bytes.Equal) })
}

// isNames reports whether r can only be a header: it has no number, and has a
// name above some column of numbers.
func (l *layout) isNames(r row) bool {
	if r.numbers > 0 || len(r.cells) < l.width || len(r.cells) > l.width && l.delimiter == spaces {
		return false
	}
	for j, cell := range r.cells[:l.width] {
		if isName(cell) && (l.numeric[j] || !slices.Contains(l.numeric, true)) {
			return true
		}
	}
	return false
}

// namesAColumn reports whether r has a cell that --target or --drop names.
func (s *source) namesAColumn(r row, width int) bool {
	return len(r.cells) == width && slices.ContainsFunc(r.cells, func(cell []byte) bool {
		return isName(cell) && (slices.Contains(s.Target, string(cell)) || slices.Contains(s.Drop, string(cell)))
	})
}

// canBeAboveHeader reports whether r, with a header below it, is part of a title.
func (l *layout) canBeAboveHeader(r row) bool {
	first := slices.IndexFunc(r.cells, isFilled)
	if first < 0 || len(r.cells) == l.width && r.numbers > 0 && slices.Equal(r.isNumber, l.numeric) {
		return false
	}
	return isName(r.cells[first]) || r.numbers == 0 && first == len(r.cells)-1 && !isMissing(r.cells[first])
}

// isTitle reports whether r, with no header below it, is a title and not a row
// of data that is damaged.
func (l *layout) isTitle(r row) bool {
	first := slices.IndexFunc(r.cells, isFilled)
	if first < 0 || len(r.cells) == l.width || !isName(r.cells[first]) || !slices.Contains(l.numeric, true) {
		return false
	}
	if l.numeric[min(first, l.width-1)] {
		return r.numbers == 0 || l.delimiter == spaces && 2*r.numbers <= len(r.cells)
	}
	return r.numbers == 0 && r.padded != l.width && (len(r.cells) > 1 || bytes.Contains(r.text, []byte(" ")))
}

// checkShortHeader examines a title of several cells, just above the data. R
// writes no name for the column of row names; any other misfit is an error.
func (l *layout) checkShortHeader(r row) error {
	cells := len(r.cells) - l.margin
	quotedRowNames := bytes.HasPrefix(r.text, []byte(`"`)) && bytes.HasPrefix(l.data[0].text, []byte(`"`)) && !bytes.HasSuffix(l.data[0].text, []byte(`"`))
	switch {
	case len(r.cells) == l.width-1 && l.margin == 0 && (quotedRowNames || cells > 1 && len(l.data) > 2 && l.numbersRows(l.data, 1)):
		r.cells = append([][]byte{nil}, r.cells...)
		l.setNames(r)
	case cells > 1 && l.delimiter != spaces:
		return fault.Input("line %d has %d names, but row 1 (line %d) has %d values; if it is a title, start it with #", r.number, len(r.cells), l.data[0].number, l.width)
	}
	return nil
}

func (l *layout) setNames(header row) {
	for _, cell := range header.cells {
		l.names = append(l.names, string(cell))
	}
	l.width = len(l.names)
	l.margin = min(l.margin, l.width-1)
	l.numeric = append(l.numeric, make([]bool, max(0, l.width-len(l.numeric)))...)
	l.index = l.width > l.margin+1 && (l.names[l.margin] == "" || l.names[l.margin] == "Unnamed: 0")
}

// numbersRows reports whether the first column counts up from the given number.
func (l *layout) numbersRows(rows []row, from int) bool {
	for i, r := range rows {
		if len(r.cells) <= l.margin || string(r.cells[l.margin]) != strconv.Itoa(from+i) {
			return false
		}
	}
	return true
}

// countsFromZero reports whether cells are 0, 1, 2 and so on, perhaps followed by names.
func countsFromZero(cells [][]byte) bool {
	n := 0
	for n < len(cells) && string(cells[n]) == strconv.Itoa(n) {
		n++
	}
	return n > 0 && !slices.ContainsFunc(cells[n:], func(cell []byte) bool { return !isName(cell) })
}

func hasOnlyIntegers(r row) bool {
	return !slices.ContainsFunc(r.cells, func(cell []byte) bool { return bytes.ContainsAny(cell, ".,") })
}

func isFilled(cell []byte) bool { return len(cell) > 0 }

// isName reports whether cell is neither a number, however mistyped, nor a mark
// for a missing one.
func isName(cell []byte) bool {
	rest := bytes.TrimLeftFunc(cell, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != utf8.RuneError })
	first, _ := utf8.DecodeRune(rest)
	return len(rest) > 0 && !unicode.IsDigit(first) && !isMissing(cell)
}
