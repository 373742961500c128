package dense

import (
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// CholeskyBytes returns the memory that a Symmetric of order n takes while it is factored, with that of a few threads.
func CholeskyBytes(n float64) float64 { return 8 * n * (n + min(n, panel)) }

// Cholesky is the upper triangular factor U of A + shift·I = UᵀU, in numbers of type T.
// It is valid until its Symmetric is factored again.
type Cholesky[T num.Float] struct {
	u     Strided[T] // the leading order×order block is scale·U
	scale float64    // a power of 2, and 1 in float64
	order int
	floor T // of the solves
	cpu   core[T]
}

// Triangle returns the factor whose U is the upper triangle of the square matrix u.
func Triangle(cpu CPU, u *mat.Dense) *Cholesky[float64] {
	return &Cholesky[float64]{u: stridedOf(u), scale: 1, order: u.RawMatrix().Rows, cpu: core[float64](cpu)}
}

// Order returns the number of rows of U.
func (f *Cholesky[T]) Order() int { return f.order }

// Root returns Uᵢᵢ, the root of a pivot.
func (f *Cholesky[T]) Root(i int) float64 { return float64(f.u.data[i*(f.u.down+1)]) / f.scale }

// LogDet returns log det UᵀU.
func (f *Cholesky[T]) LogDet() float64 {
	var sum float64
	for i := range f.order {
		sum += 2 * math.Log(f.Root(i))
	}
	return sum
}

// Beside returns f with solves that set an entry to 0 if it is below the Floor of what it would be
// for a right-hand side of the given size. In float32 they always do, by the size of each column.
func (f *Cholesky[T]) Beside(size float64) *Cholesky[T] {
	flushing := *f
	flushing.floor = T(f.floorBeside(size))
	return &flushing
}

func (f *Cholesky[T]) floorBeside(size float64) float64 {
	least, most := math.Inf(1), 0.0
	for i := range f.order {
		least, most = min(least, f.Root(i)), max(most, f.Root(i))
	}
	// An entry that is dropped would have been divided by roots, which may be far smaller than the largest.
	return Floor(size / max(1, most) / max(1, most) * num.Square(min(1, least/most)))
}

// Solve overwrites b with (UᵀU)⁻¹·b. Like the other solves, it takes the leading block of U that has as many rows as b.
func (f *Cholesky[T]) Solve(ctx context.Context, b *mat.Dense) error {
	if err := f.Forward(ctx, b); err != nil {
		return err
	}
	return f.Backward(ctx, b)
}

// Forward overwrites b with U⁻ᵀ·b.
func (f *Cholesky[T]) Forward(ctx context.Context, b *mat.Dense) error {
	return f.solve(ctx, b, f.leading(b).T())
}

// Backward overwrites b with U⁻¹·b.
func (f *Cholesky[T]) Backward(ctx context.Context, b *mat.Dense) error {
	return f.solve(ctx, b, f.leading(b))
}

func (f *Cholesky[T]) leading(b *mat.Dense) Triangular[T] {
	n, _ := b.Dims()
	return Triangular[T]{Strided: f.u.part(0, 0, n, n)}
}

// solve overwrites b with t⁻¹·b. In float32 it works on a copy, with each column scaled into range.
func (f *Cholesky[T]) solve(ctx context.Context, b *mat.Dense, t Triangular[T]) error {
	if same, ok := any(stridedOf(b)).(Strided[T]); ok {
		return f.cpu.solve(ctx, same, t, f.floor)
	}
	const size = 0x1p20 // of a column: the solution is then far from both ends of the range, for any A that FitsFloat32
	rows, cols := b.Dims()
	width, scales := roundUp(cols, f.cpu.set), columnSizes(b)
	for j, largest := range scales {
		scales[j] = math.Ldexp(size, -min(max(math.Ilogb(largest), -1000), 1000))
	}
	x := ByRows(rows, width, memory.Make[T](rows*width), width)
	parallel.Bands(f.cpu.Threads, rows, cols, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			row := x.data[i*width:][:width]
			for j, entry := range b.RawRowView(i) {
				row[j] = T(entry * scales[j])
			}
			f.cpu.set.Flush(row, row, risk32)
		}
	})
	if err := f.cpu.solve(ctx, x, t, risk32); err != nil {
		return err
	}
	for j := range scales {
		scales[j] = 1 / scales[j]
	}
	parallel.Bands(f.cpu.Threads, rows, cols, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			row := b.RawRowView(i)
			for j, entry := range x.data[i*width:][:cols] {
				row[j] = float64(entry) * f.scale * scales[j]
			}
		}
	})
	return nil
}

// FitsFloat32 reports whether a matrix with this diagonal, plus shift·I, is within the range of a factor in float32.
func FitsFloat32(diagonal []float64, shift float64) bool {
	least, most := Extremes(diagonal, shift)
	return least >= 0x1p-100 && most <= min(0x1p100, 0x1p30*least)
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

// Factor factors the leading n×n block of A + shift·I, which in float32 must be one that FitsFloat32. With a *PivotError it
// returns the factor of the rows before that pivot. progress, unless nil, is called with the work done so far.
// Entries of U, and of that block, that are negligible beside its diagonal may be set to 0.
func (m *Symmetric[T]) Factor(ctx context.Context, n int, shift float64, progress func(done, total int64)) (*Cholesky[T], error) {
	if err := m.restore(ctx); err != nil {
		return nil, err
	}
	m.flush(n)
	m.spoilt = n
	a, f := m.data.part(0, 0, n, n), &Cholesky[T]{u: m.data, scale: 1, cpu: m.own}
	least, _ := Extremes(m.diagonal[:n], shift)
	floor := T(Floor(math.Sqrt(least)))
	if num.IsFloat32[T]() {
		floor = risk32
		if exponent := math.Ilogb(least); max(exponent, -exponent) > 8 { // so that the floor is negligible
			f.scale = math.Ldexp(1, -exponent/2)
			parallel.Bands(m.cpu.Threads, n, n, func(_, lo, hi int) {
				for i := lo; i < hi; i++ {
					row := a.data[i*a.down:][i:n]
					m.own.set.Flush(row, row, T(risk32/f.scale/f.scale))
					scaleRow(row, T(f.scale*f.scale))
				}
			})
		}
	}
	for i := range n {
		a.data[i*(a.down+1)] = T((m.diagonal[i] + shift) * f.scale * f.scale)
	}
	var err error
	if f.order, err = m.own.factor(ctx, a, floor, progress); err != nil {
		return nil, err
	}
	if f.order == n {
		return f, nil
	}
	// The pivot is vᵀ(A + shift·I)v for v = (−U⁻¹u, 1), with u the column above it.
	length := 1.0
	if f.order > 0 {
		v := New(f.order, 1)
		v.Apply(func(i, _ int, _ float64) float64 { return float64(a.data[i*a.down+f.order]) / f.scale }, v)
		if err := f.Backward(ctx, v); err != nil {
			return nil, err
		}
		length = math.Hypot(1, mat.Norm(v, 2))
	}
	return f, &PivotError{Row: f.order, Quotient: f.Root(f.order) / f.scale / length / length}
}
