package gram

import (
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
)

// checkUnderflow refuses a K(X,X) that is not zero, but lies wholly below the
// normal numbers of float32, where it would lose some digits or all.
//
// It judges by the diagonal and the first row: in a positive definite kernel no
// entry exceeds the largest on the diagonal. A formula of distance may have its
// only large entries anywhere, and is let through.
func checkUnderflow[T float32 | float64](def *form.Def, x num.View[T]) error {
	if num.PrecisionOf[T]().Bytes == 8 || def.NeedsDistance() && !def.Radial() || def.CallsGo() {
		return nil
	}
	if def.Radial() && def.Variance >= num.LeastNormal32 {
		return nil
	}
	first, row := make([]float64, x.Cols), make([]float64, x.Cols)
	largest := 0.0
	for i := 0; i < x.Rows && largest < num.LeastNormal32; i++ { // which ordinary data end at once
		for j := range row {
			first[j], row[j] = float64(x.Row(0)[j]), float64(x.Row(i)[j])
		}
		largest = max(largest, math.Abs(def.Eval(row, row)), math.Abs(def.Eval(first, row)))
	}
	if 0 < largest && largest < num.LeastNormal32 {
		return fault.Input("the kernel underflows f32, with entries of about %.0e at most: use f64, or scale the points up", largest)
	}
	return nil
}

// hasRoomBelow reports whether K(X,X) is so far from underflow that vectors with small
// entries lose nothing in a product with it. The first entry bounds max|K| from below.
// float32 has too little range to spare any.
func hasRoomBelow[T float32 | float64](def *form.Def, x num.View[T]) bool {
	if num.PrecisionOf[T]().Bytes == 4 || def.CallsGo() {
		return false
	}
	first, err := def.Diagonal()(any(x.Row(0)).([]float64))
	return err == nil && math.Abs(first) >= 0x1p-500
}

// mayHaveUnderflowed32 reports whether product = K·v is so small that the entries which float32 takes as 0 may
// have mattered. They do not if any entry is far above those, and max|K| ≥ max|product|/(N·max|v|).
func mayHaveUnderflowed32(product, v *mat.Dense, variance float64) bool {
	largest := func(a *mat.Dense) (size float64) {
		for i := range a.RawMatrix().Rows {
			size = max(size, floats.Norm(a.RawRowView(i), math.Inf(1)))
		}
		return size
	}
	return largest(product)/largest(v)/float64(v.RawMatrix().Rows) < num.PrecisionOf[float32]().Tiny*max(1, min(variance, 1e6))
}
