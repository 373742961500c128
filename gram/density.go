package gram

import (
	"cmp"
	"context"
	"errors"
	"math"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// DensitySettings adjusts Density. A nil pointer, or a zero field, means the default.
type DensitySettings struct {
	// Gram says where K is computed. Its Device, Threads and Memory cover the solver too.
	Gram Settings

	// The rest are as in eig.DensitySettings. Semidefinite is needed only for a precomputed
	// matrix, or a formula that is not proved to be so. Overwrite lets Exact work in a precomputed matrix.
	Ridges        []float64
	Method        eig.Method
	Probes, Steps int
	Semidefinite  bool
	Overwrite     bool
	Seed          uint64
	Progress      func(eig.Progress)
}

// Distribution is the result of Density.
type Distribution struct {
	eig.Distribution
	Form Form
	// Device and Notes are as in Eigenpairs.
	Device string
	Notes  []string
}

// Density returns the distribution of all the eigenvalues of the Gram matrix K of k at the rows of x, with
// log det(K + R·I) and the degrees of freedom for each ridge R. With kernel.Precomputed, x is K itself.
//
// The Exact method fills K once. Quadrature stores none of it, whatever the Memory, and is
// the only one that can use a low-rank product.
func Density[T float32 | float64](ctx context.Context, k kernel.Kernel, x View[T], s *DensitySettings) (*Distribution, error) {
	s = cmp.Or(s, &DensitySettings{})
	job, err := s.plan(ctx, unfinished(max(1, x.Rows)), num.PrecisionOf[T]())
	if err != nil {
		return nil, err
	}
	if k.IsPrecomputed() && job.quadrature != nil {
		if g, err := mostlyZeros(ctx, k, x, &s.Gram); err != nil {
			return nil, err
		} else if g != nil {
			return g.density(ctx, s)
		}
	}
	job.solver.Overwrite = job.solver.Overwrite || num.IsFloat32[T]() // of which Open makes a copy
	var a Operator[T]
	if job.quadrature != nil {
		a, _, err = Open(ctx, k, x, job.use, &job.gram)
	} else {
		a, err = openWhole(ctx, k, x, &job.gram, job.denseSolver())
	}
	if err != nil {
		return nil, job.addTo(err)
	}
	defer a.Close()
	if !k.IsPrecomputed() && !job.solver.Semidefinite {
		def, _ := form.Kernel(k).Def()
		job.solver.Semidefinite = def.Semidefinite(math.Inf(1))
	}
	return job.run(ctx, a)
}

// DensitySparse is Density for a sparse symmetric matrix, which is multiplied on the CPU.
func DensitySparse(ctx context.Context, a *eig.Sparse, s *DensitySettings) (*Distribution, error) {
	s = cmp.Or(s, &DensitySettings{})
	g, err := openSparse(a, &s.Gram)
	if err != nil {
		return nil, err
	}
	return g.density(ctx, s)
}

func (g *givenSparse) density(ctx context.Context, s *DensitySettings) (*Distribution, error) {
	job, err := s.plan(ctx, g, num.PrecisionOf[float64]())
	switch {
	case err != nil:
		return nil, err
	case dryrun.Active(ctx) && job.quadrature == nil:
		return nil, g.stop(ctx, every, job.denseSolver(), 0)
	case dryrun.Active(ctx):
		g.packed()
		stop, v := dryrun.Here(ctx, g.cpu), dense.New(g.SymmetricDim(), job.quadrature.Columns)
		v.Zero() // so that the pages are there
		stop.Passes, stop.Bytes = float64(job.quadrature.Passes), stop.Bytes+job.quadrature.Bytes
		stop.Pass, err = dryrun.Time(func() error { return g.Apply(ctx, v, v) })
		return nil, cmp.Or(err, job.addTo(stop))
	}
	job.solver.Semidefinite = job.solver.Semidefinite || g.dominant()
	return job.run(ctx, g)
}

// dominant reports whether, but for rounding, each diagonal entry is at least the sum of the sizes of the others
// in its row, as in a Laplacian. By Gershgorin's theorem no eigenvalue is then negative.
func (g *givenSparse) dominant() bool {
	for i := range g.SymmetricDim() {
		_, values := g.entries.Row(i)
		var half num.Compensated
		for _, value := range values {
			half.Add(math.Abs(value) / 2)
		}
		if half.Total > g.entries.At(i, i)*(1+num.ResidualFloor(g.roundoff)/4) {
			return false
		}
	}
	return true
}

// densityJob is a call of Density whose method is settled.
type densityJob struct {
	solver     eig.DensitySettings
	quadrature *dryrun.Quadrature // what it takes, or nil for the exact method
	gram       Settings
	use        Use
}

// plan settles the method for a matrix like a, and refuses wrong settings before K is opened. It asks eig.Density, by a dry run.
func (s *DensitySettings) plan(ctx context.Context, a eig.Operator, precision *num.Precision) (*densityJob, error) {
	// Auto looks for a factor of at most this rank, whose eigenvalues take a second.
	// The search fills what memory it has, so it gets these bytes, or what the probes would take.
	const mostRank, searchBytes = 4096, 384 << 20
	if ctx == nil {
		return nil, fault.ErrNoContext
	}
	if err := s.Gram.Check(); err != nil {
		return nil, err
	}
	job := &densityJob{gram: s.Gram, solver: eig.DensitySettings{
		Ridges: s.Ridges, Method: s.Method, Probes: s.Probes, Steps: s.Steps, Semidefinite: s.Semidefinite, Overwrite: s.Overwrite, Seed: s.Seed,
		Threads: s.Gram.Threads, Instructions: s.Gram.instructions(), Memory: memory.Budget(s.Gram.Memory, 0), Progress: s.Progress,
	}}
	switch {
	case s.Method == eig.Exact && s.Gram.Product == LowRank:
		return nil, fault.Input("the exact method forms every entry of K, so it takes no low-rank product")
	case s.Method == eig.AutoMethod && s.Gram.checkDirect(precision) != nil: // only a factor will do
		job.solver.Method = eig.Quadrature
	}
	_, err := eig.Density(dryrun.Begin(ctx), a, &job.solver)
	if _, exact := errors.AsType[*dryrun.Storage](err); exact {
		job.solver.Method = eig.Exact
		return job, nil
	}
	q, ok := errors.AsType[*dryrun.Quadrature](err)
	if !ok {
		return nil, err
	}
	job.solver.Method, job.quadrature = eig.Quadrature, q
	job.gram.Recompute, job.gram.Expect = true, Work{Calls: q.Passes, Columns: q.Columns}
	job.use = Use{DirectBytes: int64(q.Bytes), DirectMultiplyAdds: q.MultiplyAdds, LastingX: true, spectrum: true}
	if s.Gram.Product != LowRank {
		job.use.Rank, job.use.searchBytes = mostRank, max(searchBytes, int64(q.Bytes))
	}
	return job, nil
}

// denseSolver returns the settings with which the exact method calls eig.All.
func (job *densityJob) denseSolver() eig.Settings {
	s := job.solver
	return eig.Settings{ValuesOnly: true, Overwrite: s.Overwrite, Threads: s.Threads, Instructions: s.Instructions, Memory: s.Memory}
}

// addTo returns err. If that ends a dry run, it adds the solver's work that Open does not count.
func (job *densityJob) addTo(err error) error {
	if stop := dryrun.Stopped(err); stop != nil && job.quadrature != nil && stop.Rank == 0 {
		stop.MultiplyAdds = max(stop.MultiplyAdds, job.quadrature.MultiplyAdds)
		stop.Traffic += job.quadrature.Traffic
	}
	return err
}

func (job *densityJob) run(ctx context.Context, a eig.Operator) (*Distribution, error) {
	result, err := eig.Density(ctx, a, &job.solver)
	if err != nil {
		return nil, err
	}
	d := &Distribution{Distribution: *result, Form: FormOf(a)}
	if d.Device, d.Notes, err = Describe(ctx, a); err != nil {
		return nil, err
	}
	return d, nil
}
