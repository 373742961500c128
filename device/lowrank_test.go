package device_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/kernels_cuda/cudatest"
)

// interpretedGPU returns a GPU that the PTX interpreter plays. The test fails if it leaves memory there.
func interpretedGPU(t *testing.T) (*device.Device, cudatest.Machine) {
	if testing.Short() {
		t.Skip("too slow in the interpreter for -short")
	}
	machine := cudatest.New(t, cudatest.H100)
	gpu, err := machine.Cards[0].Open()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { gpu.Close() })
	return (*device.Device)(backend.NewHandle(gpu)), machine
}

func TestAFactorOnTheCUDABackEnd(t *testing.T) {
	const n = 150
	gpu, _ := interpretedGPU(t)
	b := testkit.NewBounds(t)
	for spec, x := range map[string]*mat.Dense{
		"exp:gamma=0.3": testkit.Clouds[1].Points(n, 1, 2, 1),
		"rbf:gamma=0.5": testkit.DistantCluster(n, 8, 20, 40, 1), // whose distances come from the tensor cores
	} {
		b.Case = spec
		k, s := kernel.MustParse(spec), &gram.Settings{Device: gpu, Product: gram.LowRank, Threads: 2}
		a, _, err := gram.Open(t.Context(), k, gram.ViewOf(x), gram.Use{Eigenpairs: 2, ErrorBound: math.SmallestNonzeroFloat64}, s)
		if err != nil {
			t.Fatal(err)
		}
		var got mat.Dense
		last := testkit.Build(n, 8, func(i, j int) float64 { return map[bool]float64{true: 1}[i+j == n-1] })
		r, err := eig.Lanczos(t.Context(), a, 2, nil)
		if err := errors.Join(err, a.Apply(t.Context(), &got, last)); err != nil {
			t.Fatal(err)
		}
		want, form := testkit.Gram(k.Eval, x, x), gram.FormOf(a)
		testkit.MatrixNear(t, spec, &got, testkit.Product(want, last), form.EntryError*form.Largest)
		for i, value := range testkit.Eigenvalues(want)[:2] {
			b.Check("an eigenvalue", r.Values[i]-value, r.Residuals[i])
		}
		if name, _ := gram.DeviceOf(a); name != "cuda:0" {
			t.Errorf("%s ran on %q", spec, name)
		}
		a.Close()
	}
}

func TestAFactorReportsAFaultOfTheCUDABackEnd(t *testing.T) {
	gpu, machine := interpretedGPU(t)
	x, calls, failing := testkit.Gaussian(10, 1, 1), 0, math.MaxInt
	machine.Sim.Inject(func(string) error {
		if calls++; calls == failing {
			return cudatest.OutOfMemory
		}
		return nil
	})
	defer machine.Sim.Inject(nil)
	want := testkit.Product(testkit.Gram(kernel.RBF(1).Eval, x, x), x)
	for failing = 1; ; failing += 7 {
		var got mat.Dense
		calls = 0
		_, err := gram.Multiply(t.Context(), &got, kernel.RBF(1), gram.ViewOf(x), x, &gram.Settings{Device: gpu, Product: gram.LowRank, Threads: 1})
		if err == nil {
			testkit.MatrixNear(t, "the product", &got, want, 1e-11)
		} else if !errors.Is(err, cudatest.OutOfMemory) && !errors.Is(err, gram.ErrMemory) {
			t.Errorf("after call %d failed, got %v", failing, err)
		}
		if calls < failing {
			return
		}
	}
}
