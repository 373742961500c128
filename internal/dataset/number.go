package dataset

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/bits"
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

// parsePlain is the fast path, for numbers as programs write them.
func (p *numberParser) parsePlain(cell []byte) (float64, bool) {
	x, length := p.scan(cell)
	return x, length > 0 && length == len(cell)
}

// scan returns the plain, finite number that text starts with, and its length,
// which is 0 if there is none.
func (p *numberParser) scan(text []byte) (x float64, length int) {
	const mostDigits = 19 // that a uint64 holds
	start := signLength(text)
	mantissa, end := scanDigits(text, start, 0)
	digits, decimals, markAt := end-start, 0, -1
	if digits == 1 && mantissa == 0 {
		start++ // The 0 of 0.5 takes no room.
	}
	if end < len(text) && text[end] == p.mark && p.mark != 0 {
		markAt = end
		mantissa, end = scanDigits(text, end+1, mantissa)
		decimals = end - markAt - 1
		digits, start = digits+decimals, start+1
	}
	if digits == 0 {
		return 0, 0
	}
	fits := end-start <= mostDigits
	if end < len(text) && text[end]|0x20 == 'e' {
		first := end + 1 + signLength(text[end+1:])
		exponent, last := scanDigits(text, first, 0)
		if last == first {
			return 0, 0
		}
		if text[end+1] == '-' {
			exponent = -exponent
		}
		decimals, end, fits = decimals-int(exponent), last, fits && last-first <= 4
	}
	if !fits || decimals < 0 || decimals >= len(powersOfFive) {
		return p.convert(text[:end], markAt)
	}
	if x = shiftDecimal(mantissa, decimals); text[0] == '-' {
		x = -x
	}
	return x, end
}

func signLength(text []byte) int {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		return 1
	}
	return 0
}

// scanDigits appends the digits from text[at] on to n, which may overflow.
func scanDigits(text []byte, at int, n uint64) (value uint64, end int) {
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		n = 10*n + uint64(text[at]-'0')
	}
	return n, at
}

var powersOfFive = func() (powers [28]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 5 * powers[i-1]
	}
	return powers
}()

// shiftDecimal returns n/10^k, correctly rounded. It divides by 5^k to at least
// 62 bits, and keeps any remainder in the last bit, so that only a true tie
// rounds to even.
func shiftDecimal(n uint64, k int) float64 {
	if k == 0 {
		return float64(n)
	}
	up, down := bits.LeadingZeros64(n), bits.LeadingZeros64(powersOfFive[k])
	n <<= up
	quotient, remainder := bits.Div64(n>>2, n<<62, powersOfFive[k]<<down)
	scale := math.Float64frombits(uint64(1023+down-up-62-k) << 52)
	return float64(int64(quotient|min(remainder, 1))) * scale
}

// convert is scan for the numbers that it leaves to strconv.
func (p *numberParser) convert(number []byte, markAt int) (x float64, length int) {
	if markAt >= 0 && p.mark != '.' {
		p.scratch = append(p.scratch[:0], number...)
		p.scratch[markAt], number = '.', p.scratch
	}
	x, err := strconv.ParseFloat(unsafe.String(&number[0], len(number)), 64)
	if err != nil {
		return 0, 0
	}
	return x, len(number)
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
