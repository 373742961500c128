// Package sweep makes every row of a low-rank factor L once, a band at a time and on all
// threads, without storing it. It sums LᵀL, and bounds the error of each row.
//
// For pivots S with K(S,S) = UᵀU, the row of a point x is φ = K(x,S)·U⁻¹. If the kernel is
// positive semi-definite, so is E = K − L·Lᵀ. Its diagonal is e = k(x,x) − ‖φ‖², so
//
//	|Eᵢⱼ| ≤ √(eᵢ·eⱼ),   ‖E‖₂ ≤ Σ eᵢ.
//
// Rounding adds to that. With w = U⁻¹·φᵀ, the weights by which the pivots interpolate x,
// e is the quadratic form of (1, −w) in the Gram matrix of x and S. So entries of a relative
// error δ move it by about δ·(k(x,x) + Σ wₛ²·k(s,s)) (Higham, "Analysis of the Cholesky
// decomposition of a semi-definite matrix", 1990), and each row's bound allows for that.
package sweep

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
)

// Job is a sweep over some points.
type Job struct {
	Options
	X        num.View[float64]
	First    int        // the number of X's first row among all points
	U        *mat.Dense // upper triangular
	Diagonal []float64  // as for Square, with an entry for each row of X
}

// Options are the numbers that describe a Job.
type Options struct {
	Level  float64 // δ, the typical relative error of an entry
	Worst  int     // how many of the worst rows to name
	Least  float64 // and the error that they must pass
	Square bool    // sum the Square too
}

// A Spreader is a plan that shares the rows of a sweep among several hosts.
type Spreader interface {
	Sweep(ctx context.Context, job Job) (*Tally, *mat.Dense, error)
}

// Run sweeps, with a plan of the kernel on the pivots. The square is nil unless the job asks for it.
func (j Job) Run(ctx context.Context, h Host, def *form.Def, pivots backend.Plan[float64]) (tally *Tally, square *mat.Dense, err error) {
	if all, ok := pivots.(Spreader); ok {
		return all.Sweep(ctx, j)
	}
	rank, _ := j.U.Dims()
	l, tallies := Rows{h, j, pivots}, make(chan *Tally, h.Threads(rank))
	shared := checker{Job: j, cpu: h.CPU.Serial(), probes: probesOf(j.U), sums: make([]float64, num.CeilDiv(j.X.Rows, BatchRows))}
	newMaker, width := l.makers()
	newChecker := func() Maker {
		c := shared
		c.make, c.probed, c.tally = newMaker(), dense.New(dense.BandRows, probes), NewTally(j.Worst)
		c.tally.least, c.diagonal = j.Least, def.Diagonal()
		tallies <- c.tally
		return c.makeRows
	}
	if j.Square {
		square, err = Square(ctx, h, j.X.Rows, rank, j.Diagonal, newChecker)
	} else {
		err = l.each(ctx, newChecker, width, func(int, *mat.Dense, int) {}, func(int) {})
	}
	close(tallies)
	tally = NewTally(j.Worst)
	for part := range tallies {
		tally.Merge(part)
	}
	tally.NormError = floats.Sum(shared.sums)
	return tally, square, err
}

const (
	probes = 8 // random vectors by which the length of w is estimated, at 8 multiply-adds for each pivot
	// safety turns the typical rounding error of an entry of E into a bound on the largest of
	// N² of them: that takes about six standard deviations, and the probes may fall short.
	safety = 8
)

// probesOf returns B = U⁻ᵀ·Z, where Z has random signs times √(k(s,s)/probes). Then ‖φ·B‖² is about Σ wₛ²·k(s,s).
func probesOf(u *mat.Dense) *mat.Dense {
	rank, _ := u.Dims()
	b, random, squares := dense.New(rank, probes), rand.New(rand.NewPCG(0, 5)), make([]float64, rank)
	for k := range rank {
		row, of := b.RawRowView(k), u.RawRowView(k)
		for s := k; s < rank; s++ {
			squares[s] += of[s] * of[s]
		}
		for j := range row {
			row[j] = (row[j] + math.Copysign(math.Sqrt(squares[k]/probes), random.NormFloat64())) / of[k]
		}
		for s := k + 1; s < rank; s++ {
			floats.AddScaled(b.RawRowView(s), -of[s], row)
		}
	}
	return b
}

// checker makes rows on one thread, and checks each.
type checker struct {
	Job
	cpu    dense.CPU
	probes *mat.Dense
	sums   []float64 // of the errors in each batch, so that they are added in order

	make     Maker
	diagonal func(x []float64) (float64, error)
	probed   *mat.Dense
	tally    *Tally
}

func (c *checker) makeRows(ctx context.Context, band *mat.Dense, lo, hi int, use func(rows *mat.Dense, first int)) error {
	var failure error
	err := c.make(ctx, band, lo, hi, func(rows *mat.Dense, first int) {
		count, rank := rows.RawMatrix().Rows, c.U.RawMatrix().Rows
		phi, probed := dense.Block(rows, 0, count, 0, rank), dense.Rows(c.probed, 0, count)
		c.cpu.Gemm(probed, 1, phi, c.probes, 0)
		for i := 0; i < count && failure == nil; i++ {
			failure = c.check(first+i, phi.RawRowView(i), probed.RawRowView(i))
		}
		use(rows, first)
	})
	return cmp.Or(err, failure)
}

// check bounds the error of row i of X, whose row of the factor is phi.
func (c *checker) check(i int, phi, probed []float64) error {
	own, err := c.diagonal(c.X.Row(i))
	if err != nil {
		return &fault.EntryError{Row: c.First + i, Col: c.First + i, Reason: err.Error()}
	}
	left := own
	for lo, hi := range dense.GrowingRuns(len(phi), len(phi)) {
		left -= floats.Dot(phi[lo:hi], phi[lo:hi])
	}
	rounding := c.Level * (own + floats.Dot(probed, probed))
	bound := math.Abs(left) + safety*rounding
	if !num.Finite(bound) {
		bound = math.Inf(1)
	}
	c.sums[i/BatchRows] += math.Abs(left) + rounding
	c.tally.add(c.First+i, bound, own)
	return nil
}
