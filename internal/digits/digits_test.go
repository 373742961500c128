package digits

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/testkit"
)

func symmetric(n int, entry func(i, j int) float64) *mat.SymDense {
	return mat.NewSymDense(n, testkit.Build(n, n, func(i, j int) float64 { return entry(min(i, j), max(i, j)) }).RawMatrix().Data)
}

// printed returns x as it is read back from the format.
func printed(format string, x any) float64 {
	back, _ := strconv.ParseFloat(fmt.Sprintf(format, x), 64)
	return back
}

func TestRoundoffFollowsTheSpelling(t *testing.T) {
	for _, n := range []int{4, 40, 200} {
		for _, scale := range []float64{1, 1e9} {
			var k mat.SymDense
			k.SymOuterK(scale, testkit.Gaussian(n, 3, 1))
			check := func(name string, spell func(x float64) float64) float64 {
				a, worst := symmetric(n, func(i, j int) float64 { return spell(k.At(i, j)) }), Double
				largest := mat.Max(a)
				for i, x := range a.RawSymmetric().Data {
					worst = max(worst, math.Abs(x-k.At(i/n, i%n))/largest)
				}
				u := Roundoff(a)
				if !(worst/4 <= u && u <= 30*worst) {
					t.Errorf("%s, n = %d, scale %g: roundoff %g, but the worst error is %g", name, n, scale, u, worst)
				}
				return u
			}
			for _, format := range []string{"%v", "%.18e", "%.15g", "%.10g", "%.9g", "%.8g", "%.6g", "%.6f", "%.10f"} {
				check(format, func(x float64) float64 { return printed(format, x) })
				u := check("float32 as "+format, func(x float64) float64 { return printed(format, float32(x)) })
				if !strings.HasPrefix(format, "%.6") && u != Single {
					t.Errorf("float32 as %s, n = %d, scale %g: roundoff %g", format, n, scale, u)
				}
			}
			if n > 4 && scale == 1 {
				check("%.4g", func(x float64) float64 { return printed("%.4g", x) })
				check("%.3f", func(x float64) float64 { return printed("%.3f", x) })
				check("float16", func(x float64) float64 { return roundToBits(x, 11) })
			}
		}
	}
}

func roundToBits(x float64, bits int) float64 {
	fraction, exponent := math.Frexp(x)
	return math.Ldexp(math.Round(math.Ldexp(fraction, bits)), exponent-bits)
}

func TestShortNumbersAreExact(t *testing.T) {
	pair := func(x float64) *mat.SymDense { return mat.NewSymDense(2, []float64{1, x, x, 1}) }
	for name, a := range map[string]*mat.SymDense{
		"empty":            {},
		"zero":             mat.NewSymDense(3, nil),
		"halves":           symmetric(30, func(i, j int) float64 { return math.Ldexp(1, i-j) }),
		"1.001":            pair(1.001),
		"1.000001":         pair(1.000001),
		"1.0000000001":     pair(1.0000000001),
		"not a number":     pair(math.NaN()),
		"two decimals":     symmetric(50, func(i, j int) float64 { return float64(i*j%100) / 100 }),
		"typed":            mat.NewSymDense(3, []float64{1, 0.9134, 0.7071, 0.9134, 1, 0.3125, 0.7071, 0.3125, 1}),
		"small counts":     symmetric(100, func(i, j int) float64 { return float64(i * j % 101) }),
		"large counts":     symmetric(100, func(i, j int) float64 { return float64((31*i + 1) * (31*j + 1)) }),
		"beyond float32":   symmetric(100, func(i, j int) float64 { return float64((97*i + 1) * (97*j + 1)) }),
		"thousands":        symmetric(100, func(i, j int) float64 { return float64(1000 * i * j) }),
		"binary fractions": symmetric(100, func(i, j int) float64 { return float64(i*j%257) / 256 }),
	} {
		if u := Roundoff(a); u != Double {
			t.Errorf("%s: roundoff %g", name, u)
		}
	}
}
