package model

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/parallel"
)

// CheckPoints returns a caller's x with its stride filled in, if it is a matrix
// of finite numbers.
func CheckPoints[T form.Float](x backend.View[T]) (backend.View[T], error) {
	x.Stride = cmp.Or(x.Stride, x.Cols)
	if x.Rows < 1 || x.Cols < 1 {
		return x, fault.Input("there are no points: the matrix is %d×%d", x.Rows, x.Cols)
	}
	if x.Stride < x.Cols || len(x.Data) < x.Cols || (len(x.Data)-x.Cols)/x.Stride < x.Rows-1 {
		return x, fault.Input("%d values with stride %d do not hold a %d×%d matrix", len(x.Data), x.Stride, x.Rows, x.Cols)
	}
	return x, CheckFinite(x, "the points")
}

// CheckFinite names the first entry of v that is not finite.
func CheckFinite[T form.Float](v backend.View[T], name string) error {
	for i := range v.Rows {
		for j, value := range v.Row(i) {
			if value-value != 0 {
				return fault.Input("row %d, column %d of %s is %v", i+1, j+1, name, value)
			}
		}
	}
	return nil
}

// CheckNew is CheckPoints for what a model is applied to: points like the
// training ones or, if there are none, K(new, training).
func CheckNew[T form.Float](y, training backend.View[T], coefficients *mat.Dense) (backend.View[T], error) {
	y, err := CheckPoints(y)
	switch {
	case err != nil:
	case training.Rows == 0 && y.Cols != coefficients.RawMatrix().Rows:
		err = fault.Input("K(new, training) has %d columns, but the model has %d training rows", y.Cols, coefficients.RawMatrix().Rows)
	case training.Rows > 0 && y.Cols != training.Cols:
		err = fault.Input("the points have %d columns, but the model's have %d", y.Cols, training.Cols)
	}
	return y, err
}

// Clone returns a copy of v with no gaps between its rows.
func Clone[T form.Float](v backend.View[T]) backend.View[T] {
	copied := backend.View[T]{Rows: v.Rows, Cols: v.Cols, Data: memory.Make[T](v.Rows * v.Cols), Stride: v.Cols}
	for i := range v.Rows {
		copy(copied.Row(i), v.Row(i))
	}
	return copied
}

// Multiply sets dst = k·coefficients, widening k to float64 a strip at a time.
func Multiply[T form.Float](ctx context.Context, dst *mat.Dense, k backend.View[T], coefficients *mat.Dense, threads int) error {
	const strip = 48
	_, outputs := coefficients.Dims()
	return parallel.For(ctx, parallel.Threads(threads), (k.Rows+strip-1)/strip, func(_, task int) error {
		lo, hi := task*strip, min(k.Rows, (task+1)*strip)
		wide := mat.NewDense(hi-lo, k.Cols, nil)
		for i := range hi - lo {
			row := wide.RawRowView(i)
			for j, x := range k.Row(lo + i) {
				row[j] = float64(x)
			}
		}
		dense.Gemm(dst.Slice(lo, hi, 0, outputs).(*mat.Dense), 1, wide, coefficients, 0, 1)
		return nil
	})
}
