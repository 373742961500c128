package kpca

import (
	"fmt"
	"sync"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func TestProjectorAnswersManyCallersAtOnce(t *testing.T) {
	k, x, y := kernel.RBF(0.3), testkit.Gaussian(50, 3, 1), testkit.Gaussian(300, 3, 2)
	result := must(Fit(t.Context(), k, gram.ViewOf(x), 3, nil))(t)
	_, _, want := textbook(t, k, x, y, result.Scores)
	p := must(result.Model.Prepare(t.Context(), nil))(t)
	clear(result.Model.Points.Data)
	clear(result.Model.Offset)
	result.Model.Coefficients.Zero()
	var callers sync.WaitGroup
	for _, span := range [][2]int{{0, 1}, {1, 2}, {2, 10}, {10, 60}, {0, 300}} {
		callers.Go(func() {
			var z mat.Dense
			if err := p.Project(t.Context(), &z, gram.ViewOf(dense.Rows(y, span[0], span[1]))); err != nil {
				t.Error(err)
			}
			testkit.MatrixNear(t, fmt.Sprint(span), &z, dense.Rows(want, span[0], span[1]), 1e-8)
		})
	}
	callers.Wait()
	wantError(t, p.Project(t.Context(), dense.New(300, 2), gram.ViewOf(y)), ErrInput, "must be 300×3")
	if err := p.Close(); err != nil {
		t.Error(err)
	}
	wantError(t, p.Project(t.Context(), new(mat.Dense), gram.ViewOf(y)), ErrInput, "closed")
}

func TestOneProjectionAllocatesLittle(t *testing.T) {
	testkit.CountsAllocations(t)
	x := testkit.Gaussian(50, 3, 1)
	p := must(must(Fit(t.Context(), kernel.RBF(0.3), gram.ViewOf(x), 3, nil))(t).Model.Prepare(t.Context(), nil))(t)
	defer p.Close()
	z, y, ctx := new(mat.Dense), gram.ViewOf(dense.Rows(x, 0, 1)), t.Context()
	if count := testing.AllocsPerRun(10, func() {
		if err := p.Project(ctx, z, y); err != nil {
			t.Fatal(err)
		}
	}); count > 4 {
		t.Errorf("%v allocations", count)
	}
}
