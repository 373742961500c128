// Package linalg makes gonum's float64 matrices faster, with no cgo. It implements gonum's BLAS and LAPACK
// interfaces: the heavy routines are kgpu's, on vector instructions and all cores, and the rest are gonum's own.
//
// A program opts in before it uses any matrix, with either of these lines or both:
//
//	blas64.Use(linalg.BLAS{})
//	lapack64.Use(linalg.LAPACK{})
//
// Arguments, and the panics for bad ones, are gonum's. Results differ from gonum's by rounding, and do not depend
// on the number of threads, which is GOMAXPROCS. Calls may be concurrent.
package linalg

import (
	"context"

	"gonum.org/v1/gonum/blas"

	"github.com/kgpu/kgpu/internal/dense"
)

// trial is nil, except in tests. They name a CPU, whose routines then run however small a matrix is.
type trial = *dense.CPU

// allCores has no number of threads, so that each call asks for GOMAXPROCS.
var allCores = func() dense.CPU {
	cpu := dense.On("", 1)
	cpu.Threads = 0
	return cpu
}()

func cpuOf(t trial) dense.CPU {
	if t != nil {
		return *t
	}
	return allCores
}

// forever is the context of every call, since gonum's interfaces have none. Only a context can fail dense's routines.
var forever = context.Background()

// A call that fails any of these checks goes to gonum, which panics, or finds that there is nothing to compute.

func isTranspose(t blas.Transpose) bool {
	return t == blas.NoTrans || t == blas.Trans || t == blas.ConjTrans
}
func isUplo(u blas.Uplo) bool { return u == blas.Upper || u == blas.Lower }
func isSide(s blas.Side) bool { return s == blas.Left || s == blas.Right }
func isDiag(d blas.Diag) bool { return d == blas.NonUnit || d == blas.Unit }

// holds reports whether a slice of that length holds a matrix of that shape, which is not empty.
func holds(length, stride, rows, cols int) bool {
	return rows > 0 && cols > 0 && stride >= cols && length >= (rows-1)*stride+cols
}

// holdsAs is holds for a matrix that has that shape after t.
func holdsAs(t blas.Transpose, length, stride, rows, cols int) bool {
	if t != blas.NoTrans {
		rows, cols = cols, rows
	}
	return holds(length, stride, rows, cols)
}

// view returns the matrix in data, or its transpose. The shape is that of the result.
func view(transpose bool, data []float64, stride, rows, cols int) dense.Strided[float64] {
	if transpose {
		return dense.ByRows(cols, rows, data, stride).T()
	}
	return dense.ByRows(rows, cols, data, stride)
}
