package lowrank

import (
	"context"
	"math/big"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

// Monomials is the matrix Φ of a polynomial kernel's features at some points, for
// which K = ΦΦᵀ. It is made a block of rows at a time.
type Monomials struct {
	kernel              kernel.Kernel
	rows, dims, threads int
	points              func(lo, hi int) *mat.Dense // rows lo to hi−1
}

// MonomialsOf returns Φ at the rows of x.
func MonomialsOf[T num.Float](k kernel.Kernel, x num.View[T], threads int) Monomials {
	return Monomials{k, x.Rows, x.Cols, threads, func(lo, hi int) *mat.Dense { return dense.Of(x.Slice(lo, hi)) }}
}

// Count returns the number of columns of Φ, or why there is no such Φ.
func (m Monomials) Count(ctx context.Context) (float64, error) {
	count, err := mercer.Columns(ctx, m.kernel, m.dims, &mercer.Settings{Basis: mercer.Monomial, Threads: m.threads})
	if err != nil {
		return 0, err
	}
	features, _ := new(big.Float).SetInt(count).Float64()
	return features, nil
}

// EachBlock calls do with rows lo to hi−1 of Φ, for all rows in turn, and at most sweep.BatchRows at a time.
func (m Monomials) EachBlock(ctx context.Context, do func(phi *mat.Dense, lo, hi int) error) error {
	for lo := 0; lo < m.rows; lo += sweep.BatchRows {
		hi := min(m.rows, lo+sweep.BatchRows)
		phi, err := m.block(ctx, lo, hi, m.threads)
		if err != nil {
			return err
		}
		if err := do(phi, lo, hi); err != nil {
			return err
		}
		backend.ProgressOf(ctx)(int64(hi), int64(m.rows))
	}
	return nil
}

func (m Monomials) block(ctx context.Context, lo, hi, threads int) (*mat.Dense, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	features, err := mercer.Features(ctx, m.kernel, m.points(lo, hi), &mercer.Settings{Basis: mercer.Monomial, Threads: threads})
	switch {
	case err == nil:
		return features.Phi, nil
	case lo > 0 && ctx.Err() == nil:
		return nil, fault.Input("counting row %d as the first: %w", lo+1, err)
	}
	return nil, err
}

// polynomial is Φ as a Factor.
type polynomial struct {
	Monomials
	sweep.Host
	rank int
}

func (p polynomial) Rank() int { return p.rank }

func (p polynomial) Times(ctx context.Context, dst, c *mat.Dense) error {
	return p.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		p.CPU.Gemm(dense.Rows(dst, lo, hi), 1, phi, c, 0)
		return nil
	})
}

func (p polynomial) Project(ctx context.Context, dst, v *mat.Dense) error {
	dst.Zero()
	return p.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		p.CPU.Gemm(dst, 1, phi.T(), dense.Rows(v, lo, hi), 1)
		return nil
	})
}

func (p polynomial) Square(ctx context.Context, diagonal []float64) (*mat.Dense, error) {
	return sweep.Square(ctx, p.Host, p.rows, p.rank, diagonal, func() sweep.Maker {
		return func(ctx context.Context, band *mat.Dense, lo, hi int, use func(*mat.Dense, int)) error {
			phi, err := p.block(ctx, lo, hi, 1)
			if err == nil {
				copyBands(band, phi, 0, hi-lo, 1, func(rows *mat.Dense, first int) { use(rows, lo+first) })
			}
			return err
		}
	})
}
