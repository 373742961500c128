package num

// ColumnMeans returns the mean of each column of v, over the rows that skip, which may be nil, leaves
// unmarked. It sums differences from the first of them, so the mean of equal entries is exactly that entry.
func ColumnMeans[T Float](v View[T], skip []bool) []float64 {
	var first []T
	means, rows := make([]float64, v.Cols), 0.0
	for i := range v.Rows {
		if skip != nil && skip[i] {
			continue
		}
		if rows++; first == nil {
			first = v.Row(i)
		}
		for j, x := range v.Row(i) {
			means[j] += float64(x) - float64(first[j])
		}
	}
	for j, x := range first {
		means[j] = float64(x) + means[j]/rows
	}
	return means
}
