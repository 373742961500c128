package model

import (
	"context"
	"errors"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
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

// CheckOutputs refuses values of a model that have overflowed.
func CheckOutputs(values *mat.Dense) error {
	for i := range values.RawMatrix().Rows {
		if num.FirstNotFinite(values.RawRowView(i)) >= 0 {
			return &fault.RowsError{Rows: []int{i}, Kind: fault.ErrInput, Reason: "the model's value is too large for float64"}
		}
	}
	return nil
}

// HasValues reports whether a call that returned err has values all the same: err is nil, or only names rows that are unsure.
func HasValues(err error) bool {
	if err == nil {
		return true
	}
	rows, ok := errors.AsType[*fault.RowsError](err)
	return ok && rows.Kind == nil
}

// multiply sets dst to f for a caller's K(new, training), which it widens to float64 a
// strip at a time. A *fault.RowsError comes with f.
func multiply[T num.Float](ctx context.Context, dst *mat.Dense, k num.View[T], f *rounding.Expansion) error {
	const strip = 48
	training, outputs := f.Coefficients.Dims()
	k, err := k.CheckedFinite("K(new, training)")
	if err != nil {
		return err
	}
	if k.Cols != training {
		return fault.Input("K(new, training) has %d columns, but the model has %d training rows", k.Cols, training)
	}
	cpu := CPU(&f.Settings)
	if dst.IsEmpty() {
		dst.ReuseAs(k.Rows, outputs)
	}
	if dryrun.Active(ctx) {
		stop, entries := dryrun.Here(ctx, cpu), float64(k.Rows)*float64(k.Cols)
		stop.MultiplyAdds, stop.Traffic = entries*float64(max(8, outputs)), 2*8*entries
		return stop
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
		return err
	}
	return rounding.CheckGiven(f, k, dst)
}

// roundsTo reports whether points are still those of wide, rounded.
func roundsTo[T num.Float](wide num.View[float64], points num.View[T]) bool {
	same := wide.Rows == points.Rows && wide.Cols == points.Cols
	for i := 0; same && i < wide.Rows; i++ {
		same = slices.EqualFunc(wide.Row(i), points.Row(i), func(a float64, b T) bool { return T(a) == b })
	}
	return same
}
