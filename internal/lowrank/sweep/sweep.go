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
	"context"
	"errors"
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
	width, threads := dense.NewBand(1, rank+1).RawMatrix().Cols, h.Threads(rank)
	shared := checker{Job: j, def: def, pivots: pivots, cpu: h.CPU.Serial(), divisor: h.CPU.NewDivisor(j.U, width), probes: probesOf(j.U)}
	shared.sums = make([]float64, num.CeilDiv(j.X.Rows, BatchRows))
	tallies := make(chan *Tally, threads)
	newMaker := func() Maker {
		c := shared
		c.entries, c.probed, c.tally = dense.NewBand(BatchRows, width), dense.New(dense.BandRows, probes), NewTally(j.Worst)
		tallies <- c.tally
		return c.makeRows
	}
	if j.Square {
		square, err = Square(ctx, h, j.X.Rows, rank, j.Diagonal, newMaker)
	} else {
		err = onlyMake(ctx, threads, j.X.Rows, width, newMaker)
	}
	close(tallies)
	tally = NewTally(j.Worst)
	for part := range tallies {
		tally.Merge(part)
	}
	tally.NormError = floats.Sum(shared.sums)
	return tally, square, err
}

// onlyMake makes all n rows, and uses none.
func onlyMake(ctx context.Context, threads, n, width int, newMaker func() Maker) error {
	makers, bands := make([]Maker, threads), make([]*mat.Dense, threads)
	return inChunks(ctx, threads, n, func(thread, lo, hi int) error {
		if makers[thread] == nil {
			makers[thread], bands[thread] = newMaker(), dense.NewBand(dense.BandRows, width)
		}
		return makers[thread](quiet(ctx), bands[thread], lo, hi, func(*mat.Dense, int) {})
	}, func(int) {})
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
	def     *form.Def
	pivots  backend.Plan[float64]
	cpu     dense.CPU
	divisor *dense.Divisor
	probes  *mat.Dense
	sums    []float64 // of the errors in each batch, so that they are added in order

	entries, probed *mat.Dense
	tally           *Tally
}

func (c *checker) makeRows(ctx context.Context, band *mat.Dense, lo, hi int, use func(rows *mat.Dense, first int)) error {
	rank, _ := c.U.Dims()
	if err := c.pivots.Cross(ctx, dense.ViewOf(dense.Block(c.entries, 0, hi-lo, 0, rank)), c.X.Slice(lo, hi)); err != nil {
		if entry, ok := errors.AsType[*fault.EntryError](err); ok {
			entry.Row += c.First + lo
		}
		return err
	}
	for first := lo; first < hi; first += dense.BandRows {
		count := min(dense.BandRows, hi-first)
		rows, probed := dense.Rows(band, 0, count), dense.Rows(c.probed, 0, count)
		c.divisor.Divide(rows, dense.Rows(c.entries, first-lo, first-lo+count))
		c.cpu.Gemm(probed, 1, dense.Block(rows, 0, count, 0, rank), c.probes, 0)
		for i := range count {
			if err := c.check(first+i, rows.RawRowView(i)[:rank], probed.RawRowView(i)); err != nil {
				return err
			}
		}
		use(rows, first)
	}
	return nil
}

// check bounds the error of row i of X, whose row of the factor is phi.
func (c *checker) check(i int, phi, probed []float64) error {
	own, err := c.def.Diagonal(c.X.Row(i))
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
