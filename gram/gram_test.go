package gram_test

import (
	"context"
	"errors"
	"math"
	"runtime/debug"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func open[T float32 | float64](t *testing.T, k kernel.Kernel, x gram.View[T], s *gram.Settings) *gram.Matrix[T] {
	t.Helper()
	m, err := gram.New(t.Context(), k, x, s)
	must(t, err)
	t.Cleanup(func() { must(t, m.Close()) })
	return m
}

func TestCallersFunctions(t *testing.T) {
	x := testkit.Wave(70, 5)
	for _, c := range []struct {
		k    kernel.Kernel
		want func(x, y []float64) float64
	}{
		{kernel.Dot("cosh", math.Cosh), func(x, y []float64) float64 { return math.Cosh(floats.Dot(x, y)) }},
		{kernel.Func("l1", func(x, y []float64) float64 { return floats.Distance(x, y, 1) }),
			func(x, y []float64) float64 { return floats.Distance(x, y, 1) }},
	} {
		got, err := gram.Symmetric(t.Context(), c.k, x, nil)
		must(t, err)
		want := testkit.Build(70, 70, func(i, j int) float64 { return c.want(x.RawRowView(i), x.RawRowView(j)) })
		testkit.MatrixNear(t, c.k.String(), got, want, 1e-12)
	}
	_, err := gram.Symmetric(t.Context(), kernel.Dot("log", math.Log), testkit.Column(1, 2, -1), nil)
	if entry := (*gram.EntryError)(nil); !errors.As(err, &entry) || entry.Row != 0 || entry.Col != 2 {
		t.Errorf("the logarithm of −1 gave %v, want an error for rows 0 and 2", err)
	}
}

func TestFillIsSymmetricThoughAFuncIsNot(t *testing.T) {
	lopsided := kernel.Func("lopsided", func(x, y []float64) float64 { return x[0]*y[0] + 1e-15*x[0] })
	k := mat.NewDense(5, 5, nil)
	must(t, open(t, lopsided, gram.ViewOf(testkit.Wave(5, 1)), nil).Fill(t.Context(), gram.ViewOf(k)))
	testkit.MatrixNear(t, "the transpose", k.T(), k, 0)
}

func TestNewCopiesThePoints(t *testing.T) {
	x := testkit.Column(1, 2)
	m := open(t, kernel.Linear(), gram.ViewOf(x), nil)
	x.Zero()
	diagonal := make([]float64, 2)
	must(t, m.Diag(t.Context(), diagonal))
	testkit.AllNear(t, "the diagonal", diagonal, []float64{1, 4}, 0)
}

func TestApplyAtAnyScaleAndInPlace(t *testing.T) {
	m := open(t, kernel.Linear(), gram.View[float32]{Rows: 2, Cols: 1, Data: []float32{1, 2}}, nil)
	v := testkit.Points([]float64{1e200, 1e-200, 0}, []float64{2e200, 1e-200, 0})
	must(t, m.Apply(t.Context(), v, v))
	testkit.Near(t, "a huge column", v.At(1, 0)/1e200, 10, 1e-5)
	testkit.Near(t, "a tiny column", v.At(1, 1)/1e-200, 6, 1e-5)
	testkit.Near(t, "a zero column", v.At(1, 2), 0, 0)
}

// Entries near the top of the range have sums that only float64 can hold.
func TestApplyWithHugeEntriesInFloat32(t *testing.T) {
	x := gram.View[float32]{Rows: 100, Cols: 1, Data: make([]float32, 100)}
	for i := range x.Data {
		x.Data[i] = 9.375
	}
	var product mat.Dense
	err := open(t, kernel.Exp(1), x, nil).Apply(t.Context(), &product, testkit.Build(100, 1, func(int, int) float64 { return 1 }))
	if !errors.Is(err, gram.ErrInput) || !strings.Contains(err.Error(), "use f64") {
		t.Errorf("got %v, want an overflow that suggests f64", err)
	}
}

func TestBadInputNamesItsCause(t *testing.T) {
	ctx, k := t.Context(), kernel.RBF(1)
	view := func(rows, cols int, data ...float64) gram.View[float64] {
		return gram.View[float64]{Rows: rows, Cols: cols, Data: data}
	}
	fromNew := func(k kernel.Kernel, x gram.View[float64], s *gram.Settings) error {
		_, err := gram.New(ctx, k, x, s)
		return err
	}
	m, closed, shared := open(t, k, view(2, 1, 1, 2), nil), open(t, k, view(1, 1, 1), nil), make([]float64, 4)
	must(t, closed.Close())
	for want, err := range map[string]error{
		"no kernel":                   fromNew(kernel.Kernel{}, view(1, 1, 1), nil),
		"gamma must be positive":      fromNew(kernel.RBF(-1), view(1, 1, 1), nil),
		"X is empty":                  fromNew(k, view(0, 3), nil),
		"too few for 2 rows":          fromNew(k, view(2, 2, 1, 2, 3), nil),
		"row 2, column 1 of X is NaN": fromNew(k, view(2, 1, 1, math.NaN()), nil),
		"cannot be negative":          fromNew(k, view(1, 1, 1), &gram.Settings{Threads: -1}),
		"must be 2×2":                 m.Fill(ctx, view(1, 2, 0, 0)),
		"index 2 is outside":          m.Rows(ctx, view(1, 2, 0, 0), []int{2}),
		"must have 2":                 m.Diag(ctx, nil),
		"Y has 2 columns":             m.Cross(ctx, view(1, 2, 0, 0), view(1, 2, 0, 0)),
		"shares memory":               m.Cross(ctx, view(2, 2, shared...), view(2, 1, shared[1:]...)),
		"V has 3 rows":                m.Apply(ctx, new(mat.Dense), testkit.Column(1, 2, 3)),
		"of V is +Inf":                m.Apply(ctx, new(mat.Dense), testkit.Column(1, math.Inf(1))),
		"product overflows":           m.Apply(ctx, new(mat.Dense), testkit.Column(1.7e308, 1.7e308)),
		"closed":                      closed.Diag(ctx, []float64{0}),
		"row 2 is zero":               gram.Normalize(view(2, 1, 1, 0)),
	} {
		if !errors.Is(err, gram.ErrInput) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want bad input that says %q", err, want)
		}
	}
}

func TestProgressEndsAtItsTotalAndCanCancel(t *testing.T) {
	const n = 1000
	var last gram.Progress
	ctx, cancel := context.WithCancel(t.Context())
	stop := func() {}
	m := open(t, kernel.Exp(1), gram.ViewOf(testkit.Wave(n, 3)), &gram.Settings{Progress: func(p gram.Progress) {
		last = p
		stop()
	}})
	must(t, m.Apply(ctx, new(mat.Dense), testkit.Wave(n, 200)))
	if last.Total == 0 || last.Done != last.Total {
		t.Errorf("the last progress was %+v", last)
	}
	stop = cancel
	if err := m.Apply(ctx, new(mat.Dense), testkit.Wave(n, 1)); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v after %+v, want a cancellation", err, last)
	}
}

func TestWarning(t *testing.T) {
	for gamma, want := range map[float64]string{1e9: "identity", 1e-13: "constant", 1: ""} {
		got, err := open(t, kernel.RBF(gamma), gram.ViewOf(testkit.Wave(300, 4)), nil).Warning(t.Context())
		must(t, err)
		if !strings.Contains(got, want) || (got == "") != (want == "") {
			t.Errorf("gamma=%g warns %q, want %q", gamma, got, want)
		}
	}
}

func TestScaleGamma(t *testing.T) {
	x := testkit.Points([]float64{1e9 + 1, 1e9 + 3}, []float64{1e9 + 5, 1e9 + 7})
	testkit.Near(t, "gamma for a variance of 5", gram.ScaleGamma(gram.ViewOf(x)), 0.1, 1e-15)
	testkit.Near(t, "gamma for equal entries", gram.ScaleGamma(gram.ViewOf(testkit.Column(0.1, 0.1, 0.1))), 1, 0)
}

// BenchmarkSymmetric sets kgpu beside gonum's product followed by math.Exp.
func BenchmarkSymmetric(b *testing.B) {
	x := testkit.Gaussian(8192, 32, 1)
	must(b, gram.Normalize(gram.ViewOf(x)))
	last := math.Exp(floats.Dot(x.RawRowView(8191), x.RawRowView(1)))
	// Every run gets fresh pages, but none that the machine has never used: a
	// virtual machine's host can take seconds to supply those.
	run := func(name string, form func() mat.Matrix) {
		b.Run(name, func(b *testing.B) {
			form()
			for b.Loop() {
				b.StopTimer()
				debug.FreeOSMemory()
				b.StartTimer()
				testkit.Near(b, "an entry", form().At(8191, 1), last, 1e-12)
			}
		})
	}
	run("kgpu", func() mat.Matrix {
		k, err := gram.Symmetric(b.Context(), kernel.Exp(1), x, nil)
		must(b, err)
		return k
	})
	run("gonum", func() mat.Matrix {
		var k mat.Dense
		k.Mul(x, x.T())
		entries := k.RawMatrix().Data
		for i, t := range entries {
			entries[i] = math.Exp(t)
		}
		return &k
	})
}
