package kpca

import (
	"cmp"
	"context"
	"io"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

// Model projects a point y to K(y, Points)·Coefficients + Offset, in which the
// centring is included. Its methods are safe for concurrent use.
type Model[T float32 | float64] struct {
	Kernel kernel.Kernel // zero for a precomputed K
	// Points are the training points, less their mean if the kernel is linear.
	// They are zero for a precomputed K.
	Points         gram.View[T]
	Coefficients   *mat.Dense // N×m
	Offset, Values []float64  // m each

	// Normalize makes Project scale a copy of new points to unit length. Set it
	// if gram.Normalize was applied to the training points.
	Normalize bool
	// Columns may be set to the names of the points' columns, for Save to keep.
	Columns []string
}

var errNotFitted = fault.Input("the model has not been fitted")

func (m *Model[T]) precomputed() bool { return m.Points.Rows == 0 }

// Project returns the coordinates of the rows of y, which at the training points
// are Result.Scores. For a precomputed model, y is K(new, training). Each call
// prepares the training points anew, so give it many points at once.
func (m *Model[T]) Project(ctx context.Context, y gram.View[T], s *gram.Settings) (*mat.Dense, error) {
	if m.Coefficients == nil {
		return nil, errNotFitted
	}
	rows, err := checked(y)
	if err != nil {
		return nil, err
	}
	z := mat.NewDense(y.Rows, len(m.Offset), nil)
	if m.precomputed() {
		err = m.multiply(ctx, z, rows, s)
	} else {
		err = m.applyAt(ctx, z, y, s)
	}
	if err != nil {
		return nil, err
	}
	for i := range y.Rows {
		row := z.RawRowView(i)
		if floats.Add(row, m.Offset); math.IsNaN(0 * floats.Norm(row, 1)) {
			return nil, fault.Input("the projection of row %d is too large for float64", i+1)
		}
	}
	return z, nil
}

func (m *Model[T]) applyAt(ctx context.Context, z *mat.Dense, y gram.View[T], s *gram.Settings) error {
	if y.Cols != m.Points.Cols {
		return fault.Input("the points have %d columns, but the model's have %d", y.Cols, m.Points.Cols)
	}
	if m.Normalize {
		copied, err := clone(y)
		if y = gram.View[T](copied); err == nil {
			err = gram.Normalize(y)
		}
		if err != nil {
			return err
		}
	}
	matrix, err := gram.New(ctx, m.Kernel, m.Points, s)
	if err != nil {
		return err
	}
	defer matrix.Close()
	return matrix.ApplyAt(ctx, z, y, m.Coefficients)
}

// multiply sets z = k·Coefficients, widening k to float64 a strip at a time.
func (m *Model[T]) multiply(ctx context.Context, z *mat.Dense, k backend.View[T], s *gram.Settings) error {
	const strip = 48
	n, components := m.Coefficients.Dims()
	if k.Cols != n {
		return fault.Input("K(new, training) has %d columns, but the model has %d training rows", k.Cols, n)
	}
	threads := parallel.Threads(cmp.Or(s, &gram.Settings{}).Threads)
	return parallel.For(ctx, threads, (k.Rows+strip-1)/strip, func(_, task int) error {
		lo, hi := task*strip, min(k.Rows, (task+1)*strip)
		wide := mat.NewDense(hi-lo, n, nil)
		for i := range hi - lo {
			row := wide.RawRowView(i)
			for j, x := range k.Row(lo + i) {
				row[j] = float64(x)
			}
		}
		dense.Gemm(z.Slice(lo, hi, 0, components).(*mat.Dense), 1, wide, m.Coefficients, 0, 1)
		return nil
	})
}

// Save writes the model as an npz file. It refuses a kernel that calls a Go
// function, which no file can hold.
func (m *Model[T]) Save(w io.Writer) error {
	if m.Coefficients == nil {
		return errNotFitted
	}
	f := &model.File[T]{
		Header:       model.Header{Kind: model.KPCA, Kernel: model.Precomputed, Normalize: m.Normalize, Columns: m.Columns},
		Coefficients: m.Coefficients, Offset: m.Offset, Values: m.Values,
	}
	if !m.precomputed() {
		var err error
		if f.Kernel, err = model.Spelling(form.Kernel(m.Kernel)); err != nil {
			return err
		}
		if f.Points, err = checked(m.Points); err != nil {
			return err
		}
	}
	return model.Write(w, f)
}

// Load reads a model from the size bytes in r, and converts its points to T. A
// file that is damaged, or of a newer format, is an ErrInput.
func Load[T float32 | float64](r io.ReaderAt, size int64) (*Model[T], error) {
	f, err := model.Read[T](r, size, model.KPCA)
	if err != nil {
		return nil, err
	}
	m := &Model[T]{Points: gram.View[T](f.Points), Coefficients: f.Coefficients, Offset: f.Offset, Values: f.Values,
		Normalize: f.Normalize, Columns: f.Columns}
	if !m.precomputed() {
		if m.Kernel, err = kernel.Parse(f.Kernel); err != nil {
			return nil, fault.Input("the model's kernel cannot be read: %w", err)
		}
	}
	return m, nil
}

// checked returns x with its stride filled in, if it is a matrix of finite numbers.
func checked[T float32 | float64](x gram.View[T]) (backend.View[T], error) {
	v := backend.View[T](x)
	v.Stride = cmp.Or(v.Stride, v.Cols)
	if v.Rows < 1 || v.Cols < 1 {
		return v, fault.Input("there are no points: the matrix is %d×%d", v.Rows, v.Cols)
	}
	if v.Stride < v.Cols || len(v.Data) < v.Cols || (len(v.Data)-v.Cols)/v.Stride < v.Rows-1 {
		return v, fault.Input("%d values with stride %d do not hold a %d×%d matrix", len(v.Data), v.Stride, v.Rows, v.Cols)
	}
	for i := range v.Rows {
		for j, value := range v.Row(i) {
			if value-value != 0 {
				return v, fault.Input("row %d, column %d of the points is %v", i+1, j+1, value)
			}
		}
	}
	return v, nil
}

func clone[T float32 | float64](x gram.View[T]) (backend.View[T], error) {
	v, err := checked(x)
	if err != nil {
		return v, err
	}
	copied := backend.NewView[T](v.Rows, v.Cols)
	for i := range v.Rows {
		copy(copied.Row(i), v.Row(i))
	}
	return copied, nil
}
