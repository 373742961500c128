package sweep

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Host is what a sweep may use of the machine.
type Host struct {
	CPU    dense.CPU
	Memory int64
}

// BatchRows is how many rows of a factor a thread asks for at a time.
const BatchRows = 8 * dense.BandRows

// Bytes returns the memory of a sweep on so many threads. Each has a sum and a batch of
// rows, and they share the total, the pivots' factor and its packed copy.
func Bytes(rank, threads int) float64 {
	width := float64(rank + 16)
	return 8 * width * (float64(threads)*(width+BatchRows+dense.BandRows) + 3*width)
}

// Threads returns how many of the host's threads have room to sweep a factor of that rank.
func (h Host) Threads(rank int) int {
	threads := h.CPU.Threads
	for threads > 1 && Bytes(rank, threads) > float64(h.Memory) {
		threads--
	}
	return threads
}

// A Maker makes rows of a factor L, on one thread. For each band of the rows lo to hi−1 in
// turn, of which there are at most BatchRows, it fills the first columns of as many rows of band as
// it needs, and calls use with those rows.
type Maker func(ctx context.Context, band *mat.Dense, lo, hi int, use func(rows *mat.Dense, first int)) error

// Square returns MᵀM for M = [D·L, 1], where L is n×rank, and D has the given diagonal or
// is I if that is nil. So its last column holds the sums of D·L's columns.
//
// Each thread calls newMaker once. The result does not depend on their number.
func Square(ctx context.Context, h Host, n, rank int, diagonal []float64, newMaker func() Maker) (*mat.Dense, error) {
	type worker struct {
		make      Maker
		band, sum *mat.Dense
	}
	threads, width := h.Threads(rank), dense.NewBand(1, rank+1).RawMatrix().Cols
	workers, total := make([]worker, threads), dense.NewBand(width, width)
	err := inChunks(ctx, threads, n, func(thread, lo, hi int) (err error) {
		w := &workers[thread]
		if w.make == nil {
			*w = worker{newMaker(), dense.NewBand(dense.BandRows, width), dense.NewBand(width, width)}
		}
		return w.make(quiet(ctx), w.band, lo, hi, func(rows *mat.Dense, first int) {
			for i := range rows.RawMatrix().Rows {
				row := rows.RawRowView(i)
				if diagonal != nil {
					floats.Scale(diagonal[first+i], row[:rank])
				}
				row[rank] = 1
			}
			h.CPU.AddBandSquare(w.sum, rows)
		})
	}, func(thread int) {
		for i := range rank + 1 {
			part := workers[thread].sum.RawRowView(i)
			floats.Add(total.RawRowView(i)[i:], part[i:])
			clear(part)
		}
	})
	if err != nil {
		return nil, err
	}
	square := dense.Block(total, 0, rank+1, 0, rank+1)
	dense.Mirror(dense.ViewOf(square))
	return square, nil
}

// quiet returns the context for a call of a plan from within a sweep, which has the
// threads and reports the progress itself.
func quiet(ctx context.Context) context.Context {
	return backend.OnOneThread(backend.WithProgress(ctx, func(int64, int64) {}))
}

// inChunks calls work for each batch of n rows, in parallel. A thread takes a chunk of
// batches, and then calls finish when all earlier chunks have done so. With about as many
// chunks as a chunk has bands, no sum has more than √n terms, so rounding stays small.
func inChunks(ctx context.Context, threads, n int, work func(thread, lo, hi int) error, finish func(thread int)) error {
	chunk := num.CeilDiv(int(math.Sqrt(float64(n)*dense.BandRows)), BatchRows) * BatchRows
	turns, report := parallel.NewTurns(1), backend.ProgressOf(ctx)
	return parallel.For(context.WithoutCancel(ctx), threads, num.CeilDiv(n, chunk), func(thread, task int) error {
		return turns.Task(func() error {
			end := min(n, (task+1)*chunk)
			for lo := task * chunk; lo < end; lo += BatchRows {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := work(thread, lo, min(end, lo+BatchRows)); err != nil {
					return err
				}
			}
			turns.Take(0, task, func() {
				finish(thread)
				report(int64(end), int64(n))
			})
			return nil
		})
	})
}
