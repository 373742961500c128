// Package npy reads and writes NumPy's npy files and npz archives.
//
// It does not trust a header: sizes are checked against the bytes at hand and
// against memory before anything is allocated. Errors about a file's content are
// of kind fault.ErrInput and do not name the file.
package npy

import (
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/kgpu/kgpu/internal/fault"
)

// Magic starts every npy file.
const Magic = "\x93NUMPY"

const maxHeaderBytes = 1 << 16

// Type is the type of an array's elements.
type Type struct {
	Kind      byte // 'f' float, 'i' integer, 'u' unsigned, 'b' bool, 'U' UTF-32 text, 'S' byte text
	Size      int  // in bytes
	BigEndian bool
}

// IsText reports whether the elements are strings.
func (t Type) IsText() bool { return t.Kind == 'U' || t.Kind == 'S' }

// String returns NumPy's spelling, such as "<f8".
func (t Type) String() string {
	order, size := '<', t.Size
	if t.BigEndian {
		order = '>'
	}
	if t.Size == 1 {
		order = '|'
	}
	if t.Kind == 'U' {
		size /= 4
	}
	return fmt.Sprintf("%c%c%d", order, t.Kind, size)
}

// Header describes an array.
type Header struct {
	Type    Type
	Fortran bool  // the first index varies fastest
	Shape   []int // empty for a scalar
}

// Rows returns the length of the first axis, or 1 for a scalar.
func (h Header) Rows() int {
	if len(h.Shape) == 0 {
		return 1
	}
	return h.Shape[0]
}

// Cols returns the number of elements in one row: those of all later axes.
func (h Header) Cols() int {
	cols := 1
	for _, length := range h.Shape[min(1, len(h.Shape)):] {
		cols *= length
	}
	return cols
}

// transposed reports whether the file holds the array column by column.
func (h Header) transposed() bool { return h.Fortran && len(h.Shape) > 1 }

// place returns the row and the column of the element that the file holds at that index.
func (h Header) place(at int) (row, col int) {
	if !h.transposed() {
		return at / h.Cols(), at % h.Cols()
	}
	rest := at / h.Rows()
	for _, length := range h.Shape[1:] {
		col, rest = col*length+rest%length, rest/length
	}
	return at % h.Rows(), col
}

// bytes returns the size of the elements, in a type that cannot overflow.
func (h Header) bytes() float64 {
	bytes := float64(h.Type.Size)
	for _, length := range h.Shape {
		bytes = min(bytes*float64(length), math.MaxFloat32)
	}
	return bytes
}

var (
	descrField   = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([^'"]*)['"]|\[)`)
	fortranField = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeField   = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([^)]*)\)`)
	typeSpelling = regexp.MustCompile(`^([<>|=]?)([a-zA-Z?])(\d{0,7})`)
)

// readHeader returns the header and its length in bytes.
func readHeader(r io.Reader) (Header, int64, error) {
	var start [12]byte
	if _, err := io.ReadFull(r, start[:10]); err != nil {
		return Header{}, 0, unreadable("header", err)
	}
	if string(start[:len(Magic)]) != Magic {
		return Header{}, 0, fault.Input("not an npy file")
	}
	offset := int64(10)
	switch version := start[6]; version {
	case 1:
	case 2, 3:
		if _, err := io.ReadFull(r, start[10:]); err != nil {
			return Header{}, 0, unreadable("header", err)
		}
		offset = 12
	default:
		return Header{}, 0, fault.Input("npy format version %d is unknown; 1 to 3 can be read", version)
	}
	length := binary.LittleEndian.Uint32(start[8:])
	if length > maxHeaderBytes {
		return Header{}, 0, fault.Input("the npy header claims to be %d bytes long; the limit is %d", length, maxHeaderBytes)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(r, text); err != nil {
		return Header{}, 0, unreadable("header", err)
	}
	h, err := parseHeader(string(text))
	return h, offset + int64(length), err
}

func parseHeader(text string) (h Header, err error) {
	descr, fortran, shape := descrField.FindStringSubmatch(text), fortranField.FindStringSubmatch(text), shapeField.FindStringSubmatch(text)
	if descr == nil || fortran == nil || shape == nil {
		return h, fault.Input("the npy header is damaged: it needs descr, fortran_order and shape")
	}
	if h.Type, err = parseType(descr[1]); err != nil {
		return h, err
	}
	h.Fortran = fortran[1] == "True"
	for field := range strings.FieldsSeq(strings.ReplaceAll(shape[1], ",", " ")) {
		length, err := strconv.Atoi(strings.TrimSuffix(field, "L")) // Python 2 wrote 3L.
		if err != nil || length < 0 {
			return h, fault.Input("the npy header is damaged: %.30q is not the length of an axis", field)
		}
		h.Shape = append(h.Shape, length)
	}
	return h, nil
}

func parseType(descr string) (Type, error) {
	if descr == "" {
		return Type{}, fault.Input("the array has named fields (a structured type); save its numbers as a plain array")
	}
	parts := typeSpelling.FindStringSubmatch(descr)
	if parts == nil {
		return Type{}, fault.Input("the array's type %.30q is unknown", descr)
	}
	size, _ := strconv.Atoi(parts[3])
	t := Type{Kind: parts[2][0], Size: size, BigEndian: parts[1] == ">"}
	switch t.Kind {
	case 'c':
		return t, fault.Input("the array is of type complex%d (%.30q); only real numbers can be used", 8*size, descr)
	case 'O':
		return t, fault.Input("the array holds pickled Python objects (%.30q); convert it with astype(float) or astype(str)", descr)
	case 'U':
		t.Size *= 4
	}
	if parts[0] != descr || t.Size == 0 || !t.IsText() && converter[float64](t) == nil {
		return t, fault.Input("the array's type %.30q is not supported; convert it with astype(float)", descr)
	}
	return t, nil
}

// WriteHeader starts an npy file. The elements must follow, as Bytes gives them.
func WriteHeader(w io.Writer, t Type, shape ...int) error {
	axes := make([]string, len(shape))
	for i, length := range shape {
		axes[i] = strconv.Itoa(length)
	}
	tuple := strings.Join(axes, ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", t, tuple)
	const prefix, alignment = 10, 64
	text += strings.Repeat(" ", alignment-1-(prefix+len(text))%alignment) + "\n"
	header := binary.LittleEndian.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(text)))
	_, err := w.Write(append(header, text...))
	return err
}
