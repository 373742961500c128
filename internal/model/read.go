package model

import (
	"archive/zip"
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
)

// ReadHeader reads the header alone of the model in r.
func ReadHeader(r io.ReaderAt, size int64) (Header, error) {
	_, h, err := open(r, size)
	return h, err
}

// Read reads a model of the given kind and converts its points to T. A file
// that is damaged, newer or of another kind is a fault.ErrInput.
func Read[T num.Float](r io.ReaderAt, size int64, kind string) (*File[T], error) {
	if dense.IsNil(r) {
		return nil, fault.Input("the reader is nil")
	}
	a, h, err := open(r, size)
	if err != nil {
		return nil, err
	}
	if h.Kind != kind {
		return nil, fault.Input("the file holds a %s model, not a %s model", h.Kind, kind)
	}
	f := &File[T]{Header: h}
	rows := anyLength
	if h.Kernel != Precomputed {
		f.Points = matrix[T](a, "points", anyLength)
		rows = f.Points.Rows
		if num.IsFloat32[T]() && h.Precision == "f64" {
			f.Loaded = matrix[float64](a, "points", rows)
		}
		a.require(h.Columns == nil || len(h.Columns) == f.Points.Cols, "it names %d columns of %d", len(h.Columns), f.Points.Cols)
	}
	primal := kind == Ridge && h.Kernel != Precomputed && a.has("weights")
	var outputs num.View[float64]
	if primal {
		outputs = matrix[float64](a, "weights", anyLength)
	} else {
		outputs = matrix[float64](a, "coefficients", rows)
	}
	if kind == KPCA {
		f.Offset, _ = numbers[float64](a, "offset", outputs.Cols)
		f.Values, _ = numbers[float64](a, "values", outputs.Cols)
	} else {
		f.Ridge, f.Converged = a.number("ridge"), a.number("converged") != 0
		a.require(f.Ridge >= 0, "its ridge is %g", f.Ridge)
		f.GaussianProcess = a.has("gaussian_process") && a.number("gaussian_process") != 0
		if a.has("mean") {
			f.Mean, _ = numbers[float64](a, "mean", outputs.Cols)
		}
		if a.has("center") || a.has("scale") {
			f.Center, _ = numbers[float64](a, "center", f.Points.Cols)
			f.Scale, _ = numbers[float64](a, "scale", f.Points.Cols)
			a.require(len(f.Scale) > 0 && slices.Min(f.Scale) > 0, "a scale is not positive")
		}
		if a.has("classes") {
			f.Classes = a.texts("classes", outputs.Cols)
		}
		if a.has("targets") {
			f.Targets = a.texts("targets", outputs.Cols)
		}
	}
	if a.err != nil {
		return nil, a.err
	}
	if m := mat.NewDense(outputs.Rows, outputs.Cols, outputs.Data); primal {
		f.Weights = m
	} else {
		f.Coefficients = m
	}
	return f, nil
}

func open(r io.ReaderAt, size int64) (*archive, Header, error) {
	z, err := npy.OpenArchive(r, size)
	if err != nil {
		return nil, Header{}, fault.Input("cannot read the model: %w", err)
	}
	a := &archive{Archive: z}
	if !a.has("format") || !a.has("kind") || a.text("format") != formatName && a.err == nil {
		return nil, Header{}, fault.Input("not a kgpu model, or a damaged one: the file holds the arrays %q", z.Names())
	}
	version := a.number("version")
	if version > Version {
		return nil, Header{}, fault.Input("the model has format version %g, but this kgpu reads only up to version %d: use a newer kgpu", version, Version)
	}
	a.require(version >= 1 && version == math.Trunc(version), "its version is %g", version)
	h := Header{Kind: a.text("kind"), Kernel: a.text("kernel"), Precision: a.text("precision"), Normalize: a.number("normalize") != 0}
	a.require(h.Kind == Ridge || h.Kind == KPCA, "its kind is %q", h.Kind)
	a.require(h.Precision == "f64" || h.Precision == "f32", "its precision is %q", h.Precision)
	if a.has("columns") {
		h.Columns = a.texts("columns", anyLength)
	}
	a.requireKnownMembers(r, size, h.Kind)
	return a, h, a.err
}

// requireKnownMembers makes up for the checksums, which do not cover names: an
// optional array whose name was damaged would otherwise pass for absent.
func (a *archive) requireKnownMembers(r io.ReaderAt, size int64, kind string) {
	z, err := zip.NewReader(r, size)
	a.require(err == nil, "%w", err)
	if err != nil {
		return
	}
	for _, member := range z.File {
		name, isArray := strings.CutSuffix(member.Name, ".npy")
		known := slices.Contains(commonArrays, name) || slices.Contains(ownArrays[kind], name)
		a.require(isArray && known, "it holds the unknown array %.40q", name)
	}
}

// The arrays that any model may have, and those of each kind.
var (
	commonArrays = []string{"format", "version", "kind", "kernel", "precision", "normalize", "columns", "points", "coefficients"}
	ownArrays    = map[string][]string{
		Ridge: {"weights", "ridge", "converged", "classes", "targets", "mean", "center", "scale", "gaussian_process"},
		KPCA:  {"offset", "values"},
	}
)

// archive reads arrays until one is not as it should be. From then on it
// returns zeros, and err says why.
type archive struct {
	*npy.Archive
	err error
}

// anyLength in a shape stands for every positive length.
const anyLength = -1

func (a *archive) has(name string) bool { return slices.Contains(a.Names(), name) }

func (a *archive) require(ok bool, format string, args ...any) {
	if !ok && a.err == nil {
		a.err = fault.Input("the model is damaged: "+format, args...)
	}
}

func get[E any](a *archive, name string, want []int, read func(*npy.Archive, string) ([]E, []int, error)) ([]E, []int) {
	if a.err != nil {
		return nil, nil
	}
	data, shape, err := read(a.Archive, name)
	a.require(err == nil, "%s: %w", name, err)
	fits := func(got, want int) bool { return got == want || want == anyLength && got > 0 }
	a.require(slices.EqualFunc(shape, want, fits), "the array %q has the shape %v, which does not fit the rest", name, shape)
	if a.err != nil {
		return nil, nil
	}
	return data, shape
}

func numbers[T num.Float](a *archive, name string, want ...int) ([]T, []int) {
	data, shape := get(a, name, want, npy.Get[T])
	notFinite := func(x T) bool { return !num.Finite(x) }
	a.require(!slices.ContainsFunc(data, notFinite), "the array %q holds a value that is not a finite %T", name, T(0))
	return data, shape
}

func matrix[T num.Float](a *archive, name string, rows int) num.View[T] {
	data, shape := numbers[T](a, name, rows, anyLength)
	if a.err != nil {
		return num.View[T]{}
	}
	return num.View[T]{Rows: shape[0], Cols: shape[1], Data: data, Stride: shape[1]}
}

func (a *archive) texts(name string, want ...int) []string {
	data, _ := get(a, name, want, npy.GetStrings)
	return data
}

func (a *archive) number(name string) float64 {
	if data, _ := numbers[float64](a, name); a.err == nil {
		return data[0]
	}
	return 0
}

func (a *archive) text(name string) string {
	if data := a.texts(name); a.err == nil {
		return data[0]
	}
	return ""
}
