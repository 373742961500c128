package ridge

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
)

// direct solves by Cholesky. It holds K with the held-out rows moved to the
// end, so that the system without them is a leading block.
type direct struct {
	*problem
	matrix *dense.Symmetric
	kept   int      // rows that are not held out
	swaps  [][2]int // the rows that changed places
}

func directBytes(n, columns int) float64 {
	return dense.CholeskyBytes(float64(n)) + 8*4*float64(n)*float64(columns)
}

func newDirect(ctx context.Context, p *problem) (*direct, error) {
	n := p.n
	k := dense.New(n, n)
	if err := gram.Fill(ctx, gram.ViewOf(k), p.k); err != nil {
		return nil, err
	}
	d := &direct{problem: p}
	d.kept, d.swaps = moveToEnd(n, p.held)
	d.swapRows(k)
	for i := range n {
		row := k.RawRowView(i)
		for _, s := range d.swaps {
			row[s[0]], row[s[1]] = row[s[1]], row[s[0]]
		}
	}
	d.matrix = p.cpu.Hold(k)
	return d, nil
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
func (d *direct) swapRows(a *mat.Dense) {
	for _, s := range d.swaps {
		first, second := a.RawRowView(s[0]), a.RawRowView(s[1])
		for j := range first {
			first[j], second[j] = second[j], first[j]
		}
	}
}

func (d *direct) solve(ctx context.Context, ridge float64, held []bool) (*solution, error) {
	n := d.n
	if held != nil {
		n = d.kept
	}
	factor, obstacle, err := d.factor(ctx, d.matrix, n, ridge)
	if err != nil {
		return nil, err
	}
	y := d.targets(held)
	alpha, fitted := mat.DenseCopyOf(y), zerosLike(y)
	d.swapRows(alpha)
	if err := solveLeading(ctx, factor, alpha); err != nil {
		return nil, err
	}
	if checkFinite(alpha, "α") != nil {
		alpha.Zero()
		obstacle = errSingular
	}
	if err := d.matrix.Apply(ctx, fitted, alpha); err != nil {
		return nil, err
	}
	d.swapRows(fitted)
	d.swapRows(alpha)
	s := &solution{by: d.k, x: alpha, fitted: fitted, logDet: factor.LogDet(), factor: factor, diagonal: d.matrix.Diagonal(), obstacle: obstacle}
	d.measure(s, zerosLike(y), y, ridge, held)
	return s, nil
}

// factor factors the leading n×n block of a + ridge·I, or as much of it as is
// positive definite, and then also names the obstacle.
func (p *problem) factor(ctx context.Context, a *dense.Symmetric, n int, ridge float64) (f *dense.Cholesky, obstacle, err error) {
	f, err = a.Factor(ctx, n, ridge, p.reporter("Cholesky"))
	if pivot, ok := errors.AsType[*dense.PivotError](err); ok {
		return f, p.notDefinite(pivot.Quotient, a.Diagonal()), nil
	}
	return f, nil, err
}

// solveLeading solves for the rows of b that f covers, and zeroes the rest.
func solveLeading(ctx context.Context, f *dense.Cholesky, b *mat.Dense) error {
	for i := f.Order(); i < b.RawMatrix().Rows; i++ {
		clear(b.RawRowView(i))
	}
	if f.Order() == 0 {
		return nil
	}
	return f.Solve(ctx, dense.Rows(b, 0, f.Order()))
}
