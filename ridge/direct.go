package ridge

import (
	"context"
	"errors"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// direct solves by Cholesky. It holds K with the held-out rows moved to the
// end, so that the system without them is a leading block.
type direct struct {
	*problem
	// K lies at the start of room, in the precision of its latest factor, and the other of these is nil.
	wide   *dense.Symmetric[float64]
	narrow *dense.Symmetric[float32]
	room   []float64
	mixed  []float64 // the ridges for which a float32 factor is to be tried

	kept  int      // rows that are not held out
	swaps [][2]int // the rows that changed places
}

func directBytes(n, columns int) float64 {
	return dense.CholeskyBytes(float64(n)) + 8*4*float64(n)*float64(columns)
}

func newDirect(ctx context.Context, p *problem, columns int) (_ *direct, err error) {
	d := &direct{problem: p, room: memory.Make[float64](p.n * p.n)}
	d.kept, d.swaps = moveToEnd(p.n, p.held)
	if p.k32 == nil || !p.repaysFloat32(columns) || d.kept < pilotOrder(p.n) { // A pilot may not flush held-out rows.
		d.wide, err = hold(ctx, d, p.k)
		return d, err
	}
	if d.narrow, err = hold(ctx, d, p.k32); err != nil {
		return nil, err
	}
	for _, ridge := range p.Ridges {
		suits, err := suitsFloat32(ctx, d.narrow, p.n, ridge)
		if err != nil {
			return nil, err
		}
		if suits && !hasTwins(dense.SquareIn[float32](d.room, p.n), d.narrow.Diagonal(), ridge, p.cpu.Threads) {
			d.mixed = append(d.mixed, ridge)
		}
	}
	return d, nil
}

// hold fills the room with k.
func hold[T num.Float](ctx context.Context, d *direct, k gram.Operator[T]) (*dense.Symmetric[T], error) {
	entries := dense.SquareIn[T](d.room, d.n)
	if err := gram.Fill(ctx, gram.View[T](entries), k); err != nil {
		return nil, err
	}
	swapRows(entries, d.swaps)
	for i := range d.n {
		row := entries.Row(i)
		for _, s := range d.swaps {
			row[s[0]], row[s[1]] = row[s[1]], row[s[0]]
		}
	}
	return dense.Hold(d.cpu, entries), nil
}

// moveToEnd returns how many of n rows are not held, and the exchanges that put those first.
func moveToEnd(n int, held []bool) (kept int, swaps [][2]int) {
	kept = n
	for _, isHeld := range held {
		if isHeld {
			kept--
		}
	}
	last := n - 1
	for i := 0; i < kept && held != nil; i++ {
		if !held[i] {
			continue
		}
		for held[last] {
			last--
		}
		swaps = append(swaps, [2]int{i, last})
		last--
	}
	return kept, swaps
}

// swapRows moves the rows of a from the caller's order to K's, or back.
func swapRows[T num.Float](a num.View[T], swaps [][2]int) {
	for _, s := range swaps {
		first, second := a.Row(s[0]), a.Row(s[1])
		for j := range first {
			first[j], second[j] = second[j], first[j]
		}
	}
}

func (d *direct) solve(ctx context.Context, ridge float64, held []bool) (s *solution, err error) {
	n, y := d.n, d.targets(held)
	if held != nil {
		n = d.kept
	}
	swapRows(dense.ViewOf(y), d.swaps)
	if slices.Contains(d.mixed, ridge) {
		if d.narrow == nil {
			d.narrow, d.wide = dense.Convert[float32](d.wide, d.room), nil
		}
		s, err = d.solveMixed(ctx, y, n, ridge)
	}
	if s == nil && err == nil {
		d.mixed = slices.DeleteFunc(d.mixed, func(other float64) bool { return other <= ridge })
		if d.wide == nil {
			d.wide, d.narrow = dense.Convert[float64](d.narrow, d.room), nil
		}
		s, err = d.solveWide(ctx, y, n, ridge)
	}
	if err != nil {
		return nil, err
	}
	for _, a := range []*mat.Dense{y, s.x, s.fitted} {
		swapRows(dense.ViewOf(a), d.swaps)
	}
	s.by = d.k
	d.measure(s, zerosLike(y), y, ridge, held)
	return s, nil
}

// solveWide solves the leading n×n system with a float64 factor. y and the solution are in K's order.
func (d *direct) solveWide(ctx context.Context, y *mat.Dense, n int, ridge float64) (*solution, error) {
	factor, obstacle, err := d.factor(ctx, d.wide, n, ridge)
	if err != nil {
		return nil, err
	}
	s := &solution{x: mat.DenseCopyOf(y), fitted: zerosLike(y), logDet: factor.LogDet(), factor: factor, diagonal: d.wide.Diagonal(), obstacle: obstacle}
	if err := solveLeading(ctx, factor, s.x); err != nil {
		return nil, err
	}
	if checkFinite(s.x, "α") != nil {
		s.x.Zero()
		s.obstacle = errSingular
	}
	return s, d.wide.Apply(ctx, s.fitted, s.x)
}

// factor factors the leading n×n block of a + ridge·I, or as much of it as is
// positive definite, and then also names the obstacle.
func (p *problem) factor(ctx context.Context, a *dense.Symmetric[float64], n int, ridge float64) (f *dense.Cholesky[float64], obstacle, err error) {
	f, err = a.Factor(ctx, n, ridge, p.reporter("Cholesky"))
	if pivot, ok := errors.AsType[*dense.PivotError](err); ok {
		return f, p.notDefinite(pivot.Quotient, a.Diagonal()), nil
	}
	return f, nil, err
}

// solveLeading solves for the rows of b that f covers, and zeroes the rest.
func solveLeading(ctx context.Context, f *dense.Cholesky[float64], b *mat.Dense) error {
	for i := f.Order(); i < b.RawMatrix().Rows; i++ {
		clear(b.RawRowView(i))
	}
	if f.Order() == 0 {
		return nil
	}
	return f.Beside(leastNorm(b)).Solve(ctx, dense.Rows(b, 0, f.Order()))
}
