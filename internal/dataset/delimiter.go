package dataset

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/kgpu/kgpu/internal/fault"
)

// row is a line of the sample, in cells, without the empty ones at its end.
type row struct {
	line
	cells    [][]byte
	isNumber []bool
	numbers  int // how many cells are numbers
	padded   int // the number of cells with the empty ones
}

func splitRows(sample []line, delimiter byte) []row {
	rows := make([]row, len(sample))
	for i, l := range sample {
		r := row{line: l, cells: splitCells(nil, l.text, delimiter)}
		r.padded, r.cells = len(r.cells), trimEmpty(r.cells, 1)
		r.isNumber = make([]bool, len(r.cells))
		for j, cell := range r.cells {
			if r.isNumber[j] = isNumber(cell); r.isNumber[j] {
				r.numbers++
			}
		}
		rows[i] = r
	}
	return rows
}

// trimEmpty removes empty cells from the end, as long as more than keep are left.
func trimEmpty(cells [][]byte, keep int) [][]byte {
	for len(cells) > keep && len(cells[len(cells)-1]) == 0 {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// chooseDelimiter returns the delimiter that makes the most cells numbers, and
// the sample split by it. Ties go to one that leaves no text in the last row, then
// to one that splits all rows alike, then to the one least often part of a cell.
func (s *source) chooseDelimiter(sample []line, labels bool) (byte, []row) {
	var best struct {
		delimiter byte
		rows      []row
		score     int
	}
	contains := func(c byte) bool {
		return slices.ContainsFunc(sample, func(l line) bool { return bytes.IndexByte(l.text, c) >= 0 })
	}
	for _, delimiter := range []byte{'\t', ';', '|', ',', spaces} {
		if !contains(delimiter) || delimiter == ',' && s.DecimalComma == Yes && !contains('"') {
			continue
		}
		rows := splitRows(sample, delimiter)
		last := rows[len(rows)-1]
		if labels && delimiter == spaces && last.numbers < len(last.cells) {
			continue // "class 1" is one label.
		}
		score := 0
		for _, r := range rows {
			if len(r.cells) > 1 || r.padded > 1 {
				score += 4 * r.numbers
			}
		}
		if last.padded > 1 && last.numbers == len(last.cells) {
			score += 2
		}
		if delimiter != spaces && last.padded > 1 && !slices.ContainsFunc(rows, func(r row) bool { return r.padded != last.padded }) {
			score++
		}
		if score > best.score {
			best.delimiter, best.rows, best.score = delimiter, rows, score
		}
	}
	if best.score == 0 {
		return '\t', splitRows(sample, '\t')
	}
	return best.delimiter, best.rows
}

// hasDecimalCommas reports whether rows that commas split in two are one column.
// Two signs tell 0,05 from the point (3,4): the digits, and a single name above
// them. Both together decide it, and one alone leaves a doubt.
func (s *source) hasDecimalCommas(above, data []row) (bool, error) {
	var suspect, long *row
	belowOne := true
	for i, r := range data {
		whole, fraction, split := bytes.Cut(bytes.TrimSpace(r.text), []byte(","))
		if !allDigits(bytes.TrimPrefix(whole, []byte("-"))) || split && !allDigits(fraction) {
			return false, nil
		}
		if len(fraction) > 1 && fraction[0] == '0' || string(whole) == "-0" || !split {
			suspect = &data[i]
		}
		if len(fraction) > 2 {
			long = &data[i]
		}
		belowOne = belowOne && string(whole) == "0"
	}
	if suspect == nil && belowOne {
		suspect = long
	}
	oneName := len(above) > 0 && !data[0].afterBlank
	switch {
	case len(above) > 0 && len(above[len(above)-1].cells) > 1:
	case oneName && suspect != nil:
		return true, nil
	case oneName || suspect != nil:
		at := cmp.Or(suspect, &data[0])
		return false, fault.Input("line %d (%.40q) leaves it open whether this is one column with decimal commas (--decimal comma) or two columns (--decimal point)", at.number, at.text)
	case long != nil:
		s.note("%.40q is read as two columns; for one column with decimal commas, use --decimal comma", long.text)
	}
	return false, nil
}

// newNumberParser returns a parser that has seen the sample's cells.
func (s *source) newNumberParser(delimiter byte, data []row, roles []role) *numberParser {
	switch s.DecimalComma {
	case Yes:
		return &numberParser{mark: ',', grouped: true}
	case No:
		return &numberParser{mark: '.', grouped: true}
	}
	// Semicolons come from places that write 1.234,5; other delimiters may not.
	p := &numberParser{doubted: ","}
	if delimiter == ';' {
		p.doubted = "."
	}
	for _, r := range data {
		for j, cell := range r.cells[:min(len(r.cells), len(roles))] {
			if r.isNumber[j] && roles[j] != dropped {
				p.learn(cell)
			}
		}
	}
	return p
}
