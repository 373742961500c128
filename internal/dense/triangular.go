package dense

import (
	"context"
	"math"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// The solves substitute, and never multiply by the inverse of a block, which would lose as many
// digits as that block is ill-conditioned. Nothing is multiplied by the zeros of a triangle,
// so an infinity reaches only the rows that depend on it.
//
// The formulas are for a lower triangle. An upper one is the same with its rows counted from the bottom.

const (
	// panel is how many rows are solved for, or factored, in one step. It is about a run.
	panel = 5 * edge
	// group is how many rows of a panel are made one at a time.
	group = 8
)

// Triangular is one triangle of a square matrix. The other is never read, nor is the diagonal if it is Unit: all ones.
type Triangular[T num.Float] struct {
	Strided[T]
	Lower, Unit bool
}

// T returns a view of the transpose.
func (t Triangular[T]) T() Triangular[T] { return Triangular[T]{t.Strided.T(), !t.Lower, t.Unit} }

// first returns the lowest index among rows lo to hi−1, which an upper triangle counts from the bottom.
func (t *Triangular[T]) first(lo, hi int) int {
	if t.Lower {
		return lo
	}
	return t.rows - hi
}

// cut returns, for rows lo to hi−1, their block on the diagonal and their part of b.
// Unless they are the last, it also returns the block below that, and its part of b.
func (t *Triangular[T]) cut(b Strided[T], lo, hi int) (t11 Triangular[T], b1, t21, b2 Strided[T]) {
	i := t.first(lo, hi)
	if hi < t.rows {
		below := t.first(hi, t.rows)
		t21, b2 = t.part(below, i, t.rows-hi, hi-lo), b.part(below, 0, t.rows-hi, b.cols)
	}
	return Triangular[T]{t.part(i, i, hi-lo, hi-lo), t.Lower, t.Unit}, b.part(i, 0, hi-lo, b.cols), t21, b2
}

// SolveTriangular overwrites b with alpha·t⁻¹·b. A panel of rows at a time, from the top,
//
//	x₁ = T₁₁⁻¹·b₁,   b₂ ← b₂ − T₂₁·x₁.
func (cpu CPU) SolveTriangular(ctx context.Context, b Strided[float64], alpha float64, t Triangular[float64]) error {
	b.scale(alpha)
	return core[float64](cpu).solve(ctx, b, t, 0)
}

// solve overwrites b with t⁻¹·b, in which an entry below floor becomes 0 as soon as it is made.
func (cpu core[T]) solve(ctx context.Context, b Strided[T], t Triangular[T], floor T) error {
	for lo := 0; lo < b.rows && ctx.Err() == nil; lo += panel {
		t11, b1, t21, b2 := t.cut(b, lo, min(b.rows, lo+panel))
		cpu.byStrips(b1, t11, floor, solving)
		if b2.rows > 0 {
			cpu.multiply(b2, -1, t21, b1, 1)
		}
	}
	return ctx.Err()
}

// MultiplyTriangular overwrites b with alpha·t·b. A panel of rows at a time, from the bottom,
//
//	b₂ ← b₂ + T₂₁·b₁,   b₁ ← T₁₁·b₁.
func (cpu CPU) MultiplyTriangular(b Strided[float64], alpha float64, t Triangular[float64]) {
	b.scale(alpha)
	for lo := (b.rows - 1) / panel * panel; lo >= 0; lo -= panel {
		t11, b1, t21, b2 := t.cut(b, lo, min(b.rows, lo+panel))
		if b2.rows > 0 {
			cpu.Multiply(b2, 1, t21, b1, 1)
		}
		core[float64](cpu).byStrips(b1, t11, 0, multiplying)
	}
}

// strip is some columns x of a panel, which lie by rows of whole vectors, and the triangle that acts on it.
type strip[T num.Float] struct {
	set   *simd.Set[T]
	x     Strided[T]
	t     Triangular[T]
	floor T // a result below it becomes 0
}

// An action is what a triangle does to a strip. A function in its place would be allocated at each call.
type action bool

const solving, multiplying action = true, false

func (s strip[T]) act(do action) {
	if do == solving {
		s.solve()
	} else {
		s.multiply()
	}
}

// byStrips acts on each strip of b.
func (cpu core[T]) byStrips(b Strided[T], t Triangular[T], floor T, do action) {
	strips := num.CeilDiv(b.cols, edge)
	if threads := cpu.threadsFor(b.rows, b.cols, b.rows); threads > 1 {
		each(threads, strips, func(w *workspace[T], task int) {
			w.withStrip(strip[T]{cpu.set, b.part(0, task*edge, b.rows, edge), t, floor}, do)
		})
		return
	}
	w := borrow[T]()
	for task := range strips {
		w.withStrip(strip[T]{cpu.set, b.part(0, task*edge, b.rows, edge), t, floor}, do)
	}
	w.release()
}

// withStrip acts on s, or on a copy if s does not lie by rows of whole vectors, or would not stay in the cache.
func (w *workspace[T]) withStrip(s strip[T], do action) {
	b, width := s.x, roundUp(s.x.cols, s.set)
	if b.across == 1 && b.cols == width && (b.rows <= 2*group || b.down <= 2*edge) {
		s.act(do)
		return
	}
	s.x = w.scratch(b.rows, width)
	s.x.pack(s.set, b)
	s.act(do)
	b.copy(s.set, s.x.part(0, 0, b.rows, b.cols))
}

// addAbove adds sign·Σₖ tᵢₖ·xₖ, over the rows k above a group, to each of its rows xᵢ. This is most of the work.
func (s *strip[T]) addAbove(top int, sign T) {
	if top == 0 {
		return
	}
	bottom := min(s.x.rows, top+group)
	i, k := s.t.first(top, bottom), s.t.first(0, top)
	var p simd.Product[T]
	p.Rows, p.Cols, p.Depth, p.Alpha, p.Add = bottom-top, s.x.cols, top, sign, true
	p.A, p.RowStep, p.DepthStep = s.t.data[i*s.t.down+k*s.t.across:], s.t.down, s.t.across
	p.B, p.BStride, p.C, p.CStride = s.x.data[k*s.x.down:], s.x.down, s.x.data[i*s.x.down:], s.x.down
	s.set.Multiply(&p)
}

// combine sets xᵢ = scale·(own·xᵢ + sign·Σₖ tᵢₖ·xₖ), over the rows k above it in its group.
func (s *strip[T]) combine(i int, own, sign, scale T) {
	terms := i % group
	i, k := s.t.first(i, i+1), min(s.t.first(i-terms, i), s.x.rows-1)
	s.set.CombineRow(s.x.data[i*s.x.down:][:s.x.cols], s.t.data[i*s.t.down+k*s.t.across:], s.x.data[k*s.x.down:],
		s.t.across, s.x.down, terms, own, sign, scale, s.floor)
}

// diagonal returns tᵢᵢ.
func (s *strip[T]) diagonal(i int) T {
	if s.t.Unit {
		return 1
	}
	return s.t.data[s.t.first(i, i+1)*(s.t.down+s.t.across)]
}

// solve overwrites x with t⁻¹·x: from the top, xᵢ = (xᵢ − Σₖ tᵢₖ·xₖ)/tᵢᵢ over k < i.
func (s strip[T]) solve() {
	for i := range s.x.rows {
		if i%group == 0 {
			s.addAbove(i, -1)
		}
		if inverse := 1 / s.diagonal(i); math.Abs(float64(inverse)) <= math.MaxFloat64 {
			s.combine(i, 1, -1, inverse)
		} else { // The quotients may still be finite.
			const lift = 0x1p60
			s.combine(i, lift, -lift, 1/(lift*s.diagonal(i)))
		}
	}
}

// multiply overwrites x with t·x, from the bottom.
func (s strip[T]) multiply() {
	for i := s.x.rows - 1; i >= 0; i-- {
		if s.combine(i, s.diagonal(i), 1, 1); i%group == 0 {
			s.addAbove(i, 1)
		}
	}
}
