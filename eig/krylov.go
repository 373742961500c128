package eig

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
)

// rotationChunk is how many coordinates of the basis a restart rewrites at once.
const rotationChunk = 1024

// krylov is a block Krylov decomposition of A, away from some locked vectors L:
//
//	(I − L·Lᵀ)·A·V = V·T + Q·B
//
// where [L V Q] has orthonormal columns, T is symmetric, and Q is one block.
type krylov struct {
	*product
	block int

	basis  *mat.Dense // L, V and Q, one after the other, a vector to a row
	locked []float64  // the Ritz value of each vector of L
	size   int        // vectors in V

	projected *mat.Dense // the lower triangle of T, and B under it
	coupled   int        // B is zero before this column

	seed  uint64
	draws int // random vectors drawn so far
}

// vectors returns count rows of the basis, from the given one of V.
func (d *krylov) vectors(first, count int) *mat.Dense {
	return rowsOf(d.basis, len(d.locked)+first, count)
}

func (d *krylov) capacity() int { return d.basis.RawMatrix().Rows }

// room is the most vectors that V can hold.
func (d *krylov) room() int { return d.capacity() - len(d.locked) - d.block }

// reserve moves the decomposition into storage for the given number of vectors.
func (d *krylov) reserve(capacity int) {
	basis, projected := newMatrix(capacity, d.n), newMatrix(capacity, capacity)
	if d.basis != nil {
		basis.Copy(d.basis)
		projected.Copy(d.projected)
	}
	d.basis, d.projected = basis, projected
}

// start empties V and draws Q at random.
func (d *krylov) start() {
	d.size, d.coupled = 0, 0
	d.projected.Zero()
	d.draw(d.vectors(0, d.block))
	d.orthonormalize(identity(d.block))
}

// draw makes the rows of w random unit vectors. Each has its own stream, so that
// a count is all the state there is to save.
func (d *krylov) draw(w *mat.Dense) {
	count, _ := w.Dims()
	d.each(count, func(i int) {
		x, random := w.RawRowView(i), rand.New(rand.NewPCG(d.seed, uint64(d.draws+i+1)*0x9e3779b97f4a7c15))
		for j := range x {
			x[j] = random.NormFloat64()
		}
		floats.Scale(1/length(x), x)
	})
	d.draws += count
}

// expand takes a Lanczos step: Q joins V, and what is new in A·Q becomes Q.
func (d *krylov) expand(ctx context.Context) error {
	b := d.block
	w := d.vectors(d.size+b, b)
	if err := d.apply(ctx, w, d.vectors(d.size, b)); err != nil {
		return err
	}
	if d.scale == 0 {
		d.calibrate(w)
	}
	d.raiseNorm(w)

	// But for rounding, A·Q has no part along the columns of V that B leaves out.
	near := d.size - d.coupled
	along := d.project(w, d.vectors(d.coupled, near+b))
	for i := range b {
		row := d.projected.RawRowView(d.size + i)[d.coupled:]
		for j := range near + i + 1 {
			xy, yx := along.At(i, j), row[j]
			if j >= near {
				yx = along.At(j-near, near+i)
				row[j] = (xy + yx) / 2
			}
			if err := d.checkSymmetry(xy, yx); err != nil {
				return err
			}
		}
	}
	d.coupled = d.size
	d.size += b

	r, _ := d.gramSchmidt(w, roundoff*d.norm)
	part(d.projected, d.size, b, d.coupled, b).Copy(d.orthonormalize(r))
	return nil
}

// project removes from the rows of w their parts along the orthonormal rows of
// onto, and returns the sizes of those parts.
func (d *krylov) project(w, onto *mat.Dense) *mat.Dense {
	along := mat.NewDense(d.block, onto.RawMatrix().Rows, nil)
	dense.Gemm(along, 1, w, onto.T(), 0, d.threads)
	dense.Gemm(w, -1, along, onto, 1, d.threads)
	return along
}

// orthonormalize makes the unit vectors of Q orthogonal to L, V and each other,
// and returns r changed to match, so that Q·r keeps its part outside L and V.
// A sweep in which no vector loses half its length leaves them orthogonal to
// working precision, and one sweep is the rule.
func (d *krylov) orthonormalize(r *mat.Dense) *mat.Dense {
	q := d.vectors(d.size, d.block)
	for {
		if earlier := len(d.locked) + d.size; earlier > 0 {
			d.project(q, rowsOf(d.basis, 0, earlier))
		}
		step, shortest := d.gramSchmidt(q, roundoff)
		r.Mul(step, r)
		if shortest > 0.5 {
			return r
		}
	}
}

// gramSchmidt factors the vectors w as Q·R in place, by the modified method, and returns R with its least
// diagonal entry. This is where breakdown is met: a vector with a negligible
// remainder is replaced by a random one, whose entry in R is zero.
func (d *krylov) gramSchmidt(w *mat.Dense, negligible float64) (r *mat.Dense, shortest float64) {
	r, shortest = mat.NewDense(d.block, d.block, nil), 1
	// sweep finishes the vector before the j-th, whose row of R is given with the
	// factor that normalises it, and returns the products of the j-th with those from it on.
	sweep := func(j int, along []float64, factor float64) []float64 {
		return d.sum(d.block, func(products []float64, lo, hi int) {
			row := func(i int) []float64 { return w.RawRowView(i)[lo:hi] }
			if along != nil {
				floats.Scale(factor, row(j-1))
			}
			for i := j; i < d.block; i++ {
				if along != nil {
					floats.AddScaled(row(i), -along[i], row(j-1))
				}
				products[i] = floats.Dot(row(j), row(i))
			}
		})
	}
	products := sweep(0, nil, 0)
	for j := range d.block {
		brokeDown := !(math.Sqrt(products[j]) > negligible)
		if brokeDown {
			d.draw(rowsOf(w, j, 1))
			products = sweep(j, nil, 0)
		}
		factor := 1 / math.Sqrt(products[j])
		along := floats.ScaleTo(r.RawRowView(j), factor, products)
		if brokeDown {
			along[j] = 0
		}
		shortest = min(shortest, along[j])
		products = sweep(j+1, along, factor)
	}
	return r, shortest
}

// rotate replaces the first vectors of V by V·y, for each row y.
func (d *krylov) rotate(y *mat.Dense) {
	count, _ := y.Dims()
	scratch := newMatrix(count, min(d.n, rotationChunk))
	for left := 0; left < d.n; left += rotationChunk {
		cols := min(rotationChunk, d.n-left)
		v, rotated := part(d.basis, len(d.locked), d.size, left, cols), part(scratch, 0, count, 0, cols)
		dense.Gemm(rotated, 1, y, v, 0, d.threads)
		v.Copy(rotated)
	}
}

// shrink is a thick restart: V becomes its first keep Ritz vectors, and Q stays.
func (d *krylov) shrink(ctx context.Context, r *ritz, keep int) error {
	y, err := r.vectors(ctx, keep, d.threads)
	if err != nil {
		return err
	}
	d.rotate(y)
	for i := range d.block {
		copy(d.basis.RawRowView(len(d.locked)+keep+i), d.basis.RawRowView(len(d.locked)+d.size+i))
	}
	d.projected.Zero()
	for i, value := range r.values[:keep] {
		d.projected.Set(i, i, value)
	}
	transpose(part(d.projected, keep, d.block, 0, keep), rowsOf(r.coupling, 0, keep))
	d.size, d.coupled = keep, 0
	return nil
}

// lock adds the candidates to L and then keeps the k most wanted vectors of L.
// V and Q are lost, so start comes next.
func (d *krylov) lock(ctx context.Context, c candidates, which Which, k int) error {
	if len(c.values) == 0 {
		return nil
	}
	y, err := c.vectors(ctx, d.threads)
	if err != nil {
		return err
	}
	d.rotate(y)
	values := slices.Concat(d.locked, c.values)
	displaced := make([]bool, len(values))
	for _, i := range which.rank(values)[min(k, len(values)):] {
		displaced[i] = true
	}
	d.locked, d.size = nil, 0
	for i, value := range values {
		if !displaced[i] {
			copy(d.basis.RawRowView(len(d.locked)), d.basis.RawRowView(i))
			d.locked = append(d.locked, value)
		}
	}
	return nil
}
