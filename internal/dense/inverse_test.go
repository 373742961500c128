package dense

import (
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/simd"
)

// The matrix with entries ρ^|i−j| has a tridiagonal inverse. A term of rank one makes
// that dense, and it is still known, by the formula of Sherman and Morrison.
func TestNegatedInverse(t *testing.T) {
	const rho = 0.9
	for _, name := range simd.Names() {
		if ok, _ := simd.Supported(name); !ok {
			continue
		}
		sizes := []int{2, 7, 50, panel + 5}
		if !testing.Short() && name != "go" { // which are slow when emulated
			sizes = append(sizes, panel, 2*panel, 3*panel+61)
		}
		for _, n := range sizes {
			tridiagonal := func(i, j int) float64 {
				switch {
				case i == j && (i == 0 || i == n-1):
					return 1 / (1 - rho*rho)
				case i == j:
					return (1 + rho*rho) / (1 - rho*rho)
				case i == j+1 || j == i+1:
					return -rho / (1 - rho*rho)
				}
				return 0
			}
			v, w, powers, denominator := make([]float64, n), make([]float64, n), make([]float64, n), 1.0
			for i := range n {
				v[i], powers[i] = math.Sin(float64(i*i+1)), math.Pow(rho, float64(i))
			}
			for i := range n {
				for j := max(0, i-1); j < min(n, i+2); j++ {
					w[i] += tridiagonal(i, j) * v[j]
				}
				denominator += v[i] * w[i]
			}
			whole := mat.NewDense(n, n+3, nil)
			whole.Apply(func(i, j int, _ float64) float64 {
				if j < i || j >= n {
					return math.NaN()
				}
				return powers[j-i] + v[i]*v[j]
			}, whole)
			a, cpu := Block(whole, 0, n, 0, n), On(name, 3)
			if order, err := cpu.Factor(t.Context(), stridedOf(a), nil); order != n || err != nil {
				t.Fatal(order, err)
			}
			if err := cpu.NegatedInverse(t.Context(), stridedOf(a)); err != nil {
				t.Fatal(err)
			}
			for i := range n {
				for j := i; j < n; j++ {
					if got, want := a.At(i, j), w[i]*w[j]/denominator-tridiagonal(i, j); !(math.Abs(got-want) < 1e-10) {
						t.Fatalf("%s, order %d: entry (%d, %d) is %g, want %g", name, n, i, j, got, want)
					}
				}
				if !math.IsNaN(whole.At(i, n)) {
					t.Fatalf("%s, order %d: row %d is written past its end", name, n, i)
				}
			}
		}
	}
}
