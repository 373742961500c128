package cluster_test

import (
	"context"
	"fmt"
	"log"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cluster"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
)

// Started as "mpiexec -n 3 program", this prints [172.748180 25.431773] once.
func ExampleRun() {
	err := cluster.Run(context.Background(), nil, func(ctx context.Context, all *device.Device) error {
		x := mat.NewDense(200, 1, nil) // Only rank 0 comes here.
		for i := range 200 {
			x.Set(i, 0, float64(i)/199)
		}
		k, err := gram.New(ctx, kernel.RBF(1), gram.ViewOf(x), &gram.Settings{Device: all})
		if err != nil {
			return err
		}
		defer k.Close()
		top, err := eig.Lanczos(ctx, k, 2, nil)
		if err != nil {
			return err
		}
		fmt.Printf("%.6f\n", top.Values)
		return nil
	})
	if err != nil {
		log.Print(err)
		cluster.Exit(1)
	}
	cluster.Exit(0)
}
