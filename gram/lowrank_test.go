package gram_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// cube returns n points of a cube in d dimensions.
func cube(n, d int) *mat.Dense { return testkit.Clouds[0].Points(n, d, d, 1) }

// openFor opens K for an iteration. With one thread of plain Go, the expected costs are the same on any machine.
func openFor(t *testing.T, k kernel.Kernel, x *mat.Dense, s gram.Settings) (gram.Operator[float64], error) {
	s.Device, s.Threads = value(device.Open("cpu:go")), 1
	a, _, err := gram.Open(t.Context(), k, gram.ViewOf(x), gram.Use{}, &s)
	if err == nil {
		t.Cleanup(func() { a.Close() })
	}
	return a, err
}

func TestWhatHasNoFactorIsDirectOrRefused(t *testing.T) {
	line, far := cube(1500, 1), cube(1500, 1)
	far.Set(1499, 0, 1.5)
	for _, c := range []struct {
		k     kernel.Kernel
		x     *mat.Dense
		s     gram.Settings
		kind  error
		words string
	}{
		{kernel.Tanh(1, 1), line, gram.Settings{}, gram.ErrInput, "proved positive semi-definite"},
		{kernel.Poly(2, 1, -1), line, gram.Settings{}, gram.ErrInput, "proved"},
		{kernel.MustParse("expr:exp(t)-1e-11*t^2-t^2/2"), line, gram.Settings{}, gram.ErrInput, "proved"},
		{kernel.MustParse("expr:exp(-r^2.001)"), line, gram.Settings{}, gram.ErrInput, "proved"},
		{kernel.MustParse("expr:1/(2-t)"), far, gram.Settings{}, gram.ErrInput, "proved"}, // the last point is beyond the pole
		{kernel.Dot("own", math.Exp), line, gram.Settings{}, gram.ErrInput, "proved"},
		{kernel.Precomputed(), testkit.Column(1), gram.Settings{}, gram.ErrInput, "precomputed"},
		{kernel.RBF(1), cube(1500, 3), gram.Settings{Memory: 1 << 20}, gram.ErrNotConverged, "does not fit in 1"},
		{kernel.RBF(1).WithVariance(1e-200), line, gram.Settings{}, gram.ErrNotConverged, "scale the kernel"},
		{kernel.Linear(), mat.NewDense(1500, 1, nil), gram.Settings{}, gram.ErrNotConverged, "largest entry is 0"},
	} {
		if a, err := openFor(t, c.k, c.x, c.s); err != nil || gram.FormOf(a) != (gram.Form{Product: gram.Direct}) || a.ErrorBound() != 0 {
			t.Errorf("%v: auto did not take the direct product (%v)", c.k, err)
		}
		c.s.Product = gram.LowRank
		if _, err := openFor(t, c.k, c.x, c.s); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.words) {
			t.Errorf("%v: got %v, want %v with %q", c.k, err, c.kind, c.words)
		}
	}
}

func TestARankThatIsNotLowIsRefused(t *testing.T) {
	_, _, err := gram.Open(t.Context(), kernel.Laplace(1), gram.ViewOf(cube(1100, 2)), gram.Use{}, &gram.Settings{Product: gram.LowRank})
	if !errors.Is(err, gram.ErrNotConverged) || !strings.Contains(err.Error(), "not low") {
		t.Errorf("got %v", err)
	}
}

func TestAnAccuracyBelowTauIsKeptOrRefused(t *testing.T) {
	x := cube(100, 1)
	if form := gram.FormOf(value(openFor(t, kernel.RBF(1), x, gram.Settings{Accuracy: 2e-13}))); form.Product != gram.LowRank || !(form.EntryError <= 2e-13) {
		t.Errorf("the form is %+v", form)
	}
	for name, c := range map[string]struct {
		k kernel.Kernel
		s gram.Settings
	}{
		"direct":   {kernel.RBF(1), gram.Settings{Accuracy: 2e-13, Product: gram.Direct}},
		"unproved": {kernel.Tanh(1, 1), gram.Settings{Accuracy: 2e-13}},
		"rounding": {kernel.RBF(1), gram.Settings{Accuracy: 1e-16}},
		"features": {kernel.Linear(), gram.Settings{Accuracy: 1e-16, Product: gram.LowRank}},
	} {
		if _, err := openFor(t, c.k, x, c.s); !errors.Is(err, gram.ErrNotConverged) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestAutoTakesTheQuickerProduct(t *testing.T) {
	once := gram.Settings{Expect: gram.Work{Calls: 1, Columns: 1}}
	for _, c := range []struct {
		spec string
		n, d int
		s    gram.Settings
		want gram.Product
	}{
		{"rbf", 3000, 1, gram.Settings{}, gram.LowRank}, {"exp", 3000, 2, gram.Settings{}, gram.LowRank}, {"rbf", 6000, 1, once, gram.LowRank},
		{"linear", 3000, 50, gram.Settings{}, gram.LowRank}, {"poly", 3000, 3, gram.Settings{}, gram.LowRank},
		{"rbf", 3000, 1, gram.Settings{Product: gram.Direct}, gram.Direct}, {"linear", 3000, 1, gram.Settings{Product: gram.Direct}, gram.Direct},
		{"rbf", 50, 1, gram.Settings{}, gram.Direct}, {"rbf", 2000, 3, once, gram.Direct}, {"linear", 40, 50, gram.Settings{}, gram.Direct},
		{"laplace", 3000, 2, once, gram.Direct}, {"ntk", 3000, 3, once, gram.Direct}, {"rbf:gamma=0.05", 3000, 50, once, gram.Direct},
	} {
		if got := gram.FormOf(value(openFor(t, kernel.MustParse(c.spec), cube(c.n, c.d), c.s))); got.Product != c.want {
			t.Errorf("%s on %d×%d with %+v: the form is %+v, want %v", c.spec, c.n, c.d, c.s, got, c.want)
		}
	}
}

// Only a Tolerance or an Accuracy may loosen the residuals.
func TestAutoKeepsTheResidualsOfTheDirectProduct(t *testing.T) {
	x, b := gram.ViewOf(testkit.Clouds[3].Points(4000, 1, 1, 1)), testkit.NewBounds(t)
	for _, tolerance := range []float64{0, 1e-5} {
		for _, alpha := range []*float64{nil, new(0.5)} {
			b.Case = fmt.Sprint("tolerance ", tolerance, ", diffusion ", alpha != nil)
			s := &gram.EigenSettings{Eig: eig.Settings{Tolerance: tolerance}, Diffusion: alpha}
			r := value(gram.Eigen(t.Context(), kernel.RBF(0.1), x, 12, s))
			for i, residual := range r.Residuals {
				b.Check("a residual", residual, max(max(tolerance, eig.DefaultTolerance)*r.Values[i], num.ResidualFloor(num.Roundoff64)*r.Norm))
			}
			if alpha == nil && r.Form.Product != gram.LowRank {
				t.Errorf("%s: the form is %+v", b.Case, r.Form)
			}
		}
	}
}

func TestAFactorGivesTheSameBitsEveryTime(t *testing.T) {
	x := gram.ViewOf(testkit.Clouds[2].Points(5000, 1, 6, 1))
	for _, spec := range []string{"rbf", "poly:degree=2"} {
		solve := func() *gram.Eigenpairs {
			return value(gram.Eigen(t.Context(), kernel.MustParse(spec), x, 2, &gram.EigenSettings{Gram: gram.Settings{Product: gram.LowRank, Threads: 3}}))
		}
		if first, again := solve(), solve(); first.Form != again.Form || fmt.Sprint(first.Values, first.Residuals) != fmt.Sprint(again.Values, again.Residuals) || !mat.Equal(first.Vectors, again.Vectors) {
			t.Errorf("%s: got %+v and %v, and then %+v and %v", spec, first.Form, first.Values, again.Form, again.Values)
		}
	}
}

// The points have a repeated column, a sum of two, a constant one and a zero one.
func TestExactFactorsOfDependentFeatures(t *testing.T) {
	const n = 40
	ctx, free, b := t.Context(), testkit.Gaussian(n, 2, 1), testkit.NewBounds(t)
	x := testkit.Build(n, 6, func(i, j int) float64 {
		return []float64{free.At(i, 0), free.At(i, 1), free.At(i, 0), free.At(i, 0) + free.At(i, 1), 3, 0}[j]
	})
	y, v, s := testkit.Gaussian(7, 6, 2), testkit.Gaussian(n, 2, 3), gram.Settings{Product: gram.LowRank}
	for spec, rank := range map[string]int{"linear": 6, "linear:variance=9": 6, "poly:degree=2,gamma=0.5": 28, "poly:degree=0": 1, "abspoly": 21, "vovk:degree=2": 7, "expr:(t+1)/4": 7} {
		k, forms := kernel.MustParse(spec), []gram.Form{}
		want := testkit.Gram(k.Eval, x, x)
		for _, count := range []int{1, rank + 2, n} {
			for _, valuesOnly := range []bool{false, true} {
				b.Case = fmt.Sprint(spec, ", ", count, " pairs")
				r := value(gram.Eigen(ctx, k, gram.ViewOf(x), count, &gram.EigenSettings{Gram: s, Eig: eig.Settings{ValuesOnly: valuesOnly}}))
				checkPairs(b, &r.Result, want, false)
				forms = append(forms, r.Form)
			}
		}
		var own, other mat.Dense
		forms = append(forms, value(gram.Multiply(ctx, &own, k, gram.ViewOf(x), v, &s)).Form, value(gram.MultiplyAt(ctx, &other, k, gram.ViewOf(x), gram.ViewOf(y), v, &s)).Form)
		testkit.MatrixNear(t, spec, &own, testkit.Product(want, v), 1e-14*mat.Norm(want, 1))
		testkit.MatrixNear(t, spec+" at Y", &other, testkit.Product(testkit.Gram(k.Eval, y, x), v), 1e-14*mat.Norm(want, 1))
		for _, form := range forms {
			if form.Product != gram.LowRank || form.Rank != rank || form.EntryError != 0 {
				t.Errorf("%s: the form is %+v, want %d exact features", spec, form, rank)
			}
		}
	}
}

// LᵀL holds the squares of the scales, and a residual their fourth powers.
func TestExtremeScalesOfAFactor(t *testing.T) {
	const n = 60
	x, b := cube(n, 1), testkit.NewBounds(t)
	values, a := testkit.Eigenvalues(gaussianKernel(x)), value(openFor(t, kernel.RBF(0.5), x, gram.Settings{Product: gram.LowRank}))
	for _, scale := range []float64{0x1p-480, 0x1p-270, 0x1p270, 0x1p480} {
		for _, valuesOnly := range []bool{false, true} {
			b.Case = fmt.Sprint("a scale of ", scale)
			scaled := value(gram.Scaled(a, testkit.Build(1, n, func(int, int) float64 { return scale }).RawRowView(0)))
			r := value(eig.Lanczos(t.Context(), scaled, 3, &eig.Settings{ValuesOnly: valuesOnly}))
			for i, got := range r.Values {
				b.Check("an eigenvalue", got/scale/scale-values[i], r.Residuals[i]/scale/scale+1e-14)
				b.Check("a residual", r.Residuals[i]/scale/scale, 1e-10)
			}
		}
	}
}

func TestTheSmallestValuesOfAFactor(t *testing.T) {
	x, b := cube(80, 1), testkit.NewBounds(t)
	s := &gram.EigenSettings{Gram: gram.Settings{Product: gram.LowRank, Accuracy: 1e-3}, Eig: eig.Settings{Which: eig.Smallest}}
	r := value(gram.Eigen(t.Context(), kernel.Laplace(0.01), gram.ViewOf(x), 2, s))
	values := testkit.Eigenvalues(testkit.Gram(kernel.Laplace(0.01).Eval, x, x))
	for i, got := range r.Values {
		b.Check("an eigenvalue", got-values[79-i], r.Residuals[i])
	}
}

func TestACheckpointFitsAnyProductOfTheUsualAccuracy(t *testing.T) {
	x, path := cube(150, 2), filepath.Join(t.TempDir(), "state.npz")
	b, want := testkit.NewBounds(t), gaussianKernel(x)
	solve := func(s gram.Settings) (*gram.Eigenpairs, error) {
		return gram.Eigen(t.Context(), kernel.RBF(0.5), gram.ViewOf(x), 3, &gram.EigenSettings{Gram: s, Eig: eig.Settings{Checkpoint: path}})
	}
	for i, product := range []gram.Product{gram.LowRank, gram.Direct, gram.LowRank} {
		r := value(solve(gram.Settings{Product: product}))
		if checkPairs(b, &r.Result, want, false); r.Form.Product != product || (r.Passes == 1) != (i > 0) {
			t.Errorf("run %d took %d passes with the form %+v", i, r.Passes, r.Form)
		}
	}
	loose := gram.Settings{Product: gram.LowRank, Accuracy: 1e-3}
	_, err := solve(loose)
	refused(t, err, "other data")
	path += ".loose"
	if value(solve(loose)); value(solve(loose)).Passes != 1 {
		t.Error("a loose product did not resume from its own checkpoint")
	}
	_, err = solve(gram.Settings{Product: gram.Direct})
	refused(t, err, "other data")
}

func TestAFactorNamesTheRowThatFails(t *testing.T) {
	const n = 3000
	x := cube(n, 1)
	x.Set(n-2, 0, 30)
	_, err := gram.Multiply(t.Context(), new(mat.Dense), kernel.Exp(1), gram.ViewOf(x), x, &gram.Settings{Product: gram.LowRank})
	if entry, ok := errors.AsType[*gram.EntryError](err); !ok || entry.Row != n-2 || entry.Col != n-2 || entry.Cross {
		t.Errorf("got %v", err)
	}
	y := gram.ViewOf(testkit.Column(0, 30))
	x.Set(n-2, 0, 0)
	_, err = gram.MultiplyAt(t.Context(), new(mat.Dense), kernel.Exp(1), gram.ViewOf(x), y, x, &gram.Settings{Product: gram.LowRank})
	refused(t, err, "row 2 of Y")
}

func TestASearchStopsInEveryStage(t *testing.T) {
	x := gram.ViewOf(cube(4000, 1))
	for _, stage := range []string{"choosing pivots", "looking for outliers", "checking the factor"} {
		for _, product := range []gram.Product{gram.Auto, gram.LowRank} {
			ctx, cancel := context.WithCancel(t.Context())
			a, _, err := gram.Open(ctx, kernel.RBF(1), x, gram.Use{}, &gram.Settings{Product: product, Threads: 1, Progress: func(p gram.Progress) {
				if p.Stage == stage {
					cancel()
				}
			}})
			if cancel(); a != nil || !errors.Is(err, context.Canceled) {
				t.Errorf("%v, cancelled while %s: got %v", product, stage, err)
			}
		}
	}
}

func TestAFactorServesManyCallersUntilItIsClosed(t *testing.T) {
	x := cube(300, 2)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, k := range []kernel.Kernel{kernel.RBF(0.5), kernel.Linear(), kernel.Poly(2, 1, 1)} {
		points := mat.DenseCopyOf(x)
		a, want := value(openFor(t, k, points, gram.Settings{Product: gram.LowRank})), testkit.Product(testkit.Gram(k.Eval, x, x), x)
		points.Zero() // The operator has its own.
		if err := a.Apply(cancelled, new(mat.Dense), x); !errors.Is(err, context.Canceled) {
			t.Errorf("%v: a cancelled product gave %v", k, err)
		}
		var users, started sync.WaitGroup
		started.Add(3)
		for range 3 {
			users.Go(func() {
				var err error
				for round := 0; err == nil; round++ {
					var got mat.Dense
					if err = a.Apply(t.Context(), &got, x); err == nil {
						testkit.MatrixNear(t, k.String(), &got, want, 1e-10)
						_, err = eig.Lanczos(t.Context(), a, 1, nil)
					}
					if err == nil {
						err = a.Diag(t.Context(), make([]float64, 300))
					}
					if round == 0 {
						if started.Done(); err != nil {
							t.Errorf("%v: %v", k, err)
						}
					}
				}
				refused(t, err, "closed")
			})
		}
		started.Wait()
		if err := errors.Join(a.Close(), a.Close()); err != nil {
			t.Error(err)
		}
		users.Wait()
	}
}
