package num

import (
	"cmp"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/fault"
)

// Checked returns a caller's v with its stride filled in, if it is a matrix of at
// least one entry that lies within its Data. The error calls it name.
func (v View[T]) Checked(name string) (View[T], error) {
	v.Stride = cmp.Or(v.Stride, v.Cols)
	switch {
	case v.Rows < 1 || v.Cols < 1:
		return v, fault.Input("%s is empty: it has %d rows and %d columns", name, v.Rows, v.Cols)
	case v.Stride < v.Cols:
		return v, fault.Input("%s has a stride of %d, less than its %d columns", name, v.Stride, v.Cols)
	case len(v.Data) < v.Cols || (len(v.Data)-v.Cols)/v.Stride < v.Rows-1:
		return v, fault.Input("%s has %d elements, too few for %d rows and %d columns with a stride of %d",
			name, len(v.Data), v.Rows, v.Cols, v.Stride)
	}
	return v, nil
}

// CheckedShape is Checked for a matrix whose shape is prescribed.
func (v View[T]) CheckedShape(name string, rows, cols int) (View[T], error) {
	if v.Rows != rows || v.Cols != cols {
		return v, fault.Input("%s is %d×%d, and must be %d×%d", name, v.Rows, v.Cols, rows, cols)
	}
	return v.Checked(name)
}

// CheckedFinite is Checked for an input. It names the first entry that is not finite.
func (v View[T]) CheckedFinite(name string) (View[T], error) {
	v, err := v.Checked(name)
	if err != nil {
		return v, err
	}
	if wide, ok := any(v.Span()).([]float64); ok && v.Stride == v.Cols && FirstNotFinite(wide) < 0 {
		return v, nil
	}
	for i := range v.Rows {
		for j, x := range v.Row(i) {
			if !Finite(x) {
				return v, fault.Input("row %d, column %d of %s is %v", i+1, j+1, name, x)
			}
		}
	}
	return v, nil
}

// FirstNotFinite returns the index of the first NaN or infinity in x, or −1.
func FirstNotFinite(x []float64) int {
	if Finite(floats.Sum(x)) { // a quick proof that there is none
		return -1
	}
	return slices.IndexFunc(x, func(v float64) bool { return !Finite(v) })
}
