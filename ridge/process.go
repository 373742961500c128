package ridge

import (
	"cmp"
	"context"
	"errors"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// A process is a model seen as a Gaussian process, given its training points x. It chooses
// how to take posterior variances, and keeps what they share. It is safe for concurrent use.
type process struct {
	kernel   kernel.Kernel
	ridge    float64
	x        num.View[float64]
	settings *Settings
	// row sets dst to k(y, X) if that is short work, and reports whether it has.
	row func(ctx context.Context, dst, y []float64) bool

	solver   parallel.Lazy[keptSolver]
	training parallel.Lazy[gram.Matrix[float64]] // for K(Y,X)
}

// A varianceFunc sets dst to the posterior variance at the rows of y. If it returns a
// *fault.RowsError, those rows are NaN and the others sound.
type varianceFunc func(ctx context.Context, dst []float64, y num.View[float64]) error

type keptSolver struct {
	*problem
	variances varianceFunc
}

func newProcess(f *rounding.Expansion, ridge float64, s *Settings) *process {
	return &process{kernel: f.Kernel, ridge: ridge, x: f.Points, settings: s, row: f.Row}
}

func (q *process) close() {
	if solver := q.solver.Made(); solver != nil {
		solver.close()
	}
	q.training.Made().Close()
}

// batch returns how many rows of Y to solve for at a time. Wide batches are faster,
// but one block of vectors may take only a 64th of the memory.
func (p *problem) batch() int {
	const widest = 384
	return max(1, min(cmp.Or(p.Rows, widest), widest, int(p.Memory/(64*8*int64(p.n)))))
}

// batches returns how many batches to expect. If Rows sets no limit, it is enough to repay any set-up.
func (p *problem) batches() int { return cmp.Or(num.CeilDiv(p.Rows, p.batch()), 100) }

// variances is a varianceFunc. Until it has a solver to keep, it first tries a low-rank factor of x and y together.
func (q *process) variances(ctx context.Context, dst []float64, y num.View[float64]) error {
	if solver := q.solver.Made(); solver != nil {
		return solver.variances(ctx, dst, y)
	}
	p, err := newProblem(ctx, q.x.Rows, q.settings)
	if err != nil {
		return err
	}
	if _, err := p.choosePrimal(ctx, lowrank.MonomialsOf(q.kernel, q.x, p.cpu.Threads), p.batch()); err != nil {
		return err
	}
	if p.mayFactorTogether() {
		err := q.byFactor(ctx, p, dst, y)
		if err == nil || p.Product == gram.LowRank || dryrun.Stopped(err) != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
	}
	solver, err := q.solver.Get(ctx, func() (*keptSolver, error) { return q.open(ctx, p) })
	if err != nil {
		return err
	}
	return solver.variances(ctx, dst, y)
}

// mayFactorTogether reports whether byFactor is allowed, and might be the quickest way.
func (p *problem) mayFactorTogether() bool {
	if p.Method == Primal || p.Method == Cholesky || p.Product == gram.Direct {
		return false
	}
	// Up to this order a solve with a kept factor takes a few milliseconds, and so does the mere search for another.
	const small = 4096
	keepsCholesky := p.Rows == 0 && p.Method == Auto && p.n <= small && p.afford(Cholesky, directBytes(p.n, p.batch())) == nil
	return p.Product == gram.LowRank || p.Rank >= 0 && !keepsCholesky
}

// open returns the solver of p, which then belongs to it.
func (q *process) open(ctx context.Context, p *problem) (*keptSolver, error) {
	if p.Method != Primal {
		p.Product = gram.Direct
	}
	var variances varianceFunc
	solver, err := openSolver(ctx, p, q.kernel, q.x, p.batch(), p.batches())
	if err == nil {
		variances, err = solver.variances(ctx, q)
	}
	if err != nil {
		p.close()
	}
	if failure := err; errors.Is(failure, ErrNotConverged) { // which another factorisation would only repeat
		variances, err = func(context.Context, []float64, num.View[float64]) error { return failure }, nil
	}
	return &keptSolver{p, variances}, err
}
