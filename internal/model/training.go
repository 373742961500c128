package model

import (
	"cmp"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

// This file has what the fits of ridge and kpca do alike.

// CheckInput checks the points x of a fit with the kernel k. The entries of a
// precomputed matrix are left to gram.Open, which knows which of them count.
func CheckInput[T num.Float](k kernel.Kernel, x gram.View[T], threads int) (num.View[T], error) {
	if !k.IsPrecomputed() {
		return dense.CheckedFinite(num.View[T](x), "X", threads)
	}
	if x.Rows != x.Cols {
		return num.View[T]{}, fault.Input("the matrix has %d rows and %d columns, and must be square", x.Rows, x.Cols)
	}
	return num.View[T](x).Checked("the matrix")
}

// Training returns what a model keeps of the kernel and the points of its fit: a copy
// of the points, and nothing of a precomputed K.
func Training[T num.Float](k kernel.Kernel, x num.View[T], threads int) (kernel.Kernel, gram.View[T]) {
	if k.IsPrecomputed() {
		return kernel.Kernel{}, gram.View[T]{}
	}
	return k, gram.View[T](Clone(x, threads))
}

// CPU returns the threads and the instruction set that s, which may be nil, allows the host.
func CPU(s *gram.Settings) dense.CPU {
	s = cmp.Or(s, &gram.Settings{})
	return dense.On((*backend.Handle)(s.Device).Traits().Instructions, s.Threads)
}

// Clone returns a copy of v with no gaps between its rows.
func Clone[T num.Float](v num.View[T], threads int) num.View[T] {
	copied := num.View[T]{Rows: v.Rows, Cols: v.Cols, Data: memory.Make[T](v.Rows * v.Cols), Stride: v.Cols}
	parallel.Bands(threads, v.Rows, v.Cols, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			copy(copied.Row(i), v.Row(i))
		}
	})
	return copied
}
