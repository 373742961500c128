package gp

import (
	"math"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/simd"
)

// A tile of K has so many rows and columns. Five tiles stay in the first cache.
const (
	tileRows, tileCols = 16, simd.Edge
	tileSize           = tileRows * tileCols
)

// passes are the tiles of one thread, and the vector operations on them.
type passes struct {
	set                           *simd.Set[float64]
	arg, k, slope, byAlpha, spare []float64
}

func newPasses(set *simd.Set[float64]) *passes {
	tiles := memory.Make[float64](5 * tileSize)
	tile := func(i int) []float64 { return tiles[i*tileSize:][:tileSize] }
	return &passes{set, tile(0), tile(1), tile(2), tile(3), tile(4)}
}

func (p *passes) unary(op simd.Op, dst, a []float64) { p.binary(op, dst, a, a) }

func (p *passes) binary(op simd.Op, dst, a, b []float64) {
	p.set.Run(simd.NewPass[float64](op, 0, 0).Flushing(), dst, a, b)
}

// affine sets dst = scale·a + shift.
func (p *passes) affine(dst, a []float64, scale, shift float64) {
	p.set.Run(simd.NewPass[float64](simd.Affine, scale, shift), dst, a, a)
}

// exp sets dst = e^(rate·a).
func (p *passes) exp(dst, a []float64, rate float64) {
	p.set.Run(simd.NewPass[float64](simd.Exp2, rate*math.Log2E, 0), dst, a, a)
}
