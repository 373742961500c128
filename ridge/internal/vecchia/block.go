package vecchia

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Remainder is the matrix A = K − L·Lᵀ + Shift·I, for an L that leaves K − L·Lᵀ positive semi-definite.
type Remainder struct {
	LT    *mat.Dense // Lᵀ, with a row at least
	Shift float64    // positive
	// CopyVariance, unless it is 0, is the variance to give a point that repeats others. Set it if the true matrix has
	// far less than the Shift: such a point then has next to none, and G would magnify its rounding errors by 1/Shift.
	CopyVariance float64
	Pivots       []int // the rows that L holds exactly, which have no variance either but repeat nothing
}

func (r Remainder) rank() int { return r.LT.RawMatrix().Rows }

// A worker is one thread's memory for the dense work on a block.
type worker struct {
	*Pattern
	Remainder
	cpu     dense.CPU
	storage []float64
}

// newWorkers returns as many as there are threads, and memory for them.
func (p *Pattern) newWorkers(r Remainder) []worker {
	count := min(parallel.Threads(p.CPU.Threads), 1+int(float64(p.Memory)/p.size.threadBytes(r.rank())))
	return slices.Repeat([]worker{{Pattern: p, Remainder: r, cpu: p.CPU.Serial()}}, count)
}

// entries returns K − L·Lᵀ among some rows, and their columns of Lᵀ. Both last until the next call.
func (w *worker) entries(ctx context.Context, rows []int) (a, lt *mat.Dense, err error) {
	n, rank := len(rows), w.rank()
	if w.storage == nil {
		w.storage = make([]float64, int(w.size.threadBytes(rank)/8))
	}
	a, lt = mat.NewDense(n, n, w.storage[:n*n]), mat.NewDense(rank, n, w.storage[n*n:][:rank*n])
	ctx = backend.WithProgress(ctx, func(_, _ int64) {}) // The caller's own must not be called from several threads.
	plan, err := w.host.Plan64(ctx, backend.Job[float64]{
		Kernel: w.Kernel, X: w.X.Pick(rows), LastingX: true, Threads: 1, Memory: 1, Recompute: true, Share: backend.Share{Hi: n},
	})
	if err != nil {
		return nil, nil, err
	}
	defer plan.Close()
	if err := plan.Fill(ctx, dense.ViewOf(a)); err != nil {
		return nil, nil, err
	}
	for k := range rank {
		to, from := lt.RawRowView(k), w.LT.RawRowView(k)
		for i, row := range rows {
			to[i] = from[row]
		}
	}
	if err := w.cpu.Square(ctx, dense.ByRows(n, n, w.storage, n), -1, dense.ByRows(rank, n, w.storage[n*n:], n).T(), 1); err != nil {
		return nil, nil, err
	}
	dense.Mirror(dense.ViewOf(a))
	return a, lt, nil
}

// cholesky factors a + Shift·I, in the memory of a. If rounding has left that indefinite, it raises the shift.
func (w *worker) cholesky(ctx context.Context, a *mat.Dense) (u *dense.Cholesky[float64], err error) {
	const tries = 12
	held := dense.Hold(w.cpu, dense.ViewOf(a))
	for try := range tries {
		u, err = held.Factor(ctx, a.RawMatrix().Rows, math.Ldexp(w.Shift, 2*try), nil)
		if _, indefinite := errors.AsType[*dense.PivotError](err); !indefinite {
			break
		}
	}
	return u, err
}
