// Package gram computes the Gram matrix K(i,j) = k(xᵢ, xⱼ) of a set of points:
// filled, read by rows, or applied to vectors without being stored.
//
// [Symmetric] returns K, [Multiply] its product with some vectors, and [Eigen] its extreme
// eigenpairs, or [EigenAll] all of them, each in one call. [New] and [Open] prepare the points for many calls. The solvers
// see K as an [Operator]. Where K is of low rank, they take time in proportion to N: see [Product].
//
// Points are rows, and the type parameter T sets the precision of the
// arithmetic. Let τ be 1e-12 for float64 and 1e-5 for float32. Entries of rbf,
// laplace, matern, rq, arccos, ntk and nngp are within τ·max|K| of their exact values on
// any data. Those of other kernels are within τ·max|K| of k at arguments that
// differ from x·y and ‖x−y‖ by rounding alone, even if a formula cancels,
// underflows or overflows on the way. An entry that has no finite value is an
// *EntryError. Results are the same bit for bit for the same build, device,
// threads and memory.
package gram

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

// The kinds of error, besides a context's own, for use with errors.Is.
var (
	ErrInput  = fault.ErrInput  // a bad kernel, shape, setting, point or entry
	ErrMemory = fault.ErrMemory // the work does not fit
	ErrDevice = fault.ErrDevice // the device failed

	ErrNotConverged = fault.ErrNotConverged // a formula loses too many digits, or a product cannot have the accuracy asked for
)

// EntryError reports an entry that overflows, is not real or lies at a pole.
// Its fields are Row and Col, counted from 0; Cross, set when Row is a row of
// Y; and Reason. It is of kind ErrInput. One of kind ErrNotConverged reports a
// formula that cancels or overflows on the way by more than 8192 bits make up for.
type EntryError = fault.EntryError

// Matrix is the Gram matrix of points X. It is safe for concurrent use.
type Matrix[T float32 | float64] struct {
	n, d, threads, blockSize int

	open sync.RWMutex // held for reading by every call
	plan backend.Plan[T]
	// closed outlives Close, so that a late call is an error and not a crash.
	closed bool

	reporting sync.Mutex
	progress  func(Progress)

	def       *form.Def
	underflow error // of K(X,X); K(Y,X) may be in range all the same
	roomBelow bool  // K(X,X) lies far above the least numbers of T

	spare atomic.Pointer[[]float64] // for the scaled vectors of a product
}

var errNotMade = fault.Input("the Gram matrix did not come from New")

var autoDevice = sync.OnceValues(func() (*device.Device, error) { return device.Open("auto") })

// New prepares the points x, which it copies. Close the Matrix to free what it
// holds on the device. A Matrix is always the direct product: Open and Multiply choose.
func New[T float32 | float64](ctx context.Context, k kernel.Kernel, x View[T], s *Settings) (*Matrix[T], error) {
	r, err := newRequest(ctx, k, x, s)
	if err != nil {
		return nil, err
	}
	return r.direct(ctx)
}

// A request is a checked call for a Gram matrix, with every default filled in.
type request[T num.Float] struct {
	Settings
	on  backend.Backend
	job backend.Job[T]
}

func newRequest[T num.Float](ctx context.Context, k kernel.Kernel, x View[T], s *Settings) (*request[T], error) {
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	r := &request[T]{Settings: *cmp.Or(s, &Settings{})}
	def, err := form.Kernel(k).Def()
	if err != nil {
		return nil, err
	}
	points, err := dense.CheckedFinite(num.View[T](x), "X", r.Threads)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(def.CheckDims(points.Cols), r.Check()); err != nil {
		return nil, err
	}
	if r.Device == nil {
		if r.Device, err = autoDevice(); err != nil {
			return nil, err
		}
	}
	if r.on = (*backend.Handle)(r.Device).Backend(); r.on == nil {
		return nil, fault.Input("the device did not come from device.Open")
	}
	r.job = backend.Job[T]{
		Kernel:    def,
		X:         points,
		Threads:   parallel.Threads(r.Threads),
		AllCores:  r.Threads == 0,
		Memory:    cmp.Or(r.Memory, memory.Default()),
		Recompute: r.Recompute,
		Share:     backend.Share{Hi: points.Rows},
		Expect:    backend.Work(r.Expect),
	}
	return r, nil
}

// direct returns the Matrix that forms every entry.
func (r *request[T]) direct(ctx context.Context) (*Matrix[T], error) {
	if err := r.checkDirect(num.PrecisionOf[T]()); err != nil {
		return nil, err
	}
	plan, err := backend.NewPlan(ctx, r.on, r.job)
	if err != nil {
		return nil, err
	}
	return r.matrixOn(plan), nil
}

// matrixOn returns the Matrix that checks each call and passes it to the plan.
func (r *request[T]) matrixOn(plan backend.Plan[T]) *Matrix[T] {
	def, x := r.job.Kernel, r.job.X
	return &Matrix[T]{
		def: def, n: x.Rows, d: x.Cols, threads: r.job.Threads, plan: plan, progress: r.Progress,
		blockSize: plan.BlockSize(), underflow: checkUnderflow(def, x), roomBelow: hasRoomBelow(def, x),
	}
}

// SymmetricDim returns N, the number of points, or 0 for a nil Matrix.
func (m *Matrix[T]) SymmetricDim() int {
	if m == nil {
		return 0
	}
	return m.n
}

// Roundoff returns the unit roundoff of T. Products are accurate to a small
// multiple of it, relative to the norm of |K|.
func (m *Matrix[T]) Roundoff() float64 { return num.PrecisionOf[T]().Roundoff }

// BlockSize returns how many columns Apply takes at little more than the cost of
// one. An eigensolver does well to work on so many at once.
func (m *Matrix[T]) BlockSize() int {
	if m == nil {
		return 0
	}
	return m.blockSize
}

// MultiplyAdds returns about how much work Apply does for each column of a block, with its share
// of forming the entries. No row counts for less than 2¹⁶, so that package eig never takes products
// by tiles to be cheap, and spends more of them to save its own work.
func (m *Matrix[T]) MultiplyAdds() float64 {
	const ofKernel, leastRow = 26, 1 << 16 // the first is for an exponential, and moving the entry about
	if m.SymmetricDim() == 0 {
		return 0
	}
	n := float64(m.n)
	return n * max(leastRow, n*(1+float64(m.d+ofKernel)/float64(2*max(1, m.blockSize))))
}

// Device names what computes, such as "cpu:avx2". If a faster choice was passed
// over, note says why. Under "auto" ask after the work: it names a GPU once that
// has been given work, and the CPU again if that has taken over.
func (m *Matrix[T]) Device() (name, note string) {
	if m.SymmetricDim() == 0 {
		return "", ""
	}
	return m.plan.Device()
}

// Close waits for calls in progress, then frees the points and stored tiles.
// Closing twice is harmless, as is closing nil.
func (m *Matrix[T]) Close() error {
	if m.SymmetricDim() == 0 {
		return nil
	}
	m.open.Lock()
	defer m.open.Unlock()
	if m.closed {
		return nil
	}
	m.closed = true
	m.spare.Store(nil)
	return m.plan.Close()
}

// use runs one call on the plan.
func (m *Matrix[T]) use(ctx context.Context, call func(context.Context) error) error {
	switch {
	case m.SymmetricDim() == 0:
		return errNotMade
	case ctx == nil:
		return fault.ErrNoContext
	}
	m.open.RLock()
	defer m.open.RUnlock()
	if m.closed {
		return fault.Input("the Gram matrix is closed")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if m.progress != nil {
		ctx = backend.WithProgress(ctx, func(done, total int64) {
			m.reporting.Lock()
			defer m.reporting.Unlock()
			m.progress(Progress{Done: done, Total: total})
		})
	}
	err := call(ctx)
	if report := backend.DeviceReportOf(ctx); report != nil {
		report(m.plan.Device())
	}
	return err
}

// useSquare is use for a call that reads K(X,X).
func (m *Matrix[T]) useSquare(ctx context.Context, call func(context.Context) error) error {
	if m != nil && m.underflow != nil {
		return m.underflow
	}
	return m.use(ctx, call)
}

// otherPoints checks the points Y of Cross and ApplyAt.
func (m *Matrix[T]) otherPoints(y View[T]) (num.View[T], error) {
	if m.SymmetricDim() == 0 {
		return num.View[T]{}, errNotMade
	}
	points, err := checkOtherPoints(y, m.d)
	if err == nil && m.underflow != nil {
		err = checkUnderflow(m.def, points) // since k(y,x)² ≤ k(x,x)·k(y,y)
	}
	return points, err
}

func checkOtherPoints[T num.Float](y View[T], dims int) (num.View[T], error) {
	points, err := num.View[T](y).CheckedFinite("Y")
	if err == nil && y.Cols != dims {
		err = fault.Input("Y has %d columns, but X has %d", y.Cols, dims)
	}
	return points, err
}
