package gram

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/digits"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Use says what a solver will do with an Operator, and so what it needs of the memory and of the products.
type Use struct {
	// Eigenpairs is how many eig.Lanczos will look for, with the settings Eig. If those
	// have a Memory, it is the solver's own, and lies outside that of the Operator.
	Eigenpairs int
	Eig        eig.Settings
	// Bytes is what the solver takes besides, as for its vectors.
	Bytes int64

	// The next three help Auto to choose for a solver of linear systems, whose method depends on the form.
	// With the direct product it factors or preconditions K on the host, in DirectBytes of memory and
	// DirectMultiplyAdds of work. A low-rank product needs neither, and it then takes the products in Preconditioned.
	DirectBytes        int64
	DirectMultiplyAdds float64
	Preconditioned     Work

	// ErrorBound is the one that the solver would like a low-rank product to have, and Rank the
	// highest rank that it can use. Zero means no limit.
	ErrorBound float64
	Rank       int
	// OnlyLowRank makes it an ErrNotConverged if Auto would take the direct product, which the solver has no use for.
	OnlyLowRank bool
	// LastingX promises that x will not change while the Operator is open, which may save a copy.
	LastingX bool

	diffusion *float64 // as in EigenSettings, for a dry run
	all       bool     // the solver is eig.All

	spectrum    bool  // the solver is eig.Density, which takes the eigenvalues of a factor and makes no product with it
	searchBytes int64 // the most that the search for a factor may take, if not 0
}

// leastFactorBytes is what the search for a factor may take even if the solver leaves less, since
// the direct product in its place could take a thousand times as long.
const leastFactorBytes = 32 << 20

// Open returns the Gram matrix of k at the rows of x, held as suits that use and the Product
// of s. With kernel.Precomputed, x is the matrix itself, which must not change while it is
// open. It is multiplied in float64, so one of float32 is copied.
//
// The Memory, Threads and Device of s cover the solver too: Open returns use.Eig with
// its share of each filled in.
func Open[T float32 | float64](ctx context.Context, k kernel.Kernel, x View[T], use Use, s *Settings) (Operator[T], eig.Settings, error) {
	settings, solver := *cmp.Or(s, &Settings{}), use.Eig
	if ctx == nil {
		return nil, solver, fault.ErrNoContext
	}
	if err := settings.Check(); err != nil {
		return nil, solver, err
	}
	solver.Threads = cmp.Or(solver.Threads, settings.Threads)
	solver.Instructions = cmp.Or(solver.Instructions, settings.instructions())
	total := memory.Budget(settings.Memory, 0)
	solver.Memory, settings.Memory = divideMemory(total, x.Rows, use, !k.IsPrecomputed())

	if k.IsPrecomputed() {
		a, err := openGiven(ctx, k, x, &settings)
		if err == nil && dryrun.Active(ctx) {
			return nil, solver, trial[T]{Settings: settings, k: k, x: num.View[T](x)}.stopDirect(ctx, a, use, solver)
		}
		return a, solver, err
	}
	if use.Eigenpairs > 0 && settings.Expect == (Work{}) {
		settings.Expect = Work(backend.Iterations(backend.UsualBlock))
	}
	r, err := newRequest(ctx, k, x, &settings)
	if err != nil {
		return nil, solver, err
	}
	r.job.LastingX = use.LastingX
	bytes := max(total-max(0, use.Bytes), min(total, leastFactorBytes))
	switch low, err := r.lowRank(ctx, num.View[T]{}, use, min(bytes, cmp.Or(use.searchBytes, bytes))); {
	case dryrun.Stopped(err) != nil:
		if use.Eig.Memory == 0 {
			solver.Memory = total
		}
		return nil, solver, r.trial(k, num.View[T]{}).addFactorSolver(ctx, dryrun.Stopped(err), use, solver)
	case err != nil:
		return nil, solver, err
	case low != nil:
		return low, low.share(solver, use, total), nil
	case use.OnlyLowRank:
		return nil, solver, fault.New(ErrNotConverged, "no low-rank product would be quicker than the direct one")
	}
	tiles, err := r.direct(ctx)
	if err != nil {
		return nil, solver, err
	}
	if dryrun.Active(ctx) {
		return nil, solver, r.trial(k, num.View[T]{}).stopDirect(ctx, tiles, use, solver)
	}
	return tiles, solver, nil
}

// openGiven returns the matrix x of a precomputed kernel k.
func openGiven[T num.Float](ctx context.Context, k kernel.Kernel, x View[T], s *Settings) (Operator[T], error) {
	if s.Product == LowRank {
		return nil, fault.Input("a low-rank product needs a kernel that is proved positive semi-definite on some points, and a precomputed matrix has neither")
	}
	if err := s.checkDirect(num.PrecisionOf[T]()); err != nil {
		return nil, err
	}
	matrix, err := symmetricOf(ctx, k, x, s.Threads)
	if err != nil {
		return nil, err
	}
	return newGiven[T](matrix, s), nil
}

// divideMemory shares one bound between Lanczos and an operator of order n. An operator
// that stores tiles gets what Lanczos and use.Bytes leave. One that stores nothing leaves
// all to Lanczos.
//
// Lanczos's share is not reduced by use.Bytes. The one solver that has both, the test of
// definiteness, runs a smaller Lanczos once it has filled them.
func divideMemory(bound int64, n int, use Use, stores bool) (lanczos, operator int64) {
	total := memory.Budget(bound, 0)
	left := max(1, total-max(0, use.Bytes)-max(0, use.DirectBytes))
	switch {
	case use.Eigenpairs == 0 || use.Eig.Memory != 0:
		return use.Eig.Memory, left
	case !stores:
		return total, 1
	}
	lanczos, _ = eig.SplitMemory(total, n, use.Eigenpairs)
	return lanczos, max(1, left-lanczos)
}

// symmetricOf checks that matrix.
func symmetricOf[T num.Float](ctx context.Context, k kernel.Kernel, x View[T], threads int) (*mat.SymDense, error) {
	entries, err := num.View[T](x).Checked("the matrix")
	if err != nil {
		return nil, err
	}
	if num.IsFloat32[T]() {
		if err := memory.Require(8*float64(x.Rows)*float64(x.Cols), "a copy of the matrix in float64"); err != nil {
			return nil, err
		}
	}
	if form.Kernel(k) == form.PrecomputedUpper {
		upper := dense.Upper(entries)
		return upper, checkUpper(upper)
	}
	return digits.Symmetric(ctx, dense.Of(entries), threads)
}
