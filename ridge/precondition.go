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
	"github.com/kgpu/kgpu/ridge/internal/vecchia"
)

// approximation is K = L·Lᵀ + E, and what is known of the remainder E.
type approximation struct {
	l        lowrank.Factor // nil for none
	rest     []float64      // the diagonal of E; nil if L holds K to its certificate
	floor    float64        // the least diagonal that rounding leaves meaningful
	cpu      dense.CPU
	progress func(done, total int64)

	lt        *mat.Dense       // Lᵀ, if there is a rest
	pivots    []int            // of L, likewise
	pattern   *vecchia.Pattern // nil if E is to be taken as its diagonal
	fewDims   bool             // of its points
	leastGain float64          // for which neighbours are taken
	spared    int              // by how many pivots L falls short of the rank allowed, because neighbours do their work

	// A ridge below small needs l's products to go byRows. The rounding of the quick ones grows by
	// trace/R in solving with U, and again in Woodbury's identity, until the steps stall.
	byRows lowrank.Factor
	small  float64

	withoutHeld *mat.Dense // the Square of L's rows that are not held out, which all ridges share if there is no rest
}

// approximate returns the operator's own factor if it has one. Otherwise it runs randomly
// pivoted Cholesky on all rows, up to the rank allowed: see Díaz, Epperly, Frangella, Tropp
// and Webber, "Robust, randomized preconditioning for kernel ridge regression" (arXiv 2304.12465).
//
// It stops at rank √N, or a double of that, if neighbours can do the rest.
func (it *iterative) approximate(ctx context.Context, columns int) (*approximation, error) {
	// Inverting L·Lᵀ + D loses about trace/min D roundings, and the errors of K's entries
	// have a norm near roundoff·trace/√N. The floor keeps D above both.
	trace := sumAbs(it.diagonal)
	a := &approximation{floor: trace * max(128*num.Roundoff64, it.roundoff/math.Sqrt(float64(it.n))), cpu: it.cpu, progress: it.reporter("neighbours")}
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
	a.leastGain, a.fewDims = it.leastGain(), it.space != nil && it.space.hasFewDims()
	var err error
	if a.pattern, err = it.newPattern(ctx); err != nil {
		return nil, err
	}
	rank, rule := it.rank, lowrank.Rule{Block: 96, Noise: 256 * it.roundoff, Seed: it.Seed}
	if a.pattern != nil && it.mayStopShort(columns) {
		rank = min(rank, int(math.Sqrt(float64(it.n))))
		rule.Likely = it.rank / 4
	}
	p := lowrank.NewPivoting(it.cpu, it.diagonal, rows, it.rank, rule)
	for ; ; rank = min(it.rank, 2*len(p.Pivots)) {
		if reached, err := it.pivot(ctx, a, p, rank); err != nil || !reached || p.Room() == 0 {
			return a, err
		}
		if enough, err := a.screened(ctx, slices.Min(it.Ridges), it.rank); err != nil || enough {
			a.spared, it.choice.shortRank = p.Room(), float64(len(p.Pivots))/math.Sqrt(float64(it.n))
			return a, err
		}
	}
}

// pivot grows p to that rank or a little more, reports whether it got there, and makes it the L of a.
func (it *iterative) pivot(ctx context.Context, a *approximation, p *lowrank.Pivoting, rank int) (reached bool, err error) {
	for added := true; added && len(p.Pivots) < rank; {
		it.reporter("preconditioner")(int64(len(p.Pivots)*len(p.Pivots)), int64(it.rank*it.rank)) // as the work grows
		if added, err = p.Step(ctx); err != nil {
			return false, err
		}
	}
	if a.lt, a.pivots = p.F(), p.Pivots; a.lt != nil {
		a.l, a.rest = lowrank.Stored(sweep.Host{CPU: it.cpu, Memory: int64(sweep.Bytes(it.rank, 1)) + it.Memory/16}, a.lt.T(), 1), p.Rest
	}
	return len(p.Pivots) >= rank, nil
}

// preconditioner is M = L·Lᵀ + W⁻¹, inverted by Woodbury's identity:
//
//	M⁻¹ = W − W·L·(I + Lᵀ·W·L)⁻¹·Lᵀ·W.
//
// W stands for (E + R·I)⁻¹, and is zero in held rows. Where neighbours pay it is Vecchia's GᵀG, much as in the
// AFN preconditioner of Zhao, Xu, Huang, Chow and Xi (arXiv 2304.05460). Otherwise it is diagonal. Then
// E's diagonal, which is zero at the pivots, is raised to its mean.
type preconditioner struct {
	*approximation
	products lowrank.Factor           // l, or byRows
	weights  []float64                // W, if it is diagonal
	g        *vecchia.Factor          // if it is not
	core     *dense.Cholesky[float64] // of I + Lᵀ·W·L; nil for M = I
	scratch  *mat.Dense               // for products with g
}

func (a *approximation) preconditioner(ctx context.Context, n int, ridge float64, held []bool) (*preconditioner, error) {
	if a.l == nil {
		return &preconditioner{approximation: a}, nil
	}
	if m, err := a.withNeighbors(ctx, ridge, held); m != nil || err != nil {
		return m, err
	}
	m := &preconditioner{approximation: a, products: a.l}
	if ridge < a.small {
		m.products = a.byRows
	}
	m.weights = slices.Repeat([]float64{1 / max(a.floor, ridge)}, n)
	mean := a.meanRest()
	for i, rest := range a.rest {
		m.weights[i] = 1 / max(a.floor, ridge+max(rest, mean))
	}
	for i, isHeld := range held {
		if isHeld {
			m.weights[i] = 0
		}
	}
	square, err := m.weightedSquare(ctx, held != nil)
	if err != nil {
		return nil, err
	}
	m.core, err = a.coreOf(ctx, square)
	return m, err
}

// withNeighbors returns nil if they do not pay, or cannot be had.
func (a *approximation) withNeighbors(ctx context.Context, ridge float64, held []bool) (*preconditioner, error) {
	if takes, err := a.takesNeighbors(ctx, ridge); !takes {
		return nil, err
	}
	g, square, err := a.pattern.Factor(ctx, a.remainder(ridge), held, a.progress)
	if err != nil {
		return nil, ctx.Err()
	}
	core, err := a.coreOf(ctx, square)
	if core == nil {
		return nil, err
	}
	return &preconditioner{approximation: a, products: a.l, g: g, core: core}, nil
}

// coreOf returns the factor of I + square, or nil if rounding has left it none.
func (a *approximation) coreOf(ctx context.Context, square *mat.Dense) (*dense.Cholesky[float64], error) {
	core, err := dense.Hold(a.cpu, dense.ViewOf(square)).Factor(ctx, a.l.Rank(), 1, nil)
	if _, indefinite := errors.AsType[*dense.PivotError](err); indefinite {
		return nil, nil
	}
	return core, err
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
	if err := m.weigh(ctx, dst); err != nil {
		return err
	}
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
	return m.weigh(ctx, dst)
}

// weigh sets a = W·a.
func (m *preconditioner) weigh(ctx context.Context, a *mat.Dense) error {
	if m.g == nil {
		for i, weight := range m.weights {
			floats.Scale(weight, a.RawRowView(i))
		}
		return nil
	}
	rows, columns := a.Dims()
	if m.scratch == nil || m.scratch.RawMatrix().Cols < columns {
		m.scratch = zerosLike(a)
	}
	v := reshape(m.scratch, rows, columns)
	v.Copy(a)
	return m.g.Apply(ctx, a, v)
}
