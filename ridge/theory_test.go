package ridge_test

import (
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
	"github.com/kgpu/kgpu/ridge"
)

// The harmonic coefficients of f come from its predictions alone: f is a
// polynomial, or as good as one, so least squares finds them.
func TestRKHSNormIsTheRegularizationNorm(t *testing.T) {
	for _, c := range []struct {
		spec        string
		dim, degree int
		method      ridge.Method
	}{
		{"poly:degree=4", 3, 4, ridge.Primal}, {"poly:degree=4", 3, 4, ridge.Cholesky}, {"vovk:degree=4", 5, 3, ridge.CG},
		{"exp", 2, 13, ridge.Cholesky}, {"rbf:gamma=0.25", 3, 10, ridge.CG},
	} {
		settings := &mercer.Settings{Degree: &c.degree}
		x, at := onSphere(t, 60, c.dim, 1), onSphere(t, 300, c.dim, 2)
		got := fit(t, c.spec, x, testkit.Gaussian(60, 1, 3), ridge.Settings{Method: c.method}, 0.1)
		harmonics, err := mercer.Harmonics(t.Context(), at, settings)
		if err != nil {
			t.Fatal(err)
		}
		var flat mat.Dense
		if err := flat.Solve(harmonics.Phi, predict(t, got.Model, at)); err != nil {
			t.Fatal(err)
		}
		coefficients := make([][]float64, c.degree+1)
		for j, n := range harmonics.Degrees {
			coefficients[n] = append(coefficients[n], flat.At(j, 0))
		}
		spectrum, err := mercer.Sphere(t.Context(), kernel.MustParse(c.spec), c.dim, settings)
		if err != nil {
			t.Fatal(err)
		}
		want, err := spectrum.RegularizationNorm(coefficients)
		if err != nil {
			t.Fatal(err)
		}
		testkit.Near(t, c.spec+": αᵀKα", got.RKHSNorm*got.RKHSNorm, want, 1e-8*want)
	}
}

func onSphere(t *testing.T, n, d int, seed uint64) *mat.Dense {
	x := testkit.Gaussian(n, d, seed)
	if err := gram.Normalize(gram.ViewOf(x)); err != nil {
		t.Fatal(err)
	}
	return x
}
