package dataset

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/kgpu/kgpu/internal/fault"
)

// line is one record of a text file. A quoted cell may hold line breaks.
type line struct {
	text       []byte
	number     int  // from 1
	afterBlank bool // an empty row comes just before it
}

// lineReader yields the lines of a text that are not empty rows.
type lineReader struct {
	scanner *bufio.Scanner
	number  int    // lines consumed
	breaks  int    // line breaks within the scanner's token
	ahead   []line // read but not yet yielded
	err     error
}

func newLineReader(s *source) *lineReader {
	r := &lineReader{scanner: bufio.NewScanner(filling{transform.NewReader(s.content, unicode.BOMOverride(transform.Nop))})}
	r.scanner.Buffer(make([]byte, bufferBytes), MaxLineBytes)
	r.scanner.Split(r.split)
	return r
}

// filling fills the scanner's buffer at each read. The scanner searches a line
// from its start after every read, so short reads would take quadratic time.
type filling struct{ io.Reader }

func (r filling) Read(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var m int
		m, err = r.Reader.Read(p[n:])
		n += m
	}
	if n > 0 {
		return n, nil // A transform.Reader repeats its error.
	}
	return 0, err
}

// next returns a line that is valid until the next call. When there is none,
// r.err says why, or is nil at the end of the text.
func (r *lineReader) next() (line, bool) {
	if len(r.ahead) > 0 {
		l := r.ahead[0]
		r.ahead = r.ahead[1:]
		return l, true
	}
	return r.scan()
}

func (r *lineReader) scan() (line, bool) {
	afterBlank := false
	for r.err == nil && r.scanner.Scan() && r.scanner.Err() == nil {
		l := line{r.scanner.Bytes(), r.number + 1, afterBlank}
		r.number += 1 + r.breaks
		if afterBlank = isEmptyRow(l.text); !afterBlank {
			return l, true
		}
	}
	if err := r.scanner.Err(); errors.Is(err, bufio.ErrTooLong) {
		r.err = fault.Input("line %d is longer than the limit of %d MiB", r.number+1, MaxLineBytes>>20)
	} else if err != nil {
		r.err = unreadable(err)
	}
	return line{}, false
}

// peek returns the first lines that are not comments, without consuming them,
// and whether they are all of the text.
func (r *lineReader) peek(atLeast int) (sample []line, whole bool) {
	const fewestLines, mostLines, enoughBytes, mostComments = 8, 1000, 1 << 17, 100000
	size := 0
	for size < MaxLineBytes/16 && len(sample) < max(atLeast, fewestLines) || size < enoughBytes && len(sample) < mostLines || len(sample) < 2 {
		l, ok := r.scan()
		if !ok {
			return sample, r.err == nil
		}
		l.text = bytes.Clone(l.text)
		if !isComment(l.text) {
			sample, size = append(sample, l), size+len(l.text)
		} else if len(r.ahead) > mostComments || len(l.text) > enoughBytes>>5 {
			continue
		}
		r.ahead = append(r.ahead, l)
	}
	return sample, false
}

// split is a bufio.SplitFunc for lines that end in LF, CRLF or CR.
func (r *lineReader) split(data []byte, atEOF bool) (advance int, token []byte, err error) {
	r.breaks = 0
	end := endOfLine(data)
	if bytes.IndexByte(data[:end], 0) >= 0 {
		return 0, nil, fault.Input("line %d holds binary data; kgpu reads npy, npz, IDX, LIBSVM and delimited text (UTF-8, or UTF-16 with a byte-order mark), each perhaps gzipped", r.number+1)
	}
	if bytes.IndexByte(data[:end], '"') >= 0 && !isComment(data[:end]) {
		var closed bool
		if end, closed = endOfRecord(data); !closed && (atEOF || len(data) >= MaxLineBytes) {
			return 0, nil, fault.Input("line %d opens a quotation mark that is never closed", r.number+1)
		}
		r.breaks = bytes.Count(data[:end], []byte("\n"))
	}
	switch rest := data[end:]; {
	case len(data) == 0, !atEOF && (len(rest) == 0 || string(rest) == "\r"):
		return 0, nil, nil
	case bytes.HasPrefix(rest, []byte("\r\n")):
		return end + 2, data[:end], nil
	default:
		return end + min(1, len(rest)), data[:end], nil
	}
}

// endOfLine returns the index of the first CR or LF, or len(data).
func endOfLine(data []byte) int {
	const window = 1024 // A file with only one kind must not be searched to its end for the other.
	for start := 0; start < len(data); start += window {
		part := data[start:min(start+window, len(data))]
		lf := bytes.IndexByte(part, '\n')
		if lf >= 0 {
			part = part[:lf]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return start + cr
		}
		if lf >= 0 {
			return start + lf
		}
	}
	return len(data)
}

// endOfRecord is endOfLine outside quoted cells, and reports whether the last of
// those was closed.
func endOfRecord(data []byte) (end int, closed bool) {
	for i := 0; i < len(data); i++ {
		switch c := data[i]; {
		case c == '\n' || c == '\r':
			return i, true
		case c == '"' && (i == 0 || isSeparator[data[i-1]]):
			length := closingQuote(data[i:])
			if length < 0 {
				return len(data), false
			}
			i += length
		}
	}
	return len(data), true
}

// closingQuote returns the index of the quote that closes text[0], or −1.
func closingQuote(text []byte) int {
	for i := 1; i < len(text); i++ {
		if text[i] == '"' {
			if i+1 == len(text) || text[i+1] != '"' {
				return i
			}
			i++
		}
	}
	return -1
}

var isSeparator = [256]bool{'\t': true, ';': true, '|': true, ',': true, ' ': true}

// isEmptyRow reports whether text has only separators and empty quoted cells.
// A lone "" is not empty: it is how pandas writes a missing value in one column.
func isEmptyRow(text []byte) bool {
	for i := 0; i < len(text); i++ {
		if len(text) > 2 && bytes.HasPrefix(text[i:], []byte(`""`)) && closingQuote(text[i:]) == 1 {
			i++
		} else if !isSeparator[text[i]] {
			return false
		}
	}
	return true
}

var startsWithError = regexp.MustCompile(`^(?:` + spreadsheetError + `)`)

func isComment(text []byte) bool {
	text = bytes.TrimLeft(text, " \t")
	return len(text) > 0 && text[0] == '#' && !startsWithError.Match(text)
}

// spaces as a delimiter stands for any run of spaces and tabs.
const spaces = ' '

// splitCells appends the cells of text to dst, trimmed and unquoted, and without
// a comment that follows a number. It stops once there are too many.
func splitCells(dst [][]byte, text []byte, delimiter byte) [][]byte {
	mayComment := bytes.IndexByte(text, '#') >= 0
	for at := 0; len(dst) <= MaxColumns; at++ {
		for at < len(text) && (text[at] == ' ' || text[at] == '\t' && delimiter != '\t') {
			at++
		}
		if delimiter == spaces && at == len(text) {
			break
		}
		start, quoted := at, -1
		if at < len(text) && text[at] == '"' {
			quoted = closingQuote(text[at:])
			at += max(0, quoted)
		}
		for at < len(text) && text[at] != delimiter && (delimiter != spaces || text[at] != '\t') {
			at++
		}
		cell := text[start:at]
		if len(cell) > 0 && (cell[0]-'!' > '~'-'!' || cell[len(cell)-1]-'!' > '~'-'!') {
			cell = bytes.TrimSpace(cell)
		}
		if quoted > 0 && quoted == len(cell)-1 {
			if cell = bytes.TrimSpace(cell[1:quoted]); bytes.IndexByte(cell, '"') >= 0 {
				cell = bytes.ReplaceAll(cell, []byte(`""`), []byte(`"`))
			}
		} else if mayComment {
			before, _, found := bytes.Cut(cell, []byte("#"))
			if before = bytes.TrimSpace(before); found && isNumber(before) {
				return append(dst, before)
			}
			if found && len(before) == 0 && isComment(cell) && (delimiter == spaces || bytes.HasPrefix(cell, []byte("# "))) && len(dst) > 0 && isNumber(dst[len(dst)-1]) {
				break
			}
		}
		if dst = append(dst, cell); at == len(text) {
			break
		}
	}
	return dst
}
