package model

import (
	"context"
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// Function is f(y) = K(y, Points)·Coefficients + Offset, which the models of ridge
// and kpca both are. Its fields are theirs, and may have been set by a caller.
type Function[T num.Float] struct {
	Kernel        kernel.Kernel
	Points        num.View[T]       // empty for a precomputed K, and y is then K(new, training)
	Loaded        num.View[float64] // as in File
	Coefficients  *mat.Dense
	Offset        []float64 // nil for none
	Normalize     bool
	Center, Scale []float64 // as in File
	Columns       []string
	Float32       bool
}

// ErrNotFitted is the error of a model that has no coefficients.
var ErrNotFitted = fault.Input("the model has not been fitted")

// Precomputed reports whether f was fitted to a given K.
func (f *Function[T]) Precomputed() bool { return f.Points.Rows == 0 }

// Check refuses coefficients that are not a row for each point, and a centre and scale that do not fit the columns.
func (f *Function[T]) Check() error {
	if f.Coefficients != nil && !f.Precomputed() && f.Coefficients.RawMatrix().Rows != f.Points.Rows {
		return fault.Input("the model has %d points, but coefficients for %d", f.Points.Rows, f.Coefficients.RawMatrix().Rows)
	}
	if (f.Center != nil || f.Scale != nil) && (f.Precomputed() || len(f.Center) != f.Points.Cols || len(f.Scale) != f.Points.Cols ||
		num.FirstNotFinite(f.Center) >= 0 || num.FirstNotFinite(f.Scale) >= 0 || slices.ContainsFunc(f.Scale, func(s float64) bool { return s <= 0 })) {
		return fault.Input("the model has not a finite centre and a positive scale for each of the %d columns of its points", f.Points.Cols)
	}
	return nil
}

// Prepare checks the training points and the new ones y, and returns both as the
// kernel is to take them.
func (f *Function[T]) Prepare(y gram.View[T]) (training, rows num.View[float64], err error) {
	points, err := f.Points.CheckedFinite("X")
	if err != nil {
		return training, rows, err
	}
	given, err := num.View[T](y).CheckedFinite("Y")
	if err != nil {
		return training, rows, err
	}
	if y.Cols != points.Cols {
		return training, rows, fault.Input("the points have %d columns, but the model's have %d", y.Cols, points.Cols)
	}
	training, rows = f.Loaded, num.Convert[float64](given)
	if !roundsTo(f.Loaded, points) {
		training = num.Convert[float64](points)
	}
	if f.Normalize && !hasUnitRows(rows) {
		rows = Clone(rows, 1)
		err = gram.Normalize(gram.View[float64](rows))
	}
	if f.Scale != nil && err == nil {
		rows = Clone(rows, 1)
		for i := range rows.Rows {
			floats.Sub(rows.Row(i), f.Center)
			floats.Div(rows.Row(i), f.Scale)
		}
	}
	return training, rows, err
}

// hasUnitRows reports whether scaling the rows of y would change only their rounding.
func hasUnitRows(y num.View[float64]) bool {
	for i := range y.Rows {
		if !(math.Abs(floats.Dot(y.Row(i), y.Row(i))-1) <= 16*num.Roundoff64) {
			return false
		}
	}
	return true
}

// CheckCall refuses a nil context, and a result of that shape if the process could not hold it.
func CheckCall(ctx context.Context, rows, outputs int) error {
	if ctx == nil {
		return fault.ErrNoContext
	}
	if err := memory.Require(8*float64(rows)*float64(outputs), "a result of %d rows and %d outputs", rows, outputs); err != nil {
		return fmt.Errorf("%w: give fewer rows at a time", err)
	}
	return nil
}

// CheckOutputs refuses values of a model that have overflowed.
func CheckOutputs(values *mat.Dense) error {
	for i := range values.RawMatrix().Rows {
		if num.FirstNotFinite(values.RawRowView(i)) >= 0 {
			return fault.Input("at row %d the model's value is too large for float64", i+1)
		}
	}
	return nil
}

// At returns f at the rows of y. typical and classes are as in a rounding.Expansion.
// A *fault.RowsError comes with the values.
func (f *Function[T]) At(ctx context.Context, y gram.View[T], typical []float64, classes bool, s *gram.Settings) (values *mat.Dense, failure error) {
	e := &rounding.Expansion{Kernel: f.Kernel, Coefficients: f.Coefficients, Offset: f.Offset,
		Typical: typical, Classes: classes, Float32: f.Float32 || num.IsFloat32[T]()}
	if f.Precomputed() && s != nil && s.Product == gram.LowRank {
		return nil, fault.Input("a low-rank product needs a kernel and points, and a precomputed model has neither")
	}
	if f.Precomputed() {
		values, failure = multiply(ctx, num.View[T](y), e, CPU(s))
	} else {
		training, rows, err := f.Prepare(y)
		if err != nil {
			return nil, err
		}
		e.Points = training
		values, failure = e.At(ctx, rows, s)
	}
	if values == nil {
		return nil, failure
	}
	if err := CheckOutputs(values); err != nil {
		return nil, err
	}
	return values, failure
}

// multiply returns f for a caller's K(new, training), which it widens to float64 a
// strip at a time. A *fault.RowsError comes with f.
func multiply[T num.Float](ctx context.Context, k num.View[T], f *rounding.Expansion, cpu dense.CPU) (*mat.Dense, error) {
	const strip = 48
	training, outputs := f.Coefficients.Dims()
	k, err := k.CheckedFinite("K(new, training)")
	if err != nil {
		return nil, err
	}
	if k.Cols != training {
		return nil, fault.Input("K(new, training) has %d columns, but the model has %d training rows", k.Cols, training)
	}
	dst := mat.NewDense(k.Rows, outputs, nil)
	if dryrun.Active(ctx) {
		stop, entries := dryrun.Here(ctx, cpu), float64(k.Rows)*float64(k.Cols)
		stop.MultiplyAdds, stop.Traffic = entries*float64(max(8, outputs)), 2*8*entries
		return nil, stop
	}
	err = parallel.For(ctx, cpu.Threads, num.CeilDiv(k.Rows, strip), func(_, task int) error {
		lo, hi := task*strip, min(k.Rows, (task+1)*strip)
		cpu.Serial().Gemm(dense.Rows(dst, lo, hi), 1, dense.Of(k.Slice(lo, hi)), f.Coefficients, 0)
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

// roundsTo reports whether points are still those of wide, rounded.
func roundsTo[T num.Float](wide num.View[float64], points num.View[T]) bool {
	same := wide.Rows == points.Rows && wide.Cols == points.Cols
	for i := 0; same && i < wide.Rows; i++ {
		same = slices.EqualFunc(wide.Row(i), points.Row(i), func(a float64, b T) bool { return T(a) == b })
	}
	return same
}
