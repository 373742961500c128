package main

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kgpu/kgpu/gp"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

func init() {
	register[gpCommand]("gp", "Learn a Gaussian process's kernel and noise, and save the model.")
}

type gpCommand struct {
	X              string   `arg:"" help:"The points."`
	Targets        string   `arg:"" optional:"" help:"A number for each point (default: the --target column, or LIBSVM's labels)."`
	Kernel         string   `short:"k" placeholder:"SPEC" help:"The kernel, with any values to start from (default: matern:nu=2.5 with --ard). The names are ${kernels} and expr."`
	ARD            bool     `name:"ard" help:"Give each coordinate its own length scale."`
	Noise          *float64 `placeholder:"V" help:"The variance of the noise, to start from or to --fix."`
	Fix            []string `placeholder:"NAME" help:"Parameters that keep their values: noise, variance, lengthscale, gamma, alpha, or all."`
	Rows           int      `placeholder:"N" help:"Learn from at most N rows, drawn by --seed, and then fit all (default: 4000, as memory allows)."`
	MaxEvaluations int      `placeholder:"N" help:"The most evaluations of the likelihood (default: 500)."`
	Output         string   `short:"o" required:"" placeholder:"MODEL" help:"Where to write the model, an npz file."`
	Plot           string   `placeholder:"FILE" help:"Draw the fit and its 95% band, or with several features each row's prediction from the others, to a .svg, .png or .pdf file."`
	solverFlags
	inputFlags
	computeFlags
	productFlags
	dryRunFlag
}

func (*gpCommand) Help() string {
	return `Subtracts the mean of the target, and finds the noise and the kernel's variance, lengthscale, gamma and alpha that make it most likely. All are in the data's own units. If the search fails, the status is 3 and no model is written.

Examples:

	kgpu gp houses.csv --target price -o model.npz --plot check.png
	kgpu gp x.npy y.npy -k rbf --noise 0.01 --fix noise -o model.npz`
}

func (c *gpCommand) run(e *env) error {
	return inPrecision(e, c, runGP[float32], runGP[float64])
}

func (c *gpCommand) settings(e *env) *gp.Settings {
	solver := c.solverSettings(e)
	s := &gp.Settings{
		ARD: c.ARD, Rows: c.Rows, MaxEvaluations: c.MaxEvaluations, Solver: solver,
		Seed: solver.Seed, Device: solver.Device, Threads: solver.Threads, Memory: solver.Memory, Progress: solver.Progress,
	}
	for _, name := range c.Fix {
		s.Fix = append(s.Fix, strings.ToLower(strings.TrimSpace(name)))
	}
	if c.Noise != nil {
		s.Noise = *c.Noise
	}
	return s
}

// loadGP reads the points, the kernel, which is zero without -k, and the one target with its name.
func loadGP[T num.Float](e *env, c *gpCommand) (x *points[T], k kernel.Kernel, y []float64, name string, err error) {
	if c.Kernel == "" {
		e.kernel = "matern:nu=2.5"
		x, err = loadPoints[T](e, c.X, &c.inputFlags)
	} else if err = checkKernel(c.Kernel); err == nil {
		x, k, err = loadKernelInput[T](e, c.X, c.Kernel, &c.inputFlags)
	}
	if err != nil {
		return nil, k, nil, "", err
	}
	labels, err := loadLabels(e, c.Targets, &c.inputFlags, x)
	switch {
	case err != nil:
	case labels == nil:
		err = fault.Input("there are no targets: give a file of them after %s, or name its column with --target", x.name)
	case labels.Cols > 1:
		err = fault.Input("there are %d targets, and each needs its own variance and noise; run gp once for each, and --drop the others", labels.Cols)
	default:
		y, err = labels.Numbers()
		name = cmp.Or(strings.Join(labels.Columns, ""), "target")
	}
	return x, k, y, name, err
}

func runGP[T num.Float](e *env, c *gpCommand) error {
	if c.Noise != nil && *c.Noise == 0 {
		return fault.Input("--noise must be positive; for exact data, leave it out and it falls to its lower bound")
	}
	out, err := e.createFile(c.Output)
	if err != nil {
		return err
	}
	if out == nil && !c.isDry() {
		return fault.Input("-o needs the name of a file")
	}
	plot, err := e.createPlot(c.Plot)
	if err != nil {
		return err
	}
	x, k, y, name, err := loadGP[T](e, c)
	if err != nil {
		return err
	}
	r, failure := gp.Fit(e.ctx, k, x.view(), y, c.settings(e))
	if r == nil {
		return failure
	}
	// What rounding the input has cost depends on the length scales, which are known only now.
	if err := checkDigits(r.Model.Kernel, x); err != nil {
		return err
	}
	r.Model.Normalize, r.Model.Columns = c.Normalize, x.featureNames()
	report := newGPReport(e, r, x)
	if failure != nil {
		e.note("no model is written, since the fit did not converge")
	} else if err := r.Model.Save(out); err != nil {
		return err
	} else if plot != nil {
		failure = plotGP(e, c, plot, r, x, y, name)
	}
	if !hasResult(failure) {
		return failure
	}
	return cmp.Or(e.report(report, report.print), failure)
}

type gpReport struct {
	provenance
	N                     int       `json:"n"`
	Noise                 float64   `json:"noise"`
	Mean                  float64   `json:"mean"`
	LogMarginalLikelihood jsonFloat `json:"log_marginal_likelihood"`
	Rows                  int       `json:"rows"`
	Evaluations           int       `json:"evaluations"`
	Converged             bool      `json:"converged"`
	OnBound               []string  `json:"on_bound"`
	features              []string
}

func newGPReport[T num.Float](e *env, r *gp.Result[T], x *points[T]) gpReport {
	return gpReport{
		provenance: e.provenance(r.Model.Kernel.String(), r.Device, r.Notes...).by(r.Form),
		N:          x.Rows, Noise: r.Model.Ridge, Mean: r.Model.Mean[0], LogMarginalLikelihood: jsonFloat(r.LogMarginalLikelihood),
		Rows: len(r.Rows), Evaluations: r.Evaluations, Converged: r.Converged, OnBound: append([]string{}, r.OnBound...), features: x.featureNames(),
	}
}

func (r gpReport) print(w io.Writer) {
	fmt.Fprintf(w, "%d rows, in %s on %s%s, %.3g s\n", r.N, r.Precision, r.Device, r.describe(), r.Seconds)
	t := newTable(w)
	t.row("kernel", r.Kernel)
	t.row("noise", r.Noise)
	t.row("mean", r.Mean)
	t.row("log marginal likelihood", float64(r.LogMarginalLikelihood))
	t.row("rows learned from", r.Rows)
	t.row("evaluations", r.Evaluations)
	if len(r.OnBound) > 0 {
		t.row("on a bound", r.describeBounds())
	}
	t.row("converged", r.Converged)
	t.flush()
}

// describeBounds lists the parameters on a bound, with the name of a length scale's feature if it has one.
func (r gpReport) describeBounds() string {
	names := slices.Clone(r.OnBound)
	for j, feature := range r.features {
		if i := slices.Index(names, fmt.Sprintf("lengthscale[%d]", j+1)); i >= 0 {
			names[i] += " (" + feature + ")"
		}
	}
	return strings.Join(names, ", ")
}
