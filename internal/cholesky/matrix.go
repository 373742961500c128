// Package cholesky factors shifted symmetric matrices, A + shift·I = UᵀU, and
// solves with the factors. Nearly all of its arithmetic is on the micro-kernel.
// No result depends on the number of threads.
package cholesky

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Matrix keeps a symmetric matrix A and one factor in the storage of A alone:
// A below the diagonal, and U on and above it.
type Matrix struct {
	data     *mat.Dense
	diagonal []float64 // of A
	threads  int
	factored bool // the upper triangle no longer holds A
}

// Hold takes over a, which must hold both triangles of a symmetric matrix.
func Hold(a *mat.Dense, threads int) *Matrix {
	n, _ := a.Dims()
	m := &Matrix{data: a, diagonal: make([]float64, n), threads: threads}
	for i := range n {
		m.diagonal[i] = a.At(i, i)
	}
	return m
}

// Diagonal returns the diagonal of A, which must not be changed.
func (m *Matrix) Diagonal() []float64 { return m.diagonal }

// Apply sets dst = A·v.
func (m *Matrix) Apply(ctx context.Context, dst, v *mat.Dense) error {
	const band = 192
	n, columns := v.Dims()
	return parallel.For(ctx, m.threads, count(n, band), func(_, task int) error {
		lo, hi := task*band, min(n, (task+1)*band)
		out := block(dst, lo, hi, 0, columns)
		corner := mat.NewDense(hi-lo, hi-lo, nil)
		for i := lo; i < hi; i++ {
			for j, a := range m.data.RawRowView(i)[lo:i] {
				corner.Set(i-lo, j, a)
				corner.Set(j, i-lo, a)
			}
			corner.Set(i-lo, i-lo, m.diagonal[i])
		}
		dense.Gemm(out, 1, corner, block(v, lo, hi, 0, columns), 0, 1)
		if lo > 0 {
			dense.Gemm(out, 1, block(m.data, lo, hi, 0, lo), block(v, 0, lo, 0, columns), 1, 1)
		}
		if hi < n {
			dense.Gemm(out, 1, block(m.data, hi, n, lo, hi).T(), block(v, hi, n, 0, columns), 1, 1)
		}
		return nil
	})
}

// restore puts A back above the diagonal of the leading n×n block.
func (m *Matrix) restore(ctx context.Context, n int) error {
	const band = 32
	raw := m.data.RawMatrix()
	return parallel.For(ctx, m.threads, count(n, band), func(_, task int) error {
		lo, hi := task*band, min(n, (task+1)*band)
		for j := lo + 1; j < n; j++ {
			for i := lo; i < min(hi, j); i++ {
				raw.Data[i*raw.Stride+j] = raw.Data[j*raw.Stride+i]
			}
		}
		return nil
	})
}

// Mirror copies the upper triangle of the square matrix a to the lower.
func Mirror(a *mat.Dense) {
	const band = 32
	raw := a.RawMatrix()
	for lo := 0; lo < raw.Rows; lo += band {
		for j := range min(raw.Rows, lo+band) {
			for i := max(lo, j+1); i < min(raw.Rows, lo+band); i++ {
				raw.Data[i*raw.Stride+j] = raw.Data[j*raw.Stride+i]
			}
		}
	}
}

// block returns rows top to bottom−1 and columns left to right−1 of a.
func block(a *mat.Dense, top, bottom, left, right int) *mat.Dense {
	return a.Slice(top, bottom, left, right).(*mat.Dense)
}

// count returns how many pieces of the given size cover n.
func count(n, size int) int { return (n + size - 1) / size }

// split returns where to cut n ≥ 2 rows in two, on the micro-kernel's grid if
// they are enough.
func split(n int) int {
	for _, grid := range []int{48, 12} {
		if n > grid {
			return count(n/2, grid) * grid
		}
	}
	return n / 2
}
