package ridge

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// cg is the state of preconditioned block conjugate gradients for A·X = Y. It
// keeps R = Y − A·X. The directions P are an orthonormal basis, which narrows
// when columns become dependent, so that equal or zero targets cause no
// breakdown.
//
// The method is O'Leary's ("The block conjugate gradient algorithm and related methods",
// 1980), with the basis of Ji and Li ("A breakdown-free block conjugate gradient method", 2017).
//
// A block's own work in a step grows as the square of its columns, and then as the cube. So many
// columns are cut into groups, each with a basis of its own, which share only the products with A and M⁻¹.
type cg struct {
	a   func(ctx context.Context, dst, v *mat.Dense) error
	m   *preconditioner
	cpu dense.CPU

	x, r   *mat.Dense
	p      *mat.Dense // the bases of the groups, side by side; nil asks for a fresh start from R
	widths []int      // of those bases

	forP, forQ, z *mat.Dense // storage
}

// newCG returns X = 0, for so many groups. The caller sets R.
func newCG(y *mat.Dense, groups int, m *preconditioner, cpu dense.CPU, a func(ctx context.Context, dst, v *mat.Dense) error) *cg {
	return &cg{
		a: a, m: m, cpu: cpu, widths: make([]int, groups),
		x: zerosLike(y), r: zerosLike(y), forP: zerosLike(y), forQ: zerosLike(y), z: zerosLike(y),
	}
}

// group returns the columns of a that belong to group g.
func (c *cg) group(a *mat.Dense, g int) *mat.Dense {
	n, columns := a.Dims()
	return dense.Block(a, 0, n, g*columns/len(c.widths), (g+1)*columns/len(c.widths))
}

// basis returns the columns of a, which is P or Q, that belong to group g. It must have some.
func (c *cg) basis(a *mat.Dense, g int) *mat.Dense {
	first := sum(c.widths[:g])
	return dense.Block(a, 0, a.RawMatrix().Rows, first, first+c.widths[g])
}

// eachGroup calls do for each group, with its share of the threads.
func (c *cg) eachGroup(do func(cpu dense.CPU, g int)) {
	share := c.cpu
	share.Threads = max(1, c.cpu.Threads/len(c.widths))
	_ = parallel.For(context.Background(), c.cpu.Threads, len(c.widths), func(_, g int) error { // no task fails
		do(share, g)
		return nil
	})
}

// step takes one step, with one product Q = A·P. In each group, with S = PᵀQ,
//
//	X += P·S⁻¹PᵀR,   R −= Q·S⁻¹PᵀR,   Z = M⁻¹R,   P = basis(Z − P·S⁻¹QᵀZ).
//
// It returns the least curvature of A along P, and has not moved unless that
// is positive. If the new R is enough, it leaves P nil.
func (c *cg) step(ctx context.Context, enough func(r *mat.Dense) bool) (float64, error) {
	if c.p == nil {
		if err := c.m.solve(ctx, c.z, c.r); err != nil {
			return 0, err
		}
		c.setBasis()
		if c.p == nil {
			return 0, nil
		}
	}
	q := reshape(c.forQ, c.p.RawMatrix().Rows, c.p.RawMatrix().Cols)
	if err := c.a(ctx, q, c.p); err != nil {
		return 0, err
	}
	dense.FlushColumns(q)
	moves := make([]move, len(c.widths))
	c.eachGroup(func(cpu dense.CPU, g int) {
		if moves[g].curvature = math.Inf(1); c.widths[g] > 0 {
			moves[g] = newMove(cpu, c.basis(c.p, g), c.basis(q, g), c.group(c.r, g))
		}
	})
	least := slices.MinFunc(moves, func(a, b move) int { return cmp.Compare(a.curvature, b.curvature) }).curvature
	if !(least > 0) {
		return least, nil
	}
	c.eachGroup(func(cpu dense.CPU, g int) {
		if m := moves[g]; m.alpha != nil {
			cpu.Gemm(c.group(c.x, g), 1, m.p, m.alpha, 1)
			cpu.Gemm(c.group(c.r, g), -1, m.q, m.alpha, 1)
		}
	})
	if enough(c.r) {
		c.p = nil
		return least, nil
	}
	dense.FlushColumns(c.r)
	if err := c.m.solve(ctx, c.z, c.r); err != nil {
		c.p = nil // X has moved, so these directions are spent
		return 0, err
	}
	c.eachGroup(func(cpu dense.CPU, g int) {
		if m, z := moves[g], c.group(c.z, g); m.alpha != nil {
			cpu.Gemm(z, -1, m.p, m.overS(cpu, cpu.Product(m.q.T(), z)), 1)
		}
	})
	c.setBasis()
	return least, nil
}

// A move is one group's part in a step.
type move struct {
	p, q      *mat.Dense
	values    []float64 // of S
	vectors   *mat.Dense
	curvature float64    // the least of the values, or 0 if something is not finite
	alpha     *mat.Dense // S⁻¹PᵀR, if the curvature is positive
}

func newMove(cpu dense.CPU, p, q, r *mat.Dense) move {
	m := move{p: p, q: q}
	if m.values, m.vectors = eigen(cpu, cpu.Product(p.T(), q)); m.values == nil {
		return m
	}
	if m.curvature = m.values[0]; m.curvature > 0 {
		if m.alpha = m.overS(cpu, cpu.Product(p.T(), r)); !num.Finite(mat.Norm(m.alpha, 2)) {
			m.curvature = 0
		}
	}
	return m
}

// overS returns S⁻¹·b.
func (m *move) overS(cpu dense.CPU, b *mat.Dense) *mat.Dense {
	dense.FlushColumns(b)
	rotated := cpu.Product(m.vectors.T(), b)
	for i, value := range m.values {
		row := rotated.RawRowView(i)
		for j := range row {
			row[j] /= value
		}
	}
	solved := cpu.Product(m.vectors, rotated)
	dense.FlushColumns(solved)
	return solved
}

// setBasis sets P to a basis of each group's columns of Z, from the eigenvectors of their ZᵀZ.
// A group has none if they are zero or not finite, and P is nil if no group has one.
func (c *cg) setBasis() {
	// Below this share of the largest, an eigenvalue of ZᵀZ is mostly rounding.
	const dependent = 64 * num.Roundoff64
	n, _ := c.z.Dims()
	mixes := make([]*mat.Dense, len(c.widths))
	c.eachGroup(func(cpu dense.CPU, g int) {
		z := c.group(c.z, g)
		dense.FlushColumns(z)
		norms := columnNorms(z)
		for i := range n {
			row := z.RawRowView(i)
			for j, norm := range norms {
				if norm > 0 {
					row[j] /= norm
				}
			}
		}
		c.widths[g] = 0
		if mixes[g], _ = whitening(cpu, cpu.Product(z.T(), z), dependent); mixes[g] != nil {
			c.widths[g] = mixes[g].RawMatrix().Cols
		}
	})
	if c.p = nil; sum(c.widths) == 0 {
		return
	}
	c.p = reshape(c.forP, n, sum(c.widths))
	c.eachGroup(func(cpu dense.CPU, g int) {
		if mixes[g] != nil {
			cpu.Gemm(c.basis(c.p, g), 1, c.group(c.z, g), mixes[g], 0)
		}
	})
	dense.FlushColumns(c.p)
}

// join makes all columns one group, which starts afresh.
func (c *cg) join() { c.p, c.widths = nil, make([]int, 1) }

func sum(counts []int) (total int) {
	for _, count := range counts {
		total += count
	}
	return total
}
