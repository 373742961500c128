package ridge

import (
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Solution is the result of Solve.
type Solution struct {
	X          *mat.Dense
	Method     Method // Cholesky or CG
	Iterations int    // of conjugate gradients
	// Residual is the largest ‖b − (A + R·I)x‖/‖b‖ of a column, recomputed from x,
	// with what the rounding and the ErrorBound of the products may add to it.
	Residual  float64
	Converged bool
}

// Solve returns X with (A + ridge·I)·X = B, for any Operator that makes this matrix
// positive definite. A is taken to be exactly what its Rows give: unlike Fit, Solve knows
// nothing of how those numbers were rounded. It does not close a.
//
// By default it factors A's rows if they fit in the Memory of s, and otherwise takes
// conjugate gradients, as it does for a low-rank product from gram.Open. Memory and Threads bound
// the solver, and not a, which has its own. Ridges, Holdout, Mean, Standardize, Product and Accuracy are not used.
// A solution that misses the tolerance comes with an ErrNotConverged.
func Solve[T float32 | float64](ctx context.Context, a gram.Operator[T], ridge float64, b mat.Matrix, s *Settings) (*Solution, error) {
	if dense.IsNil(a) || a.SymmetricDim() < 1 {
		return nil, fault.Input("the operator is nil or empty")
	}
	traits := num.TraitsOf(a)
	if err := traits.Check(); err != nil {
		return nil, err
	}
	p, err := newProblem(ctx, a.SymmetricDim(), s.withRidge(ridge))
	if err != nil {
		return nil, err
	}
	if p.Method == Primal {
		return nil, fault.Input("the primal solver needs a kernel and points, and not an operator")
	}
	if dense.IsNil(b) {
		return nil, fault.Input("the right-hand side is nil")
	}
	rows, columns := b.Dims()
	if rows != p.n || columns < 1 {
		return nil, fault.Input("the right-hand side is %d×%d, and the operator has %d rows", rows, columns, p.n)
	}
	p.y = mat.DenseCopyOf(b)
	if err := checkFinite(p.y, "the right-hand side"); err != nil {
		return nil, err
	}
	p.preferProducts()
	if p.Method == Cholesky {
		p.k, _ = gram.AsOperator(a)
	} else {
		p.setOperator(a)
	}
	if _, err := p.chooseDual(columns); err != nil {
		return nil, err
	}
	// Nothing identifies a caller's operator. A saved solution of another one is then
	// only a poor start, since its residual is computed afresh.
	solver, err := p.newDualSolver(ctx, columns, "operator")
	if err != nil {
		return nil, err
	}
	found, err := p.solveBy(ctx, solver, ridge, nil)
	if err != nil {
		return nil, err
	}
	if p.Method == Cholesky {
		if err := p.compareWithProducts(ctx, found, traits.CancelledNorm); err != nil {
			return nil, err
		}
	}
	failure := p.verdict(ridge, found)
	return &Solution{found.x, p.Method, found.iterations, found.residual, failure == nil}, failure
}

// compareWithProducts refuses an operator whose Rows, which alone gave s, are not the
// matrix of its Apply, as when a type embeds another and overrides only one of them.
// A difference that rounding might explain goes into the residual.
func (p *problem) compareWithProducts(ctx context.Context, s *solution, cancelled float64) error {
	difference := zerosLike(s.x)
	if err := p.k.Apply(ctx, difference, s.x); err != nil {
		return err
	}
	difference.Sub(difference, s.fitted)
	if checkFinite(difference, "") != nil {
		return fault.Input("the operator gives entries or products that are not finite")
	}
	// Rounding is in proportion to ‖A‖₂, and the trace bounds that if A is semi-definite.
	const roundings = 1024 // far more than a sound product has
	size := mat.Norm(s.x, 2)
	norm := max(sumAbs(p.diagonal), cancelled, mat.Norm(s.fitted, 2)/size)
	if gap := mat.Norm(difference, 2); size > 0 && !(gap <= (p.k.ErrorBound()+roundings*p.roundoff*norm)*size) {
		return fault.Input("the operator's Rows and Apply are not of one matrix: their products with a vector of length %.3g differ by %.3g", size, gap)
	}
	gaps := columnNorms(difference)
	for j, length := range columnNorms(s.x) {
		gaps[j] = max(0, gaps[j]-p.k.ErrorBound()*length)
	}
	s.residual += largestRatio(gaps, columnNorms(p.y))
	return nil
}
