package main

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cmd/kgpu/internal/dataset"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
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

// loadNewPoints reads what a model is applied to.
// If a LIBSVM file has features that the one of the fit left out, the
// training points gain them as zeros. scale is the model's, if it standardises points.
func loadNewPoints[T num.Float](e *env, path string, flags inputFlags, f *modelFile, training *gram.View[T], coefficients *mat.Dense, scale []float64) (*points[T], error) {
	flags.LabelsAsIs = true // loadTruth checks them against the model's classes
	if f.Kernel == model.Precomputed {
		return loadNewMatrix[T](e, path, &flags, f, coefficients.RawMatrix().Rows)
	}
	if flags.Normalize && !f.Normalize {
		return nil, fault.Input("%s was fitted without --normalize, so it does not apply to scaled points; leave the flag out, or refit with it", f.name)
	}
	o := flags.options()
	if len(flags.Target) == 0 {
		o.Features = training.Cols
	}
	x, err := loadTable[T](e, path, o, false)
	if err != nil {
		return nil, err
	}
	if err := x.alignIndices(f, flags.FirstIndex); err != nil {
		return nil, err
	}
	if x.Sparse && isCount(f.Columns, "") && x.Cols > training.Cols {
		padded := points[T]{Table: &dataset.Table[T]{Rows: training.Rows, Cols: training.Cols, Data: training.Data}}
		if err := padded.Pad(0, x.Cols-training.Cols); err != nil {
			return nil, err
		}
		*training = padded.view()
	}
	if !isCount(f.Columns, "") {
		if err := x.checkFirstIndex(training.Cols, f.name, &flags); err != nil {
			return nil, err
		}
	}
	if err := x.expect(training.Cols, f.name); err != nil {
		if x.Cols > training.Cols && !x.Sparse {
			err = fmt.Errorf("%w; set the others aside with --target or --drop", err)
		}
		return nil, err
	}
	if err := x.checkLacking(x.Lacking, f.Columns, f.name); err != nil {
		return nil, err
	}
	if err := x.matchColumns("feature", f.Columns, f.name); err != nil {
		return nil, err
	}
	if f.Normalize { // now, so that a row of zeros is refused before any output
		if err := x.normalize(); err != nil {
			return nil, err
		}
	}
	k, err := kernel.Parse(f.Kernel)
	if err != nil {
		return nil, err
	}
	fitted := &points[T]{Table: &dataset.Table[T]{Rows: training.Rows, Cols: training.Cols, Data: training.Data}}
	if scale != nil { // the kernel sees these errors among points like the training ones
		fitted.name, fitted.Rounding = x.name, x.standardRounding(scale)
		return x, checkDigits(k, fitted)
	}
	return x, checkDigits(k, fitted, x)
}

// alignIndices makes each index of a LIBSVM file the feature that it was in the fit.
// given is --first-index.
func (p *points[T]) alignIndices(f *modelFile, given string) error {
	if !p.Sparse || !isCount(f.Columns, "") {
		return nil
	}
	switch first := f.Columns[0]; {
	case first == "1" && p.ZeroBased:
		return fault.Input("%s counts its indices from 0, but %s was fitted on indices counted from 1; refit with --first-index 0", p.name, f.name)
	case first == "0" && given == "1":
		return fault.Input("%s was fitted on indices counted from 0, so --first-index 1 would shift every feature; leave it out, or refit on indices from 1", f.name)
	case first == "0" && !p.ZeroBased:
		return p.Pad(1, 0)
	}
	return nil
}

// loadNewMatrix reads K(new, training).
func loadNewMatrix[T num.Float](e *env, path string, flags *inputFlags, f *modelFile, training int) (*points[T], error) {
	if flags.Normalize {
		return nil, fault.Input("--normalize scales points, and the model of a precomputed kernel takes none")
	}
	k, err := loadPoints[T](e, path, flags)
	if err != nil {
		return nil, err
	}
	// In LIBSVM's form, index 0 of a new point may hold anything.
	if fittedWithIndex0 := isCount(f.Columns, "") && f.Columns[0] == "0"; k.ZeroBased && k.Cols > 1 && (k.Cols > training || !fittedWithIndex0 && k.Data[0] == 1) {
		k.takeSerialNumbers()
	} else if err := k.alignIndices(f, flags.FirstIndex); err != nil {
		return nil, err
	}
	if k.Cols != training {
		return nil, fault.Input("%s must be K(new, training), with a column for each of the %d training rows of %s, but has %d", k.name, training, f.name, k.Cols)
	}
	if isCountOfR(k.Columns) && !slices.Contains(f.Columns, k.Columns[0]) {
		return k, nil
	}
	// After a shuffle the training rows keep their index, and a new frame's columns do not.
	if slices.Equal(k.Columns, indexNames(0, k.Cols)) && hasNames(f.Columns) && !slices.Contains(dataset.Match(k.Columns, f.Columns), -1) {
		return nil, fault.Input("%s and %s number the training rows in different orders, and 0, 1, 2, … may be names or only positions; name the columns in the order of the fit", k.name, f.name)
	}
	return k, k.matchColumns("training row", f.Columns, f.name)
}
