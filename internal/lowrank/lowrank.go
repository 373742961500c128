// Package lowrank holds a positive semi-definite Gram matrix as L·Lᵀ, where L has few
// columns and is never stored, so that work on K takes time in proportion to N.
//
// A polynomial kernel has an exact factor, its monomial features. For any other, a [Search]
// chooses pivots S by Cholesky's method on a sample of the points, and L is K(X,S)·U⁻¹ for
// K(S,S) = UᵀU. Package sweep then bounds the error of every row, and the worst rows join
// the sample until all pass. docs/low-rank.md describes the method.
package lowrank

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// Factor is an N×Rank matrix L. It is safe for concurrent use.
type Factor interface {
	Rank() int
	// Times sets dst = L·c, and Project sets dst = Lᵀ·v.
	Times(ctx context.Context, dst, c *mat.Dense) error
	Project(ctx context.Context, dst, v *mat.Dense) error
	// Square returns MᵀM for M = [D·L, 1], where D has the given diagonal, or is I if that
	// is nil. The caller must not change it.
	Square(ctx context.Context, diagonal []float64) (*mat.Dense, error)
}

// Stored returns the factor scale·l, where l is a *mat.Dense or its T().
func Stored(h sweep.Host, l mat.Matrix, scale float64) Factor { return stored{h, l, scale} }

type stored struct {
	sweep.Host
	l     mat.Matrix
	scale float64
}

func (s stored) Rank() int {
	_, rank := s.l.Dims()
	return rank
}

func (s stored) Times(ctx context.Context, dst, c *mat.Dense) error {
	if byRows, ok := s.l.(*mat.Dense); ok {
		return s.CPU.TallTimes(ctx, dst, s.scale, byRows, c)
	}
	s.CPU.Gemm(dst, s.scale, s.l, c, 0)
	return ctx.Err()
}

func (s stored) Project(ctx context.Context, dst, v *mat.Dense) error {
	if byRows, ok := s.l.(*mat.Dense); ok {
		return s.CPU.TallProject(ctx, dst, s.scale, byRows, v)
	}
	s.CPU.Gemm(dst, s.scale, s.l.T(), v, 0)
	return ctx.Err()
}

func (s stored) Square(ctx context.Context, diagonal []float64) (*mat.Dense, error) {
	n, rank := s.l.Dims()
	return sweep.Square(ctx, s.Host, n, rank, diagonal, func() sweep.Maker {
		return func(_ context.Context, band *mat.Dense, lo, hi int, use func(*mat.Dense, int)) error {
			copyBands(band, s.l, lo, hi, s.scale, use)
			return nil
		}
	})
}

// copyBands passes rows lo to hi−1 of scale·l through band, as a sweep.Maker does.
func copyBands(band *mat.Dense, l mat.Matrix, lo, hi int, scale float64, use func(rows *mat.Dense, first int)) {
	_, rank := l.Dims()
	for first := lo; first < hi; first += dense.BandRows {
		end := min(hi, first+dense.BandRows)
		rows := dense.Block(band, 0, end-first, 0, rank)
		if byRows, ok := l.(*mat.Dense); ok {
			rows.Copy(dense.Rows(byRows, first, end))
		} else {
			dense.Transpose(rows, dense.Block(l.T().(*mat.Dense), 0, rank, first, end))
		}
		for i := 0; scale != 1 && i < end-first; i++ {
			floats.Scale(scale, rows.RawRowView(i))
		}
		use(dense.Rows(band, 0, end-first), first)
	}
}

// Certified is a factor of a Gram matrix, with bounds on E = K − L·Lᵀ. Both are 0 for an
// exact factor, which has only the rounding of any product.
type Certified struct {
	Factor
	EntryError float64 // on each entry, over max|K|
	NormError  float64 // on ‖E‖₂, and on the trace of E
	Largest    float64 // max|K|

	square *mat.Dense // for D = I, if the search has summed it
	plans  *plans
	of     *Problem
}

// Square is that of the Factor.
func (c *Certified) Square(ctx context.Context, diagonal []float64) (*mat.Dense, error) {
	if diagonal == nil && c.square != nil {
		return c.square, nil
	}
	return c.Factor.Square(ctx, diagonal)
}

// ByRows returns the factor with products that make its rows, as a sweep does. That takes Rank/2
// multiply-adds more for each entry. The usual ones solve with U once, which magnifies their rounding.
func (c *Certified) ByRows() Factor {
	if f, ok := c.Factor.(*pivoted); ok {
		return byRows{c, sweep.Rows{Host: f.host(), Job: sweep.Job{X: f.Job.X, U: f.u}, Pivots: c.plans.onPivots}}
	}
	return c
}

type byRows struct {
	Factor
	rows sweep.Rows
}

func (b byRows) Times(ctx context.Context, dst, c *mat.Dense) error { return b.rows.Times(ctx, dst, c) }
func (b byRows) Project(ctx context.Context, dst, v *mat.Dense) error {
	return b.rows.Project(ctx, dst, v)
}

// EachBand calls use with the rows of L from the given one on, a band at a time and perhaps on several threads at once.
func (c *Certified) EachBand(ctx context.Context, from int, use func(rows *mat.Dense, first int)) error {
	rest, shifted := c.of.Job.X.Slice(from, c.of.rows()), func(rows *mat.Dense, first int) { use(rows, from+first) }
	if f, ok := c.Factor.(*pivoted); ok {
		return sweep.Rows{Host: f.host(), Job: sweep.Job{X: rest, First: from, U: f.u}, Pivots: c.plans.onPivots}.Each(ctx, shifted)
	}
	return c.of.monomials(rest).EachBlock(ctx, func(phi *mat.Dense, lo, _ int) error {
		shifted(phi, lo)
		return nil
	})
}

// SampleError estimates ‖E·v‖ in Frobenius' norm, given the product L·Lᵀ·v, from some rows
// of the direct product. An exact factor has no estimate, and gives +Inf.
func (c *Certified) SampleError(ctx context.Context, v, product *mat.Dense) (float64, error) {
	const rows = 256
	f, ok := c.Factor.(*pivoted)
	if !ok {
		return math.Inf(1), nil
	}
	onPoints, err := c.plans.points(ctx, f.Problem, f.Rank())
	if err != nil {
		return 0, err
	}
	step := num.CeilDiv(f.rows(), rows)
	sample := dense.Of(every(step, dense.ViewOf(product)))
	direct := dense.New(sample.Dims())
	if err := onPoints.ApplyAt(silent(ctx), dense.ViewOf(direct), every(step, f.Job.X), dense.ViewOf(v)); err != nil {
		return 0, err
	}
	direct.Sub(direct, sample)
	return mat.Norm(direct, 2) * math.Sqrt(float64(step)), nil
}

// Device names what evaluates the kernel, as a plan does.
func (c *Certified) Device() (name, note string) { return c.plans.device() }

// Close frees the plans.
func (c *Certified) Close() error { return c.plans.close() }

// Holder is an operator that is held as a factor.
type Holder interface{ LowRank() *Certified }

func unlimited(limit float64) float64 {
	if limit == 0 {
		return math.Inf(1)
	}
	return limit
}
