package gp

import (
	"math"
	"math/bits"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/simd"
)

// This file is the table of what each family of kernels needs to be learned: its values and
// derivatives, as vector passes. A family without a row is refused.

// A family is a row of the table. The zero row is that of a kernel which has only a variance to learn.
type family struct {
	// evaluate sets p.k and p.slope from p.arg, for the kernel of variance 1.
	//
	// For a kernel of distance, arg is q = r²/ℓ² and the slope is −2·dk/dq, so that dk/d log ℓ = q·slope.
	// For a kernel of the dot product, arg is s = γt and the slope is dk/ds, so that dk/d log γ = s·slope.
	evaluate func(p *passes, parameters map[string]float64)
	// hasAlpha says that evaluate also sets p.byAlpha, to dk/d log α.
	hasAlpha bool
	// gamma returns the gamma that stands for a length scale, if a kernel of distance has one.
	gamma func(lengthscale float64) float64
	// reach is the most that γ‖x‖² may become, for a kernel of the dot product.
	reach float64
	// onlyScales, unless nil, reports whether gamma then does no more than the variance does.
	onlyScales func(parameters map[string]float64) bool
}

var families = map[form.Family]family{
	"rbf":     {evaluate: gaussian, gamma: func(l float64) float64 { return 0.5 / l / l }},
	"laplace": {evaluate: exponential, gamma: func(l float64) float64 { return 1 / l }},
	"matern":  {evaluate: matern},
	"rq":      {evaluate: rationalQuadratic, hasAlpha: true},

	"poly":    {evaluate: polynomial, reach: 1e10, onlyScales: func(p map[string]float64) bool { return p["coef0"] == 0 }},
	"vovkinf": {evaluate: geometric, reach: 0.99},
	"tanh":    {evaluate: sigmoid, reach: 1e10},
	"exp":     {evaluate: growth, reach: 100},

	"linear": {}, "abspoly": {}, "vovk": {}, form.ArcCos: {}, form.NTK: {}, form.NNGP: {},
	form.Expr: {}, form.DotFunc: {}, form.PairFunc: {},
}

// gaussian has k = e^(−q/2), which is its own slope.
func gaussian(p *passes, _ map[string]float64) {
	p.exp(p.k, p.arg, -0.5)
	copy(p.slope, p.k)
}

// exponential has k = e^(−z) and the slope k/z, where z² = q.
func exponential(p *passes, _ map[string]float64) {
	z := p.spare
	p.unary(simd.Sqrt, z, p.arg)
	p.exp(p.k, z, -1)
	p.affine(z, z, 1, 0x1p-500) // so that q·slope is 0 at q = 0
	p.binary(simd.Div, p.slope, p.k, z)
}

// matern has, with z² = 2ν·q, k = (1 + z)·e^(−z) and the slope 3e^(−z) for ν = 3/2,
// and k = (1 + z + z²/3)·e^(−z) and the slope 5/3·(1 + z)·e^(−z) for ν = 5/2.
func matern(p *passes, parameters map[string]float64) {
	nu := parameters["nu"]
	if nu == 0.5 {
		exponential(p, parameters)
		return
	}
	decay := p.spare
	p.unary(simd.Sqrt, p.k, p.arg)
	p.exp(decay, p.k, -math.Sqrt(2*nu))
	p.affine(p.k, p.k, math.Sqrt(2*nu), 1)
	p.binary(simd.Mul, p.k, p.k, decay)
	if nu == 1.5 {
		p.affine(p.slope, decay, 3, 0)
		return
	}
	p.affine(p.slope, p.k, 5.0/3, 0)
	p.binary(simd.Mul, decay, decay, p.arg)
	p.affine(decay, decay, 5.0/3, 0)
	p.binary(simd.Add, p.k, p.k, decay)
}

// rationalQuadratic has, with s = q/2α, k = (1 + s)^−α, the slope k/(1 + s), and
// dk/d log α = α·k·(s/(1 + s) − log(1 + s)).
func rationalQuadratic(p *passes, parameters map[string]float64) {
	alpha := parameters["alpha"]
	s, sum, log := p.byAlpha, p.slope, p.spare
	p.affine(s, p.arg, 0.5/alpha, 0)
	p.affine(sum, s, 1, 1)
	// What rounding took from 1 + s goes back into the logarithm, since α multiplies it.
	p.affine(p.k, sum, 1, -1)
	p.binary(simd.Sub, p.k, s, p.k)
	p.binary(simd.Div, p.k, p.k, sum)
	p.unary(simd.Log, log, sum)
	p.binary(simd.Add, log, log, p.k)

	p.exp(p.k, log, -alpha)
	p.binary(simd.Div, p.slope, p.k, sum)
	p.binary(simd.Mul, s, s, p.slope)
	p.binary(simd.Mul, log, log, p.k)
	p.binary(simd.Sub, p.byAlpha, s, log)
	p.affine(p.byAlpha, p.byAlpha, alpha, 0)
}

// polynomial has k = (s + c)^n and the slope n·(s + c)^(n−1).
func polynomial(p *passes, parameters map[string]float64) {
	degree, base := parameters["degree"], p.spare
	p.affine(base, p.arg, 1, parameters["coef0"])
	p.affine(p.slope, p.arg, 0, 1)
	if degree == 0 {
		copy(p.k, p.slope)
		clear(p.slope)
		return
	}
	if degree == math.Trunc(degree) {
		for n, bit := uint(degree)-1, bits.Len(uint(degree)-1)-1; bit >= 0; bit-- {
			if p.binary(simd.Mul, p.slope, p.slope, p.slope); n>>bit&1 == 1 {
				p.binary(simd.Mul, p.slope, p.slope, base)
			}
		}
	} else {
		p.affine(base, base, 1, 0x1p-1000) // so that k is 0 at 0
		p.unary(simd.Log, p.slope, base)
		p.exp(p.slope, p.slope, degree-1)
	}
	p.binary(simd.Mul, p.k, p.slope, base)
	p.affine(p.slope, p.slope, degree, 0)
}

// geometric has k = 1/(1 − s) and the slope k².
func geometric(p *passes, _ map[string]float64) {
	p.affine(p.spare, p.arg, -1, 1)
	p.affine(p.k, p.arg, 0, 1)
	p.binary(simd.Div, p.k, p.k, p.spare)
	p.binary(simd.Mul, p.slope, p.k, p.k)
}

// sigmoid has k = tanh(s + c) and the slope 1 − k².
func sigmoid(p *passes, parameters map[string]float64) {
	p.affine(p.k, p.arg, 1, parameters["coef0"])
	p.unary(simd.Tanh, p.k, p.k)
	p.binary(simd.Mul, p.slope, p.k, p.k)
	p.affine(p.slope, p.slope, -1, 1)
}

// growth has k = e^s, which is its own slope.
func growth(p *passes, _ map[string]float64) {
	p.exp(p.k, p.arg, 1)
	copy(p.slope, p.k)
}
