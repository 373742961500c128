package ridge

import (
	"errors"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

const mixedOrder = 601

// directFor returns the solver of a fit in float32 with those ridges.
func directFor(t *testing.T, spec string, x num.View[float32], y *mat.Dense, ridges ...float64) *direct {
	t.Helper()
	p, err := newProblem(t.Context(), x.Rows, &Settings{Method: Cholesky, Ridges: ridges})
	if err != nil || p.setTargets(Targets{Values: y}) != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.close)
	s, err := openSolver(t.Context(), p, kernel.MustParse(spec), x, y.RawMatrix().Cols, 1)
	if err != nil {
		t.Fatal(err)
	}
	return s.(*direct)
}

func narrowPoints(d int) num.View[float32] {
	return num.Convert[float32](dense.ViewOf(testkit.Gaussian(mixedOrder, d, 1)))
}

func TestFloat32FactorGivesWhatFloat64Does(t *testing.T) {
	x, y := narrowPoints(3), testkit.Gaussian(mixedOrder, 2, 2)
	for _, variance := range []string{"1", "1e-20"} {
		spec := "rbf:gamma=0.3,variance=" + variance
		ridge := 0.02 * kernel.MustParse(spec).Eval([]float64{0}, []float64{0})
		d := directFor(t, spec, x, y, ridge)
		got, err := d.solve(t.Context(), ridge, nil)
		if err != nil || d.narrow == nil {
			t.Fatalf("%s: no float32 factor: %v", spec, err)
		}
		k := dense.New(mixedOrder, mixedOrder)
		if err := gram.Fill(t.Context(), gram.ViewOf(k), d.k); err != nil {
			t.Fatal(err)
		}
		for i := range mixedOrder {
			k.Set(i, i, k.At(i, i)+ridge)
		}
		var plain mat.Cholesky
		var want mat.Dense
		if !plain.Factorize(dense.Upper(dense.ViewOf(k))) || plain.SolveTo(&want, y) != nil {
			t.Fatal("gonum has no factor")
		}
		want.Sub(&want, got.x)
		if mistake := mat.Norm(&want, 2) / mat.Norm(got.x, 2); !(mistake <= 1e-7) {
			t.Errorf("%s: α is off by %g", spec, mistake)
		}
		if mistake := math.Abs(got.logDet - plain.LogDet()); !(mistake <= got.logDetError && got.logDetError < 0.02) {
			t.Errorf("%s: log det is off by %g, with a bound of %g", spec, mistake, got.logDetError)
		}
	}
}

// A ridge of 2⁻²⁴ is lost beside a diagonal of 1 in float32, which makes every pivot too small.
func TestProbesCorrectTheDeterminant(t *testing.T) {
	const n, ridge, pivot = mixedOrder, 0x1p-24, 0x1p-9
	entries := num.NewView[float32](n, n)
	for i := range n {
		entries.Row(i)[i] = 1
		if i < n-1 {
			entries.Row(i)[i^1] = 1 - pivot/2
		}
	}
	d := directFor(t, "precomputed", entries, testkit.Gaussian(n, 1, 2), ridge)
	d.mixed = d.Ridges
	got, err := d.solve(t.Context(), ridge, nil)
	want := (n/2)*math.Log(num.Square(1+ridge)-num.Square(1-pivot/2)) + math.Log1p(ridge)
	if err != nil || d.narrow == nil || !(math.Abs(got.logDet-want) <= got.logDetError) || !(got.logDetError < n*ridge/pivot/4) {
		t.Errorf("log det is %v ± %g, want %v: %v", got.logDet, got.logDetError, want, err)
	}
}

func TestEachRidgeTakesTheFactorThatSuitsIt(t *testing.T) {
	x, y := narrowPoints(2), testkit.Gaussian(mixedOrder, 1, 2)
	d := directFor(t, "rbf", x, y, 1e-5, 1)
	if !slices.Equal(d.mixed, []float64{1}) {
		t.Errorf("float32 is to be tried for the ridges %v", d.mixed)
	}
	d.mixed = slices.Clone(d.Ridges) // as if the pilot had misled
	for _, c := range []struct {
		ridge  float64
		held   []bool
		narrow bool
	}{{1, d.held, true}, {1e-5, nil, false}, {1, nil, true}} {
		s, err := d.solve(t.Context(), c.ridge, c.held)
		if err != nil || (d.narrow != nil) != c.narrow || !(s.residual <= 1e-8) {
			t.Fatalf("ridge %g: float32 is %v, and the residual %g: %v", c.ridge, d.narrow != nil, s.residual, err)
		}
		want := zerosLike(y)
		if err := d.k.Apply(t.Context(), want, s.x); err != nil {
			t.Fatal(err)
		}
		testkit.MatrixNear(t, "K·α", s.fitted, want, 1e-6*mat.Norm(s.x, 2))
	}
}

func TestTinyRidgeKeepsFloat32OnlyWithoutTwins(t *testing.T) {
	x, y := narrowPoints(20), testkit.Gaussian(mixedOrder, 1, 2)
	if d := directFor(t, "laplace", x, y, 1e-9); len(d.mixed) != 1 {
		t.Error("a well-conditioned K is not given a float32 factor")
	}
	copy(x.Row(mixedOrder-1), x.Row(mixedOrder-2))
	if d := directFor(t, "laplace", x, y, 1e-9); len(d.mixed) != 0 {
		t.Error("a repeated point is missed")
	}
}

// K has the eigenvalue −1, along a direction that the targets do not reach.
func TestFloat32FactorHidesNoIndefiniteSystem(t *testing.T) {
	const n = mixedOrder
	a, y := num.NewView[float32](n, n), dense.New(n, 1)
	for i := range n {
		a.Row(i)[i] = 1
	}
	a.Row(n - 1)[n-1], a.Row(n - 1)[n-2], a.Row(n - 2)[n-1] = 1, 2, 2
	y.Set(0, 0, 1)
	result, err := Fit(t.Context(), kernel.MustParse("precomputed"), gram.View[float32](a), Targets{Values: y}, &Settings{Ridges: []float64{0.5}})
	if !errors.Is(err, ErrNotConverged) || result.Converged {
		t.Errorf("got the error %v", err)
	}

	// Only the probes can show that a factor is of another matrix, if the targets are zero.
	d := directFor(t, "precomputed", a, y, 2)
	f, err := soundFactor(t.Context(), d.narrow, n, 2, nil)
	if f == nil {
		t.Fatal(err)
	}
	r := newRefinement(d.narrow, f, y, 1)
	r.y.Zero()
	if err := r.start(t.Context()); err != nil {
		t.Fatal(err)
	}
	if solved, err := r.converge(t.Context(), 1e-6); solved || err != nil {
		t.Errorf("a singular system is solved: %v", err)
	}
}

func TestDryRunKnowsTheFactor(t *testing.T) {
	x, y := gram.View[float32](narrowPoints(2)), Targets{Values: testkit.Gaussian(mixedOrder, 1, 2)}
	var work [2]float64
	for i, ridge := range []float64{1, 1e-5} {
		_, err := Fit(dryrun.Begin(t.Context()), kernel.MustParse("rbf"), x, y, &Settings{Method: Cholesky, Ridges: []float64{ridge}})
		stop := dryrun.Stopped(err)
		if stop == nil {
			t.Fatal(err)
		}
		work[i] = stop.MultiplyAdds
	}
	if !(work[0] < 0.75*work[1]) {
		t.Errorf("a float32 factor is to take %g multiply-adds, and a float64 one %g", work[0], work[1])
	}
}

func TestFloat32FactorIsRefusedWhereItIsUnsound(t *testing.T) {
	const n = mixedOrder
	// identityBut returns the solver for I, with its last two rows and columns replaced.
	identityBut := func(a, b, c float32, ridge float64) *direct {
		entries := num.NewView[float32](n, n)
		for i := range n {
			entries.Row(i)[i] = 1
		}
		copy(entries.Row(n - 2)[n-2:], []float32{a, b})
		copy(entries.Row(n - 1)[n-2:], []float32{b, c})
		return directFor(t, "precomputed", entries, testkit.Gaussian(n, 1, 2), ridge)
	}
	if len(identityBut(1, 0, 1e-3, 1e-20).mixed) != 1 || len(identityBut(1, 0, 1e-12, 1e-20).mixed) != 0 {
		t.Error("the range of the diagonal is misjudged")
	}
	for gap, want := range map[float32]bool{0x1p-10: true, 0x1p-22: false} {
		if f, err := soundFactor(t.Context(), identityBut(1, 1-gap, 1, 0).narrow, n, 0, nil); (f != nil) != want || err != nil {
			t.Errorf("a pivot of %g is sound: %v, %v", 2*gap, f != nil, err)
		}
	}
}

func TestFloat32FactorAnswersForItsShareOfTheLikelihood(t *testing.T) {
	x, y := narrowPoints(2), dense.New(mixedOrder, 1)
	for _, ridge := range []float64{0.1, 0.01, 1e-3, 5e-4, 3e-4, 2e-4, 1e-4} {
		d := directFor(t, "rbf", x, y, ridge)
		d.mixed = []float64{ridge}
		s, err := d.solve(t.Context(), ridge, nil)
		if err != nil {
			t.Fatal(err)
		}
		if _, allowed := d.likelihoodOf(s); !(s.logDetError/2 <= likelihoodShare*allowed) {
			t.Errorf("ridge %g: log det is kept with an error of %g, where %g is allowed in all", ridge, s.logDetError, allowed)
		}
		s.logDetError = 1e3
		if _, bound, sure, err := d.likelihood(t.Context(), s, ridge); sure || !(bound >= 500) || err != nil {
			t.Errorf("ridge %g: an error of 1000 in log det gives the bound %g: %v", ridge, bound, err)
		}
	}
}

func TestRefinementNeedsRoom(t *testing.T) {
	const columns = 30
	p := &problem{n: mixedOrder}
	for spare, want := range map[float64]bool{1: false, 28*mixedOrder*columns + 1: true} {
		if p.Memory = int64(directBytes(p.n, columns) + spare); p.repaysFloat32(columns) != want {
			t.Errorf("with %g bytes to spare, float32 is tried: %v", spare, !want)
		}
	}
}
