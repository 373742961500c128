package gram

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Symmetric returns the Gram matrix of the rows of x.
func Symmetric(ctx context.Context, k kernel.Kernel, x mat.Matrix, s *Settings) (*mat.SymDense, error) {
	r, err := newRequest(ctx, k, ViewOf(x), s)
	if err != nil {
		return nil, err
	}
	r.job.LastingX = true
	m, err := r.direct(ctx)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if err := memory.Require(8*float64(m.n)*float64(m.n), "the Gram matrix of %d points", m.n); err != nil {
		return nil, fmt.Errorf("%w: use Apply or Rows", err)
	}
	data := memory.Make[float64](m.n * m.n)
	if err := m.Fill(ctx, View[float64]{m.n, m.n, data, m.n}); err != nil {
		return nil, err
	}
	return mat.NewSymDense(m.n, data), nil
}

// Fill sets the N×N matrix dst to K(X,X): both triangles, exactly symmetric.
// After an error, here and in every other method, dst holds nothing of use.
func (m *Matrix[T]) Fill(ctx context.Context, dst View[T]) error {
	out, err := output(dst, m.SymmetricDim(), m.SymmetricDim())
	if err != nil {
		return err
	}
	return m.useSquare(ctx, func(ctx context.Context) error { return m.plan.Fill(ctx, out) })
}

// Rows sets row i of dst, which is len(index)×N, to row index[i] of K(X,X).
//
// On a CPU it reads the tiles that are stored, where that is quicker than computing them. Once calls for
// a few rows at a time would repay it, as those of SMO do, one of them stores all N² entries,
// if they fit in three quarters of Memory and the tiles are not all there.
// The bits of a row do not depend on what is stored.
func (m *Matrix[T]) Rows(ctx context.Context, dst View[T], index []int) error {
	out, err := rowsOutput(dst, index, m.SymmetricDim())
	if err != nil || len(index) == 0 {
		return err
	}
	return m.useSquare(ctx, func(ctx context.Context) error { return m.plan.Rows(ctx, out, index) })
}

// Diag sets dst, of length N, to the diagonal of K(X,X).
func (m *Matrix[T]) Diag(ctx context.Context, dst []T) error {
	if err := checkDiag(dst, m.SymmetricDim()); err != nil {
		return err
	}
	return m.useSquare(ctx, func(ctx context.Context) error { return m.plan.Diag(ctx, dst) })
}

// Cross sets dst to K(Y,X), with one row for each row of y. The two must not
// share memory.
func (m *Matrix[T]) Cross(ctx context.Context, dst, y View[T]) error {
	points, err := m.otherPoints(y)
	if err != nil {
		return err
	}
	out, err := output(dst, y.Rows, m.n)
	if err != nil {
		return err
	}
	if out.Overlaps(points) {
		return fault.Input("dst shares memory with Y")
	}
	return m.use(ctx, func(ctx context.Context) error { return m.plan.Cross(ctx, out, points) })
}

// output checks a destination, and asks for huge pages under it: into fresh
// memory, page faults would otherwise cost more than the entries.
func output[T float32 | float64](dst View[T], rows, cols int) (num.View[T], error) {
	if err := dst.writable("dst"); err != nil {
		return num.View[T]{}, err
	}
	out, err := num.View[T](dst).CheckedShape("dst", rows, cols)
	if err == nil && out.Stride < 2*cols {
		memory.Advise(out.Span())
	}
	return out, err
}
