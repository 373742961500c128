// Package model is what fitted models share: the function that they evaluate, and
// their files, which are npz archives. docs/model-files.md describes the format.
package model

import (
	"cmp"
	"io"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Version is the newest format that Read reads. Write uses the oldest that holds
// the model.
const Version = 2

const formatName = "kgpu model"

// The kinds of model.
const (
	Ridge = "ridge"
	KPCA  = "kpca"
)

// Precomputed stands for the kernel of a model fitted to a given matrix.
const Precomputed = form.PrecomputedSpec

// Header is what a reader must know before it reads a model.
type Header struct {
	Kind      string
	Kernel    string   // a spelling, or Precomputed
	Precision string   // "f64" or "f32"; Write sets it from T
	Normalize bool     // new points are scaled to unit length
	Columns   []string // the names of the points' columns, if they had any
}

// File is a model whose output at y is K(y, Points)·Coefficients + Offset, or
// Φ(y)·Weights.
type File[T num.Float] struct {
	Header
	Points       num.View[T] // N×d, as the kernel takes them; zero if Precomputed
	Coefficients *mat.Dense  // N×m
	// Loaded keeps the points of a float64 file that was read as float32, since
	// large coefficients magnify their rounding. Write prefers them while they match.
	Loaded num.View[float64]
	// Center and Scale, d each or nil, turn a new point y, once normalised, into (y − Center)/Scale.
	Center, Scale []float64

	// For KPCA.
	Offset, Values []float64 // m each

	// For Ridge.
	Ridge           float64
	Converged       bool
	Mean            []float64  // m, added to the outputs; nil for none
	GaussianProcess bool       // Ridge is a learned variance of the noise
	Classes         []string   // m, for a classifier
	Targets         []string   // m, the names of a regression's outputs; kept if m > 1
	Weights         *mat.Dense // of the monomial features, in place of Coefficients
}

// Write writes f to w.
func Write[T num.Float](w io.Writer, f *File[T]) error {
	if dense.IsNil(w) {
		return fault.Input("the writer is nil")
	}
	if len(f.Columns) > 0 && f.Kernel != Precomputed && len(f.Columns) != f.Points.Cols {
		return fault.Input("the model names %d columns, but its points have %d", len(f.Columns), f.Points.Cols)
	}
	version := int64(1)
	if len(f.Targets) > 1 || f.Mean != nil || f.Scale != nil || f.GaussianProcess {
		version = 2
	}
	if len(f.Targets) > 1 {
		if _, outputs := cmp.Or(f.Weights, f.Coefficients).Dims(); outputs != len(f.Targets) {
			return fault.Input("the model names %d targets, but has %d", len(f.Targets), outputs)
		}
	}
	z := npy.NewArchiveWriter(w)
	npy.PutStrings(z, "format", []string{formatName})
	npy.Put(z, "version", []int64{version})
	npy.PutStrings(z, "kind", []string{f.Kind})
	npy.PutStrings(z, "kernel", []string{f.Kernel})
	wide := f.Loaded.Rows > 0 && roundsTo(f.Loaded, f.Points)
	precision := num.PrecisionOf[T]()
	if wide {
		precision = num.PrecisionOf[float64]()
	}
	npy.PutStrings(z, "precision", []string{precision.Name})
	putFlag(z, "normalize", f.Normalize)
	if len(f.Columns) > 0 {
		npy.PutStrings(z, "columns", f.Columns, len(f.Columns))
	}
	if wide {
		putMatrix(z, "points", f.Loaded)
	} else if f.Kernel != Precomputed {
		putMatrix(z, "points", f.Points)
	}
	if f.Scale != nil {
		npy.Put(z, "center", f.Center, len(f.Center))
		npy.Put(z, "scale", f.Scale, len(f.Scale))
	}
	if f.Weights != nil {
		putMatrix(z, "weights", dense.ViewOf(f.Weights))
	} else {
		putMatrix(z, "coefficients", dense.ViewOf(f.Coefficients))
	}
	if f.Kind == KPCA {
		npy.Put(z, "offset", f.Offset, len(f.Offset))
		npy.Put(z, "values", f.Values, len(f.Values))
		return z.Close()
	}
	npy.Put(z, "ridge", []float64{f.Ridge})
	putFlag(z, "converged", f.Converged)
	if f.Mean != nil {
		npy.Put(z, "mean", f.Mean, len(f.Mean))
	}
	if f.GaussianProcess {
		putFlag(z, "gaussian_process", true)
	}
	if len(f.Classes) > 0 {
		npy.PutStrings(z, "classes", f.Classes, len(f.Classes))
	}
	if len(f.Targets) > 1 {
		npy.PutStrings(z, "targets", f.Targets, len(f.Targets))
	}
	return z.Close()
}

func putFlag(z *npy.ArchiveWriter, name string, set bool) {
	var flag int64
	if set {
		flag = 1
	}
	npy.Put(z, name, []int64{flag})
}

func putMatrix[T num.Float](z *npy.ArchiveWriter, name string, v num.View[T]) {
	if v.Stride != v.Cols {
		v = Clone(v, 1)
	}
	npy.Put(z, name, v.Data[:v.Rows*v.Cols], v.Rows, v.Cols)
}

// File returns f as a file of that kind holds it. It refuses a kernel that calls a Go function.
func (f *Function[T]) File(kind string) (*File[T], error) {
	file := &File[T]{
		Header:       Header{Kind: kind, Kernel: Precomputed, Normalize: f.Normalize, Columns: f.Columns},
		Coefficients: f.Coefficients, Offset: f.Offset, Loaded: f.Loaded, Center: f.Center, Scale: f.Scale,
	}
	if f.Precomputed() {
		return file, nil
	}
	def, err := form.Kernel(f.Kernel).Def()
	if err != nil {
		return nil, err
	}
	if def.CallsGo() {
		return nil, fault.Input("a model with the kernel %s cannot be saved, since that is a Go function", def.Spec)
	}
	file.Kernel = def.Spec
	file.Points, err = f.Points.CheckedFinite("X")
	return file, err
}

// Load is Read, and also returns the file's kernel, which is zero for a precomputed K.
func Load[T num.Float](r io.ReaderAt, size int64, kind string) (*File[T], kernel.Kernel, error) {
	file, err := Read[T](r, size, kind)
	if err != nil || file.Kernel == Precomputed {
		return file, kernel.Kernel{}, err
	}
	k, err := kernel.Parse(file.Kernel)
	if err != nil {
		return nil, k, fault.Input("the model's kernel cannot be read: %w", err)
	}
	return file, k, nil
}
