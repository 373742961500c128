package mercer

import (
	"context"
	"math"
	"math/big"
	"slices"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/interval"
)

// byQuadrature projects the function on P₀…P_degree, and improves on best, which
// may be nil. A projection has an absolute error, so the precision rises until
// that lies below the smallest term.
func (p problem) byQuadrature(ctx context.Context, degree int, best []interval.Real) ([]interval.Real, error) {
	pieces, err := p.pieces()
	if err != nil {
		return nil, err
	}
	for bits := working; ; {
		mu, converged, err := p.project(ctx, pieces, degree, bits, best)
		if err != nil {
			return nil, err
		}
		best = keepBest(best, mu)
		left := unsettled(best)
		if len(left) == 0 || !converged || bits == maxBits {
			return best, nil
		}
		bits = min(maxBits, max(bits*3/2, neededBits(best, left[len(left)-1])))
	}
}

// neededBits guesses the precision that μₙ needs from the fall of the terms before it.
func neededBits(mu []interval.Real, n int) interval.Bits {
	top, last := math.Inf(-1), -1
	for m, v := range mu[:n+1] {
		if v.Sign() != 0 {
			top, last = max(top, v.Size()), m
		}
	}
	if last < 4 {
		return 0
	}
	earlier := slices.MaxFunc(mu[last*3/4-1:last*3/4+1], func(a, b interval.Real) int { return int(math.Copysign(1, a.Upper()-b.Upper())) })
	slope := max(0, earlier.Upper()-mu[last].Size()) / float64(last-last*3/4)
	return interval.Bits(min(float64(maxBits), top-mu[last].Size()+slope*float64(n-last)+accurateBits+40))
}

// project halves the step of the rule until the terms stop moving, or reach the
// rounding floor of this precision. It reports whether they did. Terms that known
// has settled are not waited for.
func (p problem) project(ctx context.Context, pieces []piece, degree int, bits interval.Bits, known []interval.Real) ([]interval.Real, bool, error) {
	rule, err := newTanhSinh(ctx, p, pieces, degree, bits)
	if err != nil {
		return nil, false, err
	}
	// The mean's weight is (1−t²)^((d−3)/2) over this.
	total := working.Mul(working.Sqrt(working.Pi()), working.Quo(working.Gamma(half(p.d-1)), working.Gamma(half(p.d))))
	var before []interval.Real
	moved := make([]float64, degree+1) // by the halving before the last
	for {
		mu := rule.integrals()
		converged, move := before != nil, make([]float64, degree+1)
		for n, v := range p.clearZeros(mu) {
			if before != nil {
				move[n] = bits.Sub(v.Mid(), before[n].Mid()).Size()
				still := move[n] <= max(v.Size()-accurateBits-3, v.Err())
				converged = converged && (still || known != nil && settled(known, n))
			}
		}
		if converged || before != nil && rule.exhausted() {
			for n, v := range mu {
				err := move[n] + 1
				if move[n] > max(v.Size()-accurateBits-3, v.Err()) {
					// Slow convergence is erratic, so one small move proves little.
					near := func(m []float64) float64 { return slices.Max(m[max(0, n-2):min(len(m), n+3)]) }
					err = max(near(move), near(moved)) + 2
				}
				mu[n] = working.Quo(v.Widen(err), total)
			}
			return p.clearZeros(mu), converged, nil
		}
		if err := rule.halveStep(ctx); err != nil {
			return nil, false, err
		}
		before, moved = mu, move
	}
}

// toGegenbauer turns the integrals of f·Tₘ, in fixed point, into those of f·Pₙ.
// It runs the recurrence of Pₙ on the integrals of f·Pₙ·Tₘ, with 2t·Tₘ = Tₘ₊₁ + Tₘ₋₁.
func toGegenbauer(chebyshev []*big.Int, d int) []*big.Int {
	size := len(chebyshev)
	now, before, out := newIntegers(size), newIntegers(size), newIntegers(size)
	for m, v := range chebyshev {
		now[m].Set(v)
	}
	var sum, product, rest big.Int
	for n := range size {
		out[n].Set(now[0])
		up, down, over := big.NewInt(int64(2*n+d-2)), big.NewInt(int64(2*n)), big.NewInt(int64(2*(n+d-2)))
		if n == 0 {
			up, over = big.NewInt(1), big.NewInt(2)
		}
		for m := range size - n - 1 {
			product.Mul(sum.Add(now[m+1], now[max(m-1, 1-m)]), up)
			product.Sub(&product, sum.Mul(before[m], down))
			before[m].QuoRem(&product, over, &rest)
		}
		now, before = before, now
	}
	return out
}

func newIntegers(n int) []*big.Int {
	integers := make([]*big.Int, n)
	for i := range integers {
		integers[i] = new(big.Int)
	}
	return integers
}

// piece is an interval on which, and on whose mirror image, the function is
// analytic. Its ends are exact, and as uncertain as slack (log₂) says.
type piece struct {
	ends  [2]interval.Real
	slack [2]float64
}

// whole reports whether the piece is [−1, 1], and so its own mirror image.
func (c piece) whole() bool { return c.ends[0].Sign() < 0 }

func (p problem) pieces() ([]piece, error) {
	const maxBreaks, fine = 128, 4 * working
	breaks := p.k.Breaks()
	if len(breaks) > maxBreaks {
		return nil, fault.Input("kernel %s has more than %d kinks or poles", p.def.Spec, maxBreaks)
	}
	from := interval.Int(-1)
	if len(breaks) > 0 {
		from = interval.Zero
	}
	for i, t := range breaks {
		breaks[i] = t.Abs()
	}
	slices.SortFunc(breaks, byMidpoint)
	var pieces []piece
	for _, to := range append(breaks, interval.One) {
		if fine.Sub(to, from).Sign() > 0 {
			pieces = append(pieces, piece{[2]interval.Real{from.Mid(), to.Mid()}, [2]float64{from.Err(), to.Err()}})
			from = to
		}
	}
	return pieces, nil
}
