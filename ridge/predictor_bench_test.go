package ridge_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

const (
	servedRows, servedDims = 2000, 12
	servedRBF              = "rbf:gamma=0.05"
	servedMatern           = "matern:nu=2.5,variance=0.7,lengthscale=[2,3,4,5,6,7,2,3,4,5,6,7]"
)

// served returns a model of n points in servedDims dimensions that standardises them and has a mean.
func served[T float32 | float64](tb testing.TB, spec string, n int) *ridge.Model[T] {
	tb.Helper()
	x := testkit.Gaussian(n, servedDims, 1)
	y := valuesAt(x, func(_ int, x []float64) float64 { return 5 + math.Sin(x[0]) + x[1] })
	result, err := ridge.Fit(tb.Context(), kernel.MustParse(spec), pointsIn[T](x), ridge.Targets{Values: y},
		&ridge.Settings{Ridges: []float64{0.1}, Mean: true, Standardize: true})
	if err != nil {
		tb.Fatal(err)
	}
	return result.Model
}

func pointsIn[T float32 | float64](x *mat.Dense) gram.View[T] {
	return gram.View[T](num.Convert[T](num.View[float64](gram.ViewOf(x))))
}

func BenchmarkPredictor(b *testing.B) {
	b.Run("rbf/f64", func(b *testing.B) { benchmarkPredictor(b, served[float64](b, servedRBF, servedRows)) })
	b.Run("rbf/f32", func(b *testing.B) { benchmarkPredictor(b, served[float32](b, servedRBF, servedRows)) })
	b.Run("matern/f64", func(b *testing.B) { benchmarkPredictor(b, served[float64](b, servedMatern, servedRows)) })
	b.Run("matern/f32", func(b *testing.B) { benchmarkPredictor(b, served[float32](b, servedMatern, servedRows)) })
}

func benchmarkPredictor[T float32 | float64](b *testing.B, m *ridge.Model[T]) {
	p, err := m.Prepare(b.Context(), nil)
	if err != nil {
		b.Fatal(err)
	}
	defer p.Close()
	for _, rows := range []int{1, 8, 1000} {
		y, mean := pointsIn[T](testkit.Gaussian(rows, servedDims, 2)), new(mat.Dense)
		for _, variance := range [][]float64{nil, make([]float64, rows)} {
			b.Run(fmt.Sprintf("rows=%d/variance=%t", rows, variance != nil), func(b *testing.B) {
				b.ReportAllocs()
				ctx := b.Context()
				for ok := true; ok; ok = b.Loop() { // the first call, which factors, is not timed
					if err := p.Predict(ctx, mean, variance, y); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
