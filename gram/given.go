package gram

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Given returns a matrix that the caller has already as an Operator. It uses a in
// place and reads only its upper triangle, which must be finite. Products run on
// the CPU, with the Threads of s and the instruction set of its Device.
func Given(a *mat.SymDense, s *Settings) (Operator[float64], error) {
	if a == nil || a.IsEmpty() {
		return nil, fault.Input("the matrix is nil or empty")
	}
	s = cmp.Or(s, &Settings{})
	if err := cmp.Or(s.Check(), checkUpper(a)); err != nil {
		return nil, err
	}
	return newGiven[float64](a, s), nil
}

// checkUpper refuses an entry that is not finite.
func checkUpper(a *mat.SymDense) error {
	upper := dense.ViewOfUpper(a)
	for i := range upper.Rows {
		if j := num.FirstNotFinite(upper.Row(i)[i:]); j >= 0 {
			return fault.Input("row %d, column %d of the matrix is %v", i+1, i+j+1, a.At(i, i+j))
		}
	}
	return nil
}

// given is a stored matrix. It is a mat.Symmetric too, so its numbers can be read one by one.
type given[T num.Float] struct {
	mat.Symmetric
	upper blas64.Symmetric
	cpu   dense.CPU
}

func newGiven[T num.Float](a *mat.SymDense, s *Settings) *given[T] {
	return &given[T]{a, a.RawSymmetric(), dense.On(s.instructions(), s.Threads)}
}

// fromDiagonal returns row i from the diagonal on.
func (g *given[T]) fromDiagonal(i int) []float64 { return g.upper.Data[i*g.upper.Stride:][i:g.upper.N] }

func (g *given[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	if ctx == nil {
		return fault.ErrNoContext
	}
	return g.cpu.Symm(ctx, dst, g.upper, v)
}

func (g *given[T]) Rows(ctx context.Context, dst View[T], index []int) error {
	out, err := rowsOutput(dst, index, g.upper.N)
	if err := cmp.Or(checkOperator(ctx, g), err); err != nil || len(index) == 0 {
		return err
	}
	// Left of the diagonal, a row is a column of the triangle. One sweep gathers them all.
	for j := range slices.Max(index) {
		row := g.fromDiagonal(j)
		for to, i := range index {
			if j < i {
				out.Data[to*out.Stride+j] = T(row[i-j])
			}
		}
	}
	for to, i := range index {
		num.ConvertRow(out.Row(to)[i:], g.fromDiagonal(i))
	}
	return ctx.Err()
}

//nolint:unused // Fill calls it through filler[T], which the linter does not follow.
func (g *given[T]) fill(ctx context.Context, dst View[T]) error {
	out, err := output(dst, g.upper.N, g.upper.N)
	if err != nil {
		return err
	}
	for i := range g.upper.N {
		num.ConvertRow(out.Row(i)[i:], g.fromDiagonal(i))
	}
	dense.Mirror(out)
	return ctx.Err()
}

func (g *given[T]) Diag(_ context.Context, dst []T) error {
	if err := checkDiag(dst, g.upper.N); err != nil {
		return err
	}
	for i := range dst {
		dst[i] = T(g.fromDiagonal(i)[0])
	}
	return nil
}

func (g *given[T]) MultiplyAdds() float64 { return num.Square(float64(g.upper.N)) }

func (g *given[T]) Roundoff() float64   { return num.PrecisionOf[T]().Roundoff }
func (g *given[T]) BlockSize() int      { return 0 }
func (g *given[T]) ErrorBound() float64 { return 0 }
func (g *given[T]) Close() error        { return nil }
