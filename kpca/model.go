package kpca

import (
	"context"
	"io"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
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
	// Float32 lets Project use float32 entries, as a Model[float32] always may.
	Float32 bool

	loaded num.View[float64] // the points of a file, if Points are those rounded
}

// function returns the projection, if the model's fields fit together.
func (m *Model[T]) function() (*model.Function[T], error) {
	if m == nil || m.Coefficients == nil || m.Coefficients.IsEmpty() {
		return nil, model.ErrNotFitted
	}
	if _, components := m.Coefficients.Dims(); len(m.Offset) != components || len(m.Values) != components {
		return nil, fault.Input("the model has %d components, but %d offsets and %d values", components, len(m.Offset), len(m.Values))
	}
	f := &model.Function[T]{Kernel: m.Kernel, Points: num.View[T](m.Points), Loaded: m.loaded, Coefficients: m.Coefficients, Offset: m.Offset,
		Normalize: m.Normalize, Columns: m.Columns, Float32: m.Float32}
	return f, f.Check()
}

// Project returns the coordinates of the rows of y, as Projector.Project sets them. Each
// call prepares the model anew: for many calls, use Prepare.
func (m *Model[T]) Project(ctx context.Context, y gram.View[T], s *gram.Settings) (*mat.Dense, error) {
	p, err := m.Prepare(model.Lend(ctx), s)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	z := new(mat.Dense)
	if err = p.Project(ctx, z, y); !model.HasValues(err) {
		return nil, err
	}
	return z, err
}

// Save writes the model as an npz file. It refuses a kernel that calls a Go
// function, which no file can hold.
func (m *Model[T]) Save(w io.Writer) error {
	f, err := m.function()
	if err != nil {
		return err
	}
	file, err := f.File(model.KPCA)
	if err != nil {
		return err
	}
	file.Values = m.Values
	return model.Write(w, file)
}

// Load reads a model from the size bytes in r, and converts its points to T. A
// file that is damaged, or of a newer format, is an ErrInput.
func Load[T float32 | float64](r io.ReaderAt, size int64) (*Model[T], error) {
	f, k, err := model.Load[T](r, size, model.KPCA)
	if err != nil {
		return nil, err
	}
	return &Model[T]{Kernel: k, Points: gram.View[T](f.Points), Coefficients: f.Coefficients, Offset: f.Offset, Values: f.Values,
		Normalize: f.Normalize, Columns: f.Columns, loaded: f.Loaded}, nil
}
