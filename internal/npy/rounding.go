package npy

import "encoding/binary"

// Rounding has the errors that rounding gave the values of each column. A value is
// its rounded value plus its error. An error that is not recorded is 0.
type Rounding []Errors

// Errors describes those recorded for one column.
type Errors struct {
	Count     int
	Low, High float64
}

func (e *Errors) add(err float64) {
	if err < e.Low || e.Count == 0 {
		e.Low = err
	}
	if err > e.High || e.Count == 0 {
		e.High = err
	}
	e.Count++
}

// Column returns the errors of that column, growing r to hold them.
func (r *Rounding) Column(j int) *Errors {
	if j >= len(*r) {
		*r = append(*r, make(Rounding, j+1-len(*r))...)
	}
	return &(*r)[j]
}

// Add records an error in that column.
func (r *Rounding) Add(column int, err float64) { r.Column(column).add(err) }

// mayRound reports whether T is a type of floats that lacks some values of t.
func mayRound[T Number](t Type) bool {
	to := TypeOf[T]()
	return to.Kind == 'f' && (t.Size > to.Size || t.Size == to.Size && t.Kind != 'f')
}

// measured returns convert, which also adds to r.Rounding the errors of the first
// rows, or of all if rows is 0. It must be given the elements in the file's order.
func measured[T Number](r *Reader, rows int, convert func(dst []T, src []byte)) func(dst []T, src []byte) {
	const piece = 1024
	errs, done, cols := make([]float64, piece), 0, r.Cols()
	return func(dst []T, src []byte) {
		convert(dst, src)
		for len(dst) > 0 {
			// A run of elements lies in one column, or goes through the columns in turn.
			row, col := r.place(done)
			n := min(len(dst), piece)
			if r.transposed() {
				n = min(n, r.Rows()-row)
			}
			roundingErrors(errs[:n], dst, src, r.Type)
			if r.transposed() {
				for i, e := 0, r.Rounding.Column(col); i < n && (rows == 0 || row+i < rows); i++ {
					e.add(errs[i])
				}
			} else {
				r.Rounding.Column(min(col+n, cols) - 1)
				r.Rounding.addInTurn(errs[:n], col, cols)
			}
			dst, src, done = dst[n:], src[n*r.Type.Size:], done+n
		}
	}
}

// addInTurn gives errs to the columns in turn, from that one on.
func (r Rounding) addInTurn(errs []float64, first, cols int) {
	for ; len(errs) > 0; first = 0 {
		columns := r[first:min(cols, first+len(errs))]
		for j, err := range errs[:len(columns)] {
			columns[j].add(err)
		}
		errs = errs[len(columns):]
	}
}

// roundingErrors sets each of dst to an element of src, of type t, less its rounded value.
func roundingErrors[T Number](dst []float64, rounded []T, src []byte, t Type) {
	wide := dst
	if t.Kind == 'f' && t.Size == 8 {
		wide = reinterpret[float64](src)
	} else {
		converter[float64](t)(wide, src)
	}
	for i := range dst {
		dst[i] = wide[i] - float64(rounded[i])
	}
	if t.Size < 8 || t.Size == 8 && t.Kind == 'f' {
		return
	}
	for i := range dst {
		element := src[i*t.Size:]
		switch bits := binary.NativeEndian.Uint64(element); {
		case t.Size == longDoubleBytes:
			_, rest := splitLongDouble(element)
			dst[i] += rest
		case t.Kind == 'i' && int64(bits) < 0:
			dst[i] -= restOfUnsigned(-bits)
		default:
			dst[i] += restOfUnsigned(bits)
		}
	}
}

// restOfUnsigned returns n − float64(n). Each step is exact.
func restOfUnsigned(n uint64) float64 {
	const lowBits = 1<<11 - 1
	return float64(n&^lowBits) - float64(n) + float64(n&lowBits)
}
