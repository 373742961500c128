package model

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
)

// version1 and version2 are what the files in testdata hold. Neither they nor the files may ever change.
var version1 = map[string]*File[float64]{
	"classifier": {
		Header:       Header{Kind: Ridge, Kernel: "rbf:gamma=2", Precision: "f64", Normalize: true, Columns: []string{"größe", "=b"}},
		Points:       num.View[float64]{Rows: 3, Cols: 2, Stride: 2, Data: []float64{1, 0, 0, 1, 0.6, 0.8}},
		Coefficients: mat.NewDense(3, 2, []float64{1, -2, 3, 4, -5, 6}),
		Ridge:        0.25, Converged: true, Classes: []string{"007", "chat noir"},
	},
	"primal": {
		Header:  Header{Kind: Ridge, Kernel: "poly:degree=2,gamma=1,coef0=1", Precision: "f64"},
		Points:  num.View[float64]{Rows: 1, Cols: 2, Stride: 2, Data: []float64{1, 2}},
		Weights: mat.NewDense(6, 1, []float64{1, 2, 3, 4, 5, 6}),
		Ridge:   1, Converged: true,
	},
	"kpca": {
		Header:       Header{Kind: KPCA, Kernel: Precomputed, Precision: "f64"},
		Coefficients: mat.NewDense(2, 1, []float64{0.5, -0.5}),
		Offset:       []float64{3}, Values: []float64{2},
	},
}

var version2 = map[string]*File[float64]{
	"gp": {
		Header: Header{Kind: Ridge, Kernel: "rbf:gamma=0.5,variance=4", Precision: "f64", Columns: []string{"year", "depth"}},
		Points: num.View[float64]{Rows: 2, Cols: 2, Stride: 2, Data: []float64{-1, 0, 1, 0}},
		Center: []float64{2000, 7}, Scale: []float64{10, 1},
		Coefficients: mat.NewDense(2, 1, []float64{0.5, -0.25}),
		Ridge:        0.25, Converged: true, Mean: []float64{100}, GaussianProcess: true,
	},
	"primal": {
		Header: Header{Kind: Ridge, Kernel: "linear", Precision: "f64", Normalize: true},
		Points: num.View[float64]{Rows: 2, Cols: 2, Stride: 2, Data: []float64{1, -1, -1, 1}},
		Center: []float64{0.5, 0.25}, Scale: []float64{0.5, 0.125},
		Weights: mat.NewDense(2, 2, []float64{1, 2, 3, 4}),
		Ridge:   1, Converged: true, Mean: []float64{10, -20}, Targets: []string{"high", "温度"},
	},
}

func kept(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join("testdata", name+".npz"))
	if err != nil {
		t.Fatal(err)
	}
	return content
}

func written(t *testing.T, f *File[float64]) []byte {
	t.Helper()
	var file bytes.Buffer
	if err := Write(&file, f); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func read(content []byte, kind string) (*File[float64], error) {
	return Read[float64](bytes.NewReader(content), int64(len(content)), kind)
}

func wantFile(t *testing.T, what string, content []byte, want *File[float64]) {
	t.Helper()
	if got, err := read(content, want.Kind); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("%s: got %+v, %v; want %+v", what, got, err, want)
	}
}

func TestEveryVersionIsStillRead(t *testing.T) {
	for version, files := range map[string]map[string]*File[float64]{"version1-": version1, "version2-": version2} {
		for name, want := range files {
			wantFile(t, version+name, kept(t, version+name), want)
			wantFile(t, version+name+" written now", written(t, want), want)
		}
	}
}

func TestOnlyNewArraysRaiseTheVersion(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*File[float64])
		want   float64
	}{
		"nothing":         {func(*File[float64]) {}, 1},
		"a mean":          {func(f *File[float64]) { f.Mean = []float64{0} }, 2},
		"a scale":         {func(f *File[float64]) { f.Center, f.Scale = []float64{0, 0}, []float64{1, 1} }, 2},
		"a learned noise": {func(f *File[float64]) { f.GaussianProcess = true }, 2},
	} {
		f := *version1["primal"]
		c.change(&f)
		content := written(t, &f)
		a, _, err := open(bytes.NewReader(content), int64(len(content)))
		if err != nil || a.number("version") != c.want {
			t.Errorf("with %s the version is not %g: %v", name, c.want, err)
		}
	}
}

// edited returns a copy of a file in which the named array is left out, and
// then written by put unless that is nil.
func edited(t *testing.T, content []byte, name string, put func(io.Writer) error) []byte {
	t.Helper()
	r, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	w := zip.NewWriter(&file)
	for _, member := range r.File {
		if member.Name != name+".npy" {
			err = errors.Join(err, w.Copy(member))
		}
	}
	if put != nil {
		member, failure := w.Create(name + ".npy")
		err = errors.Join(err, failure, put(member))
	}
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return file.Bytes()
}

func TestWrongArraysAreNamed(t *testing.T) {
	numbers := func(data []float64, shape ...int) func(io.Writer) error {
		return func(w io.Writer) error { return npy.Write(w, data, shape...) }
	}
	text := func(s string, shape ...int) func(io.Writer) error {
		return func(w io.Writer) error { return npy.WriteStrings(w, []string{s}, shape...) }
	}
	for _, c := range []struct {
		array  string
		put    func(io.Writer) error
		phrase string
	}{
		{"version", numbers([]float64{3}), "format version 3, but this kgpu reads only up to version 2"},
		{"version", numbers([]float64{0}), "its version is 0"},
		{"format", nil, "not a kgpu model"},
		{"kind", text("svm"), `its kind is "svm"`},
		{"precision", text("f16"), `its precision is "f16"`},
		{"kernel", numbers([]float64{1}), "kernel"},
		{"normalize", nil, "normalize"},
		{"points", nil, "points"},
		{"points", numbers(nil, 0, 2), "shape [0 2]"},
		{"coefficients", numbers(make([]float64, 4), 2, 2), "shape [2 2]"},
		{"coefficients", numbers([]float64{1, 2, 3, 4, 5, math.NaN()}, 3, 2), "not a finite"},
		{"classes", text("one", 1), "shape [1]"},
		{"columns", text("one", 1), "names 1 columns of 2"},
		{"ridge", numbers([]float64{-1}), "its ridge is -1"},
		{"intercept", numbers([]float64{1}), `unknown array "intercept"`},
		{"offset", numbers([]float64{1, 1}, 2), `unknown array "offset"`}, // which only kpca would add
		{"mean", numbers([]float64{1}, 1), "shape [1]"},
		{"scale", numbers([]float64{1, 1}, 2), "center"},
	} {
		_, err := read(edited(t, kept(t, "version1-classifier"), c.array, c.put), Ridge)
		if !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), c.phrase) {
			t.Errorf("%s: got the error %v, want one with %q", c.array, err, c.phrase)
		}
	}
	if _, err := read(kept(t, "version1-kpca"), Ridge); !errors.Is(err, fault.ErrInput) || !strings.Contains(err.Error(), "holds a kpca model, not a ridge model") {
		t.Errorf("a model of the other kind gave the error %v", err)
	}
	if _, err := read(edited(t, kept(t, "version2-gp"), "scale", numbers([]float64{1, 0}, 2)), Ridge); !errors.Is(err, fault.ErrInput) {
		t.Errorf("a scale of 0 gave the error %v", err)
	}
}

func TestNoDamagedByteChangesAModel(t *testing.T) {
	whole, want := kept(t, "version1-classifier"), version1["classifier"]
	step := 1
	if testing.Short() {
		step = 23
	}
	for at := 0; at < len(whole); at += step {
		if _, err := read(whole[:at], Ridge); !errors.Is(err, fault.ErrInput) {
			t.Fatalf("cut at %d: %v", at, err)
		}
		for _, bits := range []byte{0x01, 0x80} {
			damaged := bytes.Clone(whole)
			damaged[at] ^= bits
			if got, err := read(damaged, Ridge); !errors.Is(err, fault.ErrInput) && !reflect.DeepEqual(got, want) {
				t.Fatalf("byte %d ^ %#x: got %+v, %v", at, bits, got, err)
			}
		}
	}
}

func TestNumPyOpensAndSavesModels(t *testing.T) {
	if testing.Short() || exec.Command("python3", "-c", "import numpy").Run() != nil {
		t.Skip("needs python3 with numpy, and no -short")
	}
	const script = `
import numpy as np
m = np.load("model.npz", allow_pickle=False)
print(m["format"], m["version"], m["kernel"], m["normalize"], *m["classes"], *(m["points"].T @ m["coefficients"]).ravel().round(9))
np.savez_compressed("again.npz", **m)`
	dir, want := t.TempDir(), version1["classifier"]
	if err := os.WriteFile(filepath.Join(dir, "model.npz"), written(t, want), 0o666); err != nil {
		t.Fatal(err)
	}
	python := exec.CommandContext(t.Context(), "python3", "-c", script)
	python.Dir = dir
	out, err := python.CombinedOutput()
	if got := strings.TrimSpace(string(out)); err != nil || got != "kgpu model 1 rbf:gamma=2 1 007 chat noir -2.0 1.6 -1.0 8.8" {
		t.Fatalf("%v: %s", err, got)
	}
	again, err := os.ReadFile(filepath.Join(dir, "again.npz"))
	if err != nil {
		t.Fatal(err)
	}
	wantFile(t, "saved by NumPy", again, want)
}
