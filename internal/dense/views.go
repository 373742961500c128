package dense

import (
	"context"
	"reflect"
	"sync/atomic"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// This file joins num.View to gonum's matrices. Package num does not, so that a
// program which imports only kernel does not link them.

// Of returns v as a gonum matrix, which shares its memory if T is float64.
func Of[T num.Float](v num.View[T]) *mat.Dense {
	var m mat.Dense
	m.SetRawMatrix(blas64.General(num.Convert[float64](v)))
	return &m
}

// ViewOf returns a view of a's memory.
func ViewOf(a *mat.Dense) num.View[float64] { return num.View[float64](a.RawMatrix()) }

// Upper returns the symmetric matrix that has the upper triangle of the square v.
// It shares its memory if T is float64.
func Upper[T num.Float](v num.View[T]) *mat.SymDense {
	wide := num.Convert[float64](v)
	var m mat.SymDense
	m.SetRawSymmetric(blas64.Symmetric{N: v.Rows, Stride: wide.Stride, Data: wide.Data, Uplo: blas.Upper})
	return &m
}

// ViewOfUpper returns a view of a's memory, of which only the upper triangle holds
// entries. It is empty if a is nil.
func ViewOfUpper(a *mat.SymDense) num.View[float64] {
	if a == nil {
		return num.View[float64]{}
	}
	raw := a.RawSymmetric()
	return num.View[float64]{Rows: raw.N, Cols: raw.N, Data: raw.Data, Stride: raw.Stride}
}

// CentreColumns subtracts from each column of a its mean. The second sweep removes the
// rounding error of the first mean, which is all that is left of a column that was nearly constant.
func CentreColumns(a *mat.Dense) {
	v := ViewOf(a)
	for range 2 {
		mean := v.Mean()
		for i := range v.Rows {
			floats.Sub(v.Row(i), mean)
		}
	}
}

// CheckedFinite is that of a num.View, on so many threads.
func CheckedFinite[T num.Float](v num.View[T], name string, threads int) (num.View[T], error) {
	v, err := v.Checked(name)
	if err != nil {
		return v, err
	}
	var found atomic.Bool
	parallel.Bands(threads, v.Rows, v.Cols, func(_, lo, hi int) {
		if _, err := v.Slice(lo, hi).CheckedFinite(name); err != nil {
			found.Store(true)
		}
	})
	if found.Load() {
		return v.CheckedFinite(name)
	}
	return v, nil
}

// CheckProduct checks the operands of dst = A·v, where A has the given shape. It
// allocates an empty dst.
func CheckProduct(dst *mat.Dense, rows, cols int, v *mat.Dense) error {
	if dst == nil || v == nil {
		return fault.Input("dst and V cannot be nil")
	}
	in, err := ViewOf(v).Checked("V")
	if err != nil {
		return err
	}
	if in.Rows != cols {
		return fault.Input("V has %d rows, but the matrix has %d columns", in.Rows, cols)
	}
	if dst.IsEmpty() {
		dst.ReuseAs(rows, in.Cols)
	}
	_, err = ViewOf(dst).CheckedShape("dst", rows, in.Cols)
	return err
}

// Factored is an operator that may be held as L·Lᵀ, for an L of few columns.
type Factored interface {
	Factor() Factor // nil if it is not
}

// Factor is such an L.
type Factor interface {
	Square(ctx context.Context) (*mat.Dense, error)     // LᵀL
	Times(ctx context.Context, dst, c *mat.Dense) error // dst = L·c
}

// RequireVectors returns an ErrMemory unless k eigenvectors of order n can be made from a Factor within
// the bound. They are held, and a pass holds its product and two copies of its operand, of one column at least.
func RequireVectors(bound int64, n, k int) error {
	return memory.RequireWithin(bound, 8*float64(n)*float64(k+3), "finding %d eigenvectors of order %d", k, n)
}

// IsNil reports whether v is nil or a nil pointer, as an unset *mat.Dense in a
// mat.Matrix is, or is the transpose of one.
func IsNil(v any) bool {
	if value := reflect.ValueOf(v); v == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return true
	}
	transpose, ok := v.(mat.Untransposer)
	return ok && IsNil(transpose.Untranspose())
}
