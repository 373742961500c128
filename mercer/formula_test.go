package mercer_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

func randomFormula(random *rand.Rand, depth int) string {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	if depth == 0 || random.IntN(6) == 0 {
		return pick("t", "t", "t", "r", "r^2", "t/2", "(1+t)", "(2-t)", "(t^2-0.25)", "0.5", "1", "2", "pi")
	}
	a := randomFormula(random, depth-1)
	if random.IntN(2) == 0 {
		return fmt.Sprintf(pick("(%s+%s)", "(%s+%s)", "(%s-%s)", "%s*%s", "%s*%s", "%s/(%s)", "max(%s,%s)", "min(%s,%s)"), a, randomFormula(random, depth-1))
	}
	return fmt.Sprintf(pick("exp(%s)", "exp(-%s)", "(-%s)", "(%s)^2", "(%s)^3", "(%s)^-1", "(%s)^1.5", "sqrt(%s)",
		"log(%s)", "abs(%s)", "tanh(%s)", "sin(%s)", "cos(%s)", "acos(%s)", "asin(%s)"), a)
}

// Simplifying, expanding and proving are checked against float64 quadrature of the
// formula's plain definition, which shares nothing with them.
func TestRandomFormulas(t *testing.T) {
	count := 80
	switch {
	case testing.Short():
		count = 10
	case os.Getenv("KGPU_LONG") != "":
		count = 1000
	}
	settings, compared, proved := &mercer.Settings{Degree: new(8)}, 0, 0
	for seed := range count {
		random := rand.New(rand.NewPCG(uint64(seed), 6))
		k, err := kernel.Parse("expr:" + randomFormula(random, 3))
		if err != nil {
			continue // a constant with no value
		}
		d := []int{2, 3, 5, 20}[random.IntN(4)]
		name := fmt.Sprint(k, " d=", d)
		plain := func(cos float64) float64 {
			return k.Eval([]float64{1, 0}, []float64{cos, math.Sqrt((1 - cos) * (1 + cos))})
		}
		want, undefined := mercer.Sphere(t.Context(), kernel.Dot("plain", plain), d, settings)
		if undefined != nil || min(want.Terms[0].RelativeError, want.Terms[1].RelativeError) > 1e-5 {
			continue
		}
		got, err := mercer.Sphere(t.Context(), k, d, settings)
		if err != nil {
			if !strings.Contains(err.Error(), "limit on work") { // as sin(1/t) passes it
				t.Errorf("%s: %v", name, err)
			}
			continue
		}
		compared++
		condition, err := mercer.Check(t.Context(), k, d, settings)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		if condition.Verdict == mercer.Holds {
			proved++
		}
		for n, term := range want.Terms {
			slack := term.Error + 1e-12*math.Abs(want.Terms[0].Mu) + 1e-30 // cos(π/2)² is not 0 in float64
			testkit.Near(t, fmt.Sprint(name, " n=", n), got.Terms[n].Mu, term.Mu, got.Terms[n].Error+slack)
			if term.Mu < -slack && (condition.Verdict != mercer.Fails || condition.FirstNegative > n) || n == condition.FirstNegative && term.Mu > slack {
				t.Errorf("%s: mu of degree %d is %g, but Check gave %+v", name, n, term.Mu, condition)
			}
		}
	}
	if compared < count/3 || proved < count/20 {
		t.Errorf("of %d formulas only %d were compared, and %d proved", count, compared, proved)
	}
}
