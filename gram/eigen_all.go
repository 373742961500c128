package gram

import (
	"cmp"
	"context"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// every is the count of eigenpairs that stands for all of them, by the dense solver.
const every = -1

// findPairs is eig.Lanczos, or for that count eig.All.
func findPairs(ctx context.Context, a eig.Operator, count int, s eig.Settings) (*eig.Result, error) {
	if count == every {
		return eig.All(ctx, a, &s)
	}
	return eig.Lanczos(ctx, a, count, &s)
}

// EigenAll is Eigen for every eigenvalue, by eig.All, and for every eigenvector unless s.Eig.ValuesOnly.
// The Device fills K once, and no tiles are stored. A K that does not fit in Memory is refused before any work.
//
// With kernel.Precomputed, x is copied, unless s.Eig.Overwrite lets the solver work in it.
func EigenAll[T float32 | float64](ctx context.Context, k kernel.Kernel, x View[T], s *EigenSettings) (*Eigenpairs, error) {
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	s = new(*cmp.Or(s, &EigenSettings{}))
	if err := cmp.Or(s.Gram.Check(), checkAlpha(*cmp.Or(s.Diffusion, new(0.0))), s.leaveRoomForGraph(x.Rows, every)); err != nil {
		return nil, err
	}
	solver := s.soleSolver()
	if err := eig.CheckAll(x.Rows, &solver); err != nil {
		return nil, err
	}
	if s.Neighbors != 0 {
		return eigenOfNeighbors(ctx, k, x, every, s)
	}
	if k.IsPrecomputed() && s.Diffusion != nil { // which is taken more carefully of a graph
		if g, err := mostlyZeros(ctx, k, x, &s.Gram); err != nil {
			return nil, err
		} else if g != nil {
			return g.eigen(ctx, every, s, isolatedNode)
		}
	}
	solver.Overwrite = solver.Overwrite || num.IsFloat32[T]() // a precomputed one is copied, and no other is stored
	a, err := openWhole(ctx, k, x, &s.Gram, solver)
	if err != nil {
		return nil, err
	}
	defer a.Close()
	operator := a
	if s.Diffusion != nil {
		if operator, err = Diffusion(ctx, a, *s.Diffusion); err != nil {
			return nil, err
		}
	}
	result, failure := eig.All(ctx, operator, &solver)
	if result == nil {
		return nil, failure
	}
	pairs := &Eigenpairs{Result: *result, Form: FormOf(a)}
	if pairs.Device, pairs.Notes, err = Describe(ctx, a); err != nil {
		return nil, err
	}
	if walk, ok := operator.(*scaled[T]); ok && failure == nil {
		failure = refuseFaintRows(walk.stationary, &pairs.Result, walk.roundoff)
	}
	return pairs, failure
}

// openWhole returns K for the dense solver, which fills it once. A dry run stops here.
func openWhole[T num.Float](ctx context.Context, k kernel.Kernel, x View[T], s *Settings, solver eig.Settings) (a Operator[T], err error) {
	s.Recompute, s.Expect = true, Work{Calls: 1}
	if k.IsPrecomputed() {
		a, err = openGiven(ctx, k, x, s)
	} else {
		a, err = New(ctx, k, x, s)
	}
	if err == nil && dryrun.Active(ctx) {
		return nil, trial[T]{Settings: *s, k: k, x: num.View[T](x)}.stopDirect(ctx, a, Use{Eigenpairs: x.Rows, all: true}, solver)
	}
	return a, err
}

// EigenAllSparse is EigenAll for a sparse symmetric matrix, which is made dense.
func EigenAllSparse(ctx context.Context, a *eig.Sparse, s *EigenSettings) (*Eigenpairs, error) {
	if a != nil {
		n, _ := a.Dims()
		if err := eig.CheckAll(n, new(cmp.Or(s, &EigenSettings{}).soleSolver())); err != nil {
			return nil, err
		}
	}
	return eigenSparse(ctx, a, every, s)
}
