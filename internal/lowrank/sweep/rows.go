package sweep

import (
	"context"
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
)

// Rows is the factor K(X,S)·U⁻¹, made a band at a time. Its products take a sweep each.
type Rows struct {
	Host
	Job
	Pivots backend.Plan[float64] // of the kernel on S
}

// makers returns a function that gives each thread its Maker, and the width of their bands.
func (r Rows) makers() (newMaker func() Maker, width int) {
	rank, _ := r.U.Dims()
	width = dense.NewBand(1, rank+1).RawMatrix().Cols
	divisor := r.CPU.NewDivisor(r.U, width)
	return func() Maker {
		entries := dense.NewBand(BatchRows, width)
		return func(ctx context.Context, band *mat.Dense, lo, hi int, use func(*mat.Dense, int)) error {
			if err := r.Pivots.Cross(ctx, dense.ViewOf(dense.Block(entries, 0, hi-lo, 0, rank)), r.X.Slice(lo, hi)); err != nil {
				if entry, ok := errors.AsType[*fault.EntryError](err); ok {
					entry.Row += r.First + lo
				}
				return err
			}
			for first := lo; first < hi; first += dense.BandRows {
				rows := dense.Rows(band, 0, min(dense.BandRows, hi-first))
				divisor.Divide(rows, dense.Rows(entries, first-lo, first-lo+rows.RawMatrix().Rows))
				use(rows, first)
			}
			return nil
		}
	}, width
}

// each calls use with every band that the makers give, without its padding, and finish as inChunks does.
func (r Rows) each(ctx context.Context, newMaker func() Maker, width int, use func(thread int, rows *mat.Dense, first int), finish func(thread int)) error {
	rank, _ := r.U.Dims()
	threads := r.Threads(rank)
	makers, bands := make([]Maker, threads), make([]*mat.Dense, threads)
	return inChunks(ctx, threads, r.X.Rows, func(thread, lo, hi int) error {
		if makers[thread] == nil {
			makers[thread], bands[thread] = newMaker(), dense.NewBand(dense.BandRows, width)
		}
		return makers[thread](quiet(ctx), bands[thread], lo, hi, func(rows *mat.Dense, first int) {
			use(thread, dense.Block(rows, 0, rows.RawMatrix().Rows, 0, rank), first)
		})
	}, finish)
}

// Each calls use with every band of rows, on several threads at once.
func (r Rows) Each(ctx context.Context, use func(rows *mat.Dense, first int)) error {
	newMaker, width := r.makers()
	return r.each(ctx, newMaker, width, func(_ int, rows *mat.Dense, first int) { use(rows, first) }, func(int) {})
}

// Times sets dst = L·c.
func (r Rows) Times(ctx context.Context, dst, c *mat.Dense) error {
	return r.Each(ctx, func(rows *mat.Dense, first int) {
		r.CPU.Serial().Gemm(dense.Rows(dst, first, first+rows.RawMatrix().Rows), 1, rows, c, 0)
	})
}

// Project sets dst = Lᵀ·v.
func (r Rows) Project(ctx context.Context, dst, v *mat.Dense) error {
	newMaker, width := r.makers()
	sums := make([]*mat.Dense, r.CPU.Threads)
	dst.Zero()
	return r.each(ctx, newMaker, width, func(thread int, rows *mat.Dense, first int) {
		if sums[thread] == nil {
			sums[thread] = dense.New(dst.Dims())
		}
		r.CPU.Serial().Gemm(sums[thread], 1, rows.T(), dense.Rows(v, first, first+rows.RawMatrix().Rows), 1)
	}, func(thread int) {
		dst.Add(dst, sums[thread])
		sums[thread].Zero()
	})
}
