package gp

import (
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// With a length scale for each coordinate c, the derivative of K by log ℓ_c has the entries
//
//	Gᵢⱼ·(u_ic − u_jc)² = Gᵢⱼ·(u_ic² − 2·u_ic·u_jc + u_jc²),
//
// where G holds the family's slopes. So one product with G serves all coordinates at once.

// closeness is the q/(‖uᵢ‖² + ‖uⱼ‖²) below which that expansion would lose half of its digits.
const closeness = 1e-8

// A closePair is an entry of G that is kept apart, and multiplied by the differences themselves.
type closePair struct {
	i, j  int32
	slope float64
}

// takeClosePairs moves such entries from a tile of slopes to their list.
func (c *covariance) takeClosePairs(p *passes, top, left int) {
	ofRow, ofColumn := c.norms[top:][:tileRows], c.norms[left:][:tileCols]
	least := p.set.Least(simd.Tile[float64]{Rows: tileRows, Cols: tileCols, Data: p.arg}, p.spare)
	if least > closeness*(floats.Max(ofRow)+floats.Max(ofColumn)) {
		return
	}
	list := &c.close[top/tileCols]
	for at, q := range p.arg {
		if i, j := at/tileCols, at%tileCols; q <= closeness*(ofRow[i]+ofColumn[j]) {
			if q > 0 && top+i < left+j && left+j < c.points.Rows {
				*list = append(*list, closePair{int32(top + i), int32(left + j), p.slope[at]})
			}
			p.slope[at] = 0
		}
	}
}

// coordinateProducts sets column c of dst to the derivative by log ℓ_c, times v.
// in and out are working space, of 2d + 1 columns or more.
func (c *covariance) coordinateProducts(ctx context.Context, dst *mat.Dense, v []float64, in, out *mat.Dense) error {
	n, d := c.points.Rows, c.points.Cols
	in, out = leading(in, 2*d+1), leading(out, 2*d+1)
	for i := range n {
		row := in.RawRowView(i)
		for j, u := range c.scaled.Row(i) {
			row[j], row[d+j] = u*v[i], u*u*v[i]
		}
		row[2*d] = v[i]
	}
	if err := c.slopes.times(ctx, c.cpu, out, in); err != nil {
		return err
	}
	for i := range n {
		row, sums := dst.RawRowView(i), out.RawRowView(i)
		for j, u := range c.scaled.Row(i) {
			row[j] = u*u*sums[2*d] - 2*u*sums[j] + sums[d+j]
		}
	}
	for _, list := range c.close {
		for _, pair := range list {
			first, second, other := dst.RawRowView(int(pair.i)), dst.RawRowView(int(pair.j)), c.scaled.Row(int(pair.j))
			for j, u := range c.scaled.Row(int(pair.i)) {
				entry := pair.slope * num.Square(u-other[j])
				first[j] += entry * v[pair.j]
				second[j] += entry * v[pair.i]
			}
		}
	}
	return nil
}

// coordinateTraces sets dst[c] to the trace of W times the derivative by log ℓ_c. With H = W∘G, that is
//
//	2·Σᵢ u_ic²·(H·1)ᵢ − 2·u_cᵀ·H·u_c.
//
// H takes the place of G. in and out are as for coordinateProducts.
func (c *covariance) coordinateTraces(ctx context.Context, dst []float64, w *triangle, in, out *mat.Dense) error {
	n, d := c.points.Rows, c.points.Cols
	in, out = leading(in, d+1), leading(out, d+1)
	multiply := simd.NewPass[float64](simd.Mul, 0, 0)
	parallel.Bands(c.cpu.Threads, n, n, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			h, weights := c.slopes.upper(i), w.upper(i)
			ragged := len(h) % simd.Quantum
			if floats.Mul(h[:ragged], weights[:ragged]); ragged < len(h) {
				c.cpu.Set().Run(multiply, h[ragged:], h[ragged:], weights[ragged:])
			}
			row := in.RawRowView(i)
			row[copy(row, c.scaled.Row(i))] = 1
		}
	})
	if err := c.slopes.times(ctx, c.cpu, out, in); err != nil {
		return err
	}
	clear(dst[:d])
	for i := range n {
		sums := out.RawRowView(i)
		for j, u := range c.scaled.Row(i) {
			dst[j] += 2 * u * (u*sums[d] - sums[j])
		}
	}
	for _, list := range c.close {
		for _, pair := range list {
			h, other := 2*pair.slope*w.Row(int(pair.i))[pair.j], c.scaled.Row(int(pair.j))
			for j, u := range c.scaled.Row(int(pair.i)) {
				dst[j] += h * num.Square(u-other[j])
			}
		}
	}
	return nil
}

// wholeVectors rounds up a number of columns, since a product makes a ragged rest slowly.
func wholeVectors(columns int) int { return num.CeilDiv(columns, 8) * 8 }

// leading returns the first columns of a, in whole vectors.
func leading(a *mat.Dense, columns int) *mat.Dense {
	return dense.Block(a, 0, a.RawMatrix().Rows, 0, wholeVectors(columns))
}
