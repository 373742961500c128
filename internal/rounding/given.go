package rounding

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/digits"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// allowed returns the relative error that a result may take from a caller's matrix of
// that precision and largest entry: Sure, or three of its digits if it has few.
func allowed(p digits.Precision, largest float64) float64 {
	return max(Sure, 1000*max(p.Relative, ratio(p.Absolute, largest)))
}

// CheckGiven names the rows of f, which was made from a caller's K(new, training),
// that the rounding which K's numbers prove could move by more than is allowed.
func CheckGiven[T num.Float](e *Expansion, k num.View[T], f *mat.Dense) error {
	p, largest := digits.Proven(k.Rows, k.Cols, func(i, j int) float64 { return float64(k.Row(i)[j]) })
	share := allowed(p, largest)
	typical := WeightedNorms(slices.Repeat([]float64{1 / math.Sqrt(float64(k.Rows))}, k.Rows), f)
	for c := range typical {
		typical[c] = max(typical[c], e.Typical[c])
	}
	if e.Classes != nil {
		typical = slices.Repeat([]float64{slices.Max(typical)}, len(typical))
	}
	lengths := WeightedNorms(slices.Repeat([]float64{1}, k.Cols), e.Coefficients)
	var lost []int
	for i := range k.Rows {
		row := num.Convert[float64](k.Slice(i, i+1)).Row(0)
		sure := func(factor float64, sizes []float64) bool {
			for c, value := range f.RawRowView(i) {
				if Safety*max(p.Absolute*lengths[c], p.Relative*factor*sizes[c]) > share*max(math.Abs(value), typical[c]) {
					return false
				}
			}
			return true
		}
		if largest := floats.Norm(row, math.Inf(1)); largest > 0 && !sure(largest, lengths) && !sure(1, WeightedNorms(row, e.Coefficients)) {
			lost = append(lost, i)
		}
	}
	if lost != nil {
		return &fault.RowsError{Rows: lost, Reason: "the model's terms cancel, and the numbers of K(new, training) have too few digits for that: " +
			"give them with all the digits of float64, or fit with a larger ridge if the model has one"}
	}
	return nil
}
