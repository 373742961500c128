package gp

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// Settings control a fit. A nil *Settings, and any zero field, means the default.
type Settings struct {
	// ARD gives each coordinate its own length scale, as a kernel with a list of them has anyway.
	ARD bool
	// Noise is the variance of the noise at the start of the search, or throughout if it is fixed.
	Noise float64
	// Fix names the parameters that keep their values: noise, variance, lengthscale, gamma, alpha, or all.
	Fix []string
	// Rows is the most rows to learn from. The default is 4000, or as many as Memory holds.
	Rows int
	// MaxEvaluations limits the search. The default is 500.
	MaxEvaluations int
	// Solver adjusts the fit of all rows. Only its Method, Tolerance, MaxIterations, Rank, Product and Accuracy are read.
	Solver *ridge.Settings
	Seed   uint64 // for the rows to learn from, and for that fit

	Device   *device.Device       // serves the fit of all rows, and may hold the search to an instruction set; nil is auto
	Threads  int                  // the default is all cores
	Memory   int64                // bounds working storage, in bytes; the default is half of what the process may use
	Progress func(ridge.Progress) // called serially, and never after the call returns
}

const (
	defaultRows, defaultEvaluations = 4000, 500
	// leastRows is the fewest that can tell a mean, a signal and noise apart.
	leastRows = 3
	// mostLengthscales keeps the search's own matrices, of that order, cheap beside an evaluation.
	mostLengthscales = 2000
)

// A plan is what the kernel and the settings ask for.
type plan struct {
	Settings
	cpu    dense.CPU
	given  kernel.Kernel
	def    *form.Def     // of given
	unit   kernel.Kernel // given, with variance 1
	family family

	// The scale is the length scales, or the gamma of a kernel of the dot product.
	learnsNoise, learnsVariance, learnsScale, learnsAlpha bool
}

func newPlan(ctx context.Context, k kernel.Kernel, dims int, s *Settings) (*plan, error) {
	p := &plan{Settings: *cmp.Or(s, &Settings{}), given: k}
	if err := p.check(ctx); err != nil {
		return nil, err
	}
	if k == (kernel.Kernel{}) {
		if slices.ContainsFunc(p.Fix, func(name string) bool { return name != "noise" }) {
			return nil, fault.Input("the kernel's parameters can be fixed only if a kernel is given")
		}
		p.given, p.ARD = kernel.Matern(2.5, 1), true
	}
	if k.IsPrecomputed() {
		return nil, fault.Input("a Gaussian process needs points and a kernel, since a precomputed matrix has no variance at a new point")
	}
	var err error
	if p.def, err = form.Kernel(p.given).Def(); err != nil {
		return nil, err
	}
	if err := p.def.CheckDims(dims); err != nil {
		return nil, err
	}
	var declared bool
	if p.family, declared = families[p.def.Family]; !declared {
		return nil, fault.Input("kernel %s does not declare its derivatives, so it cannot be learned", p.def.Family)
	}
	if p.ARD && !p.def.Radial() {
		return nil, fault.Input("kernel %s has no length scale, so it cannot have one for each coordinate; use a kernel of distance, such as matern", p.def.Family)
	}
	if p.unit = p.given; p.def.Variance != 1 {
		p.unit = p.given.WithVariance(1)
	}
	p.cpu = model.CPU(&gram.Settings{Device: p.Device, Threads: p.Threads})
	p.ARD = (p.ARD || p.def.Lengthscales != nil) && dims > 1
	return p, p.chooseParameters(dims)
}

func (s *Settings) check(ctx context.Context) error {
	switch {
	case !(s.Noise >= 0 && num.Finite(s.Noise)):
		return fault.Input("the noise is a variance, which must be positive and finite, but is %g", s.Noise)
	case s.Rows < 0 || s.Rows > 0 && s.Rows < leastRows:
		return fault.Input("the rows to learn from must be at least %d, but are %d", leastRows, s.Rows)
	case s.MaxEvaluations < 0:
		return fault.Input("the limit on evaluations must not be negative, but is %d", s.MaxEvaluations)
	case s.Threads < 0 || s.Memory < 0:
		return fault.Input("threads (%d) and memory (%d) cannot be negative", s.Threads, s.Memory)
	case s.Solver == nil:
		return nil
	}
	// A fit of one point finds a mistake in the solver's settings now, and not after the search.
	one, trial := mat.NewDense(1, 1, []float64{1}), (&Settings{Solver: s.Solver}).forFit(1)
	if _, err := ridge.Fit(dryrun.Live(ctx), kernel.Linear(), gram.ViewOf(one), ridge.Targets{Values: one}, trial); errors.Is(err, ErrInput) {
		return err
	}
	return nil
}

// chooseParameters decides which are learned.
func (p *plan) chooseParameters(dims int) error {
	flags := map[string]*bool{"noise": &p.learnsNoise, "variance": &p.learnsVariance}
	if p.def.Radial() {
		flags["lengthscale"] = &p.learnsScale
	}
	if p.family.gamma != nil || p.family.reach > 0 {
		flags["gamma"] = &p.learnsScale
	}
	if p.family.hasAlpha {
		flags["alpha"] = &p.learnsAlpha
	}
	var names []string
	for name, learns := range flags {
		*learns, names = !slices.Contains(p.Fix, "all"), append(names, name)
	}
	for _, name := range p.Fix {
		if learns := flags[name]; learns != nil {
			*learns = false
		} else if name != "all" {
			slices.Sort(names)
			return fault.Input("cannot fix %.40q: with kernel %s the choices are %s and all", name, p.def.Family, strings.Join(names, ", "))
		}
	}
	if p.learnsVariance && p.family.onlyScales != nil && p.family.onlyScales(p.def.Parameters) {
		p.learnsScale = false
	}
	switch {
	case !p.learnsNoise && p.Noise == 0:
		return fault.Input("the noise is to be fixed, but has no value: give a positive one")
	case p.learnsScale && p.family.reach > 0 && p.def.Parameters["gamma"] <= 0:
		return fault.Input("kernel %s: only a positive gamma can be learned, not %g; fix it, or give another", p.def.Family, p.def.Parameters["gamma"])
	case p.learnsScale && p.ARD && dims > mostLengthscales:
		return fault.Input("%d length scales are more than the %d that can be learned; give a kernel with one, such as matern:nu=2.5", dims, mostLengthscales)
	}
	return nil
}

func (p *plan) learnsAny() bool {
	return p.learnsNoise || p.learnsVariance || p.learnsScale || p.learnsAlpha
}

// bytes returns the memory of a search on n rows.
func (p *plan) bytes(n, dims int) float64 {
	triangles, columns := 2.0, 4*float64(dims)+256 // copies of the points, and a packed panel
	if p.learnsScale && p.learnsAlpha {
		triangles++
	}
	var own float64
	if p.learnsScale && p.ARD {
		columns, own = columns+6*float64(dims), 8*num.Square(float64(dims))
	}
	return 8 * (float64(wholeTiles(n))*(triangles*float64(strideFor(n))+columns) + own)
}

// forFit returns the settings of the fit of all rows.
func (s *Settings) forFit(noise float64) *ridge.Settings {
	solver := cmp.Or(s.Solver, &ridge.Settings{})
	return &ridge.Settings{
		Ridges: []float64{noise}, Mean: true, Method: solver.Method, Tolerance: solver.Tolerance, MaxIterations: solver.MaxIterations,
		Rank: solver.Rank, Product: solver.Product, Accuracy: solver.Accuracy,
		Seed: s.Seed, Device: s.Device, Threads: s.Threads, Memory: s.Memory, Progress: s.Progress,
	}
}
