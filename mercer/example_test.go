package mercer_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

func ExampleSphere() {
	spectrum, err := mercer.Sphere(context.Background(), kernel.Exp(1), 3, &mercer.Settings{Degree: new(2)})
	if err != nil {
		log.Fatal(err)
	}
	for _, term := range spectrum.Terms {
		fmt.Printf("n=%d mu=%.10f lambda=%.8f ×%v\n", term.N, term.Mu, term.Lambda, term.Multiplicity)
	}
	// Output:
	// n=0 mu=1.1752011936 lambda=14.76801375 ×1
	// n=1 mu=0.3678794412 lambda=4.62290940 ×3
	// n=2 mu=0.0715628701 lambda=0.89928555 ×5
}
