package gram

import (
	"math"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Standardize gives each column of x mean 0 and variance 1, in place: it replaces an
// entry of column j by (entry − center[j])/scale[j]. The variance is the mean square, as in
// scikit-learn's StandardScaler. After an error x is as it was.
//
// A constant column becomes 0, with a scale of 1. One whose entries differ only by the
// rounding of float64, as 0.3 and 0.1 + 0.2 do, stays as near to 0 as that rounding is.
func Standardize[T float32 | float64](x View[T]) (center, scale []float64, err error) {
	points, err := num.View[T](x).CheckedFinite("X")
	if err != nil {
		return nil, nil, err
	}
	center, scale = num.ColumnMeans(points, nil), make([]float64, points.Cols)
	reach := make([]float64, points.Cols) // the unit of the squares, which keeps them in range
	for i := range points.Rows {
		for j, v := range points.Row(i) {
			reach[j] = max(reach[j], math.Abs(float64(v)-center[j]))
		}
	}
	for i := range points.Rows {
		for j, v := range points.Row(i) {
			scale[j] += num.Square((float64(v) - center[j]) / reach[j])
		}
	}
	const jitter = 8 * num.Roundoff64 // what a few operations leave of a constant
	for j, squares := range scale {
		scale[j] = reach[j] * math.Sqrt(squares/float64(points.Rows))
		switch {
		case !num.Finite(reach[j]):
			return nil, nil, fault.Input("the range of column %d of X is too large for float64", j+1)
		case !(scale[j] > 0):
			scale[j] = 1
		case reach[j] <= jitter*math.Abs(center[j]):
			scale[j] = max(1, math.Abs(center[j]))
		}
	}
	for i := range points.Rows {
		row := points.Row(i)
		for j, v := range row {
			row[j] = T((float64(v) - center[j]) / scale[j])
		}
	}
	return center, scale, nil
}
