// Package dense is dense linear algebra on the micro-kernels of package simd: products, triangular
// solves and Cholesky's factorisation. All is in float64, but for a factor of float32 entries.
// No result depends on the number of threads.
package dense

import (
	"cmp"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// CPU says what the routines, which are its methods, run on.
//
// No method's signature names a generic type that has much code, such as core or Cholesky. Every
// package that uses a CPU would compile that code again, which adds a quarter to the time of a build.
type CPU struct {
	Threads int
	set     *simd.Set[float64]
}

// core has the routines that exist in both precisions.
type core[T num.Float] struct {
	Threads int
	set     *simd.Set[T]
}

// coreOf returns the routines of cpu for numbers of type T.
func coreOf[T num.Float](cpu CPU) core[T] {
	set, ok := any(cpu.set).(*simd.Set[T])
	if !ok {
		set = simd.Named[T](cpu.set.Name)
	}
	return core[T]{cpu.Threads, set}
}

// On returns the CPU with the named instruction set, which must be supported, and
// so many threads. The empty name means the fastest set, and 0 all cores.
func On(instructions string, threads int) CPU {
	return CPU{parallel.Threads(threads), simd.Named[float64](cmp.Or(instructions, simd.BestName()))}
}

// Serial returns cpu with one thread, for use within a task of a parallel loop.
func (cpu CPU) Serial() CPU { return CPU{1, cpu.set} }

// Set returns the routines of its instruction set.
func (cpu CPU) Set() *simd.Set[float64] { return cpu.set }

// New returns a matrix of zeros, in memory that is aligned for the routines.
func New(rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, memory.Make[float64](rows*cols))
}

// Block returns a view of rows top to bottom−1 and columns left to right−1 of a.
func Block(a *mat.Dense, top, bottom, left, right int) *mat.Dense {
	return a.Slice(top, bottom, left, right).(*mat.Dense)
}

// Rows returns a view of rows top to bottom−1 of a.
func Rows(a *mat.Dense, top, bottom int) *mat.Dense {
	return Block(a, top, bottom, 0, a.RawMatrix().Cols)
}
