package dataset

import (
	"math"
	"math/big"
	"strconv"
	"strings"
)

// Rounding says how far a table's numbers are from those of its file.
type Rounding struct {
	Error   float64 // the most by which a number is off, or 0
	Spread  float64 // the most by which the difference of two rows is off, in one feature
	Feature string  // the one with the largest error, for messages
}

// round returns as a T the value x of a feature, counted from 0, and records the
// error. text is how the file spells x, or "".
func (t *Table[T]) round(x float64, text string, feature int) T {
	err := x - float64(T(x))
	// Only a large number has digits beyond float64's that a kernel may resolve.
	if math.Abs(x) >= 1024 && text != "" {
		err += leftOut(text, x)
	}
	if err != 0 {
		t.errors.Add(feature, err)
	}
	return T(x)
}

// leftOut returns what text has beyond x, its nearest float64. It is 0 where text is
// as programs print a float64: with an exponent, or with 17 digits or fewer and a point.
func leftOut(text string, x float64) float64 {
	size := math.Abs(x)
	if size < 1<<53 && len(strings.TrimPrefix(text, "-")) <= 18 || strings.ContainsAny(text, "eEdD") {
		return 0
	}
	// The digits before the point are as many as those of x, whatever marks part them.
	digits := strings.TrimLeft(strings.Map(func(r rune) rune {
		if r < '0' || r > '9' {
			return -1
		}
		return r
	}, text), "0")
	point := min(len(digits), len(strconv.FormatFloat(math.Floor(size), 'f', 0, 64)))
	var rest float64
	if size < 1<<53 {
		whole, _ := strconv.ParseFloat(digits[:point], 64)
		fraction, _ := strconv.ParseFloat("0."+digits[point:], 64)
		rest = whole - size + fraction
	} else if whole, ok := new(big.Rat).SetString(digits[:point]); ok {
		rest, _ = whole.Sub(whole, new(big.Rat).SetFloat64(size)).Float64()
	}
	if math.Abs(rest) > size*0x1p-52 { // 9999.99… was rounded up to 10000
		return 0
	}
	return rest * math.Copysign(1, x)
}

// sumUpRounding sets t.Rounding from the errors that were recorded.
func (t *Table[T]) sumUpRounding() {
	worst := -1
	for j, e := range t.errors {
		if size := max(-e.Low, e.High); size > t.Rounding.Error {
			t.Rounding.Error, worst = size, j
		}
		if e.Count < t.Rows { // some rows are exact
			e.Low, e.High = min(e.Low, 0), max(e.High, 0)
		}
		t.Rounding.Spread = max(t.Rounding.Spread, e.High-e.Low)
	}
	switch t.errors = nil; {
	case worst < 0:
	case t.Columns != nil:
		t.Rounding.Feature = "feature " + strconv.Quote(t.Columns[worst])
	case t.Sparse: // errors are recorded by index
		t.Rounding.Feature = "feature " + strconv.Itoa(worst)
	default:
		t.Rounding.Feature = "feature " + strconv.Itoa(worst+1)
	}
}
