package gram

import (
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Settings adjusts a Matrix. A nil *Settings, and any zero field, means the
// default.
type Settings struct {
	// Device computes; the default is "auto". It must outlive the Matrix.
	Device *device.Device
	// Threads is how many threads one call uses; the default is GOMAXPROCS.
	Threads int
	// Memory bounds working storage, in bytes: stored tiles and buffers, but not
	// points and results. It bounds the tiles stored on each GPU too. The default
	// is half of the machine's memory, or of the cgroup's limit. More than the
	// process can have is not taken.
	Memory int64
	// Recompute stops Apply and Rows from ever storing K.
	Recompute bool
	// Progress is called as the work of a call advances: serially, and never
	// after that call returns. It must not use the Matrix.
	Progress func(Progress)
	// Expect is the work that the Matrix is made for. Device "auto" then chooses
	// once, for all of that work. By default it judges each call, or eigen-solve, as
	// it comes, and a loop of short calls moves to a GPU once they add up to more than
	// its start. The rounding changes at that call. A CPU that is told
	// of enough calls of Rows stores K at the first.
	Expect Work
	// Product says how Open, Multiply and the solvers multiply by K.
	Product Product
	// Accuracy bounds the error of each entry of a low-rank product, relative to max|K|. It is below
	// 1. The default is τ, or what an eigensolver's Tolerance can bear if that is above its default.
	Accuracy float64
}

// Work is some calls of one shape. Estimates will do: they affect only speed.
type Work struct {
	Calls   int // how many; 0 means that the work is not known
	Rows    int // of Y, or of the index given to Rows; 0 for all of K(X,X)
	Columns int // of V; 0 for Fill, Rows and Cross
}

// Progress says how far one call has come, in units of its own.
type Progress struct {
	Done, Total int64
	Stage       string // for display; empty unless the work is other than the call's own, such as factoring K
}

// Check refuses settings that no call would take, such as negative Threads.
func (s *Settings) Check() error {
	if s == nil {
		return nil
	}
	if s.Threads < 0 || s.Memory < 0 {
		return fault.Input("threads (%d) and memory (%d) cannot be negative", s.Threads, s.Memory)
	}
	if min(s.Expect.Calls, s.Expect.Rows, s.Expect.Columns) < 0 {
		return fault.Input("the expected work %+v cannot be negative", s.Expect)
	}
	if s.Product < Auto || s.Product > LowRank {
		return fault.Input("unknown product %v", s.Product)
	}
	if !(s.Accuracy >= 0 && s.Accuracy < 1) {
		return fault.Input("the accuracy is %g, and must lie between 0 and 1", s.Accuracy)
	}
	return nil
}

// checkDirect refuses settings that the direct product in that precision does not meet.
func (s *Settings) checkDirect(p *num.Precision) error {
	switch {
	case s.Product == LowRank:
		return fault.Input("this work forms or reads every entry of K, so it has no low-rank product: that needs points, a kernel, and Open or Multiply")
	case s.Accuracy > 0 && s.Accuracy < p.Tolerance:
		return fault.New(ErrNotConverged, "in %s the direct product has an accuracy of %g, and cannot promise %g", p.Name, p.Tolerance, s.Accuracy)
	}
	return nil
}

// instructions names the instruction set to which the Device holds the host, if it does.
func (s *Settings) instructions() string { return (*backend.Handle)(s.Device).Traits().Instructions }
