package ridge

import (
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/rounding"
)

// A solver has prepared whatever all ridges share.
type solver interface {
	// solve fits the rows that held, which is nil or the problem's, leaves
	// unmarked. A system that it cannot solve is not an error.
	solve(ctx context.Context, ridge float64, held []bool) (*solution, error)
	// variances does the work that the posterior variances at all points share.
	variances(ctx context.Context, q *process) (varianceFunc, error)
}

type solution struct {
	x          *mat.Dense // α, zero in held rows, or the primal weights
	fitted     *mat.Dense // f at every row
	residual   float64
	iterations int
	obstacle   error           // one of the errors below, or nil
	errors     rounding.Errors // zero after a primal solve
	normError  float64         // how far the residual of a float32 solve may move the RKHS norm

	by         gram.Operator[float64] // whose products gave fitted; nil after a primal solve
	errorBound float64                // on the error of those products

	// The limit on the iterations, and the residual at which they stop.
	mostIterations int
	aim            float64

	dataFit, dataFitError float64 // yᵀα, and how far the solver may have left it
	// logDet is that of K + R·I. Conjugate gradients know it only from a low-rank product,
	// and otherwise leave it NaN. The error of such a product, or of a float32 factor, may move it by logDetError.
	logDet, logDetError float64
	// They leave the rest unset. The factor lasts until the next solve.
	factor   triangle
	diagonal []float64 // of the matrix that was factored, without the ridge
}

// A triangle is a dense.Cholesky in either precision.
type triangle interface {
	Forward(ctx context.Context, b *mat.Dense) error
	Backward(ctx context.Context, b *mat.Dense) error
}

var (
	errSingular    = errors.New("is singular, or otherwise not positive definite to working precision")
	errCollinear   = errors.New("is singular to working precision, since the kernel's features are nearly dependent")
	errIndefinite  = errors.New("is indefinite")
	errIterations  = errors.New("needs more iterations")
	errFewDigits   = errors.New("has a solution that is made of the rounding of the given K")
	errApproximate = errors.New("has products that are too approximate for this solution")
)

// solveBy returns a solution whose residual allows for the rounding of K, and
// for the operator's error bound.
func (p *problem) solveBy(ctx context.Context, by solver, ridge float64, held []bool) (*solution, error) {
	s, err := by.solve(ctx, ridge, held)
	if err != nil || p.Method == Primal {
		return s, err
	}
	if p.certified == nil || s.errorBound == 0 { // The bound of a factor covers the rounding of its entries.
		if err := p.allowForRounding(ctx, s, ridge, held); err != nil {
			return nil, err
		}
	}
	p.allowForErrorBound(s, held)
	return s, nil
}

// measure sets r = y − (K + ridge·I)α, with zeros in the held rows, and all
// that follows in s from α and Kα.
func (p *problem) measure(s *solution, r, y *mat.Dense, ridge float64, held []bool) {
	r.Sub(y, s.fitted)
	addScaled(r, -ridge, s.x)
	clearRows(r, held)
	s.residual, s.dataFit = relativeNorm(r, columnNorms(y)), dot(y, s.x)
	s.dataFitError = math.Abs(dot(r, s.x))
}

// notDefinite names the obstacle shown by a Rayleigh quotient that is not
// positive, for a matrix with the given diagonal.
func (p *problem) notDefinite(quotient float64, diagonal []float64) error {
	if quotient < -8*p.roundoff*sumAbs(diagonal) {
		return errIndefinite
	}
	return errSingular
}

// verdict returns nil if s solves its system, or else why not and what to do.
func (p *problem) verdict(ridge float64, s *solution) error {
	definite := s.obstacle == nil || errors.Is(s.obstacle, errIterations)
	if definite && s.residual <= p.accept {
		return nil
	}
	cause, remedy := "is too ill-conditioned for this tolerance", "use a larger ridge or tolerance"
	switch {
	case errors.Is(s.obstacle, errIndefinite):
		cause, remedy = errIndefinite.Error(), "use a Mercer kernel or a larger ridge"
	case errors.Is(s.obstacle, errSingular):
		cause, remedy = errSingular.Error(), "use a larger ridge"
	case errors.Is(s.obstacle, errCollinear):
		cause, remedy = errCollinear.Error(), "use a larger ridge, or centre and scale the points"
	case errors.Is(s.obstacle, errFewDigits):
		cause, remedy = errFewDigits.Error(), "use a larger ridge, or give K with all the digits of float64"
	case errors.Is(s.obstacle, errApproximate):
		cause, remedy = errApproximate.Error(), "use the direct product, or a larger ridge or tolerance"
	case errors.Is(s.obstacle, errIterations):
		cause = fmt.Sprintf("is not solved after %d iterations", s.iterations)
		remedy = "allow more iterations, or use a preconditioner of higher rank or a larger ridge"
	}
	if !errors.Is(s.obstacle, errIndefinite) {
		remedy += p.orFloat64()
	}
	return fault.New(ErrNotConverged, "K + R·I with R = %g %s (relative residual %.2g, tolerance %.2g): %s",
		ridge, cause, s.residual, p.accept, remedy)
}
