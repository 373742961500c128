package dense

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/internal/testkit"
)

// The vector sets fuse multiplication and addition. Where plain Go does not, the last
// bits of a result show which set a routine has used.
func TestRoutinesUseTheNamedInstructions(t *testing.T) {
	const n = 2*edge + 5
	a, v := markov(n, 0.9), random(n, 7)
	symmetric := mat.NewSymDense(n, a.RawMatrix().Data)
	var product mat.Dense
	product.Mul(a, v)
	var reference mat.Cholesky
	if !reference.Factorize(symmetric) {
		t.Fatal("gonum could not factor the matrix")
	}

	for name, c := range map[string]struct {
		compute func(cpu CPU) (mat.Matrix, error)
		want    mat.Matrix
	}{
		"Gemm": {func(cpu CPU) (mat.Matrix, error) { return cpu.Product(a, v), nil }, &product},
		"Symm": {func(cpu CPU) (mat.Matrix, error) {
			dst := New(n, 7)
			return dst, cpu.Symm(t.Context(), dst, symmetric.RawSymmetric(), v)
		}, &product},
		"Cholesky": {func(cpu CPU) (mat.Matrix, error) {
			u := mat.DenseCopyOf(a)
			_, err := Hold(cpu, ViewOf(u)).Factor(t.Context(), n, 0, nil)
			return mat.NewTriDense(n, mat.Upper, u.RawMatrix().Data), err
		}, reference.RawU()},
	} {
		results := map[string]mat.Matrix{}
		for _, set := range []string{"go", simd.BestName()} {
			got, err := c.compute(On(set, 2))
			if err != nil {
				t.Fatal(err)
			}
			testkit.MatrixNear(t, name+" on "+set, got, c.want, 1e-13)
			results[set] = got
		}
		if best := simd.BestName(); best != "go" && !testkit.GoFuses() && mat.Equal(results["go"], results[best]) {
			t.Errorf("%s on go gives the bits of %s", name, best)
		}
	}
}
