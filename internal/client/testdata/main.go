// Command client uses the library from another module.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/kpca"
	"github.com/kgpu/kgpu/ridge"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	flag.VisitAll(func(f *flag.Flag) { log.Fatalf("the library defines the flag -%s", f.Name) })
	ctx := context.Background()
	cpu := must(device.Open("cpu"))
	defer cpu.Close()
	k, x := kernel.MustParse("linear"), gram.ViewOf(mat.NewDense(2, 2, []float64{3, 4, 3, 0}))
	m := must(gram.New(ctx, k, x, &gram.Settings{Device: cpu}))
	defer m.Close()
	fit := must(ridge.Fit(ctx, k, x, ridge.Targets{Values: mat.NewVecDense(2, []float64{35, 19})}, &ridge.Settings{Device: cpu}))
	fmt.Printf("%.4f %.4f %.4f\n",
		must(eig.Lanczos(ctx, m, 1, nil)).Values[0],
		must(kpca.Fit(ctx, k, x, 1, nil)).Values[0],
		must(fit.Model.Predict(ctx, x, nil)).At(0, 0))
}
