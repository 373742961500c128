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
	mark    byte   // '.' or ',', or 0 until the file shows which
	grouped bool   // the other mark is known to separate thousands
	doubted string // the marks that may separate thousands here, so that 1,234 shows nothing
	flag    string // how to state this file's mark, less the mark
}

// parse returns the finite number in cell.
func (p *numberParser) parse(cell []byte) (float64, error) {
	if x, ok := p.parsePlain(cell); ok {
		return x, nil
	}
	p.learn(cell)
	point, comma := spell(cell, '.'), spell(cell, ',')
	plain := point
	if p.mark == ',' {
		plain = comma
	}
	switch {
	case len(cell) == 0:
		return 0, errors.New("the value is missing")
	case point == "" && comma == "" && isMissing(cell):
		return 0, fmt.Errorf("%q is a missing or non-finite value", cell)
	case point == "" && comma == "":
		return 0, fmt.Errorf("%.40q is not a number", cell)
	case point != "" && comma != "" && point != comma && (p.mark == 0 || !p.grouped && bytes.IndexByte(cell, p.mark) < 0):
		return 0, fmt.Errorf("%.40q is ambiguous: it is %s with %spoint and %s with %[3]scomma", cell, point, p.flag, comma)
	case plain == "":
		return 0, fmt.Errorf("%.40q does not have the file's decimal mark, %q", cell, p.mark)
	}
	x, err := strconv.ParseFloat(plain, 64)
	if err != nil {
		return 0, fmt.Errorf("%.40q is too large to be a finite number", cell)
	}
	return x, nil
}

// learn takes from cell what it shows of the file's way of writing numbers.
func (p *numberParser) learn(cell []byte) {
	if _, ok := p.parsePlain(cell); ok {
		return
	}
	for _, marks := range []string{".,", ",."} {
		mark, other := marks[0], marks[1]
		if p.mark == other || !bytes.ContainsAny(cell, marks) || spell(cell, mark) == "" {
			continue
		}
		if spell(cell, other) == "" || bytes.IndexByte(cell, mark) >= 0 && strings.IndexByte(p.doubted, mark) < 0 {
			p.mark, p.grouped = mark, p.grouped || bytes.IndexByte(cell, other) >= 0
		}
	}
}

// parsePlain reads numbers as programs write them: those of strconv.ParseFloat,
// less inf, nan, 0x1p3 and 1_000. Up to 19 digits with no exponent are a quotient of
// two uint64 values, which takes a third of the time.
func (p *numberParser) parsePlain(cell []byte) (float64, bool) {
	whole, scale, step, digits, sign, short := uint64(0), uint64(1), uint64(1), 0, 1.0, len(cell) <= 21
	for i := 0; short && i < len(cell); i++ {
		if c := cell[i]; c-'0' <= 9 {
			whole, scale, digits = 10*whole+uint64(c-'0'), scale*step, digits+1
		} else if c == p.mark && step == 1 {
			step = 10
		} else {
			sign, short = -1, c == '-' && i == 0
		}
	}
	if short && digits <= 19 {
		return sign * quotient(whole, scale), digits > 0
	}
	if p.mark != '.' && bytes.IndexByte(cell, '.') >= 0 || bytes.IndexByte(cell, '_') >= 0 || len(cell) > 2 && (cell[1]|' ' == 'x' || cell[2]|' ' == 'x') {
		return 0, false
	}
	if at := bytes.IndexByte(cell, ','); at >= 0 && p.mark == ',' {
		cell = append(make([]byte, 0, 32), cell...)
		cell[at] = '.'
	}
	x, err := strconv.ParseFloat(asString(cell), 64)
	return x, err == nil && isFinite(x)
}

// quotient returns n/d, correctly rounded. It divides to at least 62 bits, and keeps
// any remainder in the last bit, so that only a true tie rounds to even.
func quotient(n, d uint64) float64 {
	if d == 1 {
		return float64(n)
	}
	up, down := bits.LeadingZeros64(n), bits.LeadingZeros64(d)
	q, remainder := bits.Div64(n<<up>>2, n<<up<<62, d<<down)
	return float64(int64(q|min(remainder, 1))) * math.Float64frombits(uint64(1023+down-up-62)<<52)
}

// asString is string(cell) without the copy, for a function that does not keep it.
func asString(cell []byte) string { return unsafe.String(unsafe.SliceData(cell), len(cell)) }

// numberSpellings match numbers with each decimal mark: sign, whole part (perhaps
// in groups of three), fraction and exponent (perhaps Fortran's 1D+3).
var numberSpellings = map[byte]*regexp.Regexp{'.': numberSpelling(`\.(\d*)`, `,`), ',': numberSpelling(`,(\d+)`, `.`)}

func numberSpelling(fraction, separator string) *regexp.Regexp {
	return regexp.MustCompile(`^([-+−]?)(\d*|[1-9]\d{0,2}(?:[` + separator + `'’\x{a0}\x{202f}\x{2009}]\d{3})+)(?:` + fraction + `)?(?:[eE]([-+−]?\d+)|[dD]([-+]\d+))?$`)
}

var notDigit = regexp.MustCompile(`\D`)

// spell returns cell as Go spells numbers, or "" if it is no number with that mark.
func spell(cell []byte, mark byte) string {
	const longestNumber = 2000
	parts := numberSpellings[mark].FindSubmatch(cell[:min(len(cell), longestNumber)])
	if len(cell) > longestNumber || parts == nil || len(parts[2])+len(parts[3]) == 0 {
		return ""
	}
	text := strings.TrimSuffix(string(parts[1])+string(notDigit.ReplaceAll(parts[2], nil))+"."+string(parts[3]), ".")
	return strings.ReplaceAll(strings.TrimSuffix(text+"e"+string(parts[4])+string(parts[5]), "e"), "−", "-")
}

func allDigits(text []byte) bool {
	return len(text) > 0 && !bytes.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// isNumber reports whether cell is a number with either decimal mark.
func isNumber(cell []byte) bool {
	_, point := (&numberParser{mark: '.'}).parsePlain(cell)
	_, comma := (&numberParser{mark: ','}).parsePlain(cell)
	return point || comma && cell[len(cell)-1] != ',' || spell(cell, ',') != "" || spell(cell, '.') != ""
}

// truthValue reads True as 1 and False as 0, in any letter case.
func truthValue(cell []byte) (x float64, ok bool) {
	if bytes.EqualFold(cell, []byte("true")) {
		return 1, true
	}
	return 0, bytes.EqualFold(cell, []byte("false"))
}

// missingValue ends with the errors of spreadsheets, such as #N/A and #DIV/0!.
var missingValue = regexp.MustCompile(`^(?i:[-+]?(?:nan|inf|infinity|∞)|n/?a|<na>|null|none|nil|missing|[-?.]|#N/A|#[\pL/0]+[!?])$`)

// isMissing reports whether cell is one of the usual marks for no value.
func isMissing(cell []byte) bool { return len(cell) <= 12 && missingValue.Match(cell) }

var roundThousands = regexp.MustCompile(`^-?[1-9]\d{0,2}[.,]\d\d0$`)

// newNumberParser returns a parser that has seen the sample's cells. A comma may
// separate thousands, but between semicolons, which come from places that write
// 1.234,5, a point may. So may the mark of 1.250 above 980, which no format of
// fractions gives.
func (s *source) newNumberParser(l *layout, roles []role) numberParser {
	p := numberParser{mark: map[Choice]byte{Yes: ',', No: '.'}[s.DecimalComma], grouped: s.DecimalComma != Auto, doubted: ",", flag: s.flag("decimal")}
	if l.delimiter == ';' {
		p.doubted = "."
	}
	var numbers []string
	for j, role := range roles {
		mark, whole := "", false
		for _, r := range l.data {
			if j < len(r.cells) && r.kinds[j] == 'n' && role != dropped {
				numbers, whole = append(numbers, r.cells[j]), whole || !r.isFraction(j)
				if cell := r.cells[j]; l.delimiter != ',' && cell[len(cell)-1] == '0' && roundThousands.MatchString(cell) {
					mark = cell[len(cell)-4:][:1]
				}
			}
		}
		if whole && !strings.Contains(p.doubted, mark) {
			p.doubted += mark
		}
	}
	for _, cell := range numbers {
		p.learn([]byte(cell))
	}
	return p
}
