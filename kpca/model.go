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
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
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
	rows, err := model.CheckNew(backend.View[T](y), backend.View[T](m.Points), m.Coefficients)
	if err != nil {
		return nil, err
	}
	z := mat.NewDense(y.Rows, len(m.Offset), nil)
	if m.precomputed() {
		err = model.Multiply(ctx, z, rows, m.Coefficients, cmp.Or(s, &gram.Settings{}).Threads)
	} else {
		err = m.applyAt(ctx, z, rows, s)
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

func (m *Model[T]) applyAt(ctx context.Context, z *mat.Dense, y backend.View[T], s *gram.Settings) error {
	if m.Normalize {
		y = model.Clone(y)
		if err := gram.Normalize(gram.View[T](y)); err != nil {
			return err
		}
	}
	matrix, err := gram.New(ctx, m.Kernel, m.Points, s)
	if err != nil {
		return err
	}
	defer matrix.Close()
	return matrix.ApplyAt(ctx, z, gram.View[T](y), m.Coefficients)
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
		if f.Points, err = model.CheckPoints(backend.View[T](m.Points)); err != nil {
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
