package fallback

import (
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
)

// On one thread, areas have their full width even in a small matrix.
func TestWideAreasOfPointsWithSeveralSlabs(t *testing.T) {
	t.Run("f64", testWideAreas[float64])
	t.Run("f32", testWideAreas[float32])
}

func testWideAreas[T num.Float](t *testing.T) {
	const n, rows, step = 10*edge + 1, 2*edge + 1, 7
	precision := num.PrecisionOf[T]()
	for _, spec := range []string{"rbf", "ntk", "expr:t+r"} {
		job := sphereJob[T](t, spec, n, 2*slabBytes/precision.Bytes+5)
		job.Threads = 1
		p, y, v := planOf(t, job), job.X.Slice(0, rows), sphereJob[float64](t, spec, n, 2).X
		k, cross := num.NewView[T](n, n), num.NewView[T](rows, n)
		product, productAt := num.NewView[float64](n, 2), num.NewView[float64](rows, 2)
		for _, err := range []error{
			p.Fill(t.Context(), k), p.Cross(t.Context(), cross, y), p.Apply(t.Context(), product, v), p.ApplyAt(t.Context(), productAt, y, v),
		} {
			if err != nil {
				t.Fatal(err)
			}
		}
		tolerance := 8 * precision.Budget()
		for i := 0; i < n; i += step {
			var sum float64
			for j := range n {
				want, err := form.Entry(job.Kernel, job.X.Row(i), job.X.Row(j))
				if err != nil {
					t.Fatal(err)
				}
				testkit.Near(t, spec+" K", float64(k.Row(i)[j]), float64(want), tolerance)
				if i < rows {
					testkit.Near(t, spec+" K(Y,X)", float64(cross.Row(i)[j]), float64(want), tolerance)
				}
				sum += float64(want) * v.Row(j)[1]
			}
			testkit.Near(t, spec+" K·V", product.Row(i)[1], sum, math.Sqrt(n)*tolerance)
			if i < rows {
				testkit.Near(t, spec+" K(Y,X)·V", productAt.Row(i)[1], sum, math.Sqrt(n)*tolerance)
			}
		}
	}
}

// The rounding of entries counts in a fit's residual, so it matters far below τ too. Most dot
// products on the sphere are small, and so are their errors, unless the sums start from the norms.
func TestDistancesAreRoundedLittle(t *testing.T) {
	const n = 100
	job := sphereJob[float32](t, "expr:r^2", n, 60)
	k, squares := filled(t, planOf(t, job)), 0.0
	for at, entry := range k.Data {
		exact := 0.0
		for c, v := range job.X.Row(at / n) {
			exact += num.Square(float64(v) - float64(job.X.Row(at % n)[c]))
		}
		squares += num.Square(float64(entry) - exact)
	}
	testkit.Near(t, "the root mean square error, in roundoffs", math.Sqrt(squares)/n/num.Roundoff32, 0, 2.5)
}
