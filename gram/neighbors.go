package gram

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/nearest"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Nearest lists the M nearest rows of X to each of some points. Neighbour k of point i is
// row Index[i*M+k] of X, counted from 0, at the Euclidean distance Distances[i*M+k].
// The nearest comes first, and among equal distances the lowest index.
//
// Distances come from differences in float64, whatever the precision of the points. No
// bit of Index or Distances depends on the method, the device, the threads or the memory.
type Nearest struct {
	M         int
	Index     []int
	Distances []float64

	Method string   // "tree" or "tiles"
	Device string   // what computed; a tree is always on the CPU
	Notes  []string // why a faster device was passed over
}

// Of returns the neighbours of point i and their distances, as parts of Index and Distances.
func (n *Nearest) Of(i int) (index []int, distances []float64) {
	return n.Index[i*n.M:][:n.M:n.M], n.Distances[i*n.M:][:n.M:n.M]
}

// Neighbors returns the m nearest other rows to each row of x, exactly. A row is not its
// own neighbour, but a copy of it is. Of the settings it reads Device, Threads, Memory and Progress.
func Neighbors[T float32 | float64](ctx context.Context, x View[T], m int, s *Settings) (*Nearest, error) {
	r, err := newRequest(ctx, kernel.Linear(), x, s)
	if err != nil {
		return nil, err
	}
	return r.nearest(ctx, nil, m)
}

// NeighborsAt is Neighbors for the m nearest rows of x to each row of y.
func NeighborsAt[T float32 | float64](ctx context.Context, x, y View[T], m int, s *Settings) (*Nearest, error) {
	r, err := newRequest(ctx, kernel.Linear(), x, s)
	if err != nil {
		return nil, err
	}
	queries, err := checkOtherPoints(y, x.Cols)
	if err != nil {
		return nil, err
	}
	return r.nearest(ctx, &queries, m)
}

// nearest searches, in the kernel's own coordinates, from each row of y, or of X if y is nil.
func (r *request[T]) nearest(ctx context.Context, y *num.View[T], m int) (*Nearest, error) {
	x := r.job.X
	p := nearest.Problem[T]{
		X: x, Y: x, Others: y == nil, M: m, Weights: r.job.Kernel.AxisScales,
		Device: r.on, Threads: r.job.Threads, Memory: r.job.Memory,
	}
	switch {
	case m < 1:
		return nil, fault.Input("the number of neighbours must be at least 1, not %d", m)
	case y == nil && m >= x.Rows:
		return nil, fault.Input("%d neighbours were asked for, but each of the %d points has only %d others", m, x.Rows, x.Rows-1)
	case m > x.Rows:
		return nil, fault.Input("%d neighbours were asked for, but X has only %d points", m, x.Rows)
	case y != nil:
		p.Y = *y
	}
	if r.Progress != nil {
		p.Progress = func(done, total int64) { r.Progress(Progress{done, total, "finding neighbours"}) }
	}
	answer, err := nearest.Find(ctx, p)
	if err != nil {
		return nil, err
	}
	if report := backend.DeviceReportOf(ctx); report != nil {
		report(answer.Device, answer.Note)
	}
	found := &Nearest{M: m, Index: answer.Index, Distances: answer.Distances, Method: string(answer.Method), Device: answer.Device}
	if answer.Note != "" {
		found.Notes = []string{answer.Note}
	}
	return found, nil
}
