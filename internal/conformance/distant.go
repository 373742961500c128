package conformance

import (
	"fmt"
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
)

// distant has matrices K(Y,X) in which every entry is small, so that the error must be too.
func (s suite[T]) distant(t *testing.T) {
	n, d := pick(s.small, 18, 60), pick(s.small, 9, 20)
	wave := testkit.Wave(n, d)
	for _, spec := range pick(s.small, []string{"rbf"}, stationaryNames()) {
		t.Run(spec, func(t *testing.T) {
			type layout struct{ spread, distance float64 }
			for _, l := range pick(s.small, []layout{{300, 3}}, []layout{{300, 3}, {1e4, 5}}) {
				job := s.job(t, spec, build[T](n, d, func(i, j int) float64 { return wave.At(i, j) / 4 * pick(j == 0, l.spread, 1) }))
				y := build[T](6, d, func(i, j int) float64 { return float64(job.X.Row(i)[j]) + pick(j == 1, l.distance, 0) })
				checkCross(t, s.plan(t, job), y, expect(job.Kernel, plain, y, job.X), 1)
			}
		})
	}
	t.Run("tail", s.tail)
}

// tail has its largest entry near the end of what the promise covers, where e^(−q) multiplies the relative
// error of q by 34 in f32 and by 670 in f64. Each point has equal coordinates, so that rounding errors add up.
func (s suite[T]) tail(t *testing.T) {
	q := pick(num.IsFloat32[T](), 34.0, 670)
	clusters := func(i int) float64 { return 1000*float64(i%2) + 0.01*float64(i/2) }
	cases := []struct {
		name string
		n, d int
		x    func(i int) float64
		y    float64
	}{
		{"one point", 1, 4000, func(int) float64 { return 0.3 }, 1.13},
		{"clusters", 16, 3, clusters, -0.7},
		{"clusters", 16, 64, clusters, -0.7},
		{"clusters", 16, 1000, clusters, -0.7},
		{"bytes", 1, 150_528, func(int) float64 { return 51 }, 194},
		{"scaled bytes", 2, 3000, func(i int) float64 { return float64(51-i) / 255 }, 194.0 / 255},
	}
	for _, c := range pick(s.small, cases[:2], cases) {
		x := build[T](c.n, c.d, func(i, _ int) float64 { return c.x(i) })
		for trial := range pick(s.small || c.d > 10_000, 1, 4) {
			y := build[T](1, c.d, func(int, int) float64 { return c.y * (1 + float64(trial)/194) })
			squared := float64(c.d) * num.Square(float64(y.Data[0]-x.Data[0]))
			specs := []string{fmt.Sprint("rbf:gamma=", q/squared)}
			if !s.small && trial == 0 && c.d <= 1000 {
				specs = append(specs, fmt.Sprint("laplace:gamma=", q/math.Sqrt(squared)), fmt.Sprint("matern:lengthscale=", math.Sqrt(3*squared)/(0.9*q)),
					"rbf:"+lengthscales(c.d, func(j int) float64 { return math.Sqrt(squared/2/q) * pick(j == 0, 1.001, 1) }))
			}
			for _, spec := range specs {
				t.Run(fmt.Sprint(c.name, "/", c.d, "/", short(spec)), func(t *testing.T) {
					job := s.job(t, spec, x)
					checkCross(t, s.plan(t, job), y, expect(job.Kernel, pick(num.IsFloat32[T](), plain, exact), y, x), 1)
				})
			}
		}
	}
}
