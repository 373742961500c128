package dense

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// markov returns the matrix ρ^|i−j|, whose determinant is (1−ρ²)^(n−1).
func markov(n int, rho float64) *mat.Dense {
	powers := make([]float64, n)
	for i := range powers {
		powers[i] = math.Pow(rho, float64(i))
	}
	a := mat.NewDense(n, n, memory.Make[float64](n*n))
	for i := range n {
		for j := range n {
			a.Set(i, j, powers[max(i-j, j-i)])
		}
	}
	return a
}

func random(rows, cols int) *mat.Dense {
	source := rand.New(rand.NewPCG(1, 2))
	a := mat.NewDense(rows, cols, nil)
	a.Apply(func(int, int, float64) float64 { return source.NormFloat64() }, a)
	return a
}

// solve factors the leading block of m and requires a residual, against the
// copy a, no larger than rounding allows.
func solve(t *testing.T, m *Symmetric[float64], a *mat.Dense, n, columns int, shift float64) (*Cholesky[float64], *mat.Dense) {
	t.Helper()
	f, err := m.Factor(t.Context(), n, shift, nil)
	if err != nil {
		t.Fatal(err)
	}
	x := random(n, columns)
	if err := f.Solve(t.Context(), x); err != nil {
		t.Fatal(err)
	}
	var r mat.Dense
	r.Mul(Block(a, 0, n, 0, n), x)
	r.Apply(func(i, j int, v float64) float64 { return v + shift*x.At(i, j) }, &r)
	r.Sub(&r, random(n, columns))
	if got, bound := mat.Norm(&r, 2), 1e-15*(mat.Norm(a, 1)+shift)*mat.Norm(x, 2); !(got <= bound) {
		t.Errorf("n=%d, shift %g: residual %g exceeds %g", n, shift, got, bound)
	}
	return f, x
}

func TestSizesAroundBlockEdges(t *testing.T) {
	sizes := []int{1, 2, group, group + 1, 48, 49, 97, 193, panel + 1}
	if !testing.Short() {
		sizes = append(sizes, panel, 2*panel, 3*panel+50)
	}
	for _, n := range sizes {
		const rho = 0.99
		f, _ := solve(t, Hold(On("", 3), ViewOf(markov(n, rho))), markov(n, rho), n, 3, 0)
		if got, want := f.LogDet(), float64(n-1)*math.Log(1-rho*rho); !(math.Abs(got-want) <= 1e-9) {
			t.Errorf("n=%d: log det %v, want %v", n, got, want)
		}
	}
}

func TestIllConditionedSolveIsBackwardStable(t *testing.T) {
	const n = 300
	a := mat.NewDense(n, n, nil)
	a.Apply(func(i, j int, _ float64) float64 { return math.Exp(-math.Pow(float64(i-j)/n, 2)) }, a)
	solve(t, Hold(On("", 2), ViewOf(mat.DenseCopyOf(a))), a, n, 400, 1e-12)
}

func TestMatrixSurvivesItsFactors(t *testing.T) {
	const n = 410
	a := markov(n, 0.9)
	m := Hold(On("", 2), ViewOf(mat.DenseCopyOf(a)))
	solve(t, m, a, 300, 1, 0.5)
	solve(t, m, a, 301, 2, 2)
	solve(t, m, a, n, 2, 0.1)
	v, got := random(n, 5), random(n, 5)
	if err := m.Apply(t.Context(), got, v); err != nil {
		t.Fatal(err)
	}
	var want mat.Dense
	want.Mul(a, v)
	if !mat.EqualApprox(got, &want, 1e-12) {
		t.Error("A·v changed")
	}
}

func TestFloat32FactorAtAnyScale(t *testing.T) {
	const rho = 0.5
	for n, scale := range map[int]float64{1: 1, 17: 1e-25, edge + 1: 1e25, panel + edge + 21: 1} {
		a, room := markov(n, rho), make([]float64, n*n)
		a.Scale(scale, a)
		num.ConvertRow(SquareIn[float32](room, n).Data, a.RawMatrix().Data)
		a = Of(SquareIn[float32](room, n))
		m := Hold(On("", 3), SquareIn[float32](room, n))
		for range 2 { // the second time, after it has been widened and narrowed again
			f, err := m.Factor(t.Context(), n, 0, nil)
			if err != nil {
				t.Fatal(err)
			}
			if got, want := f.LogDet(), float64(n-1)*math.Log(1-rho*rho)+float64(n)*math.Log(scale); !(math.Abs(got-want) <= 1e-4) {
				t.Errorf("n=%d: log det %v, want %v", n, got, want)
			}
			v, b := random(n, 3), New(n, 3)
			v.Apply(func(_, j int, x float64) float64 { return x * math.Pow(1e200, float64(j-1)) }, v)
			if err := errors.Join(m.Apply(t.Context(), b, v), f.Solve(t.Context(), b)); err != nil {
				t.Fatal(err)
			}
			b.Apply(func(_, j int, x float64) float64 { return x / math.Pow(1e200, float64(j-1)) }, b)
			if !mat.EqualApprox(b, random(n, 3), 1e-5) {
				t.Errorf("n=%d: A⁻¹·A·v is not v", n)
			}
			wide := Convert[float64](m, room)
			solve(t, wide, a, n, 2, scale)
			m = Convert[float32](wide, room)
		}
	}
}

func TestThreadsDoNotChangeBits(t *testing.T) {
	const n = panel + 400
	a := markov(n, 0.99)
	_, one := solve(t, Hold(On("", 1), ViewOf(mat.DenseCopyOf(a))), a, n, 2, 0.1)
	_, many := solve(t, Hold(On("", 5), ViewOf(mat.DenseCopyOf(a))), a, n, 2, 0.1)
	if !mat.Equal(one, many) {
		t.Error("the solutions differ")
	}
}

func TestNegativePivotLeavesTheLeadingFactor(t *testing.T) {
	for _, row := range []int{0, 5, 100, panel, panel + 7} {
		const n, rho = panel + 20, 0.9
		a := markov(n, rho)
		a.Set(row, row, -1)
		f, err := Hold(On("", 2), ViewOf(a)).Factor(t.Context(), n, 0, nil)
		var pivot *PivotError
		if !errors.As(err, &pivot) || pivot.Row != row || f.Order() != row {
			t.Fatalf("row %d: %v", row, err)
		}
		// The vector of the quotient is e_row − ρ·e_(row−1), with the pivot −1 − ρ².
		if !(math.Abs(pivot.Quotient+1) <= 1e-12) {
			t.Errorf("row %d: quotient %v, want -1", row, pivot.Quotient)
		}
	}
}

func TestAddSquareTouchesOnlyTheUpperTriangle(t *testing.T) {
	for _, shape := range [][2]int{{1, 1}, {panel + 5, edge + 1}, {7, panel + 2*edge - 1}} {
		u, n := random(shape[0], shape[1]), shape[1]
		got, want := random(n, n), random(n, n)
		if err := On("", 3).AddSquare(t.Context(), got, u); err != nil {
			t.Fatal(err)
		}
		for i := range n {
			for j := i; j < n; j++ {
				want.Set(i, j, want.At(i, j)+mat.Dot(u.ColView(i), u.ColView(j)))
			}
		}
		if !mat.EqualApprox(got, want, 1e-12) {
			t.Errorf("%v: the sums differ", shape)
		}
	}
}

func TestCancellation(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := Hold(On("", 2), ViewOf(markov(panel+1, 0.9))).Factor(ctx, panel+1, 0, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func BenchmarkFactor(b *testing.B) {
	b.Run("f64", benchmarkFactor[float64])
	b.Run("f32", benchmarkFactor[float32])
}

func benchmarkFactor[T num.Float](b *testing.B) {
	for _, n := range []int{2000, 6000, 10000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			a := num.View[T]{Rows: n, Cols: n, Stride: n, Data: memory.Make[T](n * n)}
			num.ConvertRow(a.Data, markov(n, 0.999).RawMatrix().Data)
			m := Hold(On("", parallel.Threads(0)), a)
			for b.Loop() {
				if _, err := m.Factor(b.Context(), n, 0.1, nil); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(math.Pow(float64(n), 3)/3e9*float64(b.N)/b.Elapsed().Seconds(), "GFLOP/s")
		})
	}
}
