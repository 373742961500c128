package rounding

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func viewOf(a *mat.Dense) num.View[float64] { return dense.ViewOf(a) }

func TestMeasureFindsPlantedErrors(t *testing.T) {
	const n, level = 400, 1e-7
	for name, plant := range map[string]func(x, alpha *mat.Dense){
		"even":              func(_, _ *mat.Dense) {},
		"one far point":     func(x, _ *mat.Dense) { x.Set(77, 0, 1e4) },
		"huge coefficients": func(_, alpha *mat.Dense) { alpha.Set(5, 0, 1e6); alpha.Set(301, 0, -1e6) },
	} {
		x, alpha, noise := testkit.Gaussian(n, 10, 1), testkit.Gaussian(n, 1, 2), testkit.Gaussian(n, n, 3)
		plant(x, alpha)
		var exact, product, mistake mat.Dense
		exact.Mul(x, x.T())
		computed := testkit.Build(n, n, func(i, j int) float64 { return exact.At(i, j) * (1 + level*noise.At(min(i, j), max(i, j))) })
		product.Mul(computed, alpha)
		mistake.Mul(&exact, alpha)
		mistake.Sub(&mistake, &product)
		scale := make([]float64, n)
		for i := range scale {
			scale[i] = math.Sqrt(exact.At(i, i))
		}
		got, err := Measure(t.Context(), func(_ context.Context, index []int) (_, _ *mat.Dense, _ error) {
			return dense.Of(viewOf(computed).Pick(index)), dense.Of(viewOf(&exact).Pick(index)), nil
		}, scale, alpha, &product)
		if err != nil {
			t.Fatal(err)
		}
		testkit.Near(t, name+": the level", got.Level, level, level/5)
		testkit.Near(t, name+": log ‖E·α‖", math.Log(got.Product[0]), math.Log(mat.Norm(&mistake, 2)), math.Log(Safety))
	}
}

// Two close points with opposite coefficients c give f(y) ≈ c·h·2y·exp(−y²).
func TestExpansionIsRightOrNamesItsRows(t *testing.T) {
	const h = 0x1p-20
	e := Expansion{Kernel: kernel.RBF(1), Points: viewOf(testkit.Column(0, h)), Coefficients: testkit.Column(-1/h, 1/h), Typical: []float64{0}, Float32: true}
	y := testkit.Build(2*fewRows, 1, func(i, _ int) float64 { return 0.1 + float64(i)/fewRows })
	f := new(mat.Dense)
	if err := e.At(t.Context(), f, viewOf(y)); err != nil {
		t.Fatal(err)
	}
	y.Apply(func(_, _ int, y float64) float64 { return 2 * y * math.Exp(-y*y) }, y)
	testkit.MatrixNear(t, "f", f, y, 1e-5)

	e = Expansion{Kernel: e.Kernel, Points: viewOf(testkit.Column(0, 0x1p-50, 9)), Coefficients: testkit.Column(-0x1p50, 0x1p50, 1), Typical: []float64{0}, Float32: true}
	defer e.Close()
	err := e.At(t.Context(), new(mat.Dense), viewOf(testkit.Column(9, 1, 8.5, 0.5)))
	if rows, ok := errors.AsType[*fault.RowsError](err); !ok || !slices.Equal(rows.Rows, []int{1, 3}) {
		t.Errorf("got the error %v, want one for the rows near zero", err)
	}
}
