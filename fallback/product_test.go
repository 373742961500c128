package fallback

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
)

// expectProduct compares Apply and ApplyAt with plain sums over the entries of K.
func expectProduct[T num.Float](t *testing.T, p *plan[T], v num.View[float64]) {
	t.Helper()
	k, got, gotAt := filled(t, p), num.NewView[float64](v.Rows, v.Cols), num.NewView[float64](v.Rows, v.Cols)
	if err := p.Apply(t.Context(), got, v); err != nil {
		t.Fatal(err)
	}
	if err := p.ApplyAt(t.Context(), gotAt, p.columns.raw, v); err != nil {
		t.Fatal(err)
	}
	for at := range got.Data {
		want, size := 0.0, 0.0
		for j, entry := range k.Row(at / v.Cols) {
			term := float64(entry) * v.Row(j)[at%v.Cols]
			want, size = want+term, size+math.Abs(term)
		}
		if allowed := p.precision.Tolerance * size; !(math.Abs(got.Data[at]-want) <= allowed && math.Abs(gotAt.Data[at]-want) <= allowed) {
			t.Fatalf("%s, %d columns: entry %d is %g and %g, want %g", p.precision.Name, v.Cols, at, got.Data[at], gotAt.Data[at], want)
		}
	}
}

func TestEveryLayoutOfColumns(t *testing.T) {
	const n = 101
	for _, columns := range []int{1, 2, 3, 4, 5, 6, 8, 9, 12, 13, 16, 23, 26, 32, 41, 64, 75} {
		v := sphereJob[float64](t, "rbf", n, columns).X
		expectProduct(t, planOf(t, sphereJob[float64](t, "rbf", n, 3)), v)
		expectProduct(t, planOf(t, sphereJob[float32](t, "rbf", n, 3)), v)
	}
}

// Terms are flushed to zero only beside a scaling of V, which must not overflow either.
func TestProductsAtTheEndsOfTheRange(t *testing.T) {
	productsAtTheEnds[float64](t)
	productsAtTheEnds[float32](t)
}

func productsAtTheEnds[T num.Float](t *testing.T) {
	const n = 60
	precision := num.PrecisionOf[T]()
	for _, entry := range []float64{2 * precision.LeastNormal(), precision.Max / 4} {
		job := sphereJob[T](t, "linear", n, 1)
		for i := range job.X.Data {
			job.X.Data[i] = T(math.Sqrt(entry))
		}
		for _, columns := range []int{1, 8, 16} {
			expectProduct(t, planOf(t, job), num.View[float64]{Rows: n, Cols: columns, Data: slices.Repeat([]float64{0.01}, n*columns), Stride: columns})
		}
	}
}

// Subnormal entries would be slow to make, and slow again in every product.
func TestShortLengthScalesGiveNoSubnormalEntries(t *testing.T) {
	noSubnormalEntries[float64](t, 8)
	noSubnormalEntries[float32](t, 1)
}

func noSubnormalEntries[T num.Float](t *testing.T, shorter float64) {
	for _, spec := range []string{
		fmt.Sprint("rbf:gamma=", 30*shorter), fmt.Sprint("rbf:variance=1e-3,gamma=", 30*shorter), fmt.Sprint("laplace:gamma=", 60*shorter),
		fmt.Sprint("matern:nu=2.5,variance=0.01,lengthscale=", 0.03/shorter), fmt.Sprintf("rq:alpha=%g,lengthscale=0.01", 20*shorter),
		fmt.Sprintf("expr:0.01*exp(-%g*r^2)/(3+r)", 30*shorter), fmt.Sprint("abspoly:degree=", 50*shorter),
	} {
		p, zeros := planOf(t, sphereJob[T](t, spec, 60, 3)), 0
		if p.device != "avx2" && p.device != "avx512" {
			t.Skip("only x86 is slow on them")
		}
		for _, entry := range filled(t, p).Data {
			if entry == 0 {
				zeros++
			} else {
				testkit.Near(t, spec+": the shortfall of an entry", min(1, float64(entry)/p.precision.LeastNormal()), 1, 1e-6)
			}
		}
		if zeros == 0 {
			t.Errorf("%s does not underflow in %s, so it shows nothing", spec, p.precision.Name)
		}
	}
}
