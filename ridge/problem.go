package ridge

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
)

// problem is a checked call, with every default filled in.
type problem struct {
	Settings              // Method is never Auto once there is a solver
	n           int       // the order of K
	roundoff    float64   // of K's entries
	cpu         dense.CPU // for the solver's own arithmetic
	aim, accept float64   // the residual at which to stop, and the largest that will do

	y       *mat.Dense // less the mean
	mean    []float64  // nil unless Mean is set
	labels  []string   // of each row; nil for regression
	classes []string
	held    []bool // by row; nil without a holdout

	// The primal solver has no K, and leaves these unset.
	k         gram.Operator[float64]
	k32       gram.Operator[float32] // k before it was widened, if it was
	diagonal  []float64              // of K
	reference rounding.Reference
	space     *space // nil if neighbours are of no use to a preconditioner
	choice    choice

	certified *lowrank.Certified // if k is held as one
	// If the factor was not asked for by name, openDirect returns K by the direct product, in
	// float64, and instead is the method that would have been used without the factor.
	openDirect func() (gram.Operator[float64], error)
	direct     gram.Operator[float64] // once that has been called
	instead    Method
	limited    bool // MaxIterations has ended a solve, through no fault of the factor
	form       gram.Form
}

func newProblem(ctx context.Context, n int, s *Settings) (*problem, error) {
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	p := &problem{Settings: *cmp.Or(s, &Settings{}), n: n}
	if err := p.check(); err != nil {
		return nil, err
	}
	if len(p.Ridges) == 0 {
		p.Ridges = []float64{1}
	}
	if len(p.Ridges) > 1 {
		p.Holdout = cmp.Or(p.Holdout, 0.2)
	}
	if p.Checkpoint != "" {
		p.Method = CG
	}
	p.MaxIterations = cmp.Or(p.MaxIterations, 1000)
	p.Memory = memory.Budget(p.Memory, 0)
	p.cpu = model.CPU(p.gramSettings())
	return p, nil
}

// setRoundoff sets the unit roundoff of K's entries, and the tolerances that follow from it.
func (p *problem) setRoundoff(roundoff float64) {
	p.roundoff = roundoff
	p.aim, p.accept = 1e-12, defaultAccept(p.single())
	switch {
	case p.Tolerance > 0:
		p.aim, p.accept = p.Tolerance, p.Tolerance
	case p.single():
		p.aim = 1e-6
	}
}

// defaultAccept returns the largest residual that counts as converged if no Tolerance is given.
func defaultAccept(single bool) float64 {
	if single {
		return 1e-3
	}
	return 1e-6
}

// single reports whether K's entries are no better than float32's.
func (p *problem) single() bool { return p.roundoff >= num.Roundoff32 }

// preferProducts turns Auto into CG on a cluster's device, where the other methods
// would leave all ranks but one idle.
func (p *problem) preferProducts() {
	if p.Method == Auto && (*backend.Handle)(p.Device).Traits().Hosts > 0 {
		p.Method = CG
	}
}

// close frees each K that openSolver opened.
func (p *problem) close() {
	for _, k := range []gram.Operator[float64]{p.k, p.direct} {
		if k != nil {
			k.Close()
		}
	}
	p.k, p.k32, p.direct, p.certified, p.openDirect = nil, nil, nil, nil, nil
}

// reporter returns the function that reports progress of one stage.
func (p *problem) reporter(stage string) func(done, total int64) {
	return func(done, total int64) {
		if p.Progress != nil {
			p.Progress(Progress{stage, done, total})
		}
	}
}

// gramSettings passes on the caller's settings.
func (p *problem) gramSettings() *gram.Settings {
	return &gram.Settings{Device: p.Device, Threads: p.Threads, Memory: p.Memory}
}
