package dense

import (
	"context"

	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// symmTile is the side of a tile that stays in the second cache between its two products: 450 KiB.
const symmTile = 240

// Symm sets dst = a·v, reading only the upper triangle of a. An empty dst is
// allocated. It may overlap v, but not a. Operands that do not fit are an ErrInput.
// Entries of a that are below the Floor of every entry on its diagonal may count as 0.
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
	upper := ByRows(a.N, a.N, a.Data, a.Stride)
	floor := floorOfUpper(upper)
	if floor == 0 {
		return cpu.MultiplySymmetric(ctx, stridedOf(dst), 1, upper, stridedOf(v), 0)
	}
	dst.Zero()
	return addSymmetric(ctx, cpu, stridedOf(dst), 1, stridedOf(v), func(w *workspace[float64], i, j int) Strided[float64] {
		from := upper.part(i, j, symmTile, symmTile)
		if i == j {
			from = w.mirrored(cpu.set, from)
		}
		tile := w.scratch(from.rows, from.cols)
		for k := range from.rows {
			cpu.set.Flush(tile.data[k*tile.down:], from.data[k*from.down:][:from.cols], floor)
		}
		return tile
	})
}

// MultiplySymmetric is Multiply for the symmetric matrix that has the upper triangle of a.
func (cpu CPU) MultiplySymmetric(ctx context.Context, c Strided[float64], alpha float64, a, b Strided[float64], beta float64) error {
	if c.rows <= symmTile && c.cols <= 2*symmTile {
		w := borrow[float64]()
		w.block(cpu.set, c, alpha, w.mirrored(cpu.set, a), b, beta)
		w.release()
		return ctx.Err()
	}
	c.scale(beta)
	return addSymmetric(ctx, cpu, c, alpha, b, func(w *workspace[float64], i, j int) Strided[float64] {
		if i == j {
			return w.mirrored(cpu.set, a.part(i, i, symmTile, symmTile))
		}
		return a.part(i, j, symmTile, symmTile)
	})
}

// addSymmetric adds alpha·A·b to c. tileAt returns the tile of A at row i and column j ≥ i.
// The tile Aᵢⱼ, for i < j, is read once and adds to two strips of rows:
//
//	cᵢ += Aᵢⱼ·bⱼ,   cⱼ += Aᵢⱼᵀ·bᵢ.
//
// Tiles with the same i+j, modulo the number of strips, share no strip, as the games of
// one round of a tournament share no player. So they run together, without locks, and
// the order of every sum is fixed.
func addSymmetric(ctx context.Context, cpu CPU, c Strided[float64], alpha float64, b Strided[float64], tileAt func(w *workspace[float64], i, j int) Strided[float64]) error {
	const side, width = symmTile, 2 * symmTile
	strips, threads := num.CeilDiv(c.rows, side), core[float64](cpu).threadsFor(c.rows, c.cols, c.rows)
	for sum := range strips {
		err := eachUntil(ctx, threads, strips*num.CeilDiv(c.cols, width), func(w *workspace[float64], task int) {
			i, j, left := task%strips*side, (sum-task%strips+strips)%strips*side, task/strips*width
			if i > j {
				return
			}
			tile := tileAt(w, i, j)
			w.block(cpu.set, c.part(i, left, side, width), alpha, tile, b.part(j, left, side, width), 1)
			if i < j {
				w.block(cpu.set, c.part(j, left, side, width), alpha, tile.T(), b.part(i, left, side, width), 1)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// mirrored returns the symmetric matrix that has the upper triangle of m.
func (w *workspace[float64]) mirrored(set *simd.Set[float64], m Strided[float64]) Strided[float64] {
	full := w.scratch(m.rows, m.rows)
	full.copyUpper(set, m)
	full.T().copyUpper(set, m)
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
