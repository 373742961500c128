// Package vecchia approximates the inverse of a kernel matrix A by GᵀG, for a sparse triangular G.
//
// Take A as the covariance of a Gaussian vector, and put the points in some order. Row i of the exact G
// gives the error of predicting point i from all earlier ones, scaled to variance 1. Vecchia's
// approximation predicts it from a few near ones, which screen it from the rest. In linear algebra
// this is the factorised sparse approximate inverse, FSAI.
//
// The order runs from coarse to fine, and points that lie together share their neighbours, so that
// one dense factorisation gives many rows of G. Both ideas are in Guinness, "Permutation and Grouping
// Methods for Sharpening Gaussian Process Approximations" (arXiv 1609.05372).
//
// No result depends on the number of threads.
package vecchia

import (
	"cmp"
	"context"
	"math/bits"
	"slices"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/nearest"
	"github.com/kgpu/kgpu/internal/num"
)

// A Size is the most neighbours that a block of points shares.
type Size int

// LeastSize is the smallest Size.
const LeastSize Size = 24

// FewDims is the most coordinates in which a k-d tree is sure to make the search cheap.
const FewDims = 3

// own returns the most points in a block.
func (s Size) own() int { return int(s) / 3 }

// Width returns the most entries in a row of G.
func (s Size) Width() int { return int(s) + s.own() }

// list returns how many near points each point offers to its block. In a few dimensions the lists overlap, and must be longer.
func (s Size) list(dims int) int {
	if dims > FewDims {
		return 20
	}
	return min(64, max(16, int(s)/4))
}

// Bytes returns the memory of a Pattern and one Factor, for n points of so many coordinates and an L of that rank.
// The search is over before G is made, and takes less.
func (s Size) Bytes(n, dims, rank int) float64 {
	const indices, copies = 12, 4 // for each point
	return 8*float64(n)*float64(s.Width()+indices+copies*dims) + 8*float64(rank)*float64(batchRows+s.Width()) + s.threadBytes(rank)
}

// MultiplyAdds returns the time of the search, and that of a Factor less its square, as so many multiply-adds in a matrix product.
func (s Size) MultiplyAdds(n, dims, rank int) (search, factor float64) {
	// These are measured: the place of a neighbour in a list, a kernel's entry, and an entry of L that is out of the cache.
	const listing, entry, gathering = 12000, 100, 200
	points, width, r := float64(n), float64(s.Width()), float64(rank)
	const rowsOfBlocks = 5                                                 // for each point, as a block has about a fifth of its rows for its own
	if search = points * listing * float64(s.list(dims)); dims > FewDims { // by tiles, at the worst
		search += points * points * float64(dims+10) / 2
	}
	return search, points * (rowsOfBlocks*(width*(entry+r/2+width/6)+gathering*r) + width*(r+width/2))
}

// threadBytes returns the memory in which one thread factors a block.
func (s Size) threadBytes(rank int) float64 { return 8 * float64(s.Width()) * float64(s.Width()+rank) }

// Points are those of a kernel matrix.
type Points struct {
	Kernel *form.Def
	X      num.View[float64]
	CPU    dense.CPU
	Memory int64 // that the threads may take beyond the Bytes of a Size
}

// A Pattern says which points predict which.
type Pattern struct {
	Points
	size Size
	host backend.Backend

	order  []int    // the rows of X, from coarse to fine
	levels [][]span // the blocks of each level, as places in that order

	sample, blocks []block // some of the finest level, and all; each is nil until it is needed
}

// A span is the places from lo to hi−1.
type span struct{ lo, hi int }

// A block is some points that lie together, and the earlier ones that predict them.
type block struct {
	rows []int // of X: the neighbours, nearest first, and then its own points
	own  int
}

// NewPattern orders the points, and leaves the search for neighbours until they are needed.
//
// Every 2ᵏ-th point along the leaves of a k-d tree is an even sample of them all. So the finest level
// is the points at odd places, the next is those at twice an odd place, and so on until the rest
// are few enough for one block. The other blocks are the boxes of the tree.
func NewPattern(ctx context.Context, points Points, size Size) (*Pattern, error) {
	host, err := fallback.Open(points.CPU.Set().Name)
	if err != nil {
		return nil, err
	}
	leaves, err := nearest.Order(ctx, points.X, points.Kernel.AxisScales, points.CPU.Threads)
	if err != nil {
		return nil, err
	}
	n := len(leaves)
	p := &Pattern{Points: points, size: size, host: host, order: make([]int, 0, n)}
	halvings := func(most int) int { return bits.Len(uint((n - 1) / most)) } // that bring n to most or less
	addLevel := func(at, step, depth int) {
		level := make([]span, 1<<depth)
		for box := range level {
			level[box].lo = len(p.order)
			for ; at < (box+1)*n>>depth; at += step {
				p.order = append(p.order, int(leaves[at]))
			}
			level[box].hi = len(p.order)
		}
		p.levels = append(p.levels, level)
	}
	step := 1 << halvings(size.Width())
	for addLevel(0, step, 0); step > 1; step /= 2 {
		addLevel(step/2, step, halvings(step*size.own()))
	}
	return p, nil
}

// all returns every block.
func (p *Pattern) all(ctx context.Context) ([]block, error) {
	if p.blocks != nil {
		return p.blocks, nil
	}
	top := p.levels[0][0].hi
	blocks := []block{{p.order[:top], top}}
	for _, level := range p.levels[1:] {
		linked, err := p.link(ctx, level)
		if err != nil {
			return nil, err
		}
		blocks = append(blocks, linked...)
	}
	p.blocks = blocks
	return blocks, nil
}

// some returns a few blocks that are spread over the finest level, and its densest.
// A town in an empty country is easy to miss, and alone makes the matrix ill-conditioned.
func (p *Pattern) some(ctx context.Context) (_ []block, err error) {
	if p.sample != nil {
		return p.sample, nil
	}
	finest := p.levels[len(p.levels)-1]
	spans := make([]span, min(8, num.CeilDiv(len(finest), 8)))
	for i := range spans {
		spans[i] = finest[(2*i+1)*len(finest)/(2*len(spans))]
	}
	spans = append(spans, slices.MinFunc(finest, func(a, b span) int { return cmp.Compare(p.spacing(a), p.spacing(b)) }))
	slices.SortFunc(spans, func(a, b span) int { return a.lo - b.lo })
	p.sample, err = p.link(ctx, slices.Compact(spans))
	return p.sample, err
}

// spacing returns the median squared distance from one point of a block to the next.
func (p *Pattern) spacing(s span) float64 {
	squares := make([]float64, s.hi-s.lo)
	for i := 1; i < len(squares); i++ {
		x, y := p.X.Row(p.order[s.lo+i-1]), p.X.Row(p.order[s.lo+i])
		for k := range x {
			squares[i] += num.Square((x[k] - y[k]) * p.Kernel.AxisScale(k))
		}
	}
	slices.Sort(squares)
	return squares[len(squares)/2]
}

// link finds the neighbours of some blocks of one level, which are in order. Each point of a block lists the
// points nearest to it. The block takes the first of every list, then the second, and so on, if they come before it.
func (p *Pattern) link(ctx context.Context, spans []span) ([]block, error) {
	var own []int
	for _, s := range spans {
		own = append(own, p.order[s.lo:s.hi]...)
	}
	x := p.X.Pick(p.order[:spans[len(spans)-1].hi])
	m := min(p.size.list(x.Cols), x.Rows)
	found, err := nearest.Find(ctx, nearest.Problem[float64]{
		X: x, Y: p.X.Pick(own), M: m, Weights: p.Kernel.AxisScales, Device: p.host, Threads: p.CPU.Threads, Memory: p.Memory,
	})
	if err != nil {
		return nil, err
	}
	blocks, lists := make([]block, len(spans)), found.Index
	takenBy := make([]int, x.Rows) // the end of the last block that took each place
	for b, s := range spans {
		count := s.hi - s.lo
		rows := make([]int, 0, int(p.size)+count)
		for k := range m {
			for i := 0; i < count && len(rows) < int(p.size); i++ {
				if at := lists[i*m+k]; at < s.lo && takenBy[at] != s.hi {
					takenBy[at], rows = s.hi, append(rows, p.order[at])
				}
			}
		}
		blocks[b], lists = block{append(rows, p.order[s.lo:s.hi]...), count}, lists[count*m:]
	}
	return blocks, nil
}
