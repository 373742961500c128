package gram_test

import (
	"errors"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
)

func TestStandardize(t *testing.T) {
	root := math.Sqrt(1.5)
	for name, c := range map[string]struct {
		column, want  []float64
		center, scale float64
	}{
		"far from the origin": {[]float64{1e15 - 1, 1e15, 1e15 + 1}, []float64{-root, 0, root}, 1e15, 1 / root},
		"tiny":                {[]float64{1e-200, 2e-200, 3e-200}, []float64{-root, 0, root}, 2e-200, 1e-200 / root},
		"huge":                {[]float64{-1e300, 0, 1e300}, []float64{-root, 0, root}, 0, 1e300 / root},
		"constant":            {[]float64{0.1, 0.1, 0.1}, []float64{0, 0, 0}, 0.1, 1},
		"constant, rounded":   {[]float64{0.3, math.Nextafter(0.3, 1), 0.3}, []float64{0, 0, 0}, 0.3, 1},
		"large and rounded":   {[]float64{1e30, math.Nextafter(1e30, 0), 1e30}, []float64{0, 0, 0}, 1e30, 1e30},
	} {
		x := testkit.Build(3, 2, func(i, _ int) float64 { return c.column[i] })
		center, scale, err := gram.Standardize(gram.View[float64]{Rows: 3, Cols: 1, Stride: 2, Data: x.RawMatrix().Data})
		if err != nil {
			t.Fatal(err)
		}
		testkit.AllNear(t, name, mat.Col(nil, 0, x), c.want, 1e-15)
		testkit.AllNear(t, name+": what lies between the rows", mat.Col(nil, 1, x), c.column, 0)
		testkit.Near(t, name+": the centre", center[0], c.center, 1e-15*c.center)
		testkit.Near(t, name+": the scale", scale[0], c.scale, 1e-15*c.scale)
	}
	for _, bad := range []float64{math.NaN(), -math.MaxFloat64} {
		if _, _, err := gram.Standardize(gram.ViewOf(testkit.Column(math.MaxFloat64, bad))); !errors.Is(err, gram.ErrInput) {
			t.Errorf("%v gave the error %v", bad, err)
		}
	}
}
