// Package testkit holds the inputs and comparisons that many tests share.
package testkit

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"
)

// Build returns the matrix with entries f(i, j), counted from 0.
func Build(rows, cols int, f func(i, j int) float64) *mat.Dense {
	m := mat.NewDense(rows, cols, nil)
	m.Apply(func(i, j int, _ float64) float64 { return f(i, j) }, m)
	return m
}

// Points returns the matrix with the given rows.
func Points(rows ...[]float64) *mat.Dense {
	return Build(len(rows), len(rows[0]), func(i, j int) float64 { return rows[i][j] })
}

// Column returns points on a line.
func Column(values ...float64) *mat.Dense { return mat.NewDense(len(values), 1, values) }

// Circle returns n equally spaced points on the unit circle.
func Circle(n int) *mat.Dense {
	return Build(n, 2, func(i, j int) float64 {
		sin, cos := math.Sincos(2 * math.Pi * float64(i) / float64(n))
		return [2]float64{cos, sin}[j]
	})
}

// Cube returns all 2^d sign vectors, divided by √d.
func Cube(d int) *mat.Dense {
	return Build(1<<d, d, func(i, j int) float64 { return float64(1-2*(i>>j&1)) / math.Sqrt(float64(d)) })
}

// Grid returns 200 equally spaced points from 0 to 1.
func Grid() *mat.Dense { return Build(200, 1, func(i, _ int) float64 { return float64(i) / 199 }) }

// Wave returns the n×d matrix with entries sin(i²j + j²), counted from 1.
func Wave(n, d int) *mat.Dense {
	return Build(n, d, func(i, j int) float64 { return math.Sin(float64((i+1)*(i+1)*(j+1) + (j+1)*(j+1))) })
}

// Gaussian returns seeded standard normal entries.
func Gaussian(n, d int, seed uint64) *mat.Dense {
	random := rand.New(rand.NewPCG(seed, 0))
	return Build(n, d, func(int, int) float64 { return random.NormFloat64() })
}

// Mirror returns H·diag(values)·H, where H reflects in (1, 2, …, n).
func Mirror(values []float64) *mat.SymDense {
	n := len(values)
	vv := float64(n) * float64(n+1) * float64(2*n+1) / 6
	h := Build(n, n, func(i, j int) float64 {
		v := -2 * float64((i+1)*(j+1)) / vv
		if i == j {
			v++
		}
		return v
	})
	var a mat.Dense
	a.Product(h, mat.NewDiagDense(n, values), h)
	return mat.NewSymDense(n, Build(n, n, func(i, j int) float64 { return (a.At(i, j) + a.At(j, i)) / 2 }).RawMatrix().Data)
}

// Near fails the test unless got is within tolerance of want. NaN fails.
func Near(t testing.TB, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got-want) <= tolerance) {
		t.Errorf("%s = %.17g, want %.17g ± %.3g", what, got, want, tolerance)
	}
}

// AllNear is Near for every element, and stops at the first that is not.
func AllNear(t testing.TB, what string, got, want []float64, tolerance float64) {
	t.Helper()
	if len(got) != len(want) {
		t.Errorf("%s has %d elements, want %d", what, len(got), len(want))
		return
	}
	for i := range got {
		if !(math.Abs(got[i]-want[i]) <= tolerance) {
			t.Errorf("%s[%d] = %.17g, want %.17g ± %.3g", what, i, got[i], want[i], tolerance)
			return
		}
	}
}

// MatrixNear is AllNear for matrices, whose elements it counts along the rows.
func MatrixNear(t testing.TB, what string, got, want mat.Matrix, tolerance float64) {
	t.Helper()
	AllNear(t, what, mat.DenseCopyOf(got).RawMatrix().Data, mat.DenseCopyOf(want).RawMatrix().Data, tolerance)
}

// CountsAllocations skips the test under the race detector, which empties pools.
func CountsAllocations(t testing.TB) {
	t.Helper()
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector empties pools")
	}
}

// Long skips the test unless KGPU_LONG is set.
func Long(t testing.TB) {
	t.Helper()
	if os.Getenv("KGPU_LONG") == "" {
		t.Skip("takes minutes or gigabytes: set KGPU_LONG=1 to run it")
	}
}

// FashionMNIST returns the path of a file, such as "train-images-idx3-ubyte.gz",
// of Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research). It skips the
// test in short mode and where the data set is not installed.
func FashionMNIST(t testing.TB, name string) string {
	t.Helper()
	if testing.Short() {
		t.Skip("Fashion-MNIST is too large for -short")
	}
	path := filepath.Join("/usr/share/datasets/fashion-mnist", name)
	if _, err := os.Stat(path); err != nil {
		t.Skip("needs Debian's package dataset-fashion-mnist")
	}
	return path
}
