package npy

import "encoding/binary"

// Rounding has the errors that rounding gave the values of each column. It ends
// at the last column that has any.
type Rounding []Errors

// Errors describes the errors of one column, other than those of 0.
type Errors struct {
	Count     int
	Low, High float64
}

// Add records that a value of that column is its rounded value plus err.
func (r *Rounding) Add(column int, err float64) {
	if err == 0 {
		return
	}
	if column >= len(*r) {
		*r = append(*r, make(Rounding, column+1-len(*r))...)
	}
	e := &(*r)[column]
	if err < e.Low || e.Count == 0 {
		e.Low = err
	}
	if err > e.High || e.Count == 0 {
		e.High = err
	}
	e.Count++
}

// mayRound reports whether T is a type of floats that lacks some values of t.
func mayRound[T Number](t Type) bool {
	to := TypeOf[T]()
	return to.Kind == 'f' && (t.Size > to.Size || t.Size == to.Size && t.Kind != 'f')
}

// measured returns convert, which also adds to r.Rounding the errors of the first
// rows, or of all if rows is 0. It must be given the elements in the file's order.
func measured[T Number](r *Reader, rows int, convert func(dst []T, src []byte)) func(dst []T, src []byte) {
	const piece = 1024
	var errs [piece]float64
	done := 0
	return func(dst []T, src []byte) {
		convert(dst, src)
		for len(dst) > 0 {
			// A run of elements lies in one column, or goes through the columns in turn.
			row, col := r.place(done)
			n, cols := min(len(dst), piece), r.Cols()
			if r.transposed() {
				n = min(n, r.Rows()-row)
			}
			roundingErrors(errs[:n], dst, src, r.Type)
			if r.transposed() {
				for i := 0; i < n && (rows == 0 || row+i < rows); i++ {
					r.Rounding.Add(col, errs[i])
				}
			} else {
				for _, err := range errs[:n] {
					r.Rounding.Add(col, err)
					if col++; col == cols {
						col = 0
					}
				}
			}
			dst, src, done = dst[n:], src[n*r.Type.Size:], done+n
		}
	}
}

// roundingErrors sets each of dst to an element of src, of type t, less its rounded value.
func roundingErrors[T Number](dst []float64, rounded []T, src []byte, t Type) {
	converter[float64](t)(dst, src)
	for i := range dst {
		dst[i] -= float64(rounded[i])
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
