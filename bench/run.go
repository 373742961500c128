package bench

import (
	"cmp"
	"context"
	"runtime/debug"
	"slices"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/stopwatch"
	"github.com/kgpu/kgpu/kpca"
	"github.com/kgpu/kgpu/ridge"
)

// Outcome is one checked run of a workload.
type Outcome struct {
	Seconds       float64
	DeviceSeconds float64 // in a GPU's kernels, by its events; 0 on the CPU
	Device        string
	Form          gram.Form
	Passes        []int     // the columns of each direct product that was made
	Digest        []float64 // a sample of the answer, to compare with a peer's
}

// Run does the work once, by the Product of s. It is an error if the answer is wrong.
func (w *Workload) Run(ctx context.Context, s gram.Settings) (Outcome, error) {
	if w.Precision == "f32" {
		return run(ctx, w, Points[float32](w), s)
	}
	return run(ctx, w, Points[float64](w), s)
}

func run[T num.Float](ctx context.Context, w *Workload, x gram.View[T], s gram.Settings) (Outcome, error) {
	debug.FreeOSMemory() // so that what is allocated next is fresh
	r := &runner[T]{Workload: w, x: x, settings: s, start: time.Now()}
	do := map[Work]func(context.Context) error{
		Gram: r.gram, Apply: r.apply, Eig: r.eig, Fit: r.fit, PCA: r.pca, Variance: r.variance,
		Laplacian: r.laplacian, Neighbors: r.neighbors, Embedding: r.embedding, SVD: r.svd,
	}[w.Work]
	err := do(stopwatch.With(ctx, func(seconds float64) { r.outcome.DeviceSeconds += seconds }))
	if r.Operator != nil {
		r.outcome.Device, _ = gram.DeviceOf(r.Operator)
		r.Close()
	}
	return r.outcome, err
}

// runner is one run, and the operator that its solver sees.
type runner[T num.Float] struct {
	*Workload
	gram.Operator[T]
	x        gram.View[T]
	settings gram.Settings
	start    time.Time
	outcome  Outcome
}

// open prepares K for that use, and returns the eigensolver's settings.
func (r *runner[T]) open(ctx context.Context, use gram.Use) (solver eig.Settings, err error) {
	use.LastingX = true
	if r.Operator, solver, err = gram.Open(ctx, r.Kernel, r.x, use, &r.settings); err == nil {
		r.outcome.Form = gram.FormOf(r.Operator)
	}
	return solver, err
}

// product returns what to multiply by. Only direct passes are counted: the counter would hide a factor from the solver.
func (r *runner[T]) product() eig.Operator {
	if r.outcome.Form.Product == gram.LowRank {
		return r.Operator
	}
	return r
}

func (r *runner[T]) stopClock() { r.outcome.Seconds = secondsSince(r.start) }

// Apply counts a pass.
func (r *runner[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	r.outcome.Passes = append(r.outcome.Passes, v.RawMatrix().Cols)
	return r.Operator.Apply(ctx, dst, v)
}

func (r *runner[T]) gram(ctx context.Context) error {
	if err := r.CheckProduct(r.settings.Product); err != nil {
		return err
	}
	r.settings.Product = gram.Direct
	if _, err := r.open(ctx, gram.Use{}); err != nil {
		return err
	}
	k := num.NewView[T](r.N, r.N) // as a caller would allocate it
	if err := gram.Fill(ctx, gram.View[T](k), r.Operator); err != nil {
		return err
	}
	r.stopClock()
	if first := r.outcome.DeviceSeconds; first > 0 {
		// Fresh memory may leave time for one run only. A GPU's kernels get a second, which needs none.
		r.outcome.DeviceSeconds = 0
		if err := gram.Fill(ctx, gram.View[T](k), r.Operator); err != nil {
			return err
		}
		r.outcome.DeviceSeconds = min(first, r.outcome.DeviceSeconds)
	}
	entry := func(i, j int) float64 { return float64(k.Row(i)[j]) }
	r.outcome.Digest = r.GramDigest(entry)
	return r.CheckGram(entry)
}

func (r *runner[T]) apply(ctx context.Context) error {
	r.settings.Recompute, r.settings.Expect = true, gram.Work{Calls: 1, Columns: r.Columns}
	if _, err := r.open(ctx, gram.Use{}); err != nil {
		return err
	}
	product := mat.NewDense(r.N, r.Columns, nil)
	if err := r.product().Apply(ctx, product, r.V); err != nil {
		return err
	}
	r.stopClock()
	r.outcome.Digest = r.atProbes(product).RawMatrix().Data
	return r.checkProduct(r.outcome.Form, r.V, r.atProbes(product))
}

func (r *runner[T]) eig(ctx context.Context) error {
	r.settings.Recompute = r.Recompute
	solver, err := r.open(ctx, gram.Use{Eigenpairs: r.Top, Eig: eig.Settings{Tolerance: r.tolerance(), Seed: r.seed, ValuesOnly: r.ValuesOnly}})
	if err != nil {
		return err
	}
	result, err := eig.Lanczos(ctx, r.product(), r.Top, &solver)
	if err != nil {
		return err
	}
	r.stopClock()
	r.outcome.Digest = result.Values
	if r.ValuesOnly {
		return nil
	}
	return r.checkPairs(r.outcome.Form, result.Values, result.Vectors)
}

func (r *runner[T]) pca(ctx context.Context) error {
	s := &kpca.Settings{Gram: r.settings, Eig: eig.Settings{Tolerance: r.tolerance(), Seed: r.seed}, TakeX: true}
	x := r.x // the fit's own, as the command's points are
	x.Data = slices.Clone(x.Data)
	r.start = time.Now()
	result, err := kpca.Fit(ctx, r.Kernel, x, r.Top, s)
	if err != nil {
		return err
	}
	r.stopClock()
	r.outcome.Device, r.outcome.Form, r.outcome.Digest = result.Device, result.Form, result.Values
	return r.checkPairs(result.Form, result.Values, result.Scores)
}

func (r *runner[T]) ridgeSettings() *ridge.Settings {
	s := &ridge.Settings{
		Ridges: []float64{cmp.Or(r.Ridge, Ridge)}, Product: r.settings.Product, Accuracy: r.settings.Accuracy,
		Device: r.settings.Device, Threads: r.settings.Threads, Memory: r.settings.Memory,
	}
	if r.Iterative {
		s.Method = ridge.CG
	}
	return s
}

func (r *runner[T]) fit(ctx context.Context) error {
	_, err := r.fitTo(ctx, r.V)
	return err
}

func (r *runner[T]) fitTo(ctx context.Context, y *mat.Dense) (*ridge.Model[T], error) {
	result, err := ridge.Fit(ctx, r.Kernel, r.x, ridge.Targets{Values: y}, r.ridgeSettings())
	if err != nil {
		return nil, err
	}
	r.stopClock()
	alpha := result.Model.Coefficients
	r.outcome.Device, r.outcome.Form, r.outcome.Digest = result.Device, result.Form, r.atProbes(alpha).RawMatrix().Data
	fitted := r.atProbes(alpha) // K·α should be y − R·α
	fitted.Scale(-cmp.Or(r.Ridge, Ridge), fitted)
	fitted.Add(fitted, r.atProbes(y))
	return result.Model, r.checkProduct(result.Form, alpha, fitted)
}

// variance fits the probes' rows of K. If α is the fit of row p, the variance there is K(p,p) − row·α.
func (r *runner[T]) variance(ctx context.Context) error {
	model, err := r.fitTo(ctx, mat.DenseCopyOf(r.exact.T()))
	if err != nil {
		return err
	}
	debug.FreeOSMemory()
	r.start = time.Now()
	variances, err := model.Variance(ctx, r.x, r.ridgeSettings())
	if err != nil {
		return err
	}
	r.stopClock()
	for p, i := range r.Probes {
		want := r.exact.At(p, i) - mat.Dot(r.exact.RowView(p), model.Coefficients.ColView(p))
		if err := r.compare(p, variances[i], want, r.entryBound()); err != nil {
			return err
		}
	}
	return nil
}
