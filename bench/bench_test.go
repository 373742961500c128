package bench

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/stopwatch"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

var direct = gram.Settings{Product: gram.Direct}

func small(work Work, precision string) Case {
	c := Case{Work: work, Kernel: kernel.RBF(1), Precision: precision, N: 90, D: 3}
	switch work {
	case Apply, Fit:
		c.Columns = 2
	case Eig, PCA:
		c.Top = 3
	}
	return c
}

func TestRightAnswersPassAndSlightlyWrongOnesFail(t *testing.T) {
	for precision, wrong := range map[string]kernel.Kernel{"f64": kernel.RBF(1.0001), "f32": kernel.RBF(1.1)} {
		for _, work := range []Work{Gram, Apply, Eig, Fit, PCA, Variance} {
			w, err := Prepare(t.Context(), small(work, precision), 1)
			if err != nil {
				t.Fatal(err)
			}
			if o, err := w.Run(t.Context(), direct); err != nil || len(o.Digest) == 0 || !(o.Seconds > 0) || o.Device == "" {
				t.Errorf("%s in %s: %+v, %v", work, precision, o, err)
			}
			w.Kernel = wrong
			if _, err := w.Run(t.Context(), direct); err == nil || !strings.Contains(err.Error(), "wrong answer") {
				t.Errorf("%s in %s with another kernel: %v", work, precision, err)
			}
		}
	}
}

func TestFactorIsUsedAndHeldToItsOwnBound(t *testing.T) {
	for _, work := range []Work{Apply, Eig, Fit, PCA} {
		c, s := small(work, "f64"), gram.Settings{Product: gram.LowRank, Accuracy: 1e-6}
		c.N, c.D, c.Source = 400, 2, Cube
		w, err := Prepare(t.Context(), c, 1)
		if err != nil {
			t.Fatal(err)
		}
		o, err := w.Run(t.Context(), s)
		if err != nil || o.Form.Product != gram.LowRank || o.Form.Rank == 0 || o.Form.EntryError > s.Accuracy || o.Passes != nil {
			t.Errorf("%s: %+v, %v", work, o, err)
		}
		w.Kernel = kernel.RBF(1.01)
		if _, err := w.Run(t.Context(), s); err == nil || !strings.Contains(err.Error(), "wrong answer") {
			t.Errorf("%s with another kernel: %v", work, err)
		}
	}
}

// Lanczos would need a basis of long vectors, for which this memory has no room.
func TestEigenvaluesComeFromTheFactorItself(t *testing.T) {
	c := Case{Work: Eig, Kernel: kernel.Linear(), Precision: "f64", N: 200000, D: 3, Top: 3, ValuesOnly: true}
	w, err := Prepare(t.Context(), c, 1)
	if err != nil {
		t.Fatal(err)
	}
	o, err := w.Run(t.Context(), gram.Settings{Product: gram.LowRank, Threads: 1, Memory: 4 << 20})
	if err != nil || !(math.Abs(floats.Sum(o.Digest)/float64(c.N)-1) < 1e-12) { // The trace is N.
		t.Errorf("%+v, %v", o, err)
	}
}

func TestFashionMNISTIsReadWhole(t *testing.T) {
	testkit.FashionMNIST(t, "t10k-images-idx3-ubyte.gz")
	x := num.NewView[float64](FashionImages, FashionPixels)
	if err := Fashion.fill(x, 0); err != nil {
		t.Fatal(err)
	}
	// The mean of the training images is well known.
	if mean := stat.Mean(x.Data[:60000*x.Cols], nil); math.Abs(mean-0.2860) > 1e-4 || floats.Max(x.Row(x.Rows-1)) == 0 {
		t.Errorf("the mean is %g, and the last image %v", mean, x.Row(x.Rows-1))
	}
}

// The accuracy promise lets t be rounded, which moves these kernels far.
func TestKernelsWithAnInfiniteSlopePass(t *testing.T) {
	for _, spec := range []string{"expr:acos(t)", "expr:sqrt(1-t)", "abspoly:degree=0.1"} {
		for _, precision := range []string{"f64", "f32"} {
			for _, work := range []Work{Gram, Apply, Eig} {
				for _, d := range []int{3, 32} {
					c := small(work, precision)
					c.Kernel, c.D = kernel.MustParse(spec), d
					if _, err := Measure(t.Context(), c, 0, direct, Limits{}); err != nil {
						t.Errorf("%s, %s, d = %d: %v", spec, precision, d, err)
					}
				}
			}
		}
	}
}

func TestSmallEigenvalueMustBeRightToo(t *testing.T) {
	c := Case{Work: Eig, Kernel: kernel.Exp(1), Precision: "f64", N: 300, D: 3, Top: 81}
	w, err := Prepare(t.Context(), c, 1)
	if err != nil {
		t.Fatal(err)
	}
	k, err := gram.Symmetric(t.Context(), c.Kernel, mat.NewDense(c.N, c.D, w.X.Data), nil)
	if err != nil {
		t.Fatal(err)
	}
	r, err := eig.Lanczos(t.Context(), eig.FromSymmetric(k), c.Top, &eig.Settings{Tolerance: Tolerance})
	if err != nil {
		t.Fatal(err)
	}
	if err := w.checkPairs(gram.Form{}, r.Values, r.Vectors); err != nil {
		t.Error(err)
	}
	r.Values[c.Top-1] *= 2
	if w.checkPairs(gram.Form{}, r.Values, r.Vectors) == nil {
		t.Errorf("%g passed for half of it, beside %g", r.Values[c.Top-1], r.Values[0])
	}
}

func TestNaNIsAWrongAnswer(t *testing.T) {
	w, err := Prepare(t.Context(), small(Apply, "f64"), 1)
	if err != nil {
		t.Fatal(err)
	}
	nan := func(rows, cols int) *mat.Dense {
		m := mat.NewDense(rows, cols, nil)
		m.Apply(func(int, int, float64) float64 { return math.NaN() }, m)
		return m
	}
	if w.CheckGram(nan(w.N, w.N).At) == nil || w.checkProduct(gram.Form{}, w.V, nan(probeCount, 2)) == nil || w.checkPairs(gram.Form{}, []float64{1}, nan(w.N, 1)) == nil {
		t.Error("a NaN passed")
	}
}

func TestLimitsAreFiniteAndCanBeInterrupted(t *testing.T) {
	l, err := measureLimits(t.Context(), 2, 1, time.Millisecond, 4<<20)
	for _, rate := range []float64{l.Flops64, l.Flops32, l.Read, l.Write, l.Fresh,
		l.Other64.Operations, l.Other64.Divisions, l.Other64.Roots, l.Other32.Operations, l.Other32.Divisions, l.Other32.Roots} {
		if err != nil || !(rate > 0 && rate < 1e14) {
			t.Fatalf("%+v, %v", l, err)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := MeasureLimits(ctx, 1); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

// clocked is the CPU, with products that claim to take a second on a GPU.
type clocked struct{ backend.Backend }

type clockedPlan struct{ backend.Plan[float64] }

func (c clocked) Plan64(ctx context.Context, job backend.Job[float64]) (backend.Plan[float64], error) {
	plan, err := c.Backend.Plan64(ctx, job)
	return clockedPlan{plan}, err
}

func (clockedPlan) Device() (name, note string) { return "cuda:0", "" }

func (p clockedPlan) Apply(ctx context.Context, dst, v num.View[float64]) error {
	stopwatch.Report(ctx, 1)
	return p.Plan.Apply(ctx, dst, v)
}

func TestRatesOfAGPUAreByItsOwnClock(t *testing.T) {
	cpu, err := fallback.Open("")
	if err != nil {
		t.Fatal(err)
	}
	s := gram.Settings{Product: gram.Direct, Device: (*device.Device)(backend.NewHandle(clocked{cpu}))}
	m, err := Measure(t.Context(), small(Apply, "f64"), 1, s, Limits{})
	if err != nil || m.DeviceSeconds != 1 || m.EntryRate != 90*90 || m.Floor != 0 {
		t.Errorf("%+v, %v", m, err)
	}
}

func TestHugeCaseIsRefusedBeforeAnythingIsAllocated(t *testing.T) {
	for _, work := range []Work{Gram, Apply, Eig} {
		c := small(work, "f64")
		c.N = math.MaxInt / 2
		if _, err := Prepare(t.Context(), c, 1); !errors.Is(err, fault.ErrMemory) {
			t.Errorf("%s: got %v", work, err)
		}
	}
}
