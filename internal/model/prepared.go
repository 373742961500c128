package model

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
)

// Prepared is a Function that has been checked, and is ready for many calls at once.
type Prepared[T num.Float] struct {
	// Expansion has the training points as the kernel takes them, and is nil once closed.
	// Its owner sets Typical and Classes before the first call.
	*rounding.Expansion
	normalize     bool
	center, scale []float64

	open sync.RWMutex // held for reading by every call
}

type lentKey struct{}

// Lend returns a context in which Prepare shares a model's points and coefficients, and so saves a copy
// of them. The caller must not change them until the prepared model is closed. Lend returns nil for nil.
func Lend(ctx context.Context) context.Context {
	if ctx == nil {
		return nil
	}
	return context.WithValue(ctx, lentKey{}, true)
}

// Prepare returns a copy of f that is ready for calls with the settings s, which may be nil.
func (f *Function[T]) Prepare(ctx context.Context, s *gram.Settings) (*Prepared[T], error) {
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	lent := ctx.Value(lentKey{}) != nil
	e := &rounding.Expansion{Kernel: f.Kernel, Coefficients: f.Coefficients, Offset: f.Offset,
		Float32: f.Float32 || num.IsFloat32[T](), Settings: *cmp.Or(s, &gram.Settings{})}
	e.Settings.Progress = parallel.Serially(e.Settings.Progress)
	if err := cmp.Or(ctx.Err(), checkSettings(&e.Settings)); err != nil {
		return nil, err
	}
	p := &Prepared[T]{Expansion: e, normalize: f.Normalize, center: slices.Clone(f.Center), scale: slices.Clone(f.Scale)}
	if !lent && f.Coefficients != nil {
		e.Coefficients, e.Offset = mat.DenseCopyOf(f.Coefficients), slices.Clone(f.Offset)
	}
	if f.Precomputed() {
		if e.Settings.Product == gram.LowRank {
			return nil, fault.Input("a low-rank product needs a kernel and points, and a precomputed model has neither")
		}
		return p, nil
	}
	points, err := dense.CheckedFinite(f.Points, "X", e.Settings.Threads)
	if err != nil {
		return nil, err
	}
	def, err := form.Kernel(f.Kernel).Def()
	if err != nil {
		return nil, err
	}
	if err := def.CheckDims(points.Cols); err != nil {
		return nil, err
	}
	switch {
	case roundsTo(f.Loaded, points): // Loaded is private to the model, so it needs no copy
		e.Points = f.Loaded
	case !lent && !num.IsFloat32[T]():
		if err := memory.Require(2*8*float64(points.Rows)*float64(points.Cols), "copying %d points of %d coordinates", points.Rows, points.Cols); err != nil {
			return nil, err
		}
		e.Points = num.Convert[float64](Clone(points, e.Settings.Threads))
	default:
		e.Points = num.Convert[float64](points)
	}
	return p, nil
}

// checkSettings refuses what package gram would, which a short call never reaches.
func checkSettings(s *gram.Settings) error {
	if s.Device != nil && (*backend.Handle)(s.Device).Backend() == nil {
		return fault.Input("the device did not come from device.Open")
	}
	return s.Check()
}

// Precomputed reports whether the function was fitted to a given K.
func (p *Prepared[T]) Precomputed() bool { return p.Points.Rows == 0 }

// Use runs one call at the new points y, and gives it their rows as the kernel is
// to take them. Those are empty for a precomputed K. p may be nil.
func (p *Prepared[T]) Use(ctx context.Context, y gram.View[T], call func(rows num.View[float64]) error) error {
	switch {
	case p == nil:
		return fault.Input("the prepared model did not come from Prepare")
	case ctx == nil:
		return fault.ErrNoContext
	}
	p.open.RLock()
	defer p.open.RUnlock()
	if p.Expansion == nil {
		return fault.Input("the prepared model is closed")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if p.Precomputed() {
		return call(num.View[float64]{})
	}
	rows, err := p.rowsOf(num.View[T](y))
	if err != nil {
		return err
	}
	return call(rows)
}

// Close waits for calls in progress, and then calls release, which may be nil, and frees
// what p keeps. Closing twice is harmless, as is closing nil.
func (p *Prepared[T]) Close(release func()) error {
	if p == nil {
		return nil
	}
	p.open.Lock()
	defer p.open.Unlock()
	e := p.Expansion
	if e == nil {
		return nil
	}
	if p.Expansion = nil; release != nil {
		release()
	}
	return e.Close()
}

// rowsOf checks new points, and then normalises and standardises a copy of them if the model asks for that.
func (p *Prepared[T]) rowsOf(y num.View[T]) (rows num.View[float64], err error) {
	if y, err = y.CheckedFinite("Y"); err != nil {
		return rows, err
	}
	if y.Cols != p.Points.Cols {
		return rows, fault.Input("the points have %d columns, but the model's have %d", y.Cols, p.Points.Cols)
	}
	rows = num.Convert[float64](y)
	normalize := p.normalize && !hasUnitRows(rows)
	if (normalize || p.scale != nil) && !num.IsFloat32[T]() {
		given := rows
		rows = num.NewView[float64](y.Rows, y.Cols)
		for i := range y.Rows {
			copy(rows.Row(i), given.Row(i))
		}
	}
	if normalize {
		if err := gram.Normalize(gram.View[float64](rows)); err != nil {
			return rows, err
		}
	}
	for i := 0; p.scale != nil && i < rows.Rows; i++ {
		row := rows.Row(i)
		floats.Sub(row, p.center)
		floats.Div(row, p.scale)
		if num.FirstNotFinite(row) >= 0 {
			return rows, &fault.RowsError{Rows: []int{i}, Kind: fault.ErrInput, Reason: "the point is too many standard deviations from the training points for float64"}
		}
	}
	return rows, nil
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

// CheckDestination refuses a dst that is not a row of so many outputs for each row of y, or that shares memory
// with y. An empty one will do, if the process could hold it.
func CheckDestination[T num.Float](name string, dst *mat.Dense, y gram.View[T], outputs int) error {
	if dst == nil {
		return fault.Input("%s is nil", name)
	}
	if dst.IsEmpty() {
		const small = 1 << 20 // numbers
		if y.Rows <= small/outputs {
			return nil
		}
		if err := memory.Require(8*float64(y.Rows)*float64(outputs), "a result of %d rows and %d outputs", y.Rows, outputs); err != nil {
			return fmt.Errorf("%w: give fewer rows at a time", err)
		}
		return nil
	}
	out, err := dense.ViewOf(dst).CheckedShape(name, y.Rows, outputs)
	if err == nil && Overlaps(out, y) {
		return fault.Input("%s shares memory with Y", name)
	}
	return err
}

// Overlaps reports whether y is a matrix that may share an entry with dst.
func Overlaps[T num.Float](dst num.View[float64], y gram.View[T]) bool {
	points, err := num.View[T](y).Checked("Y")
	same, ok := any(points).(num.View[float64])
	return err == nil && ok && dst.Overlaps(same)
}

// At sets dst, which has passed CheckDestination, to f at the points y that Use has made
// into rows. After an error that leaves no values, dst is NaN, so that
// what an earlier call left there is not taken for an answer.
func (p *Prepared[T]) At(ctx context.Context, dst *mat.Dense, y gram.View[T], rows num.View[float64]) (failure error) {
	if p.Precomputed() {
		failure = multiply(ctx, dst, num.View[T](y), p.Expansion)
	} else {
		failure = p.Expansion.At(ctx, dst, rows)
	}
	if !HasValues(failure) {
		for i := range dst.RawMatrix().Rows {
			Blank(dst.RawRowView(i))
		}
		return failure
	}
	return cmp.Or(CheckOutputs(dst), failure)
}

// Blank fills values with NaN.
func Blank(values []float64) {
	for i := range values {
		values[i] = math.NaN()
	}
}
