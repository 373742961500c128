package dataset

import (
	"bytes"
	"regexp"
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
	index     int      // the columns after the margin that name the rows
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
	if l.names == nil && len(l.data[0].cells) == l.width && l.data[0].padded > l.width {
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
	case s.Header == No:
		return -1, nil
	case s.PairedRows > 0 && whole:
		if countsFromZero(r.cells) && len(rows)-first-1 == s.PairedRows {
			return first, nil
		}
		return -1, nil
	}
	return -1, s.checkNumberedNames(rows[first], rows[first+1:])
}

// checkNumberedNames examines a first row that is about to be read as data. If it
// counts up, as pandas' default names and years do, that is an error where data
// would hardly do so, and a note where it might.
func (s *source) checkNumberedNames(first row, rest []row) error {
	const longRun, manyRows = 8, 10
	start, length := countingRun(first.cells)
	next, nextLength := countingRun(rest[0].cells)
	goesOn, countWillTell := length > 1 && nextLength == length && next == start+length, s.Paired && s.Limit == 0
	if length == 0 || goesOn || countWillTell {
		return nil
	}
	advice := "say whether it is a header with --header yes or --header no"
	if s.Paired {
		advice = "if it is a header put a # before it, and if not write a decimal point in it"
	}
	width, aboveFractions := len(first.cells), !slices.ContainsFunc(rest, hasOnlyIntegers)
	switch {
	case countsFromZero(first.cells) && (length >= longRun || aboveFractions && len(rest) > 1 && (width > 2 || width == 2 && len(rest) >= manyRows)):
		return fault.Input("line %d counts from 0, as the column names of pandas do; %s", first.number, advice)
	case length > 2, aboveFractions && (length > 1 || start == 0), s.Paired && start == 0:
		s.note("line %d (%.40q) is read as data, but may number the columns; %s", first.number, first.text, advice)
	}
	return nil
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
	selectors := slices.Concat(s.Target, s.Drop)
	selectors = append(selectors, splitLists(selectors, nil)...)
	return len(r.cells) == width && slices.ContainsFunc(r.cells, func(cell []byte) bool {
		return slices.Contains(selectors, string(cell)) && isName(cell)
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
// writes no name for the column of row names, and between spaces pandas' empty
// name is only an indent. Any other misfit is an error.
func (l *layout) checkShortHeader(r row) error {
	cells := len(r.cells) - l.margin
	quotedRowNames := bytes.HasPrefix(r.text, []byte(`"`)) && bytes.HasPrefix(l.data[0].text, []byte(`"`)) && !bytes.HasSuffix(l.data[0].text, []byte(`"`))
	indented := l.delimiter == spaces && r.text[0] == ' ' && len(l.data) > 1 && l.numbersRows(l.data, 0)
	switch {
	case len(r.cells) == l.width-1 && l.margin == 0 && (quotedRowNames || indented || cells > 1 && len(l.data) > 2 && l.numbersRows(l.data, 1)):
		r.cells = append([][]byte{nil}, r.cells...)
		l.setNames(r)
	case cells > 1 && l.delimiter != spaces:
		return fault.Input("line %d has %d names, but row 1 (line %d) has %d values; if it is a title, start it with #", r.number, len(r.cells), l.data[0].number, l.width)
	}
	return nil
}

func (l *layout) setNames(header row) {
	l.names = header.names()
	l.width = len(l.names)
	l.margin = min(l.margin, l.width-1)
	l.numeric = append(l.numeric, make([]bool, max(0, l.width-len(l.numeric)))...)
	for l.margin+l.index < l.width-1 && indexName.MatchString(l.names[l.margin+l.index]) {
		l.index++
	}
}

// indexName matches what pandas writes above an index: nothing at first, and
// "Unnamed: 0" once it has read that file and saved it again.
var indexName = regexp.MustCompile(`^(?:Unnamed: 0(?:\.\d+)*)?$`)

// namesInComment returns the cells of the comment just above the first row, where
// numpy.savetxt puts a header, if --target or --drop names one of them.
func (s *source) namesInComment(l *layout, ahead []line) []string {
	at := slices.IndexFunc(ahead, func(each line) bool { return each.number == l.data[0].number })
	if at < 1 || !isComment(ahead[at-1].text) {
		return nil
	}
	_, text, _ := bytes.Cut(ahead[at-1].text, []byte("#"))
	if r := splitRows([]line{{text: text}}, l.delimiter)[0]; s.namesAColumn(r, l.width) {
		return r.names()
	}
	return nil
}

func (r row) names() []string {
	names := make([]string, len(r.cells))
	for j, cell := range r.cells {
		names[j] = string(cell)
	}
	return names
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

// countingRun returns the first and the count of the whole numbers in cells, if
// they rise by one and all else is names. Otherwise the count is 0.
func countingRun(cells [][]byte) (start, length int) {
	for _, cell := range cells {
		if length == 0 {
			start, _ = strconv.Atoi(string(cell)) // What is no integer fails the next test.
		}
		if string(cell) == strconv.Itoa(start+length) {
			length++
		} else if !isName(cell) {
			return 0, 0
		}
	}
	return start, length
}

// countsFromZero reports whether cells are 0, 1, 2 and so on, perhaps followed by names.
func countsFromZero(cells [][]byte) bool {
	_, length := countingRun(cells)
	return length > 0 && string(cells[0]) == "0"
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
