package digits

import "math"

// OfRows is Of for a matrix of any shape. It reads at most a few thousand entries.
func OfRows(rows, cols int, at func(i, j int) float64) Precision {
	const most = 64
	s := survey{single: true, lengths: map[float64]int{}}
	for i := 0; i < rows; i += 1 + rows/most {
		for j := 0; j < cols; j += 1 + cols*min(rows, most)/(most*most) {
			if x := math.Abs(at(i, j)); x != 0 && !s.add(x) {
				return Precision{Relative: Double}
			}
		}
	}
	return s.precision()
}
