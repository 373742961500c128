package ridge_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// The solvers take tiny numbers as 0, which must not include these.

func TestGradedSystemsKeepTheirSmallParts(t *testing.T) {
	got := fit(t, "precomputed", mat.NewDense(2, 2, []float64{1e33, 0, 0, 1}), mat.NewDense(2, 2, []float64{1, 0, 0, 1}), ridge.Settings{Method: ridge.CG}, 0.25)
	testkit.Near(t, "α by cg", got.Model.Coefficients.At(1, 1), 0.8, 1e-12)
	got = fit(t, "linear", mat.NewDense(2, 2, []float64{1, 0, 0, 1e-150}), mat.NewDense(2, 1, []float64{1, 1e-300}), ridge.Settings{Method: ridge.Cholesky}, 0)
	testkit.Near(t, "α by Cholesky", got.Model.Coefficients.At(1, 0), 1, 1e-12)
}

// The entry of two neighbours is 1e-200 in f64 and 1e-25 in f32, and that of two classes is 0.
func TestTinyScoresDecideTheClassOfAHeldOutRow(t *testing.T) {
	const n = 120
	x, labels := gram.View[float32]{Rows: n, Cols: 1, Data: make([]float32, n)}, make([]string, n)
	for i := range n {
		x.Data[i], labels[i] = float32(i/2+1000*(i%2)), []string{"oak", "elm"}[i%2]
	}
	wide := mat.NewDense(n, 1, nil)
	wide.Apply(func(i, _ int, _ float64) float64 { return float64(x.Data[i]) }, wide)
	s, targets := &ridge.Settings{Method: ridge.Cholesky, Ridges: []float64{0.1}, Holdout: 0.05}, ridge.Targets{Labels: labels}
	f64, err := ridge.Fit(t.Context(), kernel.RBF(460), gram.ViewOf(wide), targets, s)
	if err != nil {
		t.Fatal(err)
	}
	f32, err := ridge.Fit(t.Context(), kernel.RBF(58), x, targets, s)
	if err != nil {
		t.Fatal(err)
	}
	testkit.AllNear(t, "held-out accuracy", []float64{f64.Trials[0].Accuracy, f32.Trials[0].Accuracy}, []float64{1, 1}, 0)
}
