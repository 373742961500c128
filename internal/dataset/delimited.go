package dataset

import (
	"errors"
	"slices"
	"unsafe"

	"github.com/dustin/go-humanize/english"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
)

// readText reads delimited text or LIBSVM. With labels set, only the result's
// Targets matter, and every column of delimited text is one of them.
func readText[T form.Float](s *source, labels bool) (*Table[T], error) {
	lines := newLineReader(s)
	sample, whole := lines.peek(s.PairedRows + 2) // Only their count can tell some headers from data.
	if len(sample) == 0 || lines.err != nil && s.Limit == 0 {
		if lines.err != nil {
			return nil, lines.err
		}
		return nil, fault.Input("it holds no data")
	}
	if slices.ContainsFunc(sample, isLIBSVM) {
		return readLIBSVM[T](s, lines, labels)
	}
	l, err := s.findLayout(sample, whole, labels)
	if err != nil {
		return nil, err
	}
	if l.names == nil {
		l.names = s.namesInComment(l, lines.ahead)
	}
	roles, err := s.rolesOf(l, labels)
	if err != nil {
		return nil, err
	}
	r := &delimitedReader[T]{layout: l, source: s, roles: roles, numbers: s.newNumberParser(l.delimiter, l.data, roles)}
	r.table.Cols, r.table.Targets = count(roles, feature), newLabels(s.name, count(roles, target))
	for j, name := range l.names {
		if roles[j] == feature {
			r.table.Columns = append(r.table.Columns, name)
		}
	}
	r.reserve(s)
	if err := r.readRows(lines, s.Limit); err != nil {
		return nil, err
	}
	r.table.Targets, err = r.table.Targets.finish()
	return &r.table, err
}

func (s *source) rolesOf(l *layout, labels bool) ([]role, error) {
	roles := make([]role, l.width)
	for j := range roles {
		if j < l.margin {
			roles[j] = margin
		} else if labels {
			roles[j] = target
		}
	}
	for j := range l.index {
		roles[l.margin+j] = dropped
	}
	roles, err := s.assignRoles(roles, l.names)
	if err != nil {
		return nil, err
	}
	for j := l.margin; j < l.margin+l.index; j++ {
		if roles[j] == dropped {
			s.note("column %d has no name, and is dropped as an index", j+1)
		}
	}
	return roles, nil
}

type delimitedReader[T form.Float] struct {
	*layout
	source  *source
	roles   []role
	numbers *numberParser
	table   Table[T]
	cells   [][]byte
}

// reserve makes room for the rows that the file's size suggests, so that they
// are seldom copied. Pages that stay unused cost nothing.
func (r *delimitedReader[T]) reserve(s *source) {
	sampled := 0
	for _, each := range r.data {
		sampled += max(len(each.text), r.width) + 1
	}
	rows := int(1.25 * float64(s.size) * float64(len(r.data)) / float64(sampled))
	if s.Limit > 0 {
		rows = min(rows, s.Limit)
	}
	if rows > 0 && checkGrowth(rows*r.table.Cols*int(unsafe.Sizeof(T(0)))) == nil {
		r.table.Data = make([]T, 0, rows*r.table.Cols)
		memory.Advise(r.table.Data[:cap(r.table.Data)])
	}
}

func (r *delimitedReader[T]) readRows(lines *lineReader, limit int) error {
	const bytesPerLabel = 64
	t := &r.table
	rowBytes := t.Cols*int(unsafe.Sizeof(T(0))) + count(r.roles, target)*bytesPerLabel
	for l, ok := lines.next(); ok; l, ok = lines.next() {
		if len(r.above) > 0 && l.number <= r.above[len(r.above)-1].number {
			continue
		}
		if isComment(l.text) {
			if err := r.checkComment(l); err != nil {
				return err
			}
			continue
		}
		if t.Rows == limit && limit > 0 {
			return nil
		}
		t.Rows++
		if err := checkGrowth(t.Rows * rowBytes); err != nil {
			return err
		}
		if err := r.readRow(l); err != nil {
			return err
		}
	}
	if lines.err == nil {
		t.FileRows = t.Rows
	} else if t.Rows == limit && limit > 0 {
		return nil
	}
	return lines.err
}

// checkComment refuses a comment that could be a row whose first cell, a label,
// starts with #.
func (r *delimitedReader[T]) checkComment(l line) error {
	if r.numeric[0] || len(l.text) < 2 || l.text[0] != '#' || isSeparator[l.text[1]] {
		return nil
	}
	if split := splitRows([]line{l}, r.delimiter)[0]; !slices.Equal(split.isNumber, r.numeric) {
		return nil
	}
	return fault.Input("line %d (%.40q) may be a comment or a row; put a space after the # of a comment, or quote a label", l.number, l.text)
}

func (r *delimitedReader[T]) readRow(l line) error {
	t := &r.table
	if cap(t.Data)-len(t.Data) < t.Cols {
		t.Data = slices.Grow(t.Data, max(t.Cols, len(t.Data)/2))
	}
	taken := r.takePlainFeatures(l.text)
	if !taken {
		r.cells = trimEmpty(splitCells(r.cells[:0], l.text, r.delimiter), r.width)
	}
	if len(r.cells) != r.width {
		return r.ragged(l)
	}
	if taken && t.Cols == r.width {
		return nil
	}
	data := t.Data
	for j, cell := range r.cells {
		switch r.roles[j] {
		case feature:
			if taken {
				continue
			}
			x, ok := r.numbers.parsePlain(cell)
			if !ok {
				var err error
				if x, err = r.numbers.parse(cell); err != nil {
					return r.place(l, j).fault("%v%s", err, r.advice(err, j))
				}
			}
			if !isFinite(T(x)) {
				return r.place(l, j).fault("%.40s is too large for f32; use --precision f64", cell)
			}
			data = append(data, t.round(x, string(cell), len(data)-len(t.Data)))
		case dropped:
			r.source.keepDropped(j, string(cell))
		case target:
			if err := t.Targets.add(cell, r.numbers, r.place(l, j)); err != nil {
				return err
			}
		case margin:
			if len(cell) > 0 {
				return r.place(l, j).fault("there is a value here, but none in the rows above")
			}
		}
	}
	t.Data = data
	return nil
}

// takePlainFeatures is the fast path, which splits and parses in one pass. If
// the row is plain numbers and single delimiters, it appends the features and
// sets the other cells.
func (r *delimitedReader[T]) takePlainFeatures(text []byte) bool {
	if r.numbers.mark == r.delimiter {
		return false
	}
	data, cells := r.table.Data, slices.Grow(r.cells[:0], r.width)[:r.width]
	for j, role := range r.roles {
		x, length := r.numbers.scan(text)
		last := j == r.width-1
		if length == 0 || (length == len(text)) != last || !last && text[length] != r.delimiter || !isFinite(T(x)) {
			return false
		}
		if role == feature {
			data = append(data, r.table.round(x, string(text[:length]), len(data)-len(r.table.Data)))
		} else {
			cells[j] = text[:length]
		}
		text = text[min(length+1, len(text)):]
	}
	r.table.Data, r.cells = data, cells
	return true
}

func (r *delimitedReader[T]) place(l line, j int) place {
	p := place{row: r.table.Rows, line: l.number, column: j + 1}
	if j < len(r.names) {
		p.name = r.names[j]
	}
	return p
}

// advice says what to do about a feature that could not be read.
func (r *delimitedReader[T]) advice(err error, j int) string {
	_, isText := errors.AsType[notNumberError](err)
	switch {
	case isText && !r.numeric[j]:
		return "; set a column of text aside with --target or --drop"
	case r.table.Rows == 1 && r.names == nil && (isText || len(r.cells[j]) == 0):
		return "; if this row is a header, use --header yes"
	}
	return ""
}

func (r *delimitedReader[T]) ragged(l line) error {
	others := "other rows have"
	if r.names != nil {
		others = "the header has"
	}
	at := r.place(l, min(len(r.cells), r.width))
	if len(r.cells) > MaxColumns {
		return at.fault("the row has more columns than the limit of %d", MaxColumns)
	}
	return at.fault("the row has %s, but %s %d", english.Plural(len(r.cells), "column", ""), others, r.width)
}
