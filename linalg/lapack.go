package linalg

import (
	"math"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"

	"github.com/kgpu/kgpu/internal/dense"
)

// LAPACK is gonum's LAPACK, with Dpotrf, Dsyev, Dpocon and Dlansy replaced. The zero value is ready to use.
// The other routines get their products from blas64, so they are faster once that uses [BLAS].
type LAPACK struct {
	gonum.Implementation
	trial trial
}

var _ lapack.Float64 = LAPACK{}

// Dpotrf overwrites one triangle of the symmetric A with Cholesky's factor: the U of A = UᵀU, or the L of A = LLᵀ.
// It returns false if A is not positive definite, or not finite.
func (l LAPACK) Dpotrf(ul blas.Uplo, n int, a []float64, lda int) (ok bool) {
	switch {
	case !isUplo(ul) || !holds(len(a), lda, n, n):
		return l.Implementation.Dpotrf(ul, n, a, lda)
	case l.trial == nil && n <= mostTinyFactor:
		return tinyFactor(ul == blas.Lower, n, a, lda)
	case l.trial == nil && n < leastFactor: // Dpotf2 is what gonum's Dpotrf comes to, and takes an infinite pivot.
		return l.Dpotf2(ul, n, a, lda) && finiteDiagonal(n, a, lda)
	}
	pivots, _ := cpuOf(l.trial).Factor(forever, view(ul == blas.Lower, a, lda, n, n), nil)
	return pivots == n
}

// Dlansy returns a norm of the symmetric A, which is given by one triangle. For the largest
// sum of a row or a column, which mat.Cholesky takes, work has at least n elements.
func (l LAPACK) Dlansy(norm lapack.MatrixNorm, ul blas.Uplo, n int, a []float64, lda int, work []float64) float64 {
	if n < leastNorm && l.trial == nil || norm != lapack.MaxRowSum && norm != lapack.MaxColumnSum || !isUplo(ul) || !holds(len(a), lda, n, n) || len(work) < n {
		return l.Implementation.Dlansy(norm, ul, n, a, lda, work)
	}
	return largestSum(ul, n, a, lda, work)
}

// largestSum reads a row of the triangle at a time. The rows before have added its missing part to work[i].
func largestSum(ul blas.Uplo, n int, a []float64, lda int, work []float64) (largest float64) {
	for step := range n {
		i, from, to := step, step+1, n
		if ul == blas.Lower {
			i, from, to = n-1-step, 0, n-1-step
		}
		sum, mirrored := math.Abs(a[i*lda+i]), work[from:to]
		if step > 0 {
			sum += work[i]
		} else {
			clear(mirrored)
		}
		for j, x := range a[i*lda+from:][:len(mirrored)] {
			sum += math.Abs(x)
			mirrored[j] += math.Abs(x)
		}
		largest = max(largest, sum)
	}
	return largest
}

// Dpocon estimates 1/(‖A‖·‖A⁻¹‖) in the 1-norm, from the factor that Dpotrf gave and from anorm = ‖A‖.
// work has at least 3n elements, and iwork n.
func (l LAPACK) Dpocon(ul blas.Uplo, n int, a []float64, lda int, anorm float64, work []float64, iwork []int) float64 {
	if (n >= leastCondition || l.trial != nil) && isUplo(ul) && holds(len(a), lda, n, n) && anorm > 0 && len(work) >= 3*n && len(iwork) >= n {
		if norm, ok := l.inverseNorm(dense.Triangular[float64]{Strided: view(ul == blas.Lower, a, lda, n, n)}, work[:n], work[n:], iwork); ok {
			return 1 / norm / anorm
		}
	}
	return l.Implementation.Dpocon(ul, n, a, lda, anorm, work, iwork)
}

// inverseNorm estimates ‖(UᵀU)⁻¹‖ by gonum's Dlacn2, which asks for a few products with that inverse. gonum's own solves
// guard each step against overflow, which takes longer than our whole factorisation. These give up if they come near it.
func (l LAPACK) inverseNorm(u dense.Triangular[float64], x, work []float64, signs []int) (norm float64, ok bool) {
	const huge = 1e290
	var request int
	var state [3]int
	cpu, column := cpuOf(l.trial), dense.ByRows(len(x), 1, x, 1)
	for {
		if norm, request = l.Dlacn2(len(x), work, x, signs, norm, request, &state); request == 0 {
			return norm, norm > 0
		}
		_ = cpu.SolveTriangular(forever, column, 1, u.T())
		_ = cpu.SolveTriangular(forever, column, 1, u)
		if !(floats.Norm(x, 1) < huge) {
			return 0, false
		}
	}
}

func finiteDiagonal(n int, a []float64, lda int) bool {
	for i := range n {
		if math.IsInf(a[i*lda+i], 0) {
			return false
		}
	}
	return true
}
