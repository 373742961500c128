package gp_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gp"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
)

// A sine about 20 is measured with noise of deviation 0.1. The interval is narrow among the measurements, and wide beyond them.
func ExampleFit() {
	ctx, random := context.Background(), rand.New(rand.NewPCG(1, 2))
	x, y := mat.NewDense(100, 1, nil), make([]float64, 100)
	for i := range y {
		x.Set(i, 0, float64(i)/10)
		y[i] = 20 + math.Sin(x.At(i, 0)) + 0.1*random.NormFloat64()
	}
	result, err := gp.Fit(ctx, kernel.Matern(2.5, 1), gram.ViewOf(x), y, nil)
	if err != nil {
		log.Fatal(err)
	}
	model, at := result.Model, gram.ViewOf(mat.NewDense(2, 1, []float64{math.Pi / 2, 30}))
	mean, err := model.Predict(ctx, at, nil)
	if err != nil {
		log.Fatal(err)
	}
	variances, err := model.Variance(ctx, at, nil)
	if err != nil {
		log.Fatal(err)
	}
	for i, variance := range variances {
		fmt.Printf("%.1f ± %.1f\n", mean.At(i, 0), 1.96*math.Sqrt(variance+model.Ridge))
	}
	// Output:
	// 21.0 ± 0.2
	// 20.2 ± 2.6
}
