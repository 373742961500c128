package ridge_test

import (
	"path/filepath"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func TestManyColumnsAreSolvedInGroups(t *testing.T) {
	const n, columns = 100, 260 // three groups, of which the first is zero and the second has one direction
	x, y := testkit.Gaussian(n, 5, 1), testkit.Gaussian(n, columns, 2)
	y.Apply(func(i, j int, v float64) float64 { return []float64{0, float64(i), v}[(3*j+2)/columns] }, y)
	k, s := kernel.MustParse("laplace"), ridge.Settings{Method: ridge.CG, Rank: -1}

	// One block of all the columns spans everything, and so takes one step.
	easy := fit(t, "laplace", x, y, s, 1000)
	testkit.MatrixNear(t, "α", easy.Model.Coefficients, plainSolve(t, k, x, y, 1000), 1e-11)
	if easy.Iterations < 2 {
		t.Errorf("%d step shows that there were no groups", easy.Iterations)
	}

	s.Checkpoint, s.MaxIterations = filepath.Join(t.TempDir(), "state"), 1
	_, err := tryFit(t, "laplace", x, y, s, 1000)
	wantError(t, err, ridge.ErrNotConverged, "iterations")
	s.MaxIterations = 0
	resumed := fit(t, "laplace", x, y, s, 1000)
	testkit.MatrixNear(t, "α resumed", resumed.Model.Coefficients, easy.Model.Coefficients, 1e-11)
	if resumed.Iterations != easy.Iterations-1 {
		t.Errorf("%d steps to resume after one, of %d", resumed.Iterations, easy.Iterations)
	}
}

func TestSlowGroupsAreJoined(t *testing.T) {
	const n, columns = 200, 130
	x, y := testkit.Gaussian(n, 2, 1), testkit.Gaussian(n, columns, 2)
	y.Apply(func(i, j int, v float64) float64 { return []float64{float64(i), v}[2*j/columns] }, y) // alone, the first group takes a hundred steps
	got := fit(t, "laplace", x, y, ridge.Settings{Method: ridge.CG, Rank: -1}, 0.01)
	testkit.MatrixNear(t, "α", got.Model.Coefficients, plainSolve(t, kernel.MustParse("laplace"), x, y, 0.01), 1e-6)
	if got.Iterations > 20 {
		t.Errorf("%d steps", got.Iterations)
	}
}
