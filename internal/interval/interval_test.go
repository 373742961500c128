package interval

import (
	"math"
	"math/rand/v2"
	"testing"
)

var functions = map[string]struct {
	f        func(Bits, Real) Real
	plain    func(float64) float64
	from, to float64
}{
	"exp":   {Bits.Exp, math.Exp, -300, 300},
	"log":   {Bits.Log, math.Log, 0.01, 50},
	"sqrt":  {Bits.Sqrt, math.Sqrt, 0.01, 50},
	"tanh":  {Bits.Tanh, math.Tanh, -6, 6},
	"acos":  {Bits.Acos, math.Acos, -0.99, 0.99},
	"asin":  {Bits.Asin, math.Asin, -0.99, 0.99},
	"gamma": {Bits.Gamma, math.Gamma, 0.1, 100},
	"sin":   {func(p Bits, x Real) Real { sin, _ := p.SinCos(x); return sin }, math.Sin, -100, 100},
	"cos":   {func(p Bits, x Real) Real { _, cos := p.SinCos(x); return cos }, math.Cos, -100, 100},
	"pow":   {func(p Bits, x Real) Real { return p.Pow(x, Float(-1.25)) }, func(x float64) float64 { return math.Pow(x, -1.25) }, 0.01, 50},
	"ratio": {
		func(p Bits, x Real) Real { return p.Quo(p.Max(p.PowInt(x, 3), One), p.Add(p.Mul(x, x), One)) },
		func(x float64) float64 { return max(x*x*x, 1) / (x*x + 1) }, -3, 3,
	},
}

func overlap(x, y Real) bool { return x.Known() && y.Known() && Bits(2000).Sub(x, y).Sign() == 0 }

func TestFunctionsHoldTheirValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for name, c := range functions {
		for range 40 {
			v := c.from + (c.to-c.from)*random.Float64()
			x, p := Float(v), Bits(20+random.IntN(200))
			fine, coarse := c.f(600, x), c.f(p, x)
			if want := c.plain(v); !(math.Abs(fine.Float64()-want) <= 1e-13*max(math.Abs(want), 0.1)) {
				t.Errorf("%s(%v) = %v, want %v", name, v, fine.Float64(), want)
			}
			if !overlap(coarse, fine) || coarse.Err() > max(fine.Size(), 0)-float64(min(p, 100))+10 {
				t.Errorf("%s(%v) at %d bits is %v ± 2^%.0f", name, v, p, coarse.Float64(), coarse.Err())
			}
			step := One.Shift(-10 - random.IntN(60))
			for _, end := range []Real{Bits(200).Add(x, step), Bits(200).Sub(x, step)} {
				if !overlap(c.f(p, x.Widen(step.Size())), c.f(600, end)) {
					t.Errorf("%s(%v ± 2^%v) at %d bits misses the value at an end", name, v, step.Size(), p)
				}
			}
		}
	}
}

// Each number lies at an end of its interval, so that an error left out shows.
func TestConvolveAndScaleHoldTheirValues(t *testing.T) {
	const exactly Bits = 2000
	random := rand.New(rand.NewPCG(3, 4))
	draw := func(uncertain bool) (given, truth Real) {
		truth = Float(random.NormFloat64() * float64(random.IntN(5))).Shift(random.IntN(120) - 60)
		if !uncertain {
			return truth, truth
		}
		off := One.Shift(-random.IntN(120))
		return exactly.Add(truth, off).Widen(off.Size()), truth
	}
	for trial := range 400 {
		p, n := Bits(20+random.IntN(200)), 1+random.IntN(12)
		x, y, want, stepwise := make([]Real, n), make([]Real, n), Zero, Zero
		for i := range n {
			var a, b Real
			x[i], a = draw(trial&1 > 0)
			y[n-1-i], b = draw(trial&2 > 0)
			want, stepwise = exactly.Add(want, exactly.Mul(a, b)), p.Add(stepwise, p.Mul(x[i], y[n-1-i]))
			num, den := random.IntN(2001)-1000, 1+random.IntN(1<<30)
			got, scaled := p.Scale(x[i], num, den), exactly.Quo(exactly.Mul(a, Int(num)), Int(den))
			if !overlap(got, scaled) || trial&1 == 0 && got.Err() > scaled.Size()-float64(p)+3 {
				t.Fatalf("trial %d: scaling gives %v ± 2^%.1f, want %v", trial, got.Float64(), got.Err(), scaled.Float64())
			}
		}
		if got := p.Convolve(x, y); !overlap(got, want) || got.Err() > max(stepwise.Err(), want.Size()-float64(p))+6 {
			t.Fatalf("trial %d: %v ± 2^%.1f, want %v ± 2^%.1f", trial, got.Float64(), got.Err(), want.Float64(), stepwise.Err())
		}
	}
	if got := Bits(64).Convolve([]Real{Int(3), Int(-2)}, []Real{Int(6), Int(4)}); !got.IsZero() {
		t.Errorf("3·4 − 2·6 is %v ± 2^%v", got.Float64(), got.Err())
	}
}

func TestIdentitiesHoldToManyBits(t *testing.T) {
	const p Bits = 1500
	x := p.Quo(Int(2), Int(7))
	sin, cos := p.SinCos(x)
	for name, zero := range map[string]Real{
		"log exp":  p.Sub(p.Log(p.Exp(x)), x),
		"acos cos": p.Sub(p.Acos(cos), x),
		"asin sin": p.Sub(p.Asin(sin), x),
		"root":     p.Sub(p.PowInt(p.Sqrt(x), 2), x),
		"pi":       p.Sub(p.Scale(p.Acos(One.Shift(-1)), 3, 1), p.Pi()),
	} {
		if zero.Sign() != 0 || !(zero.Upper() < -1480) {
			t.Errorf("%s leaves 2^%.0f ± 2^%.0f", name, zero.Size(), zero.Err())
		}
	}
}

func TestWhatHasNoValueIsUnknown(t *testing.T) {
	const p Bits = 64
	for name, x := range map[string]Real{
		"1/0": p.Quo(One, Zero), "1/(1±2)": p.Quo(One, One.Widen(1)), "log 0": p.Log(Zero), "√−1": p.Sqrt(Int(-1)),
		"acos 2": p.Acos(Int(2)), "NaN": Float(math.NaN()), "exp 1e300": p.Exp(Float(1e300)), "sum": p.Add(One, Unknown),
		"convolution": p.Convolve([]Real{One, Unknown}, []Real{One, One}), "scaled": p.Scale(Unknown, 1, 2),
	} {
		if x.Known() || x.Sign() != 0 {
			t.Errorf("%s is %v ± 2^%v", name, x.Float64(), x.Err())
		}
	}
}
