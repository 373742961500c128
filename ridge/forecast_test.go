package ridge_test

import (
	"testing"
	"time"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func TestDryRunCountsTheStepsOfConjugateGradients(t *testing.T) {
	usual := dryrun.PilotTime
	dryrun.PilotTime = time.Hour
	t.Cleanup(func() { dryrun.PilotTime = usual })
	const n = 4000
	x, y := gram.ViewOf(testkit.Gaussian(n, 12, 1)), ridge.Targets{Values: testkit.Gaussian(n, 1, 2)}
	for _, ridges := range [][]float64{{100}, {0.1, 0.2}} {
		s := &ridge.Settings{Method: ridge.CG, Ridges: ridges}
		_, err := ridge.Fit(dryrun.Begin(t.Context()), kernel.Laplace(0.3), x, y, s)
		stop := dryrun.Stopped(err)
		result, err := ridge.Fit(t.Context(), kernel.Laplace(0.3), x, y, s)
		if err != nil || stop == nil {
			t.Fatal(stop, err)
		}
		if ratio := stop.Passes / float64(result.Iterations); ratio < 0.5 || ratio > 2 {
			t.Errorf("ridges %v take %d steps, and the forecast is %g", ridges, result.Iterations, stop.Passes)
		}
	}
}
