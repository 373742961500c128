package dense

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Many x86 CPUs take a hundred times as long for a product that is subnormal, or has a subnormal operand.
// A kernel that decays gives entries of every size down to zero, and so do its factors and solutions.
// This file sets to 0 those that would make such products, but only if they are also negligible beside
// their matrix. One that is tiny as a whole so keeps its digits.

const (
	// No product of two numbers above these is subnormal, with some room for sums that cancel.
	risk32, risk64 = 0x1p-50, 0x1p-480
	// negligible is the square of float64's epsilon: no sum of such shares reaches a last digit.
	negligible = 0x1p-104
)

func riskOf[T num.Float]() float64 {
	if num.IsFloat32[T]() {
		return risk32
	}
	return risk64
}

// Floor returns the size below which a number is better taken as 0, among float64 of the given size.
func Floor(size float64) float64 { return min(risk64, Negligible(size)) }

// Negligible returns the size below which a number adds nothing to a sum of the given size.
func Negligible(size float64) float64 { return negligible * size }

// Extremes returns the least and the largest size of an entry of diagonal plus shift.
func Extremes(diagonal []float64, shift float64) (least, most float64) {
	least = math.Inf(1)
	for _, entry := range diagonal {
		least, most = min(least, math.Abs(entry+shift)), max(most, math.Abs(entry+shift))
	}
	return least, most
}

// Flush sets the entries of a that are below floor to 0, unless they are too rare to cost much.
func (cpu CPU) Flush(a *mat.Dense, floor float64) {
	core[float64](cpu).flushIfCommon(stridedOf(a), floor)
}

// FlushColumns is Flush with the Floor of each column's largest entry.
func FlushColumns(a *mat.Dense) {
	if !isCommon(stridedOf(a), risk64) {
		return
	}
	floors := columnSizes(a)
	for j, size := range floors {
		floors[j] = Floor(size)
	}
	for i := range a.RawMatrix().Rows {
		row := a.RawRowView(i)
		for j, x := range row {
			if math.Abs(x) < floors[j] {
				row[j] = 0
			}
		}
	}
}

// floorOfUpper returns the Floor of the least entry on the diagonal of a, or 0 if a sample of
// the upper triangle has nothing at risk. The sample is a small share, since every product takes it.
func floorOfUpper(a Strided[float64]) float64 {
	const sample, leastStep = 32, 64
	for i := 0; i < a.rows; i += max(a.rows/sample, leastStep) | 1 {
		if row := a.part(i, i, 1, a.cols); isCommon(row, risk64) {
			diagonal := make([]float64, a.rows)
			copyEvery(diagonal, 1, a.data, a.down+1, a.rows)
			least, _ := Extremes(diagonal, 0)
			return Floor(least)
		}
	}
	return 0
}

// flushIfCommon is Flush for a matrix that lies by rows.
func (cpu core[T]) flushIfCommon(a Strided[T], floor T) {
	if !isCommon(a, floor) {
		return
	}
	parallel.Bands(cpu.Threads, a.rows, a.cols, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			row := a.data[i*a.down:][:a.cols]
			cpu.set.Flush(row, row, floor)
		}
	})
}

// isCommon reports whether a sample of the rows of a has an entry that is below floor but not 0.
func isCommon[T num.Float](a Strided[T], floor T) bool {
	const sample = 64
	for i := 0; i < a.rows; i += a.rows/sample | 1 {
		for _, x := range a.data[i*a.down:][:a.cols] {
			if size := math.Abs(float64(x)); size < float64(floor) && size > 0 {
				return true
			}
		}
	}
	return false
}

// columnSizes returns the largest size of an entry in each column.
func columnSizes(a *mat.Dense) []float64 {
	sizes := make([]float64, a.RawMatrix().Cols)
	for i := range a.RawMatrix().Rows {
		for j, x := range a.RawRowView(i) {
			if size := math.Abs(x); size > sizes[j] {
				sizes[j] = size
			}
		}
	}
	return sizes
}
