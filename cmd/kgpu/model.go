package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dataset"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/kernel"
)

// modelFile is an open model of either kind, of which only the header is read.
type modelFile struct {
	model.Header
	name    string // for messages
	content io.ReaderAt
	size    int64
	file    *os.File // nil for standard input
}

func (f *modelFile) close() {
	if f.file != nil {
		_ = f.file.Close() // it was only read
	}
}

func openModel(e *env, path string) (*modelFile, error) {
	defer e.pauseClock()()
	if err := e.claimInput(path); err != nil {
		return nil, err
	}
	f := &modelFile{name: dataset.Name(path)}
	err := f.open(e, path)
	if err != nil {
		err = fault.Input("cannot read the model: %w", err)
	} else if f.Header, err = model.ReadHeader(f.content, f.size); err != nil {
		err = fmt.Errorf("%s: %w", f.name, err)
	}
	if err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

// open reads a pipe whole, since the directory of an npz file is at its end.
func (f *modelFile) open(e *env, path string) error {
	stream := e.stdin
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return err
		}
		f.file, stream = file, file
		if info, err := file.Stat(); err == nil && (info.Mode().IsRegular() || info.Mode()&os.ModeDevice != 0) {
			f.content, f.size = file, info.Size()
			return nil
		}
	}
	content, err := io.ReadAll(stream)
	f.content, f.size = bytes.NewReader(content), int64(len(content))
	return err
}

func loadModel[M any](e *env, f *modelFile, load func(io.ReaderAt, int64) (*M, error)) (*M, error) {
	defer e.pauseClock()()
	e.inputBytes += 3 * f.size // a device keeps up to two copies of the points
	e.limitHeap()
	m, err := load(f.content, f.size)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.name, err)
	}
	return m, nil
}

// featureNames returns what a model is to remember of p's columns: their names,
// or the indices that a LIBSVM file gives them.
func (p *points[T]) featureNames() []string {
	switch {
	case p.ZeroBased:
		return indexNames(0, p.Cols)
	case p.Sparse:
		return indexNames(1, p.Cols)
	}
	return p.Columns
}

func indexNames(first, count int) []string {
	names := make([]string, count)
	for j := range names {
		names[j] = strconv.Itoa(first + j)
	}
	return names
}

// indexed reports whether the model's features are named by their indices.
func (f *modelFile) indexed() bool {
	d := len(f.Columns)
	return d > 0 && (slices.Equal(f.Columns, indexNames(0, d)) || slices.Equal(f.Columns, indexNames(1, d)))
}

// loadNewPoints reads what a model is applied to, normalized if the model asks
// for that. If a LIBSVM file has features that the one of the fit left out, the
// training points gain them as zeros.
func loadNewPoints[T form.Float](e *env, path string, flags inputFlags, f *modelFile, training *gram.View[T], coefficients *mat.Dense) (*points[T], error) {
	if f.Kernel == model.Precomputed {
		return loadNewMatrix[T](e, path, &flags, f, coefficients.RawMatrix().Rows)
	}
	if flags.Normalize && !f.Normalize {
		e.note("%s was fitted without --normalize, so only the new points are scaled", f.name)
	}
	if f.indexed() && flags.FirstIndex == "auto" {
		flags.FirstIndex = f.Columns[0]
	}
	o := flags.options()
	if len(flags.Target) == 0 {
		o.Features = training.Cols
	}
	x, err := loadTable[T](e, path, o, flags.Normalize || f.Normalize)
	if err != nil {
		return nil, err
	}
	if x.Sparse && f.indexed() && x.Cols > training.Cols {
		padded := points[T]{Table: &dataset.Table[T]{Rows: training.Rows, Cols: training.Cols, Data: training.Data}}
		if err := padded.Pad(0, x.Cols-training.Cols); err != nil {
			return nil, err
		}
		*training = padded.view()
	}
	if err := x.expect(training.Cols, f.name); err != nil {
		if x.Cols > training.Cols && !x.Sparse {
			err = fmt.Errorf("%w; set the others aside with --target or --drop", err)
		}
		return nil, err
	}
	if f.Columns == nil || f.indexed() {
		return x, nil
	}
	if err := x.expectNames(f.Columns, f.name); err != nil {
		return nil, err
	}
	x.noteRenamed(e, f.Columns, "the fit")
	return x, nil
}

// loadNewMatrix reads K(new, training).
func loadNewMatrix[T form.Float](e *env, path string, flags *inputFlags, f *modelFile, training int) (*points[T], error) {
	if flags.Normalize {
		return nil, fault.Input("--normalize scales points, and the model of a precomputed kernel takes none")
	}
	k, err := loadPoints[T](e, path, flags)
	if err == nil && k.Cols != training {
		err = fault.Input("%s must be K(new, training), with a column for each of the %d training rows of %s, but has %d", k.name, training, f.name, k.Cols)
	}
	return k, err
}

// modelProvenance is e.provenance for a model that has been applied. Since auto
// chooses by the training points, it asks a matrix of them for its device.
func modelProvenance[T form.Float](e *env, f *modelFile, k kernel.Kernel, training gram.View[T]) (provenance, error) {
	if f.Kernel == model.Precomputed {
		return e.provenance(f.Kernel, "cpu"), nil
	}
	resume := e.pauseClock()
	m, err := gram.New(e.ctx, k, training, e.settings())
	if resume(); err != nil {
		return provenance{}, err
	}
	defer m.Close()
	return crossProvenanceOf(e, k, m), nil
}
