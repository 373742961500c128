package gp

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/kernel"
)

// This file fills the upper triangles of K and of its derivatives.

// faint is added to every entry, beside a diagonal of 1. It changes no digit, and keeps the factor
// and the inverse from decaying into subnormal numbers, on which many CPUs are a hundred times as slow.
const faint = 0x1p-120

// A triangle is a symmetric matrix, of which the upper triangle is kept, with room for whole tiles.
type triangle struct{ num.View[float64] }

func wholeTiles(n int) int { return num.CeilDiv(n, tileCols) * tileCols }

// strideFor is an odd number of cache lines, so that a column does not fall into one set of the cache.
func strideFor(n int) int { return wholeTiles(n) + 8 }

func newTriangle(n int) *triangle {
	return &triangle{num.View[float64]{Rows: n, Cols: n, Stride: strideFor(n), Data: memory.Make[float64](wholeTiles(n) * strideFor(n))}}
}

func (t *triangle) strided() dense.Strided[float64] {
	return dense.ByRows(t.Rows, t.Cols, t.Data, t.Stride)
}

// upper returns row i from the diagonal on.
func (t *triangle) upper(i int) []float64 { return t.Row(i)[i:] }

// store sets the tile at (top, left) to scale·tile + faint, and spoils tile.
func (t *triangle) store(p *passes, top, left int, tile []float64, scale float64) {
	p.affine(tile, tile, scale, faint)
	for i := range tileRows {
		copy(t.Data[(top+i)*t.Stride+left:], tile[i*tileCols:][:tileCols])
	}
}

// A shape has the values of the parameters of a kernel, other than its variance.
type shape struct {
	parameters   map[string]float64 // by their keys; the gamma and lengthscale of a kernel of distance are not read
	lengthscales []float64          // one for each coordinate, if the kernel is of distance
}

// covariance makes K/m, where K is that of the kernel of variance 1, and m is the mean size of its diagonal.
// Derivatives are those of K by the logarithm of a parameter, and are divided by m too.
type covariance struct {
	cpu      dense.CPU
	family   family
	radial   bool
	points   num.View[float64] // centred, for a kernel of distance
	constant *triangle         // K, if its shape is not learned

	// Each of these is nil unless such a parameter is learned.
	byScale *triangle // the derivative by the one length scale, or by gamma
	slopes  *triangle // for a length scale to each coordinate: see coordinates.go
	byAlpha *triangle

	// These belong to the latest shape.
	size, sizeByScale float64           // m, and the derivative of its logarithm
	scaled            num.View[float64] // the points u, whose distances or products are the family's argument
	packed            []float64         // the same, transposed by blocks of tileCols
	norms             []float64         // ‖u‖²
	close             [][]closePair     // for each block of rows

	workers []*passes
}

func newCovariance(ctx context.Context, p *plan, d *data) (*covariance, error) {
	n, dims := d.points.Rows, d.points.Cols
	c := &covariance{cpu: p.cpu, family: p.family, radial: p.def.DependsOn == form.OnDistance, points: d.points}
	if !p.learnsScale && !p.learnsAlpha {
		return c, c.fillOnce(ctx, p.unit, p.Settings)
	}
	if c.radial {
		c.points = d.centred()
	}
	switch {
	case p.learnsScale && p.ARD:
		c.slopes, c.close = newTriangle(n), make([][]closePair, wholeTiles(n)/tileCols)
	case p.learnsScale:
		c.byScale = newTriangle(n)
	}
	if p.learnsAlpha {
		c.byAlpha = newTriangle(n)
	}
	c.scaled, c.packed = num.NewView[float64](n, dims), memory.Make[float64](wholeTiles(n)*dims)
	c.norms = make([]float64, wholeTiles(n))
	for range min(c.cpu.Threads, wholeTiles(n)/tileCols) {
		c.workers = append(c.workers, newPasses(c.cpu.Set()))
	}
	return c, nil
}

// fillOnce makes the K of a kernel whose shape does not change.
func (c *covariance) fillOnce(ctx context.Context, k kernel.Kernel, s Settings) error {
	m, err := gram.New(ctx, k, gram.View[float64](c.points), &gram.Settings{Device: s.Device, Threads: s.Threads})
	if err != nil {
		return err
	}
	defer m.Close()
	c.constant = newTriangle(c.points.Rows)
	if err := m.Fill(ctx, gram.View[float64](c.constant.View)); err != nil {
		return err
	}
	for i := range c.points.Rows {
		c.size += math.Abs(c.constant.upper(i)[0]) / float64(c.points.Rows)
	}
	return nil
}

// fill sets dst to K/m for the given shape, and makes the derivatives too if asked.
func (c *covariance) fill(ctx context.Context, dst *triangle, s shape, derivatives bool) error {
	n := c.points.Rows
	if c.constant != nil {
		parallel.Bands(c.cpu.Threads, n, n, func(_, lo, hi int) {
			for i := lo; i < hi; i++ {
				row, scale := dst.upper(i), 1/c.size
				for j, k := range c.constant.upper(i) {
					row[j] = scale*k + faint
				}
			}
		})
		return ctx.Err()
	}
	c.scalePoints(s)
	c.measureDiagonal(s)
	dims, sum := c.points.Cols, simd.Products
	if c.radial {
		sum = simd.Differences
	}
	return parallel.For(ctx, len(c.workers), wholeTiles(n)/tileCols, func(worker, block int) error {
		p, first := c.workers[worker], block*tileCols
		if c.close != nil {
			c.close[block] = c.close[block][:0]
		}
		for left := first; left < n; left += tileCols {
			for top := first; top < min(n, first+tileCols); top += tileRows {
				p.set.Pair(&simd.Pairs[float64]{
					Sum: sum, Rows: tileRows, Blocks: 1, Depth: dims, Alpha: 1, To: p.arg,
					A: c.packed[first*dims+top-first:], AStride: tileCols, B: c.packed[left*dims:], BStride: tileCols,
				})
				c.family.evaluate(p, s.parameters)
				dst.store(p, top, left, p.k, 1/c.size)
				if derivatives {
					c.storeDerivatives(p, top, left)
				}
			}
		}
		return nil
	})
}

func (c *covariance) storeDerivatives(p *passes, top, left int) {
	if c.byScale != nil {
		p.binary(simd.Mul, p.slope, p.slope, p.arg)
		c.byScale.store(p, top, left, p.slope, 1/c.size)
	}
	if c.slopes != nil {
		c.takeClosePairs(p, top, left)
		c.slopes.store(p, top, left, p.slope, 1)
	}
	if c.byAlpha != nil {
		c.byAlpha.store(p, top, left, p.byAlpha, 1)
	}
}

// scalePoints sets u = x/ℓ for a kernel of distance, and u = √γ·x otherwise.
func (c *covariance) scalePoints(s shape) {
	dims, root := c.points.Cols, math.Sqrt(s.parameters["gamma"])
	parallel.Bands(c.cpu.Threads, c.points.Rows, dims, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			u, packed := c.scaled.Row(i), c.packed[i/tileCols*tileCols*dims+i%tileCols:]
			c.norms[i] = 0
			for j, x := range c.points.Row(i) {
				if c.radial {
					u[j] = x / s.lengthscales[j]
				} else {
					u[j] = x * root
				}
				packed[j*tileCols] = u[j]
				c.norms[i] += u[j] * u[j]
			}
		}
	})
}

// measureDiagonal sets m and its derivative.
func (c *covariance) measureDiagonal(s shape) {
	c.size, c.sizeByScale = 1, 0
	if c.radial {
		return
	}
	p, n := c.workers[0], c.points.Rows
	var sum, derivative float64
	for lo := 0; lo < n; lo += tileSize {
		count := copy(p.arg, c.norms[lo:n])
		c.family.evaluate(p, s.parameters)
		for i, k := range p.k[:count] {
			sum, derivative = sum+math.Abs(k), derivative+math.Copysign(1, k)*p.arg[i]*p.slope[i]
		}
	}
	c.size, c.sizeByScale = sum/float64(n), derivative/sum
}

// derivatives returns how many parameters of the shape have one. The scales come first, and then alpha.
func (c *covariance) derivatives() int {
	if c.slopes != nil {
		return c.points.Cols + len(c.whole())
	}
	return len(c.whole())
}

// whole returns the derivatives that are held as matrices, which are the last ones.
func (c *covariance) whole() (all []*triangle) {
	for _, t := range []*triangle{c.byScale, c.byAlpha} {
		if t != nil {
			all = append(all, t)
		}
	}
	return all
}

// times sets dst = t·v.
func (t *triangle) times(ctx context.Context, cpu dense.CPU, dst, v *mat.Dense) error {
	to, from := dst.RawMatrix(), v.RawMatrix()
	return cpu.MultiplySymmetric(ctx, dense.ByRows(to.Rows, to.Cols, to.Data, to.Stride), 1, t.strided(), dense.ByRows(from.Rows, from.Cols, from.Data, from.Stride), 0)
}
