package dense

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// panel is the number of rows of U made in one step, and the side of a task's tile.
const panel = 8 * edge

// CholeskyBytes returns the memory that a Symmetric of order n takes while it is factored.
func CholeskyBytes(n float64) float64 { return 8 * n * (n + min(n, panel)) }

// Cholesky is the upper triangular factor U of A + shift·I = UᵀU.
// It is valid until its Symmetric is factored again.
type Cholesky struct {
	u     *mat.Dense // U is the leading order×order block
	order int
	cpu   CPU
}

// Triangle returns the factor whose U is the upper triangle of the square matrix u.
func (cpu CPU) Triangle(u *mat.Dense) *Cholesky { return &Cholesky{u, u.RawMatrix().Rows, cpu} }

// Order returns the number of rows of U.
func (f *Cholesky) Order() int { return f.order }

// LogDet returns log det UᵀU.
func (f *Cholesky) LogDet() float64 {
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
func (m *Symmetric) Factor(ctx context.Context, n int, shift float64, progress func(done, total int64)) (*Cholesky, error) {
	if m.factored {
		if err := m.restore(ctx, n); err != nil {
			return nil, err
		}
	}
	m.factored = true
	for i := range n {
		m.data.Set(i, i, m.diagonal[i]+shift)
	}
	order, err := m.cpu.eliminate(ctx, Block(m.data, 0, n, 0, n), panel, progress)
	if err != nil {
		return nil, err
	}
	f := &Cholesky{u: m.data, order: order, cpu: m.cpu}
	if order == n {
		return f, nil
	}
	// The pivot is vᵀ(A + shift·I)v for v = (−U⁻¹u, 1), with u the column above it.
	length := 1.0
	if order > 0 {
		v := mat.DenseCopyOf(Block(m.data, 0, order, order, order+1))
		if err := f.Backward(ctx, v); err != nil {
			return nil, err
		}
		length = math.Hypot(1, mat.Norm(v, 2))
	}
	return f, &PivotError{Row: order, Quotient: m.data.At(order, order) / length / length}
}

// eliminate overwrites the upper triangle of a with U, and returns how many pivots were
// positive. It is the right-looking block Cholesky (Golub and Van Loan, Matrix
// Computations, section 4.2). With A₁₁ the next height rows and columns, a step is
//
//	U₁₁ᵀ·U₁₁ = A₁₁,   U₁₂ = U₁₁⁻ᵀ·A₁₂,   A₂₂ ← A₂₂ − U₁₂ᵀ·U₁₂.
//
// It looks ahead: the task that updates the next A₁₁ also factors it, so that no
// thread waits for that.
func (cpu CPU) eliminate(ctx context.Context, a *mat.Dense, height int, progress func(done, total int64)) (int, error) {
	n, _ := a.Dims()
	order := cpu.factorDiagonalBlock(a, 0, height)
	if n <= height {
		return order, nil
	}
	u11, u12 := cpu.newStrips(height, height), cpu.newStrips(height, n-height)
	for hi := height; hi < n && order == hi; hi += height { // order < hi if a pivot has failed
		lo := hi - height
		for column := 0; column < height; column += edge {
			u11.pack(Block(a, lo, hi, lo, hi), column)
		}
		a12 := Block(a, lo, hi, hi, n)
		err := parallel.For(ctx, cpu.Threads, num.CeilDiv(n-hi, edge), func(_, task int) error {
			u12.pack(a12, task*edge)
			u11.forward(u12.at(task * edge))
			u12.unpack(a12, task*edge)
			return nil
		})
		if err != nil {
			return 0, err
		}
		lookAhead := func() { order += cpu.factorDiagonalBlock(a, hi, height) }
		if err := u12.addSquare(ctx, Block(a, hi, n, hi, n), -1, cpu.Threads, lookAhead); err != nil {
			return 0, err
		}
		if progress != nil {
			// The work that is left is cubic in the rows that are left.
			done := 1 - math.Pow(float64(max(0, n-hi-height))/float64(n), 3)
			progress(int64(done*float64(n)), int64(n))
		}
	}
	return order, nil
}

// factorDiagonalBlock factors, on one thread, the block of at most height rows at
// (first, first). It returns how many pivots were positive.
func (cpu CPU) factorDiagonalBlock(a *mat.Dense, first, height int) int {
	end := min(a.RawMatrix().Rows, first+height)
	block := Block(a, first, end, first, end)
	if height == edge {
		return factorUnblocked(block)
	}
	pivots, _ := cpu.Serial().eliminate(context.Background(), block, edge, nil) // only a context can fail it
	return pivots
}

// factorUnblocked is eliminate, a row at a time.
func factorUnblocked(a *mat.Dense) int {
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
