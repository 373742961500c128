package gram

import (
	"cmp"
	"context"
	"math"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/sparse"
)

// GivenSparse is Given for a sparse matrix, which must be symmetric as for its method Symmetric.
// Scaled and Diffusion of the result are sparse too, and as quick to multiply.
func GivenSparse(a *eig.Sparse, s *Settings) (Operator[float64], error) {
	return as[float64](openSparse(a, cmp.Or(s, &Settings{})))
}

// as returns g as an Operator, or a nil one with the error. T is float64.
func as[T num.Float](g *givenSparse, err error) (Operator[T], error) {
	if err != nil {
		return nil, err
	}
	return any(g).(Operator[T]), nil
}

func openSparse(a *eig.Sparse, s *Settings) (*givenSparse, error) {
	if a == nil {
		return nil, fault.Input("the matrix is nil")
	}
	if err := s.checkSparse(); err != nil {
		return nil, err
	}
	m, err := (*sparse.Matrix)(a).Symmetric()
	if err != nil {
		return nil, err
	}
	return newGivenSparse(m, dense.On(s.instructions(), s.Threads), num.Roundoff64), nil
}

func (s *Settings) checkSparse() error {
	if s.Product == LowRank {
		return fault.Input("a sparse matrix, such as a graph of neighbours, has no low-rank product")
	}
	return cmp.Or(s.Check(), s.checkDirect(num.PrecisionOf[float64]()))
}

// givenSparse is a stored sparse matrix.
type givenSparse struct {
	entries  *sparse.Matrix
	cpu      dense.CPU
	roundoff float64
	packed   func() *sparse.Operator // made on first use, since a matrix that is only scaled needs none

	stationary []float64 // of a diffusion: a multiple of its eigenvector for 1
}

func newGivenSparse(m *sparse.Matrix, cpu dense.CPU, roundoff float64) *givenSparse {
	return &givenSparse{m, cpu, roundoff, sync.OnceValue(func() *sparse.Operator { return sparse.NewOperator(m, cpu) }), nil}
}

// Sparse makes g a sparse.Holder.
func (g *givenSparse) Sparse() *sparse.Operator { return g.packed() }

func (g *givenSparse) SymmetricDim() int     { n, _ := g.entries.Dims(); return n }
func (g *givenSparse) MultiplyAdds() float64 { return float64(g.entries.Len()) }
func (g *givenSparse) Roundoff() float64     { return g.roundoff }
func (g *givenSparse) BlockSize() int        { return sparse.Width }
func (g *givenSparse) ErrorBound() float64   { return 0 }
func (g *givenSparse) Close() error          { return nil }

func (g *givenSparse) Apply(ctx context.Context, dst, v *mat.Dense) error {
	return g.packed().Apply(ctx, dst, v)
}

func (g *givenSparse) Rows(ctx context.Context, dst View[float64], index []int) error {
	out, err := rowsOutput(dst, index, g.SymmetricDim())
	if err := cmp.Or(checkOperator(ctx, g), err); err != nil {
		return err
	}
	for to, i := range index {
		row := out.Row(to)
		clear(row)
		columns, values := g.entries.Row(i)
		for k, j := range columns {
			row[j] = values[k]
		}
	}
	return ctx.Err()
}

func (g *givenSparse) Diag(_ context.Context, dst []float64) error {
	if err := checkDiag(dst, g.SymmetricDim()); err != nil {
		return err
	}
	for i := range dst {
		dst[i] = g.entries.At(i, i)
	}
	return nil
}

// scaled returns D·A·D, with the scales in its entries.
func (g *givenSparse) scaled(d []float64, roundoff float64) (*givenSparse, error) {
	m := g.entries.Scaled(d)
	for i := range d {
		if _, values := m.Row(i); num.FirstNotFinite(values) >= 0 {
			return nil, errScaledOverflow(i)
		}
	}
	return newGivenSparse(m, g.cpu, roundoff), nil
}

// diffusion is Diffusion. advice says what to do about a row that is empty, or all but so.
//
// A graph has no diagonal to keep the sum of an outlier's row from being tiny. So each weight is
// divided by a sum that it is part of, and no two small numbers are multiplied. With pᵢ = Dᵢ^α
// and eᵢ = Σⱼ Kᵢⱼ/pⱼ, the row sums of W are eᵢ/pᵢ, and S is K scaled by 1/√(pᵢ·eᵢ).
func (g *givenSparse) diffusion(alpha float64, advice string) (*givenSparse, error) {
	p, roundoff, err := g.rowSums(nil, "K", advice)
	if err != nil {
		return nil, err
	}
	for i, sum := range p {
		p[i] = math.Pow(sum, alpha)
	}
	e, moreRoundoff, err := g.rowSums(p, "W", advice)
	if err != nil {
		return nil, err
	}
	for i := range p {
		p[i], e[i] = 1/math.Sqrt(p[i])/math.Sqrt(e[i]), math.Sqrt(e[i])/math.Sqrt(p[i])
	}
	walk, err := g.scaled(p, max(roundoff, moreRoundoff))
	if err == nil {
		walk.stationary = e
	}
	return walk, err
}

// rowSums returns Σⱼ Kᵢⱼ/divisors[j] for each row, and the relative rounding of those sums, which
// grows if they cancel. It refuses a sum that is not positive, or has lost digits to underflow.
func (g *givenSparse) rowSums(divisors []float64, name, advice string) (sums []float64, roundoff float64, err error) {
	sums = make([]float64, g.SymmetricDim())
	for i := range sums {
		columns, values := g.entries.Row(i)
		var sum, lost, size float64
		for k, term := range values {
			if divisors != nil {
				term /= divisors[columns[k]]
			}
			// Kahan's summation, since a hub may have a million terms.
			next := sum + (term - lost)
			sum, lost, size = next, (next-sum)-(term-lost), size+math.Abs(term)
		}
		relative := g.roundoff * (size / sum)
		switch {
		case size == 0:
			return nil, 0, fault.Input("the sum of row %d of %s is 0, and a diffusion divides by it: %s", i+1, name, advice)
		case size < num.LeastNormal64:
			return nil, 0, fault.Input("the sum of row %d of %s is %.3g, too small for a diffusion to divide by: %s", i+1, name, sum, advice)
		case !num.Finite(size):
			return nil, 0, fault.Input("the sum of row %d of %s overflows: scale the matrix down", i+1, name)
		case !(sum >= num.LeastNormal64 && relative <= mostSumError):
			return nil, 0, fault.Input("the sum of row %d of %s is %.3g, and a diffusion needs each to be clearly above 0: it takes positive weights, not a Laplacian or a kernel with negative entries", i+1, name, sum)
		}
		sums[i], roundoff = sum, max(roundoff, relative)
	}
	return sums, roundoff, nil
}

// isolatedNode is the advice on an empty row of a matrix that was given.
const isolatedNode = "that node has no edge of any weight; drop its row and column, or give it an edge to itself"

// components returns the number of connected components of the matrix's graph, and
// the most steps that a breadth-first search of one takes, which is at least half of its diameter.
func components(m *sparse.Matrix) (count, depth int) {
	n, _ := m.Dims()
	queue, level := make([]int32, 0, n), make([]int32, n) // from 1
	for root := range n {
		if level[root] != 0 {
			continue
		}
		count++
		queue, level[root] = append(queue[:0], int32(root)), 1
		for next := 0; next < len(queue); next++ {
			columns, _ := m.Row(int(queue[next]))
			for _, j := range columns {
				if level[j] == 0 {
					queue, level[j] = append(queue, j), level[queue[next]]+1
				}
			}
		}
		depth = max(depth, int(level[queue[len(queue)-1]])-1)
	}
	return count, depth
}
