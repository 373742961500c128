package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unsafe"
)

// numberParser reads the numbers of one text file, which all share a decimal mark.
type numberParser struct {
	mark    byte // '.' or ',', or 0 until the file shows which
	grouped bool // the other mark is known to separate thousands
	// doubted holds the marks that might separate thousands in this file, so
	// that 1,234 or 1.234 does not show which the decimal mark is.
	doubted string
	scratch []byte
}

// parse returns the finite number in cell.
func (p *numberParser) parse(cell []byte) (float64, error) {
	if x, ok := p.parsePlain(cell); ok {
		return x, nil
	}
	if len(cell) == 0 {
		return 0, errors.New("the value is missing")
	}
	if isMissing(cell) {
		return 0, fmt.Errorf("%q is a missing or non-finite value", cell)
	}
	p.learn(cell)
	point, comma := spell(cell, '.'), spell(cell, ',')
	plain := point
	if p.mark == ',' {
		plain = comma
	}
	switch {
	case point == "" && comma == "":
		return 0, notNumberError(cell)
	case point != "" && comma != "" && point != comma && (p.mark == 0 || !p.grouped && !bytes.Contains(cell, []byte{p.mark})):
		return 0, fmt.Errorf("%.40q is ambiguous: it is %s with --decimal point and %s with --decimal comma", cell, point, comma)
	case plain == "":
		return 0, fmt.Errorf("%.40q does not have the file's decimal mark, %q", cell, p.mark)
	}
	x, err := strconv.ParseFloat(plain, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is too large to be a finite number", cell)
	}
	return x, nil
}

type notNumberError string

func (e notNumberError) Error() string { return fmt.Sprintf("%.40q is not a number", string(e)) }

// learn takes from cell what it shows of the file's way of writing numbers.
func (p *numberParser) learn(cell []byte) {
	if _, ok := p.parsePlain(cell); ok {
		return
	}
	point, comma := spell(cell, '.'), spell(cell, ',')
	hasPoint, hasComma := bytes.Contains(cell, []byte(".")), bytes.Contains(cell, []byte(","))
	var mark byte
	switch {
	case point == comma:
		return
	case comma == "", point != "" && hasPoint && !strings.Contains(p.doubted, "."):
		mark = '.'
	case point == "", hasComma && !strings.Contains(p.doubted, ","):
		mark = ','
	default:
		return
	}
	if p.mark == 0 {
		p.mark = mark
	}
	if p.mark == mark && (mark == '.' && hasComma || mark == ',' && hasPoint) {
		p.grouped = true
	}
}

var powersOfTen = [...]float64{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15}

// parsePlain is the fast path, for numbers as programs write them.
func (p *numberParser) parsePlain(cell []byte) (float64, bool) {
	if len(cell) == 0 {
		return 0, false
	}
	negative := cell[0] == '-'
	start := 0
	if negative || cell[0] == '+' {
		start = 1
	}
	var mantissa uint64
	markAt, end := -1, start
	for ; end < len(cell); end++ {
		if digit := cell[end] - '0'; digit <= 9 {
			mantissa = 10*mantissa + uint64(digit)
		} else if cell[end] == p.mark && p.mark != 0 && markAt < 0 {
			markAt = end
		} else {
			break
		}
	}
	digits, decimals := end-start, 0
	if markAt >= 0 {
		digits, decimals = digits-1, end-markAt-1
	}
	if digits == 0 || end < len(cell) && cell[end]|0x20 != 'e' {
		return 0, false
	}
	if end == len(cell) && digits < len(powersOfTen) {
		// Both operands are exact, so the quotient is correctly rounded.
		x := float64(int64(mantissa))
		if decimals > 0 {
			x /= powersOfTen[decimals]
		}
		if negative {
			x = -x
		}
		return x, true
	}
	if end < len(cell) && bytes.IndexByte(cell[end:], '_') >= 0 {
		return 0, false // Go's syntax allows it.
	}
	if markAt >= 0 && p.mark != '.' {
		p.scratch = append(p.scratch[:0], cell...)
		p.scratch[markAt], cell = '.', p.scratch
	}
	x, err := strconv.ParseFloat(unsafe.String(&cell[0], len(cell)), 64)
	return x, err == nil
}

// numberSpellings match numbers with each decimal mark: sign, whole part (perhaps
// in groups of three), fraction and exponent (perhaps Fortran's 1D3).
var numberSpellings = map[byte]*regexp.Regexp{'.': numberSpelling(`\.`, `,`), ',': numberSpelling(`,`, `.`)}

func numberSpelling(mark, separator string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[` + separator + `'’\x{a0}\x{202f}\x{2009}]\d{3})+)(?:` + mark + `(\d*))?(?:[eE]([-+−]?\d+)|[dD]([-+]\d+))?$`)
}

// spell returns cell as Go spells numbers, or "" if it is no number with that mark.
func spell(cell []byte, mark byte) string {
	const longestNumber = 2000
	if len(cell) > longestNumber {
		return ""
	}
	parts := numberSpellings[mark].FindSubmatch(cell)
	if parts == nil || len(parts[2])+len(parts[3]) == 0 {
		return ""
	}
	text := string(parts[1]) + string(bytes.Map(keepDigit, parts[2]))
	if len(parts[3]) > 0 {
		text += "." + string(parts[3])
	}
	if exponent := string(parts[4]) + string(parts[5]); exponent != "" {
		text += "e" + exponent
	}
	return strings.ReplaceAll(text, "−", "-")
}

func keepDigit(r rune) rune {
	if '0' <= r && r <= '9' {
		return r
	}
	return -1
}

func allDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

// isNumber reports whether cell is a number with either decimal mark.
func isNumber(cell []byte) bool {
	point := numberParser{mark: '.'}
	_, plain := point.parsePlain(cell)
	return plain || spell(cell, ',') != "" || spell(cell, '.') != ""
}

// spreadsheetError matches what a spreadsheet shows in a cell that it cannot compute.
const spreadsheetError = `#N/A|#(?:DIV/0|VALUE|REF|NUM|NULL)!|#NAME\?`

var missingValue = regexp.MustCompile(`^(?i:[-+]?(?:nan|inf|infinity|∞)|n/?a|<na>|null|none|nil|missing|[-?.]|` + spreadsheetError + `)$`)

// isMissing reports whether cell is one of the usual marks for no value.
func isMissing(cell []byte) bool { return len(cell) <= 10 && missingValue.Match(cell) }
