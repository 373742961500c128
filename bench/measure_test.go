package bench

import (
	"math"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/kernel"
)

func TestEachSeriesHasItsOwnExponent(t *testing.T) {
	of := func(gamma float64, d, n int, seconds float64) Measurement {
		return Measurement{Case: Case{Kernel: kernel.RBF(gamma), D: d, N: n}, Seconds: seconds}
	}
	all := []Measurement{
		of(1, 3, 100, 5e4), of(2, 3, 10, 1), of(1, 3, 10, 5e2), of(1, 4, 10, 1), of(1, 4, 10, 2), of(2, 3, 1000, 10), of(2, 3, 100, 7), of(3, 3, 10, 1),
	}
	FitExponents(all)
	var got []float64
	for _, m := range all {
		if got = append(got, -1); m.Exponent != nil {
			got[len(got)-1] = math.Round(1e9**m.Exponent) / 1e9
		}
	}
	if want := []float64{2, 0.5, 2, -1, -1, 0.5, 0.5, -1}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPeakMemoryIsTheCasesOwn(t *testing.T) {
	const mebibyte = 1 << 20
	peakAt := func(n int) float64 {
		m, err := Measure(t.Context(), Case{Work: Gram, Kernel: kernel.Linear(), Precision: "f64", N: n, D: 1}, 1, direct, invented)
		if err != nil {
			t.Fatal(err)
		}
		return float64(m.PeakBytes) / mebibyte
	}
	memory.Touch(memory.Make[float64](96*mebibyte/8), 1)
	// The first matrix has 32 MiB. The race detector multiplies that, so only a lower bound is sure.
	if large, tiny := peakAt(2048), peakAt(10); !(large-tiny > 20 && tiny > 0) {
		t.Errorf("the peaks are %.0f and %.0f MiB", large, tiny)
	}
}

func TestNoShareIsLeftAboveTheFloor(t *testing.T) {
	c := Case{Work: Gram, Kernel: kernel.Linear(), Precision: "f64", N: 10, D: 1} // 800 bytes, so 40 s by the invented limits
	limits, faster := invented, invented
	faster.Fresh, faster.Read = 80, 1
	var all []Measurement
	for _, seconds := range []float64{100, 20, 5} {
		all = append(all, Measurement{Case: c, Product: gram.Direct, Device: "cpu:go", Seconds: seconds})
		all[len(all)-1].setAgainst(limits)
	}
	again := func() (Limits, error) { return faster, nil }
	if without, err := Reconcile(all[:1], &limits, again); without != 0 || err != nil || limits != invented {
		t.Errorf("limits that nothing has beaten became %+v: %d, %v", limits, without, err)
	}
	without, err := Reconcile(all, &limits, again)
	if without != 1 || err != nil || all[0].Share != 0.1 || all[1].Share != 0.5 || all[2].Floor != 0 || all[2].Share != 0 || limits.Read != invented.Read {
		t.Errorf("got %+v by %+v: %d, %v", all, limits, without, err)
	}
}
