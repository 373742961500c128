package eig

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
)

const roundoff = 0x1p-53

// product multiplies the operator by vectors that are stored as rows. It scales
// the operator by a power of two, so that the solver sees a norm near 1 and its
// squares neither overflow nor underflow.
type product struct {
	operator Operator
	n        int
	roundoff float64 // of the operator
	scale    float64 // 0 until calibrate sets it
	norm     float64 // a lower bound on the norm of the scaled operator
	passes   int
	in, out  []float64
	onPass   func()
}

func newProduct(a Operator, norm float64, width int, onPass func()) *product {
	n := a.SymmetricDim()
	p := &product{operator: a, n: n, roundoff: roundoff, norm: norm, onPass: onPass,
		in: memory.Make[float64](n * width), out: memory.Make[float64](n * width)}
	if coarse, ok := a.(interface{ Roundoff() float64 }); ok && coarse.Roundoff() > roundoff {
		p.roundoff = coarse.Roundoff()
	}
	return p
}

// apply sets each row of dst to the operator times that row of src. They may be the same.
func (p *product) apply(ctx context.Context, dst, src *mat.Dense) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	count, _ := src.Dims()
	in, out := mat.NewDense(p.n, count, p.in[:p.n*count]), mat.NewDense(p.n, count, p.out[:p.n*count])
	transpose(in, src)
	out.Zero()
	if err := p.operator.Apply(ctx, out, in); err != nil {
		return err
	}
	p.passes++
	p.onPass()
	if rows, cols := out.Dims(); rows != p.n || cols != count {
		return fault.Input("the operator made a %d×%d product of a %d×%d block", rows, cols, p.n, count)
	}
	transpose(dst, out)
	for i := range count {
		row := dst.RawRowView(i)
		for j, x := range row {
			if x-x != 0 {
				return fault.Input("a product with the matrix is %g in row %d: its entries are too large or not finite", x, j+1)
			}
		}
		if p.scale != 0 {
			floats.Scale(p.scale, row)
		}
	}
	return nil
}

// calibrate chooses the scale from products that were made without one, and scales them.
func (p *product) calibrate(products *mat.Dense) {
	largest := p.norm
	for i := range products.RawMatrix().Rows {
		largest = max(largest, floats.Norm(products.RawRowView(i), math.Inf(1)))
	}
	_, exponent := math.Frexp(largest)
	p.scale = math.Ldexp(1, min(-exponent, 1023))
	p.norm *= p.scale
	products.Scale(p.scale, products)
}

// floor is the residual that rounding may leave: that of the operator's
// products, and that which builds up in the basis.
func (p *product) floor() float64 { return (32*p.roundoff + 512*roundoff) * p.norm }

// aim is the residual below which there is no point in iterating.
func (p *product) aim() float64 { return (p.roundoff + 32*roundoff) * p.norm }

// checkSymmetry compares xᵀ·A·y with yᵀ·A·x, for unit x and y. It catches an
// operator that is plainly wrong; a slight asymmetry shows in the residuals.
func (p *product) checkSymmetry(xy, yx float64) error {
	if math.Abs(xy-yx) > max(1e-3*p.norm, p.floor()) {
		return fault.Input("the operator is not symmetric: xᵀAy is %.3g and yᵀAx is %.3g", xy/p.scale, yx/p.scale)
	}
	return nil
}

// transpose sets dst = srcᵀ, a tile at a time.
func transpose(dst, src *mat.Dense) {
	const tile = 64
	to, from := dst.RawMatrix(), src.RawMatrix()
	for top := 0; top < from.Rows; top += tile {
		for left := 0; left < from.Cols; left += tile {
			for i := top; i < min(top+tile, from.Rows); i++ {
				at := left*to.Stride + i
				for _, x := range from.Data[i*from.Stride+left : i*from.Stride+min(left+tile, from.Cols)] {
					to.Data[at] = x
					at += to.Stride
				}
			}
		}
	}
}

func newMatrix(rows, cols int) *mat.Dense {
	return mat.NewDense(rows, cols, memory.Make[float64](rows*cols))
}

// rowsOf returns a view of count rows of m.
func rowsOf(m *mat.Dense, first, count int) *mat.Dense {
	return part(m, first, count, 0, m.RawMatrix().Cols)
}

func part(m *mat.Dense, top, rows, left, cols int) *mat.Dense {
	return m.Slice(top, top+rows, left, left+cols).(*mat.Dense)
}

// length is the Euclidean norm of a vector whose squares are in range.
func length(x []float64) float64 { return math.Sqrt(floats.Dot(x, x)) }
