package mercer

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/blas/blas64"
)

// jacobiEigen returns the eigenvalues of the symmetric matrix a, by falling
// magnitude, and their eigenvectors. It destroys a.
//
// Unlike LAPACK's tridiagonal methods, Jacobi's with this stopping rule keeps the
// small eigenvalues of a graded matrix relatively accurate (Demmel and Veselić, 1992).
func jacobiEigen(a [][]float64) (values []float64, vectors [][]float64) {
	const maxSweeps = 60
	n := len(a)
	basis, order := make([][]float64, n), make([]int, n)
	for i := range n {
		basis[i], order[i] = make([]float64, n), i
		basis[i][i] = 1
	}
	for sweep, moved := 0, true; moved && sweep < maxSweeps; sweep++ {
		moved = false
		for i := range n {
			for j := i + 1; j < n; j++ {
				if math.Abs(a[i][j]) > 0x1p-54*math.Sqrt(math.Abs(a[i][i]))*math.Sqrt(math.Abs(a[j][j])) {
					rotate(a, basis, i, j)
					moved = true
				}
			}
		}
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Compare(math.Abs(a[j][j]), math.Abs(a[i][i])) })
	for _, i := range order {
		values, vectors = append(values, a[i][i]), append(vectors, basis[i])
	}
	return values, vectors
}

// rotate zeroes a[i][j].
func rotate(a, basis [][]float64, i, j int) {
	gap, off := (a[j][j]-a[i][i])/2, a[i][j]
	tan := off / (gap + math.Copysign(math.Hypot(gap, off), gap))
	cos := 1 / math.Hypot(1, tan)
	first, second := a[i][i]-tan*off, a[j][j]+tan*off
	for _, m := range [][][]float64{a, basis} {
		n := len(m)
		blas64.Implementation().Drot(n, m[i], 1, m[j], 1, cos, -tan*cos)
	}
	a[i][i], a[j][j], a[i][j], a[j][i] = first, second, 0, 0
	for l, row := range a {
		row[i], row[j] = a[i][l], a[j][l]
	}
}
