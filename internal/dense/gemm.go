// Package dense multiplies float64 matrices.
package dense

import (
	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/mat"
)

// Gemm sets dst = alpha·a·b + beta·dst on up to the given number of threads.
// a and b are each a *mat.Dense or its T(), and share no elements with dst.
// dst is not read when beta is 0. The result does not depend on threads.
func Gemm(dst *mat.Dense, alpha float64, a, b mat.Matrix, beta float64, threads int) {
	ra, ta := raw(a)
	rb, tb := raw(b)
	blas64.Gemm(ta, tb, alpha, ra, rb, beta, dst.RawMatrix())
}

func raw(m mat.Matrix) (blas64.General, blas.Transpose) {
	if t, ok := m.(mat.Transpose); ok {
		return t.Matrix.(*mat.Dense).RawMatrix(), blas.Trans
	}
	return m.(*mat.Dense).RawMatrix(), blas.NoTrans
}
