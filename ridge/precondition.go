package ridge

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// approximation is K ≈ L·Lᵀ + diag(rest).
type approximation struct {
	l     lowrank.Factor // nil for none
	rest  []float64      // nil if L holds K to its certificate
	floor float64        // the least diagonal that rounding leaves meaningful
	cpu   dense.CPU

	// A ridge below small needs l's products to go byRows. The rounding of the quick ones grows by
	// trace/R in solving with U, and again in Woodbury's identity, until the steps stall.
	byRows lowrank.Factor
	small  float64

	withoutHeld *mat.Dense // the Square of L's rows that are not held out, which all ridges share if there is no rest
}

// approximate returns the operator's own factor if it has one. Otherwise it runs randomly
// pivoted Cholesky on all rows, up to the rank allowed: see Díaz, Epperly, Frangella, Tropp
// and Webber, "Robust, randomized preconditioning for kernel ridge regression" (arXiv 2304.12465).
func (it *iterative) approximate(ctx context.Context) (*approximation, error) {
	// Inverting L·Lᵀ + D loses about trace/min D roundings, and the errors of K's entries
	// have a norm near roundoff·trace/√N. The floor keeps D above both.
	trace := sumAbs(it.diagonal)
	a := &approximation{floor: trace * max(128*num.Roundoff64, it.roundoff/math.Sqrt(float64(it.n))), cpu: it.cpu}
	if it.certified != nil && it.Rank >= 0 {
		a.l, a.floor = it.certified, trace*128*num.Roundoff64
		a.byRows, a.small = it.certified.ByRows(), trace*math.Sqrt(num.Roundoff64)/2
		return a, nil
	}
	if it.rank == 0 {
		return a, nil
	}
	rows := func(ctx context.Context, dst *mat.Dense, index []int) error {
		return it.k.Rows(ctx, gram.ViewOf(dst), index)
	}
	p := lowrank.NewPivoting(it.cpu, it.diagonal, rows, it.rank, lowrank.Rule{Block: 96, Noise: 256 * it.roundoff, Seed: it.Seed})
	for added := true; added; {
		it.reporter("preconditioner")(int64(len(p.Pivots)*len(p.Pivots)), int64(it.rank*it.rank)) // as the work grows
		var err error
		if added, err = p.Step(ctx); err != nil {
			return nil, err
		}
	}
	if f := p.F(); f != nil {
		a.l, a.rest = lowrank.Stored(sweep.Host{CPU: it.cpu, Memory: int64(sweep.Bytes(it.rank, 1)) + it.Memory/16}, f.T(), 1), p.Rest
	}
	return a, nil
}

// preconditioner is M = L·Lᵀ + D, inverted by Woodbury's identity:
//
//	M⁻¹ = W − W·L·(I + Lᵀ·W·L)⁻¹·Lᵀ·W,   W = D⁻¹.
//
// D is the ridge plus the diagonal that L leaves. That is zero at the pivots,
// so it is raised to its mean. W is zero in held rows.
type preconditioner struct {
	*approximation
	products lowrank.Factor           // l, or byRows
	weights  []float64                // W
	core     *dense.Cholesky[float64] // of I + Lᵀ·W·L; nil for M = I
}

func (a *approximation) preconditioner(ctx context.Context, n int, ridge float64, held []bool) (*preconditioner, error) {
	m := &preconditioner{approximation: a}
	if a.l == nil {
		return m, nil
	}
	m.products = a.l
	if ridge < a.small {
		m.products = a.byRows
	}
	m.weights = slices.Repeat([]float64{1 / max(a.floor, ridge)}, n)
	mean := floats.Sum(a.rest) / float64(n)
	for i, rest := range a.rest {
		m.weights[i] = 1 / max(a.floor, ridge+max(rest, mean))
	}
	for i, isHeld := range held {
		if isHeld {
			m.weights[i] = 0
		}
	}
	core, err := m.weightedSquare(ctx, held != nil)
	if err != nil {
		return nil, err
	}
	m.core, err = dense.Hold(a.cpu, dense.ViewOf(core)).Factor(ctx, a.l.Rank(), 1, nil)
	if pivot := (*dense.PivotError)(nil); errors.As(err, &pivot) {
		return &preconditioner{approximation: a}, nil
	}
	return m, err
}

// logDet returns log det(L·Lᵀ + R·I) = N·log R + log det(I + Lᵀ·L/R), or NaN if rounding hides it.
// M must be of all rows, and have no rest.
func (m *preconditioner) logDet(ridge float64) float64 {
	if m.core == nil || ridge < m.floor {
		return math.NaN()
	}
	return float64(len(m.weights))*math.Log(ridge) + m.core.LogDet()
}

// weightedSquare returns Lᵀ·W·L.
func (m *preconditioner) weightedSquare(ctx context.Context, someHeld bool) (*mat.Dense, error) {
	largest, rank := floats.Max(m.weights), m.l.Rank()
	var roots []float64 // of W/largest; nil for I
	if m.rest != nil || someHeld {
		for _, weight := range m.weights {
			roots = append(roots, math.Sqrt(weight/largest))
		}
	}
	square := m.withoutHeld
	if square == nil || !someHeld {
		var err error
		if square, err = m.l.Square(ctx, roots); err != nil {
			return nil, err
		}
	}
	if m.rest == nil && someHeld {
		m.withoutHeld = square
	}
	weighted := dense.New(rank, rank)
	weighted.Scale(largest, dense.Block(square, 0, rank, 0, rank))
	return weighted, nil
}

// solve sets dst = M⁻¹·r.
func (m *preconditioner) solve(ctx context.Context, dst, r *mat.Dense) error {
	dst.Copy(r)
	if m.core == nil {
		return nil
	}
	m.weigh(dst)
	t := mat.NewDense(m.core.Order(), r.RawMatrix().Cols, nil)
	if err := m.products.Project(ctx, t, dst); err != nil {
		return err
	}
	dense.FlushColumns(t)
	if err := m.core.Beside(leastNorm(t)).Solve(ctx, t); err != nil {
		return err
	}
	dense.FlushColumns(t)
	if err := m.products.Times(ctx, dst, t); err != nil {
		return err
	}
	dst.Sub(r, dst)
	m.weigh(dst)
	return nil
}

func (m *preconditioner) weigh(a *mat.Dense) {
	for i, weight := range m.weights {
		floats.Scale(weight, a.RawRowView(i))
	}
}
