package cholesky

import (
	"context"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/parallel"
)

const leaf = 12 // rows that are substituted one at a time

// The solves substitute, and never multiply by the inverse of a block, which
// would lose as many digits as that block is ill-conditioned.

// Solve overwrites b, which has Order rows, with (UᵀU)⁻¹·b.
func (f *Factor) Solve(ctx context.Context, b *mat.Dense) error {
	if err := f.Forward(ctx, b); err != nil {
		return err
	}
	return f.Backward(ctx, b)
}

// Forward overwrites b, which has Order rows, with U⁻ᵀ·b.
func (f *Factor) Forward(ctx context.Context, b *mat.Dense) error {
	n, columns := b.Dims()
	for lo := 0; lo < n; lo += panel {
		hi := min(n, lo+panel)
		solved := block(b, lo, hi, 0, columns)
		if err := byColumns(ctx, f.threads, block(f.u, lo, hi, lo, hi), solved, forwardBlock); err != nil {
			return err
		}
		err := parallel.For(ctx, f.threads, count(n-hi, panel), func(_, task int) error {
			top, bottom := hi+task*panel, min(n, hi+(task+1)*panel)
			dense.Gemm(block(b, top, bottom, 0, columns), -1, block(f.u, lo, hi, top, bottom).T(), solved, 1, 1)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Backward overwrites b with U⁻¹·b.
func (f *Factor) Backward(ctx context.Context, b *mat.Dense) error {
	n, columns := b.Dims()
	for lo := (n - 1) / panel * panel; lo >= 0; lo -= panel {
		hi := min(n, lo+panel)
		solved := block(b, lo, hi, 0, columns)
		if err := byColumns(ctx, f.threads, block(f.u, lo, hi, lo, hi), solved, backwardBlock); err != nil {
			return err
		}
		err := parallel.For(ctx, f.threads, lo/panel, func(_, task int) error {
			top, bottom := task*panel, (task+1)*panel
			dense.Gemm(block(b, top, bottom, 0, columns), -1, block(f.u, top, bottom, lo, hi), solved, 1, 1)
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// byColumns calls solve on strips of b's columns, in parallel.
func byColumns(ctx context.Context, threads int, u, b *mat.Dense, solve func(u, b *mat.Dense)) error {
	const strip = 384
	n, columns := b.Dims()
	return parallel.For(ctx, threads, count(columns, strip), func(_, task int) error {
		solve(u, block(b, 0, n, task*strip, min(columns, (task+1)*strip)))
		return nil
	})
}

// forwardBlock overwrites b with u⁻ᵀ·b, reading only u's upper triangle.
func forwardBlock(u, b *mat.Dense) {
	n, columns := b.Dims()
	if n > leaf {
		h := split(n)
		first, second := block(b, 0, h, 0, columns), block(b, h, n, 0, columns)
		forwardBlock(block(u, 0, h, 0, h), first)
		dense.Gemm(second, -1, block(u, 0, h, h, n).T(), first, 1, 1)
		forwardBlock(block(u, h, n, h, n), second)
		return
	}
	for i := range n {
		row, weights := b.RawRowView(i), u.RawRowView(i)
		floats.Scale(1/weights[i], row)
		for j := i + 1; j < n; j++ {
			floats.AddScaled(b.RawRowView(j), -weights[j], row)
		}
	}
}

// backwardBlock overwrites b with u⁻¹·b, reading only u's upper triangle.
func backwardBlock(u, b *mat.Dense) {
	n, columns := b.Dims()
	if n > leaf {
		h := split(n)
		first, second := block(b, 0, h, 0, columns), block(b, h, n, 0, columns)
		backwardBlock(block(u, h, n, h, n), second)
		dense.Gemm(first, -1, block(u, 0, h, h, n), second, 1, 1)
		backwardBlock(block(u, 0, h, 0, h), first)
		return
	}
	for i := n - 1; i >= 0; i-- {
		row, weights := b.RawRowView(i), u.RawRowView(i)
		for j := i + 1; j < n; j++ {
			floats.AddScaled(row, -weights[j], b.RawRowView(j))
		}
		floats.Scale(1/weights[i], row)
	}
}
