package lowrank

import (
	"context"
	"errors"
	"math"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// pivoted is the factor K(X,S)·U⁻¹. Its products are those of two plans, so they run on any device.
type pivoted struct {
	*Problem
	plans   *plans
	index   []int // of the pivots
	pivots  num.View[float64]
	u       *mat.Dense
	options sweep.Options
}

func (f *pivoted) Rank() int { return len(f.index) }

func (f *pivoted) Times(ctx context.Context, dst, c *mat.Dense) error {
	weights := mat.DenseCopyOf(c)
	if err := dense.Triangle(f.host().CPU, f.u).Backward(ctx, weights); err != nil {
		return err
	}
	return f.plans.onPivots.ApplyAt(ctx, dense.ViewOf(dst), f.Job.X, dense.ViewOf(weights))
}

func (f *pivoted) Project(ctx context.Context, dst, v *mat.Dense) error {
	onPoints, err := f.plans.points(ctx, f.Problem, f.Rank())
	if err != nil {
		return err
	}
	if err := onPoints.ApplyAt(ctx, dense.ViewOf(dst), f.pivots, dense.ViewOf(v)); err != nil {
		return err
	}
	return dense.Triangle(f.host().CPU, f.u).Forward(ctx, dst)
}

func (f *pivoted) Square(ctx context.Context, diagonal []float64) (*mat.Dense, error) {
	_, square, err := f.sweep(ctx, 1, diagonal, true)
	return square, err
}

// sweep takes every step-th row.
func (f *pivoted) sweep(ctx context.Context, step int, diagonal []float64, wantSquare bool) (*sweep.Tally, *mat.Dense, error) {
	job := sweep.Job{Options: f.options, X: every(step, f.Job.X), U: f.u, Diagonal: diagonal}
	job.Square = wantSquare
	tally, square, err := job.Run(ctx, f.host(), f.Job.Kernel, f.plans.onPivots)
	return tally, square, f.renumber(err, func(i int) int { return i * step })
}

// renumber makes an error about an entry of K(some rows, S), or of the diagonal at those rows, name the rows of X.
func (f *pivoted) renumber(err error, rowOf func(int) int) error {
	entry, ok := errors.AsType[*fault.EntryError](err)
	if !ok {
		return err
	}
	renumbered := &fault.EntryError{Row: rowOf(entry.Row), Col: rowOf(entry.Row), Reason: entry.Reason}
	if entry.Cross {
		renumbered.Col = f.index[entry.Col]
	}
	return renumbered
}

// arithmetic is the relative error that factoring and solving add to an entry.
const arithmetic = 2 * num.Roundoff64

// level returns the typical relative error of the entries that the device gives, from a few
// rows against the plain definition, with that of the arithmetic on them.
func (f *pivoted) level(ctx context.Context) (float64, error) {
	const rows = 8
	n := f.Job.X.Rows
	index := make([]int, rows)
	for i := range rows / 2 { // some points, and some pivots, which lie furthest out
		index[2*i], index[2*i+1] = (2*i+1)*n/rows, f.index[(2*i+1)*f.Rank()/rows]
	}
	y, computed := f.Job.X.Pick(index), num.NewView[float64](rows, f.Rank())
	if err := f.plans.onPivots.Cross(silent(ctx), computed, y); err != nil {
		return 0, f.renumber(err, func(i int) int { return index[i] })
	}
	var mistakes, entries float64
	diagonal := f.Job.Kernel.Diagonal()
	size := func(x []float64) float64 {
		own, _ := diagonal(x) // the sweep reports an error
		return math.Sqrt(max(own, sweep.LeastScale))
	}
	for j := range f.Rank() {
		pivot := f.pivots.Row(j)
		for i := range rows {
			entry, unit := computed.Row(i)[j], size(y.Row(i))*size(pivot)
			mistakes += num.Square((entry - f.Job.Kernel.Eval(y.Row(i), pivot)) / unit)
			entries += num.Square(entry / unit)
		}
	}
	return arithmetic + max(math.Sqrt(mistakes/max(entries, math.SmallestNonzeroFloat64)), f.levelOfDots()), nil
}

// levelOfDots returns what the rounding of t = x·y does to the largest entries, where k is steepest.
// No comparison shows that, since the plain definition may round t just as the device does.
func (f *pivoted) levelOfDots() float64 {
	const step = 0x1p-30
	def := f.Job.Kernel
	if !def.NeedsDot() {
		return 0
	}
	t := f.reach(f.pivots)
	condition := math.Abs(1-def.Formula.At(t*(1-step), 0)/def.Formula.At(t, 0)) / step
	return condition * num.Roundoff64 * (1 + math.Sqrt(float64(f.pivots.Cols))) / 2
}

// plans are what a factor holds on a device. An exact one holds none, and computes on the host.
type plans struct {
	host     string
	onPivots backend.Plan[float64]

	making   sync.Mutex
	onPoints backend.Plan[float64] // made by the first product, since eigenvalues need none
}

func (p *plans) points(ctx context.Context, of *Problem, rank int) (_ backend.Plan[float64], err error) {
	p.making.Lock()
	defer p.making.Unlock()
	if p.onPoints == nil {
		p.onPoints, err = of.plan(ctx, of.Device, of.Job.X, backend.Work{Calls: max(1, of.Products.Calls), Rows: rank, Columns: max(1, of.Products.Columns)})
	}
	return p.onPoints, err
}

func (p *plans) device() (name, note string) {
	if p.onPivots == nil {
		return p.host, ""
	}
	return p.onPivots.Device()
}

func (p *plans) close() (err error) {
	for _, plan := range []backend.Plan[float64]{p.onPivots, p.onPoints} {
		if plan != nil {
			err = errors.Join(err, plan.Close())
		}
	}
	return err
}
