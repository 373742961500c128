package ridge

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/symeig"
)

func checkFinite(a *mat.Dense, name string) error {
	_, err := dense.ViewOf(a).CheckedFinite(name)
	return err
}

func zerosLike(a *mat.Dense) *mat.Dense { return dense.New(a.Dims()) }

// reshape returns a matrix in the first elements of the unstrided a.
func reshape(a *mat.Dense, rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, a.RawMatrix().Data[:rows*cols])
}

// clearRows zeroes the rows of a that are marked.
func clearRows(a *mat.Dense, marked []bool) {
	for i, mark := range marked {
		if mark {
			clear(a.RawRowView(i))
		}
	}
}

// addScaled adds scale·a to dst.
func addScaled(dst *mat.Dense, scale float64, a *mat.Dense) {
	for i := range dst.RawMatrix().Rows {
		floats.AddScaled(dst.RawRowView(i), scale, a.RawRowView(i))
	}
}

// columnDots returns the dot product of each column of a with that of b.
func columnDots(a, b *mat.Dense) []float64 {
	rows, columns := a.Dims()
	dots := make([]float64, columns)
	for i := range rows {
		other := b.RawRowView(i)
		for j, value := range a.RawRowView(i) {
			dots[j] += value * other[j]
		}
	}
	return dots
}

func dot(a, b *mat.Dense) float64 { return floats.Sum(columnDots(a, b)) }

// columnNorms returns the length of each column, without overflow or underflow.
func columnNorms(a *mat.Dense) []float64 {
	_, columns := a.Dims()
	norms := make([]float64, columns)
	for j, square := range columnDots(a, a) {
		norms[j] = math.Sqrt(square)
		if square < 1e-280 || square > 1e280 {
			norms[j] = mat.Norm(a.ColView(j), 2)
		}
	}
	return norms
}

// leastNorm returns the length of the shortest column that is not zero, or +Inf.
func leastNorm(a *mat.Dense) float64 {
	least := math.Inf(1)
	for _, norm := range columnNorms(a) {
		if norm > 0 {
			least = min(least, norm)
		}
	}
	return least
}

// relativeNorm returns the largest ratio of the length of a column of r to its
// entry in norms, with 0/0 as 0. A NaN in r gives NaN.
func relativeNorm(r *mat.Dense, norms []float64) float64 { return largestRatio(columnNorms(r), norms) }

func largestRatio(a, b []float64) float64 {
	var worst float64
	for j := range a {
		if a[j] != 0 {
			worst = max(worst, a[j]/b[j])
		}
	}
	return worst
}

func sumAbs(s []float64) float64 { return floats.Norm(s, 1) }

// whitening takes ZᵀZ, and returns its largest eigenvalue and a mix for which
// Z·mix is orthonormal. It leaves out eigenvalues below the given share of the
// largest. The mix is nil if Z is zero or not finite.
func whitening(cpu dense.CPU, square *mat.Dense, share float64) (mix *mat.Dense, largest float64) {
	values, vectors := eigen(cpu, square)
	first := slices.IndexFunc(values, func(value float64) bool { return value > share*values[len(values)-1] })
	if first < 0 {
		return nil, 0
	}
	mix = mat.NewDense(len(values), len(values)-first, nil)
	mix.Apply(func(i, j int, _ float64) float64 { return vectors.At(i, first+j) / math.Sqrt(values[first+j]) }, mix)
	return mix, values[len(values)-1]
}

// eigen returns the ascending eigenvalues and the eigenvectors of the symmetric
// matrix in a's upper triangle, or nil if it is not finite.
func eigen(cpu dense.CPU, a *mat.Dense) ([]float64, *mat.Dense) {
	ctx := context.Background() // it is too small to be worth interrupting
	vectors, own := zerosLike(a), mat.DenseCopyOf(a)
	least := math.Inf(1)
	for i := range own.RawMatrix().Rows {
		least = min(least, math.Abs(own.At(i, i)))
	}
	cpu.Flush(own, dense.Negligible(least))
	e, err := symeig.Solver{CPU: cpu}.Decompose(ctx, own)
	if err != nil || e.Vectors(ctx, vectors, num.Range(0, len(e.Values))) != nil {
		return nil, nil
	}
	dense.FlushColumns(vectors)
	return e.Values, vectors
}
