package kpca

import (
	"fmt"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// The points vary in two directions, and have a repeated column and a constant one.
func TestAFactorGivesTheTextbookComponents(t *testing.T) {
	const n = 50
	free, s := testkit.Gaussian(n, 2, 1), &Settings{Gram: gram.Settings{Product: gram.LowRank}}
	x := testkit.Build(n, 4, func(i, j int) float64 { return []float64{free.At(i, 0), 1 + free.At(i, 1)/2, free.At(i, 0), 3}[j] })
	y := testkit.Gaussian(5, 4, 2)
	for spec, rank := range map[string]int{"linear": 2, "poly:degree=2": 5, "rbf:gamma=0.02": n} {
		k := kernel.MustParse(spec)
		for _, components := range []int{2, 20, n} {
			if rank == n && components > 2 {
				continue
			}
			what := fmt.Sprint(spec, " with ", components)
			r := must(Fit(t.Context(), k, gram.ViewOf(x), components, s))(t)
			if r.Form.Product != gram.LowRank || (r.Form.EntryError == 0) != (rank < n) {
				t.Errorf("%s: the form is %+v", what, r.Form)
			}
			found := min(rank, components)
			leading := func(a *mat.Dense) *mat.Dense { return mat.DenseCopyOf(a.Slice(0, a.RawMatrix().Rows, 0, found)) }
			values, scores, projected := textbook(t, k, x, y, leading(r.Scores))
			testkit.AllNear(t, what, r.Values, append(values, make([]float64, components-found)...), 1e-11*values[0])
			testkit.MatrixNear(t, what+": scores", leading(r.Scores), scores, 1e-9)
			testkit.MatrixNear(t, what+": new points", leading(must(r.Model.Project(t.Context(), gram.ViewOf(y), &s.Gram))(t)), projected, 1e-9)
		}
	}
}
