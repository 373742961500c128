package ridge

import (
	"cmp"
	"math"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
)

// Settings control a fit. A nil *Settings, and any zero field, means the default.
type Settings struct {
	// Ridges are the values of R to try, none negative. The default is 1 alone.
	Ridges []float64
	// Holdout is the share of rows, drawn at random, on which each ridge is
	// scored before the best is refitted to all rows. The default is 0.2 for
	// several ridges, and none for one.
	Holdout float64
	// Mean subtracts from each column of the targets its mean, which the model adds back.
	// A ridge is scored with the mean of the rows that are not held out.
	Mean bool
	// Standardize applies gram.Standardize to a copy of the points, and the model does the same to
	// new ones. The kernel's parameters are then in standard deviations of each column. For gamma=scale
	// or median, call gram.Standardize yourself, measure its result, and set the model's Center and Scale.
	Standardize bool
	Method      Method
	// Tolerance is the largest Result.Residual that counts as converged. By
	// default iterations go on to 1e-12 (1e-6 in float32) or until rounding
	// stops them, and 1e-6 (1e-3) counts.
	Tolerance float64
	// MaxIterations limits each solve by conjugate gradients. The default is 1000.
	MaxIterations int
	// Rank limits the preconditioner of conjugate gradients, and a low-rank product, which is
	// its own; a negative one turns it off. The default is at most 8√N and what a quarter of Memory
	// holds, and no limit on a product.
	Rank int
	// Product and Accuracy are as in gram.Settings. Only a Tolerance above the default loosens
	// what a fit needs of a low-rank product: the Residual includes its error.
	Product  gram.Product
	Accuracy float64
	// Checkpoint names a file in which conjugate gradients keep their state,
	// and from which they resume. One made for another problem is refused.
	Checkpoint string
	Seed       uint64 // for the held-out rows and the preconditioner
	// Rows tells Prepare how many new points the Predictor will be given in all, so that it can
	// weigh the cost of a factor, or of starting a GPU. An estimate will do. The default is no end of them.
	Rows int

	Device   *device.Device // evaluates the kernel, and may hold the solver to an instruction set; nil is auto
	Threads  int            // the default is all cores
	Memory   int64          // bounds working storage, in bytes; the default is half of what the process may use
	Progress func(Progress) // called serially, and never after the call returns
}

// Progress says how far one stage of a call has come.
type Progress struct {
	Stage       string // for display
	Done, Total int64  // in any unit
}

func (s *Settings) check() error {
	for _, ridge := range s.Ridges {
		if !(ridge >= 0) || math.IsInf(ridge, 1) {
			return fault.Input("a ridge must be finite and not negative, but is %g", ridge)
		}
	}
	switch {
	case !(s.Holdout >= 0 && s.Holdout < 1):
		return fault.Input("the holdout is a share of the rows, between 0 and 1, but is %g", s.Holdout)
	case !(s.Tolerance >= 0 && s.Tolerance < 1):
		return fault.Input("the tolerance must be between 0 and 1, but is %g", s.Tolerance)
	case s.MaxIterations < 0:
		return fault.Input("the limit on iterations must not be negative, but is %d", s.MaxIterations)
	case s.Rows < 0:
		return fault.Input("the number of rows to expect must not be negative, but is %d", s.Rows)
	case s.Memory < 0:
		return fault.Input("the memory must not be negative, but is %d", s.Memory)
	case s.Method < Auto || s.Method > Primal:
		return fault.Input("unknown solver %v", s.Method)
	case s.Product < gram.Auto || s.Product > gram.LowRank:
		return fault.Input("unknown product %v", s.Product)
	case !(s.Accuracy >= 0 && s.Accuracy < 1):
		return fault.Input("the accuracy is %g, and must lie between 0 and 1", s.Accuracy)
	case s.Method == Cholesky && s.Product == gram.LowRank:
		return fault.Input("the cholesky solver factors every entry of K, so it has no low-rank product: use the cg solver")
	case s.Method == Primal && s.Product == gram.Direct:
		return fault.Input("the primal solver works with an exact low-rank factor of K, so it has no direct product")
	case s.Checkpoint != "" && s.Method != Auto && s.Method != CG:
		return fault.Input("only the cg solver keeps a checkpoint, but %v was asked for", s.Method)
	}
	return nil
}

// withRidge returns a copy of s, which may be nil, for one ridge on all rows as they are.
func (s *Settings) withRidge(ridge float64) *Settings {
	one := *cmp.Or(s, &Settings{})
	one.Ridges, one.Holdout, one.Mean, one.Standardize = []float64{ridge}, 0, false, false
	return &one
}
