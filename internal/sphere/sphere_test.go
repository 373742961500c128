package sphere

import (
	"fmt"
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestGegenbauerPolynomialsAreOrthogonal(t *testing.T) {
	for _, d := range []int{2, 3, 10, 784} {
		rule, p := AngleRule(d, 6), make([]float64, 9)
		var products [9][9]float64
		for i, theta := range rule.Nodes {
			Gegenbauer(p, d, math.Cos(theta))
			for n := range p {
				for m := range p {
					products[n][m] += rule.Weights[i] * p[n] * p[m]
				}
			}
		}
		for n := range p {
			count, _ := Multiplicity(d, n).Float64()
			testkit.Near(t, fmt.Sprint("d=", d, " N·E[P²] of degree ", n), count*products[n][n], 1, 1e-13)
			for m := range n {
				testkit.Near(t, "E[Pₙ·Pₘ]", products[n][m], 0, 1e-13*math.Sqrt(products[n][n]*products[m][m]))
			}
		}
	}
}

func TestGaussJacobiIsExact(t *testing.T) {
	for _, b := range []float64{0, 0.5, 200} {
		rule := GaussJacobi(12, 0, b)
		for power := range 24 {
			sum := 0.0
			for i, x := range rule.Nodes {
				sum += rule.Weights[i] * math.Pow((1+x)/2, float64(power))
			}
			testkit.Near(t, fmt.Sprint("b=", b, " moment ", power), sum, (b+1)/(b+1+float64(power)), 1e-14)
		}
	}
}
