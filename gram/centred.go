package gram

import (
	"context"
	"math"
	"slices"
	"sync"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Centred returns H·A·H with H = I − 11ᵀ/N, which is the Gram matrix of the features
// less their mean, and the mean of each row of A, for which it takes one product.
// Closing the result closes a.
//
// Centring may cancel most of A, but leaves the rounding errors of A. The result
// tells package eig so, by the optional method CancelledNorm of an eig.Operator. If a
// has an ErrorBound, the means are approximate too, and the first call of Rows or Diag takes them again exactly, in time N².
func Centred[T float32 | float64](ctx context.Context, a Operator[T]) (centredA Operator[T], means []float64, err error) {
	if err := checkOperator(ctx, a); err != nil {
		return nil, nil, err
	}
	n := a.SymmetricDim()
	means, err = times(ctx, a, slices.Repeat([]float64{1 / float64(n)}, n))
	if err != nil {
		return nil, nil, err
	}
	// ‖A‖ is within a factor of 3 of the larger of ‖H·A·H‖ and this ‖A·1‖/√N.
	norm := floats.Norm(means, 2) * math.Sqrt(float64(n))
	if !num.Finite(norm) {
		return nil, nil, fault.Input("the rows of K have no finite sum: its entries are too large or not finite")
	}
	c := &centred[T]{Operator: a, norm: max(norm, num.TraitsOf(a).CancelledNorm)}
	if a.ErrorBound() == 0 {
		c.setMeans(slices.Clone(means))
	}
	return c, means, nil
}

// times returns A·v.
func times(ctx context.Context, a eig.Operator, v []float64) ([]float64, error) {
	product := mat.NewDense(len(v), 1, nil)
	err := a.Apply(ctx, product, mat.NewDense(len(v), 1, v))
	return mat.Col(nil, 0, product), err
}

// centred is H·A·H, whose entry (i, j) is aᵢⱼ − meansᵢ − meansⱼ + mean. Since ‖H‖₂ = 1,
// it has the ErrorBound of A.
type centred[T num.Float] struct {
	Operator[T]         // A
	norm        float64 // of what centring removes

	taking sync.Mutex // guards these until they are set
	means  []float64  // of A's rows, exactly
	mean   float64    // of all A's entries
}

func (c *centred[T]) Origin() (any, float64) { return c.Operator, 1 }
func (c *centred[T]) CancelledNorm() float64 { return c.norm }

func (c *centred[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	if err := dense.CheckProduct(dst, c.SymmetricDim(), c.SymmetricDim(), v); err != nil {
		return err
	}
	v = mat.DenseCopyOf(v)
	dense.CentreColumns(v)
	if err := c.Operator.Apply(ctx, dst, v); err != nil {
		return err
	}
	dense.CentreColumns(dst)
	return nil
}

func (c *centred[T]) Rows(ctx context.Context, dst View[T], index []int) error {
	out, err := rowsOutput(dst, index, c.SymmetricDim())
	if err != nil {
		return err
	}
	if err := c.takeMeans(ctx); err != nil {
		return err
	}
	if err := c.Operator.Rows(ctx, dst, index); err != nil {
		return err
	}
	for r, i := range index {
		row := out.Row(r)
		for j := range row {
			row[j] = c.entry(row[j], i, j)
		}
	}
	return nil
}

func (c *centred[T]) Diag(ctx context.Context, dst []T) error {
	if err := checkDiag(dst, c.SymmetricDim()); err != nil {
		return err
	}
	if err := c.takeMeans(ctx); err != nil {
		return err
	}
	if err := c.Operator.Diag(ctx, dst); err != nil {
		return err
	}
	for i := range dst {
		dst[i] = c.entry(dst[i], i, i)
	}
	return nil
}

func (c *centred[T]) entry(a T, i, j int) T {
	return T(float64(a) - (c.means[i] + c.means[j]) + c.mean)
}

func (c *centred[T]) setMeans(means []float64) {
	c.means, c.mean = means, num.View[float64]{Rows: len(means), Cols: 1, Stride: 1, Data: means}.Mean()[0]
}

// takeMeans sets the means from exact entries, unless they are set.
func (c *centred[T]) takeMeans(ctx context.Context) error {
	c.taking.Lock()
	defer c.taking.Unlock()
	if c.means != nil {
		return nil
	}
	n := c.SymmetricDim()
	means := mat.NewDense(n, 1, nil)
	if err := exactProduct(ctx, means, c.Operator, mat.NewDense(n, 1, slices.Repeat([]float64{1 / float64(n)}, n))); err != nil {
		return err
	}
	c.setMeans(means.RawMatrix().Data)
	return nil
}
