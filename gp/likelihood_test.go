package gp

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// table returns n points of three normal coordinates, and targets with noise of that deviation. The third coordinate is of no use.
func table(n int, noise float64, seed uint64) (x *mat.Dense, y []float64) {
	x, random := testkit.Gaussian(n, 3, seed), rand.New(rand.NewPCG(seed, 7))
	for i := range n {
		y = append(y, 5+math.Sin(2*x.At(i, 0))+math.Cos(x.At(i, 1))+noise*random.NormFloat64())
	}
	return x, y
}

// plainCovariance returns K + noise·I by the kernel's plain definition.
func plainCovariance(k kernel.Kernel, noise float64, x *mat.Dense) *mat.SymDense {
	n, _ := x.Dims()
	a := mat.NewSymDense(n, nil)
	for i := range n {
		for j := range i + 1 {
			a.SetSym(i, j, k.Eval(x.RawRowView(i), x.RawRowView(j)))
		}
		a.SetSym(i, i, a.At(i, i)+noise)
	}
	return a
}

// plainLikelihood returns log p(y − mean), by gonum alone.
func plainLikelihood(k kernel.Kernel, noise, mean float64, x *mat.Dense, y []float64) float64 {
	var factor mat.Cholesky
	var alpha mat.VecDense
	centred := mat.NewVecDense(len(y), slices.Clone(y))
	floats.AddConst(-mean, centred.RawVector().Data)
	if !factor.Factorize(plainCovariance(k, noise, x)) || factor.SolveVecTo(&alpha, centred) != nil {
		return math.NaN()
	}
	return -(mat.Dot(centred, &alpha) + factor.LogDet() + float64(len(y))*math.Log(2*math.Pi)) / 2
}

func must[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

func objectiveOf(t *testing.T, k kernel.Kernel, x *mat.Dense, y []float64, s *Settings) *objective {
	n, dims := x.Dims()
	p := must(newPlan(t.Context(), k, dims, s))
	d := must(newData(p, dense.ViewOf(x), y, drawRows(dense.ViewOf(x), n, 0)))
	return &objective{space: must(newSpace(p, d)), likelihood: newLikelihood(must(newCovariance(t.Context(), p, d)), d.y)}
}

// checkDerivatives compares the likelihood at a point with that of the kernel that is spelled
// for it, and the gradient with central differences.
func checkDerivatives(t *testing.T, o *objective, x *mat.Dense, y, at []float64, by scaling) {
	t.Helper()
	p := must(o.evaluate(t.Context(), at, by, true))
	if !p.exists() {
		t.Fatal("there is no likelihood")
	}
	k, noise, err := o.kernelAt(p)
	if err != nil {
		t.Fatal(err)
	}
	want := plainLikelihood(kernel.MustParse(k.String()), noise, meanOf(y), x, y)
	testkit.Near(t, "the likelihood of "+k.String(), p.value-float64(len(y))*math.Log(o.data.unit), want, 1e-9*(1+math.Abs(want)))
	for i, c := range o.coordinates {
		const h = 1e-4
		moved := func(step float64) float64 {
			to := slices.Clone(at)
			to[i] += step
			return must(o.evaluate(t.Context(), to, by, false)).value
		}
		want := (moved(h) - moved(-h)) / (2 * h)
		testkit.Near(t, fmt.Sprintf("the slope along %s %d", c.name, c.column), p.gradient[i], want, 1e-5*(0.1+math.Abs(want)))
	}
}

func TestGradientsOfEveryKernel(t *testing.T) {
	x, y := table(53, 0.1, 1)
	specs := append(kernel.Names(), "matern:nu=0.5", "matern:nu=2.5", "rq:alpha=0.37", "rq:alpha=5000", "poly:degree=0", "poly:degree=1",
		"poly:degree=6", "poly:degree=2.5,coef0=2", "ntk:bias=0.5", "expr:exp(-r)*(1+t^2)")
	for _, spec := range specs {
		k := kernel.MustParse(spec)
		def := must(form.Kernel(k).Def())
		for _, ard := range []bool{false, true} {
			if ard && !def.Radial() {
				continue
			}
			t.Run(fmt.Sprintf("%s,ard=%v", spec, ard), func(t *testing.T) {
				o := objectiveOf(t, k, x, y, &Settings{ARD: ard})
				// A row of the table that left out a parameter would fail here.
				for _, key := range []string{"gamma", "lengthscale", "alpha"} {
					if _, has := def.Parameters[key]; has && !slices.ContainsFunc(o.coordinates, func(c coordinate) bool {
						return c.name == key || key == "gamma" && c.name == "lengthscale"
					}) {
						t.Errorf("%s is not learned", key)
					}
				}
				at := o.startAt(0.2, 30) // with noise enough for tanh, which is indefinite
				if given, _ := o.givenStart(); o.learnsAlpha {
					at[len(at)-1] = given[len(at)-1]
				}
				checkDerivatives(t, o, x, y, at, profiled)
			})
		}
	}
}

func TestGradientsWithSomeParametersFixed(t *testing.T) {
	x, y := table(30, 0.1, 2)
	for _, spec := range []string{"exp:gamma=0.2,variance=2", "rq:lengthscale=[1,2,3],variance=2"} {
		for _, fix := range [][]string{{"noise"}, {"variance"}, {"noise", "variance"}} {
			t.Run(fmt.Sprint(spec, fix), func(t *testing.T) {
				o := objectiveOf(t, kernel.MustParse(spec), x, y, &Settings{Noise: 0.05, Fix: fix})
				checkDerivatives(t, o, x, y, o.startAt(0.5, 1), profiled)
			})
		}
		t.Run(spec+" at the least noise", func(t *testing.T) {
			o := objectiveOf(t, kernel.MustParse(spec), x, y, nil)
			checkDerivatives(t, o, x, y, o.startAt(0.5, 1e-3), byLeastNoise)
		})
	}
	o := objectiveOf(t, kernel.MustParse("rq:lengthscale=[1,2,3]"), x, y, &Settings{Fix: []string{"lengthscale"}})
	checkDerivatives(t, o, x, y, o.startAt(1, 1), profiled)
}

// The slope of laplace has no bound at 0, and the expansion of a squared difference cancels for close pairs.
func TestGradientsAtCloseAndEqualPoints(t *testing.T) {
	x, y := table(60, 0.1, 3)
	for i := range 20 {
		x.SetRow(59-i, x.RawRowView(i))
		x.Set(59-i, i%3, x.At(i, i%3)+float64(i%4)*math.Pow(10, -float64(4+i/2)))
	}
	o := objectiveOf(t, kernel.Laplace(1), x, y, &Settings{ARD: true})
	checkDerivatives(t, o, x, y, o.startAt(1, 0.01), profiled)
}

func TestGradientsOverSeveralPanelsOnEachInstructionSet(t *testing.T) {
	x, y := table(300, 0.1, 4)
	var first *point
	for _, name := range []string{"cpu", "cpu:go"} {
		for _, threads := range []int{1, 3} {
			d := must(device.Open(name))
			defer d.Close()
			o := objectiveOf(t, kernel.RQ(2, 1), x, y, &Settings{ARD: true, Device: d, Threads: threads})
			p := must(o.evaluate(t.Context(), o.startAt(1, 1), profiled, true))
			switch {
			case first == nil:
				first = p
				checkDerivatives(t, o, x, y, p.x, profiled)
			case name == "cpu":
				testkit.AllNear(t, "the gradient on more threads", p.gradient, first.gradient, 0)
			default:
				testkit.AllNear(t, "the gradient in plain Go", p.gradient, first.gradient, 1e-8)
			}
		}
	}
}

func TestLeftOutPredictionsAreThoseOfTheOtherRows(t *testing.T) {
	x, y := table(40, 0.1, 5)
	r := must(Fit(t.Context(), kernel.RBF(1), gram.ViewOf(x), y, nil))
	a, last, mean := plainCovariance(r.Model.Kernel, r.Model.Ridge, x), len(y)-1, r.Model.Mean[0]
	cross := mat.NewVecDense(last, mat.Col(nil, last, a)[:last])
	var weights mat.VecDense
	if err := weights.SolveVec(a.SliceSym(0, last), cross); err != nil {
		t.Fatal(err)
	}
	want := mean + floats.Dot(weights.RawVector().Data, y[:last]) - mean*mat.Sum(&weights)
	testkit.Near(t, "the mean", r.LeftOut[last].Mean, want, 1e-9)
	testkit.Near(t, "the variance", r.LeftOut[last].Variance, a.At(last, last)-mat.Dot(&weights, cross), 1e-9)
	if p := (Prediction{10, 4}); !p.Covers(6.1, 0.95) || p.Covers(13.93, 0.95) {
		t.Error("a 95% interval does not end at 1.96 standard deviations")
	}
}
