package eig_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
)

// ring is the adjacency matrix of a cycle with that many nodes.
type ring int

func (n ring) SymmetricDim() int { return int(n) }

func (n ring) Apply(_ context.Context, dst, v *mat.Dense) error {
	nodes := int(n)
	dst.Apply(func(i, j int, _ float64) float64 { return v.At((i+1)%nodes, j) + v.At((i+nodes-1)%nodes, j) }, v)
	return nil
}

// Any type with the two methods of an Operator will do. A cycle has the
// eigenvalues 2·cos(2πj/N), which come in pairs.
func Example_ownOperator() {
	const n = 60
	result, err := eig.Lanczos(context.Background(), ring(n), 5, nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.6f\n", result.Values)
	fmt.Printf("%.6f %.6f\n", 2*math.Cos(2*math.Pi/n), 2*math.Cos(4*math.Pi/n))
	// Output:
	// [2.000000 1.989044 1.989044 1.956295 1.956295]
	// 1.989044 1.956295
}
