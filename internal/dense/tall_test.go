package dense

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/internal/testkit"
)

// eachBand calls check on every instruction set, with bands on both sides of the edges of vectors, panels and runs.
func eachBand(check func(what string, cpu CPU, rows, cols int)) {
	for _, name := range simd.Names() {
		if ok, _ := simd.Supported(name); !ok {
			continue
		}
		for _, cols := range []int{1, 7, 8, 12, 23, 24, 25, 49, 127} {
			for _, rows := range []int{1, 9, BandRows} {
				check(fmt.Sprintf("%s, %d×%d", name, rows, cols), On(name, 1), rows, cols)
			}
		}
	}
}

func bandOf(a *mat.Dense, width int) *mat.Dense {
	band := NewBand(a.RawMatrix().Rows, width)
	band.Copy(a)
	return band
}

func TestAddBandSquareAddsToTheUpperTriangle(t *testing.T) {
	eachBand(func(what string, cpu CPU, rows, cols int) {
		band := bandOf(testkit.Gaussian(rows, cols, 1), cols)
		_, width := band.Dims()
		before := testkit.Gaussian(width, width, 2)
		got, want := bandOf(before, width), testkit.Product(mat.DenseCopyOf(band.T()), band)
		want.Add(want, before)
		cpu.AddBandSquare(got, band)
		testkit.MatrixNear(t, what, Upper(ViewOf(got)), Upper(ViewOf(want)), 1e-15*float64(8+2*rows))
	})
}

func TestDivisorUndoesAProductWithItsTriangle(t *testing.T) {
	eachBand(func(what string, cpu CPU, rows, cols int) {
		// The rows fall by orders, as after pivoting.
		u := testkit.Gaussian(cols, cols, 1)
		u.Apply(func(i, j int, entry float64) float64 {
			return math.Pow(1e-3, float64(i)/float64(cols)) * map[int]float64{0: 1, 1: entry / 16}[max(-1, min(1, j-i))]
		}, u)
		want := bandOf(testkit.Gaussian(rows, cols, 2), cols+1)
		_, width := want.Dims()
		b, got := bandOf(testkit.Product(Block(want, 0, rows, 0, cols), u), width), bandOf(want, width)
		got.Scale(math.NaN(), got)
		for i := 1; i < cols; i++ {
			u.Set(i, i-1, math.NaN()) // which is not read
		}
		cpu.NewDivisor(u, width).Divide(got, b)
		testkit.MatrixNear(t, what, got, want, 1e-11)
	})
}
