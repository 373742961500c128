package ridge

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/ridge/internal/vecchia"
)

// iterative solves by conjugate gradients. Held-out rows stay in K, and are
// kept at zero in every vector.
type iterative struct {
	*problem
	rank      int          // the most that the preconditioner may have
	neighbors vecchia.Size // likewise
	work      stepWork
	low       *approximation
	file      *checkpoint.File
	state     *checkpoint.State // nil without a file
	solves    int               // finished so far
	// ofSolve, unless nil, hears what share of a solve is done, where that is only a part of the caller's work.
	ofSolve func(share float64)
}

// iterativeBytes counts the blocks of vectors and the preconditioner, but no part of K.
func iterativeBytes(n, rank, columns int) float64 {
	const blocks = 9
	return 8*float64(n)*float64(rank+blocks*columns+4) + min(1, float64(rank))*sweep.Bytes(rank, 1)
}

// preconditionerRank returns the caller's Rank, or else 8√N as far as a quarter of the
// spare memory holds it. Rank r takes about N·r² multiply-adds, so 8√N costs as much
// as a product of K with 64 columns.
func (p *problem) preconditionerRank(columns int) int {
	if p.Rank != 0 {
		return max(0, min(p.n, p.Rank))
	}
	spare := (float64(p.Memory) - iterativeBytes(p.n, 0, columns)) / 4
	rank := min(p.n, int(8*math.Sqrt(float64(p.n))))
	for rank > 0 && iterativeBytes(p.n, rank, 0) > spare {
		rank--
	}
	return rank
}

func newIterative(ctx context.Context, p *problem, columns int, key string) (it *iterative, err error) {
	it = &iterative{problem: p, rank: p.preconditionerRank(columns)}
	if p.certified != nil && p.Rank >= 0 {
		it.rank = p.certified.Rank()
	}
	it.neighbors, _ = p.neighborhood(columns)
	it.work = p.stepWork(it.rank, p.certified != nil)
	if err := it.openCheckpoint(key); err != nil {
		return nil, err
	}
	it.low, err = it.approximate(ctx, columns)
	return it, err
}

func (it *iterative) solve(ctx context.Context, ridge float64, held []bool) (*solution, error) {
	m, err := it.low.preconditioner(backend.WithProgress(ctx, it.reporter("preconditioner")), it.n, ridge, held)
	if err != nil {
		return nil, err
	}
	s, err := it.solveWith(ctx, m, it.targets(held), ridge, held)
	if err == nil && it.certified != nil && held == nil {
		s.logDet = m.logDet(ridge)
		s.logDetError = it.errorBound() / ridge // since log det(A + E) − log det A ≤ tr A⁻¹E
		// A residual r moves yᵀα by rᵀα + rᵀA⁻¹r, of which the steps keep only the first small.
		s.dataFitError += num.Square(s.residual*mat.Norm(it.y, 2)) / ridge
	}
	return s, err
}

// solveWith solves for the targets y. If a factor's error bound leaves the residual in doubt,
// and the factor was not asked for by name, it goes on from that solution with the direct product.
func (it *iterative) solveWith(ctx context.Context, m *preconditioner, y *mat.Dense, ridge float64, held []bool) (*solution, error) {
	it.choice.neighbors = it.choice.neighbors || m.g != nil
	s := &solution{fitted: zerosLike(y), by: it.k, errorBound: it.errorBound(), logDet: math.NaN(), mostIterations: it.MaxIterations, aim: it.aim}
	if it.certified != nil && it.Rank >= 0 { // A step or two more keep the figures that a loose tolerance would lose.
		s.aim = min(s.aim, 1e-12)
	}
	if it.openDirect != nil { // A factor that needs more steps is no preconditioner, and the direct product may do better.
		const stalled = 30
		s.mostIterations = min(s.mostIterations, stalled)
	}
	c := newCG(y, it.work.groups(y.RawMatrix().Cols), m, it.cpu, func(ctx context.Context, dst, v *mat.Dense) error {
		if err := s.by.Apply(ctx, dst, v); err != nil {
			return err
		}
		addScaled(dst, ridge, v)
		clearRows(dst, held)
		return nil
	})
	s.x = c.x
	recompute := func() error {
		err := s.by.Apply(ctx, s.fitted, c.x)
		it.measure(s, c.r, y, ridge, held)
		return err
	}
	it.measure(s, c.r, y, ridge, held)
	resumed, finished, err := it.resume(c)
	if resumed {
		err = recompute()
	}
	if err != nil {
		return nil, err
	}
	norms := columnNorms(y)
	if err := it.converge(ctx, c, s, norms, recompute, finished); err != nil {
		return nil, err
	}

	// Up to this order, a few direct products take some hundredths of a second.
	const small = 8192
	doubt := s.residual + s.errorBound*relativeNorm(s.x, norms)
	if it.openDirect != nil && s.obstacle == nil && (doubt > it.accept || doubt > it.aim && it.n <= small) {
		if s.by, err = it.openDirect(); err != nil {
			return nil, err
		}
		s.errorBound, s.aim, c.p = 0, it.aim, nil
		if err := recompute(); err != nil {
			return nil, err
		}
		if err := it.converge(ctx, c, s, norms, recompute, it.n > small); err != nil {
			return nil, err
		}
	}
	it.limited = it.limited || s.obstacle != nil && s.iterations == it.MaxIterations
	err = it.save(c, s.obstacle == nil)
	it.solves++
	return s, err
}

// converge iterates until the recurrence says that the aim is met, and then
// recomputes the residual. If that is too large, it starts again from there for
// as long as doing so halves it: the residual of the recurrence drifts from the true
// one by rounding (van der Vorst and Ye, "Residual replacement strategies for Krylov
// subspace iterative methods for the convergence of true residuals", 2000).
//
// If it is content, it leaves a solution that is accepted as it is.
func (it *iterative) converge(ctx context.Context, c *cg, s *solution, norms []float64, recompute func() error, content bool) error {
	for solved := s.residual <= s.aim || content && s.residual <= it.accept; !solved; solved = s.residual <= it.accept {
		before := s.residual
		if err := it.iterate(ctx, c, s, norms); err != nil {
			return err
		}
		if err := recompute(); err != nil {
			return err
		}
		if s.obstacle != nil || !(s.residual <= before/2) {
			break
		}
		c.p = nil // a restart from the true residual
	}
	return nil
}

// reportStep takes the digits that the residual has lost as the share of the solve that is done.
func (it *iterative) reportStep(s *solution, residual float64) {
	share := max(0, math.Log(residual)/math.Log(s.aim))
	if it.ofSolve != nil {
		it.ofSolve(share)
		return
	}
	const steps = 1000
	it.reporter(fmt.Sprintf("conjugate gradients, step %d, residual %.0e", s.iterations+1, residual))(int64(steps*share), steps)
}

// iterate steps c until its residual meets the aim, or it meets an obstacle,
// which goes into s.
func (it *iterative) iterate(ctx context.Context, c *cg, s *solution, norms []float64) error {
	var past []float64 // the residuals before each step
	for residual := relativeNorm(c.r, norms); residual > s.aim; residual = relativeNorm(c.r, norms) {
		if taken := len(past); taken >= 2 && len(c.widths) > 1 && it.work.joinPays(len(norms), len(c.widths), taken, stepsLeft(past, residual, s.aim)) {
			c.join()
		}
		past = append(past, residual)
		it.reportStep(s, residual)
		if s.iterations == s.mostIterations {
			s.obstacle = errIterations
			return nil
		}
		curvature, err := c.step(ctx, func(r *mat.Dense) bool { return relativeNorm(r, norms) <= s.aim })
		if err != nil {
			if ctx.Err() != nil && s.iterations > 0 {
				err = errors.Join(err, it.save(c, false))
			}
			return err
		}
		if !(curvature > 0) {
			s.obstacle = it.notDefinite(curvature, it.diagonal)
			return nil
		}
		s.iterations++
		if it.file.Due() {
			if err := it.save(c, false); err != nil {
				return err
			}
		}
	}
	return nil
}
