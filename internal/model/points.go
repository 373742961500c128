package model

import (
	"cmp"
	"context"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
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

// ErrNotFitted is the error of a model that has no coefficients.
var ErrNotFitted = fault.Input("the model has not been fitted")

// CheckContext refuses a nil context.
func CheckContext(ctx context.Context) error {
	if ctx == nil {
		return fault.Input("the context is nil")
	}
	return nil
}

// CheckRows refuses coefficients, if there are any, that are not a row for each point.
func CheckRows(points int, coefficients *mat.Dense) error {
	if coefficients != nil && points != 0 && coefficients.RawMatrix().Rows != points {
		return fault.Input("the model has %d points, but coefficients for %d", points, coefficients.RawMatrix().Rows)
	}
	return nil
}

// Afford refuses a result of that shape if the process could not hold it.
func Afford(rows, outputs int) error {
	if 8*float64(rows)*float64(outputs) > float64(memory.Budget(memory.Total(), 0)) {
		return fault.New(fault.ErrMemory, "%d outputs for each of %d rows do not fit in memory: give fewer rows at a time", outputs, rows)
	}
	return nil
}

// IsFloat32 reports whether T is float32.
func IsFloat32[T form.Float]() bool { return form.PrecisionOf[T]().Bytes == 4 }

// Prepare checks a model's points and new ones, and returns both as the kernel is
// to take them. loaded is File.Loaded.
func Prepare[T form.Float](points backend.View[T], loaded backend.View[float64], y backend.View[T], normalize bool) (training, rows backend.View[float64], err error) {
	if points, err = CheckPoints(points); err != nil {
		return training, rows, err
	}
	if y, err = CheckPoints(y); err != nil {
		return training, rows, err
	}
	if y.Cols != points.Cols {
		return training, rows, fault.Input("the points have %d columns, but the model's have %d", y.Cols, points.Cols)
	}
	if training = loaded; !roundsTo(loaded, points) {
		training = rounding.Convert[float64](points)
	}
	if rows = rounding.Convert[float64](y); normalize {
		rows = Clone(rows)
		err = gram.Normalize(gram.View[float64](rows))
	}
	return training, rows, err
}

// roundsTo reports whether points are still those of wide, rounded.
func roundsTo[T form.Float](wide backend.View[float64], points backend.View[T]) bool {
	same := wide.Rows == points.Rows && wide.Cols == points.Cols
	for i := 0; same && i < wide.Rows; i++ {
		same = slices.EqualFunc(wide.Row(i), points.Row(i), func(a float64, b T) bool { return T(a) == b })
	}
	return same
}

// Clone returns a copy of v with no gaps between its rows.
func Clone[T form.Float](v backend.View[T]) backend.View[T] {
	copied := backend.View[T]{Rows: v.Rows, Cols: v.Cols, Data: memory.Make[T](v.Rows * v.Cols), Stride: v.Cols}
	for i := range v.Rows {
		copy(copied.Row(i), v.Row(i))
	}
	return copied
}

// Multiply returns f for a caller's K(new, training), which it widens to float64 a
// strip at a time. A *fault.RowsError comes with f.
func Multiply[T form.Float](ctx context.Context, k backend.View[T], f *rounding.Expansion, threads int) (*mat.Dense, error) {
	const strip = 48
	training, outputs := f.Coefficients.Dims()
	k, err := CheckPoints(k)
	if err != nil {
		return nil, err
	}
	if k.Cols != training {
		return nil, fault.Input("K(new, training) has %d columns, but the model has %d training rows", k.Cols, training)
	}
	dst := mat.NewDense(k.Rows, outputs, nil)
	err = parallel.For(ctx, parallel.Threads(threads), (k.Rows+strip-1)/strip, func(_, task int) error {
		lo, hi := task*strip, min(k.Rows, (task+1)*strip)
		dense.Gemm(dst.Slice(lo, hi, 0, outputs).(*mat.Dense), 1, rounding.Dense(k.Slice(lo, hi)), f.Coefficients, 0, 1)
		for i := lo; f.Offset != nil && i < hi; i++ {
			floats.Add(dst.RawRowView(i), f.Offset)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return dst, rounding.CheckGiven(f, k, dst)
}
