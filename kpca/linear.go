package kpca

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

// For the linear kernel, centring the points centres K, and without cancellation.

func isLinear(k kernel.Kernel) bool {
	def, err := form.Kernel(k).Def()
	return err == nil && def.Linear
}

// subtractMean moves the mean of the points, rounded to T, to the origin, and returns it.
func subtractMean[T num.Float](points num.View[T], threads int) (origin num.View[T]) {
	n, d := points.Rows, points.Cols
	shares := num.NewView[float64](parallel.NumBands(n, d), d) // of the mean, from each band
	parallel.Bands(threads, n, d, func(band, lo, hi int) {
		wide := make([]float64, d)
		for i := lo; i < hi; i++ {
			row, ok := any(points.Row(i)).([]float64)
			if !ok {
				num.ConvertRow(wide, points.Row(i))
				row = wide
			}
			floats.AddScaled(shares.Row(band), 1/float64(n), row)
		}
	})
	for band := 1; band < shares.Rows; band++ {
		floats.Add(shares.Row(0), shares.Row(band))
	}
	origin = num.Convert[T](shares.Slice(0, 1))
	parallel.Bands(threads, n, d, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			row := points.Row(i)
			if wide, ok := any(row).([]float64); ok {
				floats.Sub(wide, shares.Row(0))
				continue
			}
			for j, mean := range origin.Row(0) {
				row[j] -= mean
			}
		}
	})
	return origin
}

// restoreOrigin makes the model of points from which origin was subtracted take
// new points as they are: K(y − origin, X)·C = K(y, X)·C − K(origin, X)·C. The origin may be
// far longer than the points, so its products are taken in float64.
func restoreOrigin[T, E num.Float](m *Model[T], points, origin num.View[E], threads int) {
	wide, products := num.Convert[float64](origin).Row(0), make([]float64, points.Rows)
	parallel.Bands(threads, points.Rows, points.Cols, func(_, lo, hi int) {
		rows := num.Convert[float64](points.Slice(lo, hi))
		for i := range rows.Rows {
			products[lo+i] = floats.Dot(rows.Row(i), wide)
		}
	})
	for i, product := range products {
		floats.AddScaled(m.Offset, -product, m.Coefficients.RawRowView(i))
	}
}

// checkRank refuses values of the linear kernel that end in zeros while the points,
// less their mean origin, vary in more directions. Rounding hides a feature that is
// far narrower than another, and Gram–Schmidt on features of unit length shows it.
func checkRank[T num.Float](points, origin num.View[T], values []float64) error {
	const independent = 0.01 // the part of a feature that the others must leave unexplained
	found := floats.Count(func(value float64) bool { return value > 0 }, values)
	var basis [][]float64
	for j := 0; j < points.Cols && found < len(values); j++ {
		feature := make([]float64, points.Rows)
		for i := range feature {
			feature[i] = float64(points.Row(i)[j])
		}
		floats.AddConst(-floats.Sum(feature)/float64(points.Rows), feature)
		length := floats.Norm(feature, 2)
		jitter := 10 * num.PrecisionOf[T]().Roundoff * math.Abs(float64(origin.Data[j])) * math.Sqrt(float64(points.Rows))
		for _, unit := range basis {
			floats.AddScaled(feature, -floats.Dot(feature, unit), unit)
		}
		if left := floats.Norm(feature, 2); left > max(independent*length, jitter) {
			floats.Scale(1/left, feature)
			basis = append(basis, feature)
		}
		if len(basis) > found {
			return fault.New(fault.ErrCancels, "component %d is too small beside the first to survive rounding, but is not zero: "+
				"scale the features alike, or ask for fewer components", found+1)
		}
	}
	return nil
}
