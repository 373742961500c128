package cuda

import (
	"context"
	"fmt"
	"math"
	"os"
	"testing"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/cudriver"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/ptxsim"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernels_cuda/internal/ptx"
)

// rehearsing reports whether the interpreter stands in for the hardware, to try
// these tests themselves.
func rehearsing() bool { return os.Getenv("KGPU_INTERPRET") != "" }

// hardware returns the machine's driver and GPUs, or skips the test.
func hardware(t *testing.T) (cudriver.Driver, []int) {
	t.Helper()
	if rehearsing() {
		t.Log("interpreted: this shows nothing about hardware")
		return machine(t, ptxsim.Config{}), []int{0}
	}
	driver, err := cudriver.Load()
	var devices []cudriver.Device
	if err == nil {
		devices, err = devicesOf(driver)
	}
	if os.Getenv("KGPU_REQUIRE_GPU") != "" {
		must(t, err)
	} else if err != nil {
		t.Skipf("needs a GPU: %v", err)
	}
	ordinals := make([]int, len(devices))
	for i, device := range devices {
		ordinals[i] = i
		t.Logf("cuda:%d is %s, sm_%d, through %s, CUDA %v", i, device.Name, device.Capability, driver.Binding(), driver.Version())
	}
	return driver, ordinals
}

// opened opens GPUs without the self-test, which would hide a fault by changing kernels.
func opened(t *testing.T, driver cudriver.Driver, ordinals []int) team {
	gpus, err := open(driver, ordinals)
	must(t, err)
	t.Cleanup(func() { must(t, gpus.Close()) })
	return gpus
}

func TestHardwareSelfTest(t *testing.T) {
	driver, ordinals := hardware(t)
	for _, g := range opened(t, driver, ordinals) {
		must(t, g.selfTest())
	}
}

// The card runs its own code and the FMA code, and without -short all that it can.
func TestHardwareKernels(t *testing.T) {
	driver, ordinals := hardware(t)
	gpus := opened(t, driver, ordinals[:1])
	capability := gpus[0].info.Capability
	for i, target := range ptx.Targets {
		superseded := i > 0 && i+1 < len(ptx.Targets) && ptx.Targets[i+1] <= capability
		if target > capability || superseded && testing.Short() {
			continue
		}
		gpus[0].target = target
		t.Run(fmt.Sprint("sm_", target), func(t *testing.T) {
			inBoth(t, func(t *testing.T) { everyKernel[float64](t, gpus) }, func(t *testing.T) { everyKernel[float32](t, gpus) })
		})
	}
}

// The driver compiles some hundreds of modules for the full suite, which takes minutes.
func TestHardwareConformance(t *testing.T) {
	driver, ordinals := hardware(t)
	if testing.Short() {
		t.Skip("compiles too many modules for -short")
	}
	conformance.Run(t, opened(t, driver, ordinals), conformance.Options{Small: os.Getenv("KGPU_LONG") == ""})
}

// large checks products with more than 2³² entries, and a fill with more than 2³¹.
// Points lie 1/1024 apart on a line, so that each entry has a closed form.
func large[T form.Float](t *testing.T, gpus team) {
	n, filled := 66_000, 47_000
	if rehearsing() {
		n, filled = 300, 200
	}
	gpus[0].limits.byteWork = 0 // storing always pays
	ctx, tolerance := context.Background(), form.PrecisionOf[T]().Tolerance
	line := func(n, dims int) backend.Job[T] {
		x := backend.NewView[T](n, dims)
		for i := range n {
			x.Row(i)[dims-1] = T(i) / 1024
		}
		job := jobOf(t, "rbf", x)
		job.Threads, job.Memory = 8, 1<<40
		return job
	}
	byDistance, upTo := make([]float64, n), make([]float64, n)
	for i := range n {
		byDistance[i] = math.Exp(-math.Pow(float64(i)/1024, 2))
		upTo[i] = byDistance[i] + upTo[max(i-1, 0)]
	}

	for _, dims := range []int{1, 9} {
		r := try(t, gpus, line(n, dims))
		for _, columns := range []int{1, 3, 16, 1} { // formed, saved and loaded
			v, got := backend.NewView[float64](n, columns), poisoned[float64](n, columns)
			for i := range v.Data {
				v.Data[i] = 1 / float64(1+i%columns)
			}
			must(t, r.Apply(ctx, got, v))
			for i, sum := range got.Data {
				want := (upTo[i/columns] + upTo[n-1-i/columns] - 1) * v.Data[i]
				if testkit.Near(t, "an entry of K·V", sum, want, 10*tolerance*want); t.Failed() {
					t.Fatalf("at row %d, with d=%d and %d columns", i/columns, dims, columns)
				}
			}
		}
		must(t, r.Close())
	}

	t.Run("fill", func(t *testing.T) {
		r := try(t, gpus, line(filled, 9))
		if 2*int64(filled)*int64(filled*r.precision.Bytes) > memory.Total() {
			t.Skip("the host has too little memory")
		}
		k := backend.NewView[T](filled, filled)
		must(t, r.Fill(ctx, k))
		for i := range filled {
			for j, entry := range k.Row(i) {
				if want := byDistance[max(i-j, j-i)]; !(math.Abs(float64(entry)-want) <= tolerance) {
					t.Fatalf("K(%d,%d) = %g, want %g", i, j, entry, want)
				}
			}
		}
	})
}

func TestHardwareLarge(t *testing.T) {
	driver, ordinals := hardware(t)
	if testing.Short() {
		t.Skip("too large for -short")
	}
	gpus := opened(t, driver, ordinals)
	inBoth(t, func(t *testing.T) { large[float64](t, gpus) }, func(t *testing.T) { large[float32](t, gpus) })
}
