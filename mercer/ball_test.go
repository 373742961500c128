package mercer_test

import (
	"fmt"
	"math"
	"testing"

	"gonum.org/v1/gonum/integrate/quad"

	numerics "github.com/kgpu/kgpu/internal/sphere"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

func ball(t *testing.T, k kernel.Kernel, d, degree, modes int) *mercer.Spectrum {
	t.Helper()
	spectrum, err := mercer.Ball(t.Context(), k, d, &mercer.Settings{Degree: &degree, Modes: modes})
	if err != nil {
		t.Fatal(err)
	}
	return spectrum
}

func TestBallMatchesReference(t *testing.T) {
	for _, c := range reference[referenceSpectrum](t, "ball.json") {
		t.Run(fmt.Sprint(c.Kernel, "/", c.D), func(t *testing.T) {
			terms := ball(t, kernel.MustParse(c.Kernel), c.D, 6, 0).Terms
			if len(terms) != len(c.Terms) {
				t.Fatalf("%d terms, want %d", len(terms), len(c.Terms))
			}
			for i, want := range c.Terms {
				got, name := terms[i], fmt.Sprint("n=", want.N, " j=", want.J)
				if got.N != want.N || got.J != want.J || got.Multiplicity.String() != want.Multiplicity {
					t.Fatalf("%s: got n=%d j=%d ×%v", name, got.N, got.J, got.Multiplicity)
				}
				near(t, name, got.Mu, want.Mu, min(1e-13, got.RelativeError))
				near(t, name+" error", got.Mu+got.Error, got.Mu, 1e-11)
				near(t, name+" lambda", got.Lambda, want.Mu*math.Exp(numerics.LogArea(c.D))/float64(c.D), 1e-13)
			}
		})
	}
}

// A formula that hides what it is goes by quadrature, and must agree with the
// series or the closed form to within both error estimates.
func TestBallRoutesAgree(t *testing.T) {
	for i, c := range []struct {
		spec     string
		d        int
		relative float64 // of the leading term
	}{
		{"exp(2*t)", 3, 1e-12},
		{"tanh(t+1)", 2, 1e-12},
		{"exp(-20*r^2)", 4, 1e-9},
		{"exp(-r^2)", 300, 1e-11},
		{"abs(t)^0.5", 3, 1e-3},
		{"max(t,0)^3", 5, 1e-12},
		{"(t-0.5)^4", 3, 1e-12},
	} {
		if testing.Short() && i > 0 {
			break
		}
		exact, sampled := ball(t, kernel.MustParse("expr:"+c.spec), c.d, 7, 5), ball(t, kernel.MustParse("expr:"+c.spec+"+0*r*t"), c.d, 7, 5)
		if exact.Method == sampled.Method {
			t.Fatalf("%s: both went by %s", c.spec, exact.Method)
		}
		known := map[[2]int]mercer.Term{}
		for _, term := range exact.Terms {
			known[[2]int{term.N, term.J}] = term
		}
		near(t, c.spec+" error", sampled.Terms[0].Mu+sampled.Terms[0].Error, exact.Terms[0].Mu, c.relative)
		for _, got := range sampled.Terms {
			want := known[[2]int{got.N, got.J}]
			testkit.Near(t, fmt.Sprint(c.spec, " n=", got.N, " j=", got.J), got.Mu, want.Mu, got.Error+want.Error)
		}
	}
}

// The radial equation is checked on a rule of its own, with the kernel's plain definition.
func TestRadialFunctionsSolveTheIntegralEquation(t *testing.T) {
	const d, r = 3, 0.7
	radii, angles := numerics.GaussJacobi(40, 0, 0), numerics.AngleRule(d, 4)
	for _, k := range []kernel.Kernel{
		kernel.Poly(4, 1, 1), kernel.RBF(3), kernel.Tanh(1, 1), kernel.NTK(2), kernel.AbsPoly(1), kernel.Laplace(1), kernel.Dot("cosh", math.Cosh),
	} {
		if testing.Short() && k.String() == "laplace:gamma=1" {
			break
		}
		legendre := make([]float64, 3)
		for _, term := range ball(t, k, d, 2, 2).Terms {
			if !term.Resolved {
				continue
			}
			var image, square float64
			for _, piece := range [][2]float64{{0, r}, {r, 1}} {
				for i, x := range radii.Nodes {
					s := piece[0] + (piece[1]-piece[0])*(1+x)/2
					weight, phi := radii.Weights[i]*(piece[1]-piece[0])*d*s*s, term.Radial(s)
					square += weight * phi * phi
					for j, theta := range angles.Nodes {
						sin, cos := math.Sincos(theta)
						numerics.Gegenbauer(legendre, d, cos)
						image += weight * angles.Weights[j] * legendre[term.N] * phi * k.Eval([]float64{r, 0}, []float64{s * cos, s * sin})
					}
				}
			}
			name := fmt.Sprint(k, " n=", term.N, " j=", term.J)
			near(t, name+" mean square", square, 1, 1e-12)
			near(t, name+" image", image, term.Mu*term.Radial(r), 1e-6)
			if !(term.Radial(1) > 0) {
				t.Errorf("%s: φ(1) = %g", name, term.Radial(1))
			}
		}
	}
}

// The leading eigenvalue of a narrow Gaussian is its integral over the ball's volume.
func TestBallAllowsForAPeakBetweenItsNodes(t *testing.T) {
	for _, gamma := range []float64{1e6, 1e8, 1e14} {
		got := ball(t, kernel.RBF(gamma), 2, 0, 1).Terms[0]
		testkit.Near(t, fmt.Sprint("gamma=", gamma), got.Mu, 1/gamma, got.Error)
	}
}

func TestBallSaysWhenItIsComplete(t *testing.T) {
	for _, c := range []struct {
		spec          string
		degree, modes int
		want          bool
	}{{"poly:degree=4", 4, 3, true}, {"poly:degree=4", 3, 3, false}, {"poly:degree=4", 4, 2, false}, {"exp", 4, 3, false}, {"arccos", 4, 3, false}} {
		if got := ball(t, kernel.MustParse(c.spec), 3, c.degree, c.modes).Complete; got != c.want {
			t.Errorf("%+v: Complete is %v", c, got)
		}
	}
}

func TestBallRefuses(t *testing.T) {
	for spec, phrase := range map[string]string{
		"vovkinf:gamma=1":           "t = 1",
		"expr:1/(r-0.7)":            "no finite value",
		"expr:log(t)":               "not real",
		"expr:sqrt(r^2+2*t-1)":      "two points of the ball",
		"poly:degree=1.5,coef0=0.5": "not real",
	} {
		_, err := mercer.Ball(t.Context(), kernel.MustParse(spec), 5, nil)
		refused(t, err, mercer.ErrInput, phrase)
	}
	_, err := mercer.Ball(t.Context(), kernel.Linear(), 3, &mercer.Settings{Degree: new(201)})
	refused(t, err, mercer.ErrInput, "200")
}

// At the centre the integral equation is μ·φ(0) = ∫ k(0, s)·φ(s)·d·s^(d−1) ds, which
// needs φ only where the points are.
func TestRadialErrorHoldsAtTheCentre(t *testing.T) {
	const nodes = 4000
	for _, c := range []struct {
		spec  string
		d     int
		known bool
	}{
		{"rbf", 3, true}, {"rbf", 784, true}, {"rbf:gamma=20", 5, true}, {"laplace", 3, true}, {"laplace", 10, true},
		{"laplace", 20, false}, {"laplace", 50, false}, {"exp:gamma=50", 784, false}, {"exp:gamma=150", 784, false},
	} {
		k := kernel.MustParse(c.spec)
		spectrum, err := mercer.Ball(t.Context(), k, c.d, &mercer.Settings{Degree: new(0), Modes: 1})
		if err != nil {
			t.Fatal(err)
		}
		term := spectrum.Terms[0]
		want := quad.Fixed(func(s float64) float64 {
			weight := float64(c.d) * math.Pow(s, float64(c.d-1))
			if weight < 1e-12 {
				return 0
			}
			return weight * k.Eval([]float64{0}, []float64{s}) * term.Radial(s) / term.Mu
		}, 0, 1, nodes, nil, 0)
		got, bound := term.Radial(0), term.RadialError(0)
		if c.known && !(bound < 1e-4*want) || !(math.Abs(got-want) <= bound+1e-9*want || math.IsNaN(got) && bound > 1) {
			t.Errorf("%s, d = %d: φ(0) is %g ± %g, want %g", c.spec, c.d, got, bound, want)
		}
	}
}

// The formula is 1 + r to 20 digits, and 1 in float64.
func TestBallAllowsForAFormulaThatCancels(t *testing.T) {
	want := ball(t, kernel.MustParse("expr:1+r"), 3, 0, 1).Terms[0]
	got := ball(t, kernel.MustParse("expr:1+(exp(r/1e20)-1)*1e20"), 3, 0, 1).Terms[0]
	testkit.Near(t, "mu", got.Mu, want.Mu, got.Error)
}
