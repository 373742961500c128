package gram_test

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// The diagonal of exp spans 20 orders here, so an error of τ·max|K| would leave most rows no digit.
func TestALowRankProductKeepsTheDigitsOfSmallRows(t *testing.T) {
	const n, columns = 4000, 8
	k, x := kernel.Exp(1), testkit.Gaussian(n, 1, 1)
	x.Set(n-1, 0, 7)
	units, got := mat.NewDense(n, columns, nil), new(mat.Dense)
	for j := range columns {
		units.Set(j*(n-1)/(columns-1), j, 1)
	}
	done, err := gram.Multiply(t.Context(), got, k, gram.ViewOf(x), units, &gram.Settings{Product: gram.LowRank})
	if err != nil {
		t.Fatal(err)
	}
	var worst float64
	for j := range columns {
		for i := range n {
			a, b := x.At(i, 0), x.At(j*(n-1)/(columns-1), 0)
			worst = max(worst, math.Abs(got.At(i, j)-math.Exp(a*b))/math.Exp((a*a+b*b)/2))
		}
	}
	if !(worst <= done.Form.EntryError && done.Form.EntryError <= 1e-12) {
		t.Errorf("an entry is off by %g of its size, and the bound is %g", worst, done.Form.EntryError)
	}
}
