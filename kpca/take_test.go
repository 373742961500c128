package kpca_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/kpca"
)

func TestOnlyTakeXLetsAFitChangeThePoints(t *testing.T) {
	original := testkit.Gaussian(3000, 100, 1) // enough for several bands
	original.Apply(func(_, j int, x float64) float64 { return 7 + x/float64(1+j) }, original)
	var scores [2]*mat.Dense
	for i, take := range []bool{false, true} {
		x := mat.DenseCopyOf(original)
		got, err := kpca.Fit(t.Context(), kernel.Linear(), gram.ViewOf(x), 3, &kpca.Settings{TakeX: take})
		if err != nil {
			t.Fatal(err)
		}
		if shared := &got.Model.Points.Data[0] == &x.RawMatrix().Data[0]; shared != take || mat.Equal(x, original) == take {
			t.Errorf("with TakeX %v, shared is %v and unchanged is %v", take, shared, mat.Equal(x, original))
		}
		projected, err := got.Model.Project(t.Context(), gram.ViewOf(original), nil)
		if err != nil {
			t.Fatal(err)
		}
		testkit.MatrixNear(t, "the training points, projected", projected, got.Scores, 1e-11)
		scores[i] = got.Scores
	}
	testkit.MatrixNear(t, "scores", scores[1], scores[0], 0)
}
