package linalg

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/kgpu/kgpu/internal/dense"
)

// BLAS is gonum's BLAS, with Dgemm, Dsymm, Dsyrk, Dtrmm and Dtrsm replaced. The zero value is ready to use.
type BLAS struct {
	gonum.Implementation
	trial trial
}

var _ blas.Float64 = BLAS{}

// Each routine takes the way that choose.go expects to be quickest.
// A matrix on the right becomes one on the left, by transposing the equation. A lower triangle
// of a symmetric matrix becomes the upper one of its transpose.

// Dgemm sets C = alpha·op(A)·op(B) + beta·C, where C is m×n, op(A) is m×k, and op transposes as tA or tB says.
func (l BLAS) Dgemm(tA, tB blas.Transpose, m, n, k int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	transA, transB := tA != blas.NoTrans, tB != blas.NoTrans
	switch valid := isTranspose(tA) && isTranspose(tB) && holdsAs(tA, len(a), lda, m, k) && holdsAs(tB, len(b), ldb, k, n) && holds(len(c), ldc, m, n); {
	case valid && alpha == 0:
		l.Implementation.Dgemm(tA, tB, m, n, 0, 0, a, lda, b, ldb, beta, c, ldc) // with no terms, it reads neither A nor B
	case valid && l.trial == nil && tiny(m*n, k):
		aDown, aAcross := steps(transA, lda)
		bDown, bAcross := steps(transB, ldb)
		for i := range m {
			for j := range n {
				update(&c[i*ldc+j], alpha*dot(k, a, i*aDown, aAcross, b, j*bAcross, bDown), beta)
			}
		}
	case !valid || l.trial == nil && gonumGemm(!transA && transB, m, n, k):
		l.Implementation.Dgemm(tA, tB, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
	default:
		cpuOf(l.trial).Multiply(dense.ByRows(m, n, c, ldc), alpha, view(transA, a, lda, m, k), view(transB, b, ldb, k, n), beta)
	}
}

// Dsymm sets C = alpha·A·B + beta·C, or with A on the right of B, where C is m×n and the symmetric A is given by one triangle.
func (l BLAS) Dsymm(s blas.Side, ul blas.Uplo, m, n int, alpha float64, a []float64, lda int, b []float64, ldb int, beta float64, c []float64, ldc int) {
	right, lower := s == blas.Right, ul == blas.Lower
	order, columns := leftShape(right, m, n)
	switch valid := isSide(s) && isUplo(ul) && holds(len(a), lda, order, order) && holds(len(b), ldb, m, n) && holds(len(c), ldc, m, n) && alpha != 0; {
	case valid && l.trial == nil && tiny(m*n, order+1):
		aDown, aAcross := steps(lower, lda)
		bDown, bAcross := steps(right, ldb)
		cDown, cAcross := steps(right, ldc)
		for i := range order {
			for j := range columns { // Row i of A comes down column i of the triangle, and turns at the diagonal.
				sum := dot(i, a, i*aAcross, aDown, b, j*bAcross, bDown) + dot(order-i, a, i*(lda+1), aAcross, b, i*bDown+j*bAcross, bDown)
				update(&c[i*cDown+j*cAcross], alpha*sum, beta)
			}
		}
	case !valid || l.trial == nil && gonumSymm(right, order, columns):
		l.Implementation.Dsymm(s, ul, m, n, alpha, a, lda, b, ldb, beta, c, ldc)
	default:
		_ = cpuOf(l.trial).MultiplySymmetric(forever, view(right, c, ldc, order, columns), alpha, view(lower, a, lda, order, order), view(right, b, ldb, order, columns), beta)
	}
}

// Dsyrk sets one triangle of the n×n matrix C to that of alpha·op(A)·op(A)ᵀ + beta·C, where op(A) is n×k.
// C is not read when beta is 0, which gonum's own does to a lower C if A is transposed and alpha is not 0.
func (l BLAS) Dsyrk(ul blas.Uplo, tA blas.Transpose, n, k int, alpha float64, a []float64, lda int, beta float64, c []float64, ldc int) {
	trans, lower := tA != blas.NoTrans, ul == blas.Lower
	if k == 0 {
		alpha = 0
	}
	switch valid := isUplo(ul) && isTranspose(tA) && holdsAs(tA, len(a), lda, n, k) && holds(len(c), ldc, n, n) && alpha != 0; {
	case valid && l.trial == nil && tinySyrk(trans, n, k):
		aDown, aAcross := steps(trans, lda)
		cDown, cAcross := steps(lower, ldc)
		for i := range n {
			for j := i; j < n; j++ {
				update(&c[i*cDown+j*cAcross], alpha*dot(k, a, i*aDown, aAcross, a, j*aDown, aAcross), beta)
			}
		}
	case valid && l.trial == nil && gonumSyrk(trans, n, k):
		if lower && trans && beta == 0 {
			for i := range n {
				clear(c[i*ldc:][:i+1])
			}
			beta = 1
		}
		fallthrough
	case !valid:
		l.Implementation.Dsyrk(ul, tA, n, k, alpha, a, lda, beta, c, ldc)
	default:
		_ = cpuOf(l.trial).Square(forever, view(lower, c, ldc, n, n), alpha, view(trans, a, lda, n, k), beta)
	}
}

// Dtrmm sets the m×n matrix B to alpha·op(A)·B, or with op(A) on the right of B, where A is triangular.
func (l BLAS) Dtrmm(s blas.Side, ul blas.Uplo, tA blas.Transpose, d blas.Diag, m, n int, alpha float64, a []float64, lda int, b []float64, ldb int) {
	if l.trial == nil && gonumTriangular(s, m, n) || !validTriangular(s, ul, tA, d, m, n, len(a), lda, len(b), ldb) || alpha == 0 {
		l.Implementation.Dtrmm(s, ul, tA, d, m, n, alpha, a, lda, b, ldb)
		return
	}
	x, t := triangular(s, ul, tA, d, m, n, a, lda, b, ldb)
	cpuOf(l.trial).MultiplyTriangular(x, alpha, t)
}

// Dtrsm sets the m×n matrix B to alpha·op(A)⁻¹·B, or with op(A)⁻¹ on the right of B, where A is triangular.
// It does not check that A has an inverse.
func (l BLAS) Dtrsm(s blas.Side, ul blas.Uplo, tA blas.Transpose, d blas.Diag, m, n int, alpha float64, a []float64, lda int, b []float64, ldb int) {
	if l.trial == nil && gonumTriangular(s, m, n) || !validTriangular(s, ul, tA, d, m, n, len(a), lda, len(b), ldb) || alpha == 0 {
		l.Implementation.Dtrsm(s, ul, tA, d, m, n, alpha, a, lda, b, ldb)
		return
	}
	x, t := triangular(s, ul, tA, d, m, n, a, lda, b, ldb)
	_ = cpuOf(l.trial).SolveTriangular(forever, x, alpha, t)
}

func validTriangular(s blas.Side, ul blas.Uplo, tA blas.Transpose, d blas.Diag, m, n, lenA, lda, lenB, ldb int) bool {
	order, _ := leftShape(s == blas.Right, m, n)
	return isSide(s) && isUplo(ul) && isTranspose(tA) && isDiag(d) && holds(lenA, lda, order, order) && holds(lenB, ldb, m, n)
}

// triangular returns B, and the triangle that acts on it from the left.
func triangular(s blas.Side, ul blas.Uplo, tA blas.Transpose, d blas.Diag, m, n int, a []float64, lda int, b []float64, ldb int) (dense.Strided[float64], dense.Triangular[float64]) {
	right := s == blas.Right
	order, columns := leftShape(right, m, n)
	trans := (tA != blas.NoTrans) != right
	return view(right, b, ldb, order, columns),
		dense.Triangular[float64]{Strided: view(trans, a, lda, order, order), Lower: (ul == blas.Lower) != trans, Unit: d == blas.Unit}
}

// leftShape returns the shape of an m×n matrix, once the square matrix that acts on it is on its left.
func leftShape(right bool, m, n int) (order, columns int) {
	if right {
		return n, m
	}
	return m, n
}
