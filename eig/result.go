package eig

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/fault"
)

// signTie is how close to the largest entry of a vector another counts as its
// equal. Symmetric data has exact ties, which rounding must not decide.
const signTie = 1e-5

// result puts the locked pairs in order, measures their residuals, and judges them.
func (s *solver) result(ctx context.Context) (*Result, error) {
	order := s.settings.Which.rank(s.locked)
	vectors := rowsOf(s.basis, 0, s.k)
	vectors.PermuteRows(order, false)
	values := pick(s.locked, order)
	for i := range s.k {
		fixSign(vectors.RawRowView(i))
	}
	result := &Result{Values: make([]float64, s.k), Vectors: newMatrix(s.n, s.k), Residuals: make([]float64, s.k)}
	transpose(result.Vectors, vectors)

	var failed int
	var worst float64
	for first := 0; first < s.k; first += s.sizes.width {
		// The products overwrite the basis, and the vectors are read from the result.
		products := rowsOf(vectors, first, min(s.sizes.width, s.k-first))
		if err := s.apply(ctx, products, products); err != nil {
			return nil, err
		}
		u := result.Vectors.RawMatrix().Data
		for i := first; i < first+products.RawMatrix().Rows; i++ {
			difference := vectors.RawRowView(i)
			for j := range difference {
				difference[j] -= values[i] * u[j*s.k+i]
			}
			residual := length(difference)
			if !(residual <= s.bound(values[i])) {
				failed++
				worst = max(worst, residual)
			}
			// Adding zero turns −0 into 0.
			result.Values[i], result.Residuals[i] = values[i]/s.scale+0, residual/s.scale
		}
	}
	result.Passes, result.Norm, result.Floor = s.passes, s.norm/s.scale, s.floor()/s.scale
	result.Converged = s.complete && failed == 0

	switch {
	case math.IsInf(result.Norm, 0):
		return nil, fault.Input("the eigenvalues are too large for float64: scale the matrix down")
	case result.Converged:
		return result, nil
	case s.complete:
		return result, fault.New(ErrNotConverged, "%d of %d eigenpairs miss the tolerance because products with the matrix are only accurate to about %.0e of its norm: raise the tolerance or the precision",
			failed, s.k, worst/s.norm)
	case failed == 0:
		return result, fault.New(ErrNotConverged, "the residuals meet the tolerance, but after %d passes an eigenvalue may still be missing: allow more passes", s.passes)
	}
	return result, fault.New(ErrNotConverged, "%d of %d eigenpairs did not converge in %d passes (largest residual %.1e): allow more passes or memory, or raise the tolerance",
		failed, s.k, s.passes, worst/s.scale)
}

// fixSign makes the first of the largest entries of x positive.
func fixSign(x []float64) {
	least := (1 - signTie) * floats.Norm(x, math.Inf(1))
	if i := slices.IndexFunc(x, func(entry float64) bool { return math.Abs(entry) >= least }); i >= 0 && x[i] < 0 {
		floats.Scale(-1, x)
	}
}
