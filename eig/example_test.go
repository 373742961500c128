package eig_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
)

// cycle is the Laplacian of a ring of nodes, whose eigenvalues come in pairs.
type cycle int

func (c cycle) SymmetricDim() int { return int(c) }

func (c cycle) Apply(_ context.Context, dst, v *mat.Dense) error {
	n := int(c)
	dst.Apply(func(i, j int, x float64) float64 { return 2*x - v.At((i+1)%n, j) - v.At((i+n-1)%n, j) }, v)
	return nil
}

func ExampleLanczos() {
	result, err := eig.Lanczos(context.Background(), cycle(12), 5, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f\n", result.Values)
	// Output: [4.000000 3.732051 3.732051 3.000000 3.000000]
}

func ExampleFromSymmetric() {
	a := mat.NewSymDense(2, []float64{1, 2, 2, 1})
	result, err := eig.Lanczos(context.Background(), eig.FromSymmetric(a), 1, &eig.Settings{Which: eig.Smallest})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.4f %.4f\n", result.Values[0], mat.Col(nil, 0, result.Vectors))
	// Output: -1.0000 [0.7071 -0.7071]
}

func ExampleAsSymmetric() {
	_, err := eig.AsSymmetric(mat.NewDense(2, 2, []float64{1, 2, 3, 1}))
	fmt.Println(err)
	// Output: the matrix is not symmetric: entry (1, 2) is 2 and entry (2, 1) is 3
}

func ExampleSplitMemory() {
	solver, operator := eig.SplitMemory(1<<30, 200_000, 25)
	fmt.Println(solver>>20, operator>>20) // for eig.Settings.Memory and gram.Settings.Memory
	// Output: 512 512
}
