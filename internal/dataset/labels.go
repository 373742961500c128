package dataset

import (
	"bytes"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/kgpu/kgpu/internal/fault"
)

// Labels are the values paired with the rows of a table: numbers to be fitted,
// or the names of classes.
type Labels struct {
	Rows, Cols int
	RowNames   []string // the index column of pandas or R, or nil

	file      string
	numbers   []float64 // NaN where a label is text
	texts     []string  // as spelled; nil if the file held binary numbers
	notNumber error     // about the first label that is text
	hasName   bool      // some text is more than a mark for a missing number
	hasCode   bool      // some number would lose digits as a float64, as 007 does
}

// Numbers returns the labels row by row, or an error that names one that is text.
func (l *Labels) Numbers() ([]float64, error) {
	if l.notNumber != nil {
		return nil, fmt.Errorf("%s: %w", l.file, l.notNumber)
	}
	return l.numbers, nil
}

// Classes returns one label for each row. If all are numbers they are spelled
// in one way, so that 1, 1.0 and +1 are one class.
func (l *Labels) Classes() ([]string, error) {
	if l.Cols != 1 {
		return nil, fault.Input("%s: labels must be one column, not %d", l.file, l.Cols)
	}
	if l.notNumber != nil || l.hasCode {
		return l.texts, nil
	}
	classes := make([]string, l.Rows)
	for i, x := range l.numbers {
		if x == 0 {
			x = 0 // not −0
		}
		classes[i] = string(appendNumber(nil, x))
	}
	return classes, nil
}

// newLabels returns an empty set of labels, or nil if there are no columns.
func newLabels(file string, cols int) *Labels {
	if cols == 0 {
		return nil
	}
	return &Labels{file: file, Cols: cols}
}

func (l *Labels) addNumber(x float64) { l.numbers = append(l.numbers, x) }

func (l *Labels) add(cell []byte, numbers *numberParser, at place) error {
	if len(cell) == 0 {
		return at.fault("the value is missing")
	}
	if !utf8.Valid(cell) {
		return at.fault("%.40q is not UTF-8 text; save the file as UTF-8", cell)
	}
	x, err := numbers.parse(cell)
	if err != nil {
		if l.notNumber == nil {
			l.notNumber = at.fault("%v", err)
		}
		l.hasName = l.hasName || !isMissing(cell) && !isNumber(cell)
		x = math.NaN()
	}
	l.hasCode = l.hasCode || isCode(cell)
	l.numbers, l.texts = append(l.numbers, x), append(l.texts, string(cell))
	return nil
}

func isCode(cell []byte) bool {
	digits := bytes.TrimPrefix(cell, []byte("-"))
	if len(digits) < 2 || !allDigits(digits) {
		return false
	}
	n, err := strconv.ParseUint(string(digits), 10, 64)
	return digits[0] == '0' || err != nil || n > 1<<53
}

// finish returns l, which may be nil, unless it is numbers with some missing.
func (l *Labels) finish() (*Labels, error) {
	if l == nil {
		return nil, nil
	}
	if l.notNumber != nil && !l.hasName {
		return nil, l.notNumber
	}
	l.Rows = len(l.numbers) / l.Cols
	return l, nil
}
