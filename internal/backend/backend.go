// Package backend is the seam between package gram and the code that computes:
// the CPU, CUDA, and clusters of either. docs/backends.md says how to add one.
package backend

import (
	"context"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
)

// Backend prepares points for one device. It is safe for concurrent use.
type Backend interface {
	Name() string // as device.Open spells it
	Traits() Traits
	Cost(task Task) Cost
	Plan64(ctx context.Context, job Job[float64]) (Plan[float64], error)
	Plan32(ctx context.Context, job Job[float32]) (Plan[float32], error)
	Close() error
}

// Traits is what a solver needs to know of a device, for the work that it does itself.
type Traits struct {
	// Instructions names the instruction set that the host is held to, or is empty
	// if it may use its fastest.
	Instructions string
	// Hosts is how many processes of a cluster share K, so that only its products are quick. It is 0 for any other device.
	Hosts int
}

// Job is a kernel and the points X to prepare. Package gram has checked it:
// X is finite and not empty, and Threads and Memory are positive.
type Job[T num.Float] struct {
	Kernel    *form.Def
	X         num.View[T] // copied by the back end
	LastingX  bool        // X stays as it is until the plan is closed, so the back end need not copy it
	Threads   int
	AllCores  bool  // the caller set no limit, so Threads is only what this machine has
	Memory    int64 // bound on working storage on the host, stored tiles included
	Recompute bool  // never store tiles of K
	Share     Share // the part of K that Apply covers
	Expect    Work  // all that the plan will be asked for, if the caller knows
}

// Plan computes with prepared points. It is safe for concurrent use.
//
// Callers check shapes, finiteness and overlap. Every method overwrites all of
// dst without reading it, touches nothing between its rows, and returns
// promptly with ctx.Err() once ctx is done. Entries keep the accuracy promise.
// One that form.Entry refuses gives a *fault.EntryError. Products are summed in
// a fixed order, and in float64 beyond short runs. The columns of v come scaled
// to about 1 in magnitude, so they are safe to round to T. In float64 they may be
// 2¹⁶ times smaller or larger, if K is far from underflow. Long calls report
// through ProgressOf(ctx).
type Plan[T num.Float] interface {
	// Device names what computes, with any remark on why it was chosen.
	Device() (name, note string)
	// BlockSize returns how many columns Apply takes at little more than the cost
	// of one. It is the same for the life of the plan.
	BlockSize() int
	// Seconds returns the time that w is expected to take, on all of K whatever the
	// job's Share. It follows from a Cost, and never from a clock.
	Seconds(w Work) float64
	// Fill sets dst to K(X,X), exactly symmetric.
	Fill(ctx context.Context, dst num.View[T]) error
	// Rows sets row i of dst to row index[i] of K(X,X).
	Rows(ctx context.Context, dst num.View[T], index []int) error
	// Diag sets dst to the diagonal of K(X,X).
	Diag(ctx context.Context, dst []T) error
	// Cross sets dst to K(Y,X).
	Cross(ctx context.Context, dst, y num.View[T]) error
	// Apply sets dst to S·v, where S is K(X,X) with zeros outside the job's Share.
	Apply(ctx context.Context, dst, v num.View[float64]) error
	// ApplyAt sets dst to K(Y,X)·v.
	ApplyAt(ctx context.Context, dst num.View[float64], y num.View[T], v num.View[float64]) error
	Close() error
}

// NewPlan calls the method of b that matches T.
func NewPlan[T num.Float](ctx context.Context, b Backend, job Job[T]) (Plan[T], error) {
	var plan any
	var err error
	switch job := any(job).(type) {
	case Job[float32]:
		plan, err = b.Plan32(ctx, job)
	case Job[float64]:
		plan, err = b.Plan64(ctx, job)
	}
	if err != nil {
		return nil, err
	}
	return plan.(Plan[T]), nil
}

// Handle is the underlying type of device.Device, so that
// (*backend.Handle)(d).Backend() opens a device within this module only.
type Handle struct{ backend Backend }

// NewHandle wraps b.
func NewHandle(b Backend) *Handle { return &Handle{b} }

// Backend returns what h wraps.
func (h *Handle) Backend() Backend { return h.backend }

// Traits returns those of the device, which may be nil for the default.
func (h *Handle) Traits() Traits {
	if h == nil || h.backend == nil {
		return Traits{}
	}
	return h.backend.Traits()
}

type progressKey struct{}

// WithProgress returns a context that asks a Plan to call report as it works.
func WithProgress(ctx context.Context, report func(done, total int64)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// ProgressOf returns the function to call, serially and before returning, with
// the work done so far in any unit. It is never nil.
func ProgressOf(ctx context.Context) func(done, total int64) {
	if report, ok := ctx.Value(progressKey{}).(func(done, total int64)); ok {
		return report
	}
	return func(int64, int64) {}
}

type oneThreadKey struct{}

// OnOneThread returns a context which says that the caller's threads are all making
// calls of Cross, so that each call should keep to its own.
func OnOneThread(ctx context.Context) context.Context {
	return context.WithValue(ctx, oneThreadKey{}, true)
}

// ThreadsOf returns how many of a plan's threads a call made with ctx may use.
func ThreadsOf(ctx context.Context, threads int) int {
	if ctx.Value(oneThreadKey{}) != nil {
		return 1
	}
	return threads
}

type deviceKey struct{}

// WithDeviceReport returns a context that has report told, after each call of a
// gram.Matrix, what its Device method says. It serves a caller who never sees the Matrix.
func WithDeviceReport(ctx context.Context, report func(name, note string)) context.Context {
	return context.WithValue(ctx, deviceKey{}, report)
}

// DeviceReportOf returns the function given to WithDeviceReport, or nil.
func DeviceReportOf(ctx context.Context) func(name, note string) {
	report, _ := ctx.Value(deviceKey{}).(func(name, note string))
	return report
}

type storeKey struct{}

// WithStoreReport returns a context that has report called by each product which keeps entries of K in the host's memory.
func WithStoreReport(ctx context.Context, report func()) context.Context {
	return context.WithValue(ctx, storeKey{}, report)
}

// ReportStore calls the function given to WithStoreReport, if there is one.
func ReportStore(ctx context.Context) {
	if report, ok := ctx.Value(storeKey{}).(func()); ok {
		report()
	}
}
