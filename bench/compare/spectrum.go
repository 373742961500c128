package main

import (
	"context"
	"fmt"
	"time"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/mercer"
)

// timeSpectrum times the spectrum on the sphere to degree 200. The whole series
// of a_n adds up to k(1), and the rows' kernels leave less than a tenth to its tail.
func timeSpectrum(ctx context.Context, w *bench.Workload) (t turn, err error) {
	start := time.Now()
	s, err := mercer.Sphere(ctx, w.Kernel, w.D, &mercer.Settings{Degree: new(200)})
	if err != nil {
		return t, err
	}
	t.Seconds = time.Since(start).Seconds()
	sum, whole := 0.0, w.Kernel.Eval(w.X.Row(0), w.X.Row(0))
	for _, term := range s.Terms {
		sum += term.A
	}
	if share := sum / whole; !(0.9 <= share && share <= 1+1e-9) {
		return t, fmt.Errorf("the coefficients add up to %g, and k(1) is %g", sum, whole)
	}
	return t, nil
}
