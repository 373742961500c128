package ridge_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func ExampleFit() {
	ctx := context.Background()
	x, y := mat.NewDense(50, 1, nil), mat.NewDense(50, 1, nil)
	for i := range 50 {
		x.Set(i, 0, float64(i)/8)
		y.Set(i, 0, math.Sin(float64(i)/8))
	}
	result, err := ridge.Fit(ctx, kernel.RBF(0.5), gram.ViewOf(x), ridge.Targets{Values: y},
		&ridge.Settings{Ridges: []float64{1e-6, 1e-2, 1}})
	if err != nil {
		log.Fatal(err)
	}
	f, err := result.Model.Predict(ctx, gram.ViewOf(mat.NewDense(1, 1, []float64{math.Pi / 6})), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("ridge %g by %v: f(π/6) = %.3f\n", result.Model.Ridge, result.Method, f.At(0, 0))
	// Output: ridge 1e-06 by cholesky: f(π/6) = 0.500
}

func ExampleFitPrecomputed() {
	ctx := context.Background()
	k := mat.NewSymDense(2, []float64{2, 1, 1, 2})
	result, err := ridge.FitPrecomputed(ctx, k, ridge.Targets{Values: mat.NewVecDense(2, []float64{5, 7})}, nil)
	if err != nil {
		log.Fatal(err)
	}
	newAgainstTraining := mat.NewDense(1, 2, []float64{0.5, 1})
	f, err := result.Model.Predict(ctx, gram.ViewOf(newAgainstTraining), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("α = %.3g, f = %.3g\n", mat.Formatted(result.Model.Coefficients.T()), f.At(0, 0))
	// Output: α = [1  2], f = 2.5
}

// A Gaussian process is certain near its data, and returns to its prior far away.
func ExampleModel_Variance() {
	ctx := context.Background()
	x, y := mat.NewDense(2, 1, []float64{0, 10}), mat.NewDense(2, 1, []float64{1, -1})
	const noise = 0.25
	result, err := ridge.Fit(ctx, kernel.RBF(1), gram.ViewOf(x), ridge.Targets{Values: y}, &ridge.Settings{Ridges: []float64{noise}})
	if err != nil {
		log.Fatal(err)
	}
	variance, err := result.Model.Variance(ctx, gram.ViewOf(mat.NewDense(2, 1, []float64{0, 5})), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("variance %.3f, log marginal likelihood %.3f\n", variance, result.LogMarginalLikelihood)
	// Output: variance [0.200 1.000], log marginal likelihood -2.861
}

// A classifier, saved and loaded again. An *os.File serves as well as a buffer.
func ExampleLoad() {
	ctx := context.Background()
	x := gram.View[float32]{Rows: 4, Cols: 2, Stride: 2, Data: []float32{0, 0, 1, 1, 0, 1, 1, 0}}
	result, err := ridge.Fit(ctx, kernel.RBF(2), x, ridge.Targets{Labels: []string{"same", "same", "differ", "differ"}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	var file bytes.Buffer
	if err := result.Model.Save(&file); err != nil {
		log.Fatal(err)
	}

	model, err := ridge.Load[float32](bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	scores, err := model.Predict(ctx, gram.View[float32]{Rows: 2, Cols: 2, Stride: 2, Data: []float32{0.9, 0.8, 0.1, 0.9}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Labels(scores))
	// Output: [same differ]
}

func ExampleSolve() {
	a, err := gram.Given(mat.NewSymDense(2, []float64{2, 1, 1, 2}), nil)
	if err != nil {
		log.Fatal(err)
	}
	solution, err := ridge.Solve(context.Background(), a, 1, mat.NewVecDense(2, []float64{5, 7}), nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f by %v\n", solution.X.RawMatrix().Data, solution.Method)
	// Output: [1.000000 2.000000] by cholesky
}

// A service prepares its model once, and then answers each request from any goroutine.
func ExampleModel_Prepare() {
	ctx := context.Background()
	years := mat.NewDense(3, 1, []float64{1990, 2000, 2010})
	levels := mat.NewDense(3, 1, []float64{354, 369, 390})
	result, err := ridge.Fit(ctx, kernel.RBF(0.2), gram.ViewOf(years), ridge.Targets{Values: levels},
		&ridge.Settings{Ridges: []float64{1e-4}, Mean: true, Standardize: true})
	if err != nil {
		log.Fatal(err)
	}
	predictor, err := result.Model.Prepare(ctx, nil)
	if err != nil {
		log.Fatal(err)
	}
	defer predictor.Close()

	var mean mat.Dense // allocated by the first call, and used again by the others
	variance := make([]float64, 1)
	for _, year := range []float64{2000, 2500} {
		if err := predictor.Predict(ctx, &mean, variance, gram.View[float64]{Rows: 1, Cols: 1, Data: []float64{year}}); err != nil {
			fmt.Println(err)
			return
		}
		fmt.Printf("%.0f: %.1f, with the variance %.2f\n", year, mean.At(0, 0), variance[0])
	}
	// Output:
	// 2000: 369.0, with the variance 0.00
	// 2500: 371.0, with the variance 1.00
}
