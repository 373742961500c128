package ridge

import (
	"cmp"
	"context"
	"io"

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

// Model is a fitted function. Its methods are safe for concurrent use. Each
// call prepares the training points anew, so give it many points at once.
type Model[T float32 | float64] struct {
	Kernel kernel.Kernel // zero for a precomputed K
	Points gram.View[T]  // the training points; zero for a precomputed K
	// Coefficients is α, with a row for each point. After a primal solve it is
	// nil, and Weights has a row for each column of mercer's monomial features.
	Coefficients, Weights *mat.Dense
	Ridge                 float64
	Classes               []string // the label of each output; nil for regression
	Targets               []string // the name of each output of a regression, if known; a file keeps them if there are several
	Converged             bool     // false if the fit returned ErrNotConverged

	// Normalize makes the methods scale a copy of new points to unit length.
	// Set it if gram.Normalize was applied to the training points.
	Normalize bool
	// Columns may be set to the names of the points' columns, for Save to keep.
	Columns []string
}

func (m *Model[T]) precomputed() bool { return m.Points.Rows == 0 }

// Predict returns f at the rows of y, with a column for each target or class.
// For a precomputed model, y is K(new, training).
func (m *Model[T]) Predict(ctx context.Context, y gram.View[T], s *gram.Settings) (*mat.Dense, error) {
	rows, err := m.prepare(y)
	if err != nil {
		return nil, err
	}
	threads := parallel.Threads(cmp.Or(s, &gram.Settings{}).Threads)
	f := newDense(y.Rows, m.outputs().RawMatrix().Cols)
	switch {
	case m.precomputed():
		err = model.Multiply(ctx, f, rows, m.Coefficients, threads)
	case m.Weights != nil:
		err = eachBlock(ctx, &points[T]{kernel: m.Kernel, x: rows}, threads, func(phi *mat.Dense, lo, hi int) error {
			if features, weights := phi.RawMatrix().Cols, m.Weights.RawMatrix().Rows; features != weights {
				return fault.Input("the model is damaged: it has %d weights for %d features", weights, features)
			}
			dense.Gemm(rowsOf(f, lo, hi), 1, phi, m.Weights, 0, threads)
			return nil
		})
	default:
		var matrix *gram.Matrix[T]
		if matrix, err = gram.New(ctx, m.Kernel, m.Points, s); err == nil {
			defer matrix.Close()
			err = matrix.ApplyAt(ctx, f, gram.View[T](rows), m.Coefficients)
		}
	}
	if err == nil {
		err = checkFinite(f, "the predictions")
	}
	if err != nil {
		return nil, err
	}
	return f, nil
}

// Labels returns, for each row of scores from Predict, the first class with the
// largest score. It returns nil for a model without classes.
func (m *Model[T]) Labels(scores *mat.Dense) []string {
	if m.Classes == nil {
		return nil
	}
	labels := make([]string, scores.RawMatrix().Rows)
	for i := range labels {
		labels[i] = m.Classes[floats.MaxIdx(scores.RawRowView(i))]
	}
	return labels
}

// Outputs returns the number of targets or classes.
func (m *Model[T]) Outputs() int {
	if m.outputs() == nil {
		return 0
	}
	return m.outputs().RawMatrix().Cols
}

func (m *Model[T]) outputs() *mat.Dense {
	if m.Weights != nil {
		return m.Weights
	}
	return m.Coefficients
}

var errNotFitted = fault.Input("the model has not been fitted")

// prepare checks new points, and returns them as the kernel takes them.
func (m *Model[T]) prepare(y gram.View[T]) (backend.View[T], error) {
	if m.outputs() == nil {
		return backend.View[T]{}, errNotFitted
	}
	rows, err := model.CheckNew(backend.View[T](y), backend.View[T](m.Points), m.outputs())
	if err != nil || m.precomputed() || !m.Normalize {
		return rows, err
	}
	rows = model.Clone(rows)
	return rows, gram.Normalize(gram.View[T](rows))
}

// Save writes the model as an npz file. It refuses a kernel that calls a Go
// function, which no file can hold.
func (m *Model[T]) Save(w io.Writer) error {
	if m.outputs() == nil {
		return errNotFitted
	}
	f := &model.File[T]{
		Header:       model.Header{Kind: model.Ridge, Kernel: model.Precomputed, Normalize: m.Normalize, Columns: m.Columns},
		Coefficients: m.Coefficients, Weights: m.Weights, Ridge: m.Ridge, Classes: m.Classes, Targets: m.Targets, Converged: m.Converged,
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
	f, err := model.Read[T](r, size, model.Ridge)
	if err != nil {
		return nil, err
	}
	m := &Model[T]{
		Points: gram.View[T](f.Points), Coefficients: f.Coefficients, Weights: f.Weights, Ridge: f.Ridge,
		Classes: f.Classes, Targets: f.Targets, Converged: f.Converged, Normalize: f.Normalize, Columns: f.Columns,
	}
	if !m.precomputed() {
		if m.Kernel, err = kernel.Parse(f.Kernel); err != nil {
			return nil, fault.Input("the model's kernel cannot be read: %w", err)
		}
	}
	return m, nil
}
