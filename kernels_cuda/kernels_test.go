package cuda

import (
	"fmt"
	"testing"

	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/cudriver"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/ptxsim"
	"github.com/kgpu/kgpu/internal/testkit"
)

var generations = []cudriver.Device{ptxsim.T4, ptxsim.A100, ptxsim.H100}

// everyKernel runs each module of the GPUs' target in each of its modes.
func everyKernel[T form.Float](t *testing.T, gpus team) {
	gpus[0].limits.byteWork = 0 // storing always pays
	for _, dims := range []int{3, 43} {
		t.Run(fmt.Sprintf("d=%d", dims), func(t *testing.T) {
			r := try(t, gpus, jobOf(t, "laplace", gaussian[T](70, dims, 1)))
			r.fill()
			for _, columns := range []int{1, 5, 16, 19, 30} {
				r.apply(columns)
			}
			y := gaussian[T](9, dims, 2)
			r.crossWith(y)
			r.applyAt(y, 1)
			r.applyAt(y, 2)
		})
	}
}

func TestEveryKernel(t *testing.T) {
	for _, device := range generations {
		t.Run(device.Name, func(t *testing.T) {
			if testing.Short() && device != ptxsim.H100 {
				t.Skip("-short takes the newest generation only")
			}
			gpus, _ := interpreted(t, device)
			inBoth(t, func(t *testing.T) { everyKernel[float64](t, gpus) }, func(t *testing.T) { everyKernel[float32](t, gpus) })
		})
	}
}

func TestConformance(t *testing.T) {
	for _, device := range generations {
		t.Run(device.Name, func(t *testing.T) {
			skipIfShort(t)
			gpus, _ := interpreted(t, device)
			conformance.Run(t, gpus, conformance.Options{Small: true})
		})
	}
}

func TestFullConformance(t *testing.T) {
	testkit.Long(t)
	gpus, _ := interpreted(t, ptxsim.H100)
	conformance.Run(t, gpus, conformance.Options{})
}
