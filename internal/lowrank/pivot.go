package lowrank

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Pivoting is a partial Cholesky factorisation, K = FᵀF + E, that grows a block of pivots
// at a time. It draws them in proportion to what is left of the diagonal: see Chen, Epperly,
// Tropp and Webber, "Randomly pivoted Cholesky" (arXiv 2207.06503), and for the blocks
// Epperly, Tropp and Webber (arXiv 2410.03969).
type Pivoting struct {
	Rule
	Pivots []int
	Rest   []float64 // the diagonal of E

	rows     func(ctx context.Context, dst *mat.Dense, index []int) error // of K
	cpu      dense.CPU
	diagonal []float64 // of K
	least    float64   // the size of its least entry
	room     int
	storage  *mat.Dense
	random   *rand.Rand
}

// Rule says which rows may become pivots.
type Rule struct {
	Block int     // how many are drawn at a time, at the least
	Noise float64 // the share of a diagonal entry that may be rounding alone
	// Greed is the least share of the largest remainder that a pivot must have. Near 1 it keeps
	// every entry of E small, and rounding too. At 0 it keeps the trace small, whatever the outliers.
	Greed float64
	// Shift times the length of a pivot's row of K(S,S) is added to its diagonal entry. That outweighs the
	// rounding of K(S,S), which would otherwise make it indefinite as the pivots near Noise, and the
	// weights by which they interpolate would grow without limit. Noise rises in step.
	Shift float64
	Seed  uint64
	// Likely, unless it is 0, is a rank at which the caller may well stop. Memory for the whole room is taken only past that.
	Likely int
}

// mostGrowth is the size to which blocks grow.
const mostGrowth = 128

// NewPivoting returns F with no rows, and room for so many. rows sets dst to those of K.
func NewPivoting(cpu dense.CPU, diagonal []float64, rows func(ctx context.Context, dst *mat.Dense, index []int) error, room int, rule Rule) *Pivoting {
	least, _ := dense.Extremes(diagonal, 0)
	first := room
	if rule.Likely > 0 {
		first = min(room, rule.Likely+max(rule.Block, mostGrowth))
	}
	return &Pivoting{
		Rule: rule, Rest: slices.Clone(diagonal), rows: rows, cpu: cpu, diagonal: diagonal, least: least,
		room: room, storage: dense.New(first, len(diagonal)), random: rand.New(rand.NewPCG(rule.Seed, 2)),
	}
}

// F returns the factor, with a row for each pivot, or nil if there is none.
func (p *Pivoting) F() *mat.Dense {
	if len(p.Pivots) == 0 {
		return nil
	}
	return dense.Rows(p.storage, 0, len(p.Pivots))
}

// Room returns how many more pivots there is room for.
func (p *Pivoting) Room() int { return p.room - len(p.Pivots) }

// Step adds a block of pivots, and reports whether there were any. There are none once the
// room is used, nothing is left but rounding, or K proves indefinite.
func (p *Pivoting) Step(ctx context.Context) (added bool, err error) {
	// Each block reads all of F, so blocks grow with it.
	drawn, least := p.draw(min(max(p.Block, min(len(p.Pivots)/4, mostGrowth)), p.Room()))
	if len(drawn) == 0 {
		return false, nil
	}
	if len(p.Pivots)+len(drawn) > p.storage.RawMatrix().Rows {
		whole := dense.New(p.room, len(p.diagonal))
		whole.Copy(p.storage)
		p.storage = whole
	}
	g := dense.Rows(p.storage, len(p.Pivots), len(p.Pivots)+len(drawn))
	if err := p.rows(ctx, g, drawn); err != nil {
		return false, err
	}
	p.cpu.Flush(g, dense.Floor(p.least))
	p.shift(g, drawn)
	kept := p.choose(g, drawn, least)
	if kept, err = p.eliminate(ctx, kept); len(kept) == 0 {
		return false, err
	}
	rest := slices.Clone(p.Rest)
	parallel.Bands(p.cpu.Threads, len(rest), len(kept), func(_, lo, hi int) {
		for i := range kept {
			part := rest[lo:hi]
			for j, entry := range g.RawRowView(i)[lo:hi] {
				part[j] -= entry * entry
			}
		}
	})
	if !(floats.Min(rest) >= -1e-3*floats.Norm(p.diagonal, 1)/float64(len(rest))) { // beyond rounding
		return false, nil
	}
	p.Pivots, p.Rest = append(p.Pivots, kept...), rest
	return true, nil
}

// draw returns up to count different rows, and the least remainder that Greed allows.
func (p *Pivoting) draw(count int) (drawn []int, least float64) {
	weights := make([]float64, len(p.Rest))
	for i, rest := range p.Rest {
		if rest > max(0, p.Noise*p.diagonal[i]) {
			weights[i] = rest
		}
	}
	for _, i := range p.Pivots {
		weights[i] = 0
	}
	least = p.Greed * floats.Max(weights)
	for i, weight := range weights {
		if weight < least {
			weights[i] = 0
		}
	}
	total := floats.CumSum(weights, weights)[len(weights)-1]
	if !(total > 0) || !num.Finite(total) {
		return nil, 0
	}
	for range count {
		if i, _ := slices.BinarySearch(weights, (1-p.random.Float64())*total); !slices.Contains(drawn, i) {
			drawn = append(drawn, i)
		}
	}
	return drawn, least
}

// shift adds to the diagonal entries of g, which holds the drawn rows of K.
func (p *Pivoting) shift(g *mat.Dense, drawn []int) {
	const aboveShift = 4 // a remainder must be this many times its shift for a pivot to gain much
	var mean float64
	for i, own := range drawn {
		row, squares := g.RawRowView(i), 1.0
		for _, j := range p.Pivots {
			squares += row[j] / p.diagonal[own] * row[j] / p.diagonal[j]
		}
		share := p.Shift * math.Sqrt(squares)
		row[own] += share * p.diagonal[own]
		mean += share / float64(len(drawn))
	}
	p.Noise = max(p.Noise, aboveShift*mean)
}

// subtractKnown sets g = g − knownᵀ·f, where both are columns of F. The first pivots take most
// of an entry, so they go first and in short runs: a sum rounds in proportion to its size.
func (p *Pivoting) subtractKnown(g, known, f *mat.Dense) {
	for lo, hi := range dense.GrowingRuns(len(p.Pivots), math.MaxInt) {
		p.cpu.Gemm(g, -1, dense.Rows(known, lo, hi).T(), dense.Rows(f, lo, hi), 1)
	}
}

// choose runs Cholesky with complete pivoting on the block of E at the drawn rows, and so
// leaves out those that nearly repeat others. g holds those rows of K. It returns the pivots,
// and moves their rows to the front of g, in that order.
func (p *Pivoting) choose(g *mat.Dense, drawn []int, least float64) []int {
	const fresh = 0.01 // the share of a pivot that those before it must leave, so that it costs at most two digits
	h := columnsAt(g, drawn)
	if f := p.F(); f != nil {
		known := columnsAt(f, drawn)
		p.subtractKnown(h, known, known)
	}
	var order, kept []int
	for range drawn {
		best := -1
		for i, row := range drawn {
			left := h.At(i, i)
			if left > max(least/2, fresh*p.Rest[row], p.Noise*p.diagonal[row]) && (best < 0 || left > h.At(best, best)) {
				best = i
			}
		}
		if best < 0 {
			break
		}
		order, kept = append(order, best), append(kept, drawn[best])
		pivot := slices.Clone(h.RawRowView(best))
		for i := range drawn {
			floats.AddScaled(h.RawRowView(i), -pivot[i]/pivot[best], pivot)
		}
	}
	for i := range drawn {
		if !slices.Contains(order, i) {
			order = append(order, i)
		}
	}
	g.PermuteRows(order, false)
	return kept
}

// eliminate turns the rows of K at the new pivots, which follow F in the storage, into rows
// of F. It returns the pivots that rounding has left positive.
func (p *Pivoting) eliminate(ctx context.Context, pivots []int) ([]int, error) {
	if len(pivots) == 0 {
		return nil, nil
	}
	g := dense.Rows(p.storage, len(p.Pivots), len(p.Pivots)+len(pivots))
	if f := p.F(); f != nil {
		p.subtractKnown(g, columnsAt(f, pivots), f)
	}
	factor, _ := dense.Hold(p.cpu, dense.ViewOf(columnsAt(g, pivots))).Factor(ctx, len(pivots), 0, nil) // which stops at a pivot that fails
	if factor == nil || factor.Order() == 0 {
		return nil, ctx.Err()
	}
	if err := factor.Beside(p.least).Forward(ctx, dense.Rows(g, 0, factor.Order())); err != nil {
		return nil, err
	}
	return pivots[:factor.Order()], nil
}

func columnsAt(a *mat.Dense, index []int) *mat.Dense {
	picked := mat.NewDense(a.RawMatrix().Rows, len(index), nil)
	for i := range a.RawMatrix().Rows {
		to, from := picked.RawRowView(i), a.RawRowView(i)
		for j, column := range index {
			to[j] = from[column]
		}
	}
	return picked
}
