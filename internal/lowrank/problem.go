package lowrank

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Problem is a Gram matrix, and what its factor must do.
type Problem struct {
	// Job has the kernel and the points. Entries are always taken in float64: in float32,
	// rounding would be as large as any error worth having.
	Job backend.Job[float64]
	// Y is empty, or has other points, of which only K(Y,X) is wanted. The factor then has
	// the rows of X and then those of Y, and max|K| is that of K(Y,X).
	Y num.View[float64]
	// Device evaluates the kernel at all points, and Host, a CPU, on samples of them.
	Device, Host backend.Backend

	Accuracy float64 // the most error of an entry, over max|K|
	Norm     NormGoal
	MostRank int // 0 for no limit

	Square   bool         // the Square will be wanted
	Products backend.Work // and so will these products
	// Direct is the time of the same work by the direct product, which the factor must beat. It is 0 if there is no choice.
	Direct float64

	Report func(stage string, done, total int64) // may be nil
}

// NormGoal bounds ‖E‖₂ by the largest of Absolute, OfLargest·λ₁ and OfValue·λₖ for k = Value, where
// λ are the eigenvalues of K. The zero NormGoal sets no bound.
type NormGoal struct {
	Absolute, OfLargest, OfValue float64
	Value                        int
	// Binding refuses a factor that misses the bound. Otherwise it is only pursued, as far as rounding allows.
	Binding bool
}

// allowed returns the bound, given the leading eigenvalues.
func (g NormGoal) allowed(values []float64) float64 {
	bound := max(g.Absolute, g.OfLargest*values[0])
	if 0 < g.Value && g.Value <= len(values) {
		bound = max(bound, g.OfValue*values[g.Value-1])
	}
	return unlimited(bound)
}

func (p *Problem) host() sweep.Host {
	return sweep.Host{CPU: dense.On(p.Host.Traits().Instructions, p.Job.Threads), Memory: p.Job.Memory}
}

// rows returns how many rows the factor has.
func (p *Problem) rows() int { return p.Job.X.Rows + p.Y.Rows }

// pick returns a copy of the points of some rows.
func (p *Problem) pick(index []int) num.View[float64] {
	x := p.Job.X
	picked := num.NewView[float64](len(index), x.Cols)
	for to, i := range index {
		if i < x.Rows {
			copy(picked.Row(to), x.Row(i))
		} else {
			copy(picked.Row(to), p.Y.Row(i-x.Rows))
		}
	}
	return picked
}

// keepPoints makes Job.X all the points, in memory that lasts.
func (p *Problem) keepPoints() error {
	x, n := p.Job.X, p.rows()
	if p.Job.LastingX && p.Y.Rows == 0 {
		return nil
	}
	if err := memory.Require(8*float64(n)*float64(x.Cols), "a copy of %d points of %d coordinates", n, x.Cols); err != nil {
		return err
	}
	all := num.View[float64]{Rows: n, Cols: x.Cols, Data: memory.Make[float64](n * x.Cols), Stride: x.Cols}
	dense.Of(all).Copy(dense.Of(x))
	if p.Y.Rows > 0 {
		dense.Of(all.Slice(x.Rows, n)).Copy(dense.Of(p.Y))
	}
	p.Job.X, p.Job.LastingX, p.Y = all, true, num.View[float64]{}
	return nil
}

// reach returns the largest ‖x‖² of the rows of x, which may have none.
func (p *Problem) reach(x num.View[float64]) float64 {
	largest := make([]float64, 1+parallel.NumBands(x.Rows, x.Cols))
	parallel.Bands(p.Job.Threads, x.Rows, x.Cols, func(band, lo, hi int) {
		var most float64
		for i := lo; i < hi; i++ {
			most = max(most, floats.Dot(x.Row(i), x.Row(i)))
		}
		largest[band] = most
	})
	return slices.Max(largest)
}

// largestOfCross returns a lower bound on max|K(Y,X)|, from a few rows of each.
func (p *Problem) largestOfCross(ctx context.Context) (float64, error) {
	const few = 96
	x, y := every(num.CeilDiv(p.Job.X.Rows, few), p.Job.X), every(num.CeilDiv(p.Y.Rows, few), p.Y)
	plan, err := p.plan(ctx, p.Host, x, backend.Work{})
	if err != nil {
		return 0, err
	}
	defer plan.Close()
	entries := num.NewView[float64](y.Rows, x.Rows)
	err = plan.Cross(silent(ctx), entries, y)
	if entry, ok := errors.AsType[*fault.EntryError](err); ok {
		entry.Row, entry.Col = entry.Row*y.Stride/p.Y.Stride, entry.Col*x.Stride/p.Job.X.Stride
	}
	return max(floats.Norm(entries.Data, math.Inf(1)), math.SmallestNonzeroFloat64), err
}

// every returns a view of every step-th row of x.
func every(step int, x num.View[float64]) num.View[float64] {
	x.Rows, x.Stride = num.CeilDiv(x.Rows, step), step*x.Stride
	return x
}

// silent returns a context whose progress is not reported.
func silent(ctx context.Context) context.Context {
	return backend.WithProgress(ctx, func(int64, int64) {})
}

// plan prepares the points x on a device, for the given work.
func (p *Problem) plan(ctx context.Context, on backend.Backend, x num.View[float64], expect backend.Work) (backend.Plan[float64], error) {
	job := p.Job
	job.Kernel = job.Kernel.Closely() // since a sweep allows all rows one level of rounding
	job.X, job.LastingX, job.Recompute, job.Share, job.Expect = x, true, true, backend.Share{Hi: x.Rows}, expect
	return on.Plan64(ctx, job)
}

// stage returns a context whose progress is reported under that name.
func (p *Problem) stage(ctx context.Context, name string) context.Context {
	return backend.WithProgress(ctx, func(done, total int64) {
		if p.Report != nil {
			p.Report(name, done, total)
		}
	})
}
