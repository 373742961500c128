package kpca_test

import (
	"bytes"
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/kpca"
)

func ExampleFit() {
	ctx := context.Background()
	x := mat.NewDense(3, 2, []float64{0, 0, 3, 4, 12, 16}) // on a line, at 0, 5 and 20
	result, err := kpca.Fit(ctx, kernel.MustParse("linear"), gram.ViewOf(x), 1, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f %.3f\n", result.Values, mat.Col(nil, 0, result.Scores))

	var file bytes.Buffer
	if err := result.Model.Save(&file); err != nil {
		log.Fatal(err)
	}
	model, err := kpca.Load[float64](bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil {
		log.Fatal(err)
	}
	z, err := model.Project(ctx, gram.View[float64]{Rows: 1, Cols: 2, Data: []float64{6, 8}}, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f\n", z.At(0, 0))
	// Output:
	// [216.667] [-8.333 -3.333 11.667]
	// 1.667
}

func ExampleFitPrecomputed() {
	k := mat.NewSymDense(2, []float64{1, 0.5, 0.5, 1})
	result, err := kpca.FitPrecomputed(context.Background(), k, 1, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.3f %.3f\n", result.Values, mat.Col(nil, 0, result.Scores))
	// Output: [0.500] [0.500 -0.500]
}
