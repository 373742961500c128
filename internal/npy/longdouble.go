package npy

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/fault"
)

// NumPy's long double is x86's 80-bit number, padded with six bytes of any
// value, or another machine's IEEE binary128. The header is the same for both.
const (
	longDoubleBytes = 16
	longDoubleBias  = 16383 // of the 15-bit exponent, in either layout
)

// splitLongDouble returns an 80-bit number as the nearest float64 and the rest.
func splitLongDouble(element []byte) (nearest, rest float64) {
	mantissa, top := binary.LittleEndian.Uint64(element), binary.LittleEndian.Uint16(element[8:])
	exponent, sign := int(top&0x7fff)-longDoubleBias-63, 1-2*float64(top>>15)
	return sign * math.Ldexp(float64(mantissa), exponent), sign * math.Ldexp(restOfUnsigned(mantissa), exponent)
}

func convertLongDoubles[T Number](dst []T, src []byte) {
	for i := range dst {
		x, _ := splitLongDouble(src[longDoubleBytes*i:])
		dst[i] = T(x)
	}
}

// readLongDoubles is read for an array that makes sense in x86's layout and in no
// other. A layout makes sense if every number in it is zero or within float64's range.
func readLongDoubles[T Number](r *Reader, rows int, convert func(dst []T, src []byte)) ([]T, error) {
	inRange := func(top uint16) bool {
		exponent := int(top&0x7fff) - longDoubleBias
		return -1074 <= exponent && exponent <= 1023
	}
	x86, binary128, allZero := true, true, true
	data, err := read(r, rows, TypeOf[T]().Size, func(dst []T, src []byte) {
		for element := range slices.Chunk(src, longDoubleBytes) {
			low, high := binary.LittleEndian.Uint64(element), binary.LittleEndian.Uint64(element[8:])
			isZero := low == 0 && high<<1 == 0
			notFinite := high&0x7fff == 0x7fff
			x86 = x86 && (low == 0 && high&0x7fff == 0 || low>>63 == 1 && (inRange(uint16(high)) || notFinite))
			binary128 = binary128 && (isZero || inRange(uint16(high>>48)) || high>>48&0x7fff == 0x7fff)
			allZero = allZero && isZero
		}
		convert(dst, src)
	})
	if err == nil && !allZero && (!x86 || binary128) {
		return nil, fault.Input("its long doubles (%s) may be those of another processor than x86, or are beyond float64's range; save them with astype(float) where they were made", r.Type)
	}
	return data, err
}
