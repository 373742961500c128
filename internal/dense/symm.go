package dense

import (
	"context"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// symmTile is the side of a tile that stays in the second cache between its two products: 450 KiB.
const symmTile = 240

// Symm sets dst = a·v, reading only the upper triangle of a. An empty dst is
// allocated. It may overlap v, but not a. Operands that do not fit are an ErrInput.
func (cpu CPU) Symm(ctx context.Context, dst *mat.Dense, a blas64.Symmetric, v *mat.Dense) error {
	if err := CheckProduct(dst, a.N, a.N, v); err != nil {
		return err
	}
	whole := num.View[float64]{Rows: a.N, Cols: a.N, Stride: a.Stride, Data: a.Data}
	if ViewOf(dst).Overlaps(whole) {
		return fault.Input("dst shares memory with the matrix")
	}
	if ViewOf(dst).Overlaps(ViewOf(v)) {
		v = mat.DenseCopyOf(v)
	}

	// The tile Aᵢⱼ, for i < j, is read once and adds to two strips of rows:
	//
	//	dstᵢ += Aᵢⱼ·vⱼ,   dstⱼ += Aᵢⱼᵀ·vᵢ.
	//
	// Tiles with the same i+j, modulo the number of strips, share no strip, as the games of
	// one round of a tournament share no player. So they run together, without locks, and
	// the order of every sum is fixed.
	entries, strips, one := Of(whole), num.CeilDiv(a.N, symmTile), cpu.Serial()
	span := func(strip int) (lo, hi int) { return strip * symmTile, min(a.N, (strip+1)*symmTile) }
	dst.Zero()
	for sum := range strips {
		err := parallel.For(ctx, cpu.Threads, strips, func(_, i int) error {
			j := (sum - i + strips) % strips
			top, bottom := span(i)
			left, right := span(j)
			tile := Block(entries, top, bottom, left, right)
			switch {
			case i == j:
				one.Gemm(Rows(dst, top, bottom), 1, mirrored(tile), Rows(v, top, bottom), 1)
			case i < j:
				one.Gemm(Rows(dst, top, bottom), 1, tile, Rows(v, left, right), 1)
				one.Gemm(Rows(dst, left, right), 1, tile.T(), Rows(v, top, bottom), 1)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mirrored returns the symmetric matrix that has the upper triangle of m.
func mirrored(m *mat.Dense) *mat.Dense {
	n, _ := m.Dims()
	full := mat.NewDense(n, n, nil)
	Transpose(full, m)
	for i := range n {
		copy(full.RawRowView(i)[i:], m.RawRowView(i)[i:])
	}
	return full
}

// Small is a symmetric matrix that stays in the cache, with both of its triangles, as an eig.Operator.
type Small struct {
	a   *mat.Dense
	cpu CPU
}

// Small returns a as such an operator.
func (cpu CPU) Small(a *mat.Dense) Small { return Small{a, cpu} }

// SymmetricDim returns the order.
func (s Small) SymmetricDim() int { return s.a.RawMatrix().Rows }

// Apply sets dst = A·v.
func (s Small) Apply(_ context.Context, dst, v *mat.Dense) error {
	s.cpu.Gemm(dst, 1, s.a, v, 0)
	return nil
}
