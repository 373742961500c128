package sweep

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// Two nearly parallel pivots span the plane, so the linear kernel has no remainder. But they reach
// the point (0, 1) only with weights of ±1/δ, and those magnify the errors of the entries by 2/δ².
func TestTheBoundOfARowGrowsWithItsWeights(t *testing.T) {
	const delta, level = 0x1p-10, 1e-12
	def, _ := form.Kernel(kernel.Linear()).Def()
	cpu, _ := fallback.Open("")
	pivots := dense.ViewOf(mat.NewDense(2, 2, []float64{1, 0, 1, delta}))
	plan, err := cpu.Plan64(t.Context(), backend.Job[float64]{Kernel: def, X: pivots, Threads: 1, Memory: 1 << 20, Share: backend.Share{Hi: 2}})
	if err != nil {
		t.Fatal(err)
	}
	defer plan.Close()
	job := Job{Options: Options{Level: level, Worst: 1}, U: mat.NewDense(2, 2, []float64{1, 1, 0, delta})}
	job.X = num.View[float64]{Rows: 2, Cols: 2, Stride: 2, Data: []float64{1, 0, 0, 1}}
	tally, _, err := job.Run(t.Context(), Host{dense.On("", 1), 1 << 20}, def, plan)
	if err != nil {
		t.Fatal(err)
	}
	// Eight probes give the squared weights to within a factor of 4.
	testkit.Near(t, "log₂ of the bound", math.Log2(tally.EntryError), math.Log2(safety*level*2/delta/delta), 2)
	if rows, _ := tally.Worst(0); len(rows) != 1 || rows[0] != 1 {
		t.Errorf("the worst rows are %v", rows)
	}
}
