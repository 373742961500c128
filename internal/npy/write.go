package npy

import (
	"fmt"
	"io"
	"unicode/utf8"
)

// Write writes data, in C order, as an npy file. No shape means a scalar.
func Write[T Number](w io.Writer, data []T, shape ...int) error {
	mustFill(len(data), shape)
	if err := WriteHeader(w, TypeOf[T](), shape...); err != nil {
		return err
	}
	_, err := w.Write(Bytes(data))
	return err
}

// WriteStrings is Write for text, which NumPy reads without pickle.
func WriteStrings(w io.Writer, data []string, shape ...int) error {
	mustFill(len(data), shape)
	width := 1
	for _, s := range data {
		width = max(width, utf8.RuneCountInString(s))
	}
	if err := WriteHeader(w, Type{Kind: 'U', Size: 4 * width, BigEndian: hostIsBigEndian}, shape...); err != nil {
		return err
	}
	element := make([]rune, width)
	for _, s := range data {
		clear(element[copy(element, []rune(s)):])
		if _, err := w.Write(reinterpret[byte](element)); err != nil {
			return err
		}
	}
	return nil
}

func mustFill(n int, shape []int) {
	if h := (Header{Shape: shape}); h.Rows()*h.Cols() != n {
		panic(fmt.Sprintf("npy: %d elements for shape %v", n, shape))
	}
}
