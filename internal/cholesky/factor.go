package cholesky

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/parallel"
)

const (
	panel = 768 // rows of U made in one step
	leaf  = 12  // rows that are eliminated one at a time
)

// Factor is an upper triangular U. It is valid until its Matrix is factored
// again.
type Factor struct {
	u       *mat.Dense // U is the leading order×order block
	order   int
	threads int
}

// Order returns the number of rows of U.
func (f *Factor) Order() int { return f.order }

// LogDet returns log det UᵀU.
func (f *Factor) LogDet() float64 {
	var sum float64
	for i := range f.order {
		sum += 2 * math.Log(f.u.At(i, i))
	}
	return sum
}

// PivotError reports a matrix that is not positive definite to working
// precision.
type PivotError struct {
	Row int // the first whose pivot is not positive
	// Quotient is a Rayleigh quotient of the shifted matrix, and so, up to
	// rounding, a bound from above on its smallest eigenvalue.
	Quotient float64
}

func (e *PivotError) Error() string { return fmt.Sprintf("pivot %d is not positive", e.Row+1) }

// Factor factors the leading n×n block of A + shift·I. With a *PivotError it
// returns the factor of the rows before that pivot. progress, unless nil, is
// called with the work done so far.
func (m *Matrix) Factor(ctx context.Context, n int, shift float64, progress func(done, total int64)) (*Factor, error) {
	if m.factored {
		if err := m.restore(ctx, n); err != nil {
			return nil, err
		}
	}
	m.factored = true
	for i := range n {
		m.data.Set(i, i, m.diagonal[i]+shift)
	}
	order, err := eliminate(ctx, block(m.data, 0, n, 0, n), m.threads, progress)
	if err != nil {
		return nil, err
	}
	f := &Factor{m.data, order, m.threads}
	if order == n {
		return f, nil
	}
	// The pivot is vᵀ(A + shift·I)v for v = (−U⁻¹u, 1), with u the column above it.
	length := 1.0
	if order > 0 {
		v := mat.DenseCopyOf(block(m.data, 0, order, order, order+1))
		if err := f.backward(ctx, v); err != nil {
			return nil, err
		}
		length = math.Hypot(1, mat.Norm(v, 2))
	}
	return f, &PivotError{order, m.data.At(order, order) / length / length}
}

// eliminate overwrites the upper triangle of a with U, a panel of rows at a
// time, and returns how many pivots were positive:
//
//	U₁₂ = U₁₁⁻ᵀ·A₁₂,   A₂₂ −= U₁₂ᵀ·U₁₂.
//
// The task that updates the next U₁₁ also factors it, so that no thread waits
// for that.
func eliminate(ctx context.Context, a *mat.Dense, threads int, progress func(done, total int64)) (int, error) {
	n, _ := a.Dims()
	order := factorBlock(block(a, 0, min(n, panel), 0, min(n, panel)))
	for lo, hi := 0, panel; hi < n && order == hi; lo, hi = hi, hi+panel {
		u12, a22 := block(a, lo, hi, hi, n), block(a, hi, n, hi, n)
		if err := byColumns(ctx, threads, block(a, lo, hi, lo, hi), u12, forwardBlock); err != nil {
			return 0, err
		}
		err := update(ctx, a22, -1, u12, threads, func(first *mat.Dense) { order += factorBlock(first) })
		if err != nil {
			return 0, err
		}
		if progress != nil {
			done := 1 - math.Pow(float64(max(0, n-hi-panel))/float64(n), 3)
			progress(int64(done*float64(n)), int64(n))
		}
	}
	return order, nil
}

// AddSquare adds uᵀu to dst, on and above the diagonal only.
func AddSquare(ctx context.Context, dst, u *mat.Dense, threads int) error {
	return update(ctx, dst, 1, u, threads, func(*mat.Dense) {})
}

// update adds sign·uᵀu to the upper triangle of dst, a tile to a task. The task
// of the first diagonal tile goes on to call then with it.
func update(ctx context.Context, dst *mat.Dense, sign float64, u *mat.Dense, threads int, then func(first *mat.Dense)) error {
	k, n := u.Dims()
	tiles := upperTiles(n)
	return parallel.For(ctx, threads, len(tiles), func(_, task int) error {
		t := tiles[task]
		out, rows := block(dst, t.top, t.bottom, t.left, t.right), block(u, 0, k, t.top, t.bottom)
		if t.top != t.left {
			dense.Gemm(out, sign, rows.T(), block(u, 0, k, t.left, t.right), 1, 1)
			return nil
		}
		updateBlock(out, sign, rows)
		if task == 0 {
			then(out)
		}
		return nil
	})
}

type tile struct{ top, bottom, left, right int }

// upperTiles covers the upper triangle of an n×n matrix, the first diagonal
// tile first. The other diagonal tiles are half the work, so they come last.
func upperTiles(n int) []tile {
	at := func(top, left int) tile { return tile{top, min(n, top+panel), left, min(n, left+panel)} }
	tiles := []tile{at(0, 0)}
	for left := panel; left < n; left += panel {
		for top := 0; top < left; top += panel {
			tiles = append(tiles, at(top, left))
		}
	}
	for top := panel; top < n; top += panel {
		tiles = append(tiles, at(top, top))
	}
	return tiles
}

// factorBlock is eliminate on one thread, by halves.
func factorBlock(a *mat.Dense) int {
	n, _ := a.Dims()
	if n <= leaf {
		return factorLeaf(a)
	}
	h := split(n)
	u11, u12, a22 := block(a, 0, h, 0, h), block(a, 0, h, h, n), block(a, h, n, h, n)
	if order := factorBlock(u11); order < h {
		return order
	}
	forwardBlock(u11, u12)
	updateBlock(a22, -1, u12)
	return h + factorBlock(a22)
}

func factorLeaf(a *mat.Dense) int {
	n, _ := a.Dims()
	for i := range n {
		row := a.RawRowView(i)[i:]
		if !(row[0] > 0) || math.IsInf(row[0], 1) {
			return i
		}
		row[0] = math.Sqrt(row[0])
		floats.Scale(1/row[0], row[1:])
		for j := 1; j < len(row); j++ {
			floats.AddScaled(a.RawRowView(i + j)[i+j:], -row[j], row[j:])
		}
	}
	return n
}

// updateBlock is update on one thread, by halves.
func updateBlock(dst *mat.Dense, sign float64, u *mat.Dense) {
	const corner = 96
	k, n := u.Dims()
	if n > corner {
		h := split(n)
		left, right := block(u, 0, k, 0, h), block(u, 0, k, h, n)
		updateBlock(block(dst, 0, h, 0, h), sign, left)
		dense.Gemm(block(dst, 0, h, h, n), sign, left.T(), right, 1, 1)
		updateBlock(block(dst, h, n, h, n), sign, right)
		return
	}
	square := mat.NewDense(n, n, nil)
	dense.Gemm(square, 1, u.T(), u, 0, 1)
	for i := range n {
		floats.AddScaled(dst.RawRowView(i)[i:], sign, square.RawRowView(i)[i:])
	}
}
