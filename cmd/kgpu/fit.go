package main

import (
	"fmt"
	"io"
	"math"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/ridge"
)

func init() {
	register[fitCommand]("fit", "Fit kernel ridge regression, or a Gaussian process, and save the model.")
}

type fitCommand struct {
	X       string `arg:"" help:"The points, or K itself with -k precomputed."`
	Targets string `arg:"" optional:"" help:"Numbers or labels, a row for each point (default: the --target column, or LIBSVM's labels)."`
	kernelFlag
	Ridge       []float64 `required:"" placeholder:"R" help:"The ridge R in (K + R·I)α = Y, or several to choose from."`
	Holdout     *float64  `placeholder:"F" help:"The share of rows on which to score each ridge (default: 0.2 for several ridges)."`
	Classify    bool      `help:"Take the targets as class labels."`
	Mean        bool      `help:"Subtract the mean of each target, which the model adds back."`
	Standardize bool      `help:"Give each column of X mean 0 and variance 1, after any --normalize; the model does the same to new points."`
	Output      string    `short:"o" required:"" placeholder:"MODEL" help:"Where to write the model, an npz file."`
	solverFlags
	Checkpoint string `group:"Solving:" placeholder:"FILE" help:"Keep the state of cg in FILE, and resume from it."`
	inputFlags
	computeFlags
	productFlags
	dryRunFlag
	mpiFlag
}

// solverFlags is embedded by the commands that solve with K + R·I.
type solverFlags struct {
	Solver        ridge.Method `group:"Solving:" placeholder:"NAME" help:"auto, cholesky, cg or primal (default: primal for a polynomial kernel with fewer features than points, else cg if the product is of low rank, else cholesky if K fits in --memory, else cg)."`
	Tol           float64      `group:"Solving:" placeholder:"T" help:"The relative residual to reach (default: aim for 1e-12 and accept 1e-6; in f32, 1e-6 and 1e-3)."`
	MaxIterations int          `group:"Solving:" placeholder:"N" help:"The most steps of cg in one solve (default: 1000)."`
	Rank          int          `group:"Solving:" placeholder:"N" help:"The rank of cg's preconditioner, or -1 for none (default: up to 8√N, as memory allows)."`
}

func (f *solverFlags) solverSettings(e *env) *ridge.Settings {
	return &ridge.Settings{
		Method: f.Solver, Tolerance: f.Tol, MaxIterations: f.MaxIterations, Rank: f.Rank,
		Product: e.product.Product, Accuracy: e.product.accuracy(),
		Seed: e.compute.Seed, Device: e.device, Threads: e.compute.Threads, Memory: int64(e.compute.Memory),
		Progress: func(p ridge.Progress) { e.progress(p.Stage, p.Done, p.Total) },
	}
}

func (*fitCommand) Help() string {
	return `Solves (K + R·I)α = Y, with no factor N, and no intercept but that of --mean. A system that is singular, indefinite or not solved ends with status 3 and its true residual, and no model is written.

Examples:

	kgpu fit x.npy y.npy -k rbf:gamma=scale --ridge 0.1 -o model.npz
	kgpu fit houses.csv --target price --mean --standardize -k rbf:gamma=scale --ridge 0.1 -o model.npz
	kgpu fit iris.csv --target species --classify -k rbf --ridge 0.01,0.1,1 --holdout 0.2 -o model.npz`
}

func (c *fitCommand) run(e *env) error {
	return inPrecision(e, c, runFit[float32], runFit[float64])
}

func (c *fitCommand) settings(e *env) (*ridge.Settings, error) {
	s := c.solverSettings(e)
	s.Ridges, s.Checkpoint, s.Mean = c.Ridge, c.Checkpoint, c.Mean
	if c.Holdout != nil {
		s.Holdout = *c.Holdout
		if s.Holdout == 0 && len(c.Ridge) > 1 {
			return nil, fault.Input("choosing among %d ridges needs a --holdout above 0", len(c.Ridge))
		}
	}
	if c.MPI && !c.precomputed() && c.Solver != ridge.Auto && c.Solver != ridge.CG {
		return nil, fault.Input("--solver %v runs on one rank; --mpi needs --solver cg", c.Solver)
	}
	return s, nil
}

func runFit[T num.Float](e *env, c *fitCommand) error {
	settings, err := c.settings(e)
	if err != nil {
		return err
	}
	out, err := e.createFile(c.Output)
	if err != nil {
		return err
	}
	if out == nil && !c.isDry() {
		return fault.Input("-o needs the name of a file")
	}
	if err := checkCheckpoint(e, c.Checkpoint); err != nil {
		return err
	}
	load := loadTraining[T]
	if c.Standardize {
		load = loadStandardized[T]
	}
	data, err := load(e, c)
	if err != nil {
		return err
	}
	settings.Memory = int64(e.compute.Memory) // as the inputs have left it
	result, failure := ridge.Fit(e.ctx, data.kernel, data.x.view(), data.targets, settings)
	if result == nil {
		return data.x.nameIn(failure)
	}
	result.Model.Normalize, result.Model.Columns = c.Normalize, data.x.featureNames()
	result.Model.Center, result.Model.Scale = data.center, data.scale
	return finishFit(e, out, data.kernel.String(), data.x.Rows, result, failure)
}

type fitReport struct {
	provenance
	N                     int          `json:"n"`
	Ridge                 float64      `json:"ridge"`
	Method                ridge.Method `json:"method"`
	Iterations            int          `json:"iterations"`
	Residual              jsonFloat    `json:"residual"`
	Converged             bool         `json:"converged"`
	Mean                  []float64    `json:"mean,omitempty"`
	RKHSNorm              jsonFloat    `json:"rkhs_norm"`
	LogMarginalLikelihood *jsonFloat   `json:"log_marginal_likelihood,omitempty"`
	Classes               []string     `json:"classes,omitempty"`
	Targets               []string     `json:"targets,omitempty"`
	Holdout               []fitTrial   `json:"holdout,omitempty"`
}

type fitTrial struct {
	Ridge     float64   `json:"ridge"`
	RMSE      jsonFloat `json:"rmse"`
	Accuracy  *float64  `json:"accuracy,omitempty"`
	Residual  jsonFloat `json:"residual"`
	Converged bool      `json:"converged"`
}

// ifFinite returns nil for a figure that does not apply.
func ifFinite(x float64) *float64 {
	if !num.Finite(x) {
		return nil
	}
	return &x
}

// finishFit prints a result, saves it if it converged, and returns failure, which came with it.
func finishFit[T num.Float](e *env, out *output, kernel string, n int, r *ridge.Result[T], failure error) error {
	report := fitReport{
		provenance: e.provenance(kernel, r.Device, r.Notes...).by(r.Form),
		N:          n, Ridge: r.Model.Ridge, Method: r.Method, Iterations: r.Iterations, Residual: jsonFloat(r.Residual),
		Converged: r.Converged, RKHSNorm: jsonFloat(r.RKHSNorm), Classes: r.Model.Classes, Targets: r.Model.Targets, Mean: r.Model.Mean,
	}
	if r.Converged && (r.Method != ridge.CG || r.Form.Product == gram.LowRank) {
		report.LogMarginalLikelihood = new(jsonFloat(r.LogMarginalLikelihood))
	}
	for _, t := range r.Trials {
		report.Holdout = append(report.Holdout, fitTrial{t.Ridge, jsonFloat(t.RMSE), ifFinite(t.Accuracy), jsonFloat(t.Residual), t.Converged})
		if !t.Converged && r.Converged {
			e.note("ridge %g was passed over: its system could not be solved (relative residual %.2g)", t.Ridge, t.Residual)
		}
	}
	if classes := len(r.Model.Classes); classes > max(10, n/2) {
		e.note("%d rows have %d different labels; if they are numbers to regress on, leave out --classify", n, classes)
	}
	if failure != nil {
		e.note("no model is written, since the system was not solved")
	} else if err := r.Model.Save(out); err != nil {
		return err
	}
	if err := e.report(report, report.print); err != nil {
		return err
	}
	return failure
}

func (r fitReport) print(w io.Writer) {
	fmt.Fprintf(w, "%d rows, %v\n", r.N, r.provenance)
	if r.Holdout != nil {
		score := "held-out rmse"
		if r.Classes != nil {
			score = "held-out accuracy"
		}
		t := newTable(w, "ridge", score, "converged")
		for _, trial := range r.Holdout {
			value := float64(trial.RMSE)
			if trial.Accuracy != nil {
				value = *trial.Accuracy
			}
			t.row(trial.Ridge, fmt.Sprintf("%.6g", value), trial.Converged)
		}
		t.flush()
		fmt.Fprintln(w)
	}
	t := newTable(w)
	t.row("ridge", r.Ridge)
	if r.Classes != nil {
		t.row("classes", len(r.Classes))
	}
	if r.Targets != nil {
		t.row("targets", fmt.Sprintf("%q", r.Targets))
	}
	if len(r.Mean) == 1 {
		t.row("mean", r.Mean[0])
	}
	t.row("method", r.Method)
	if r.Method == ridge.CG {
		t.row("iterations", r.Iterations)
	}
	t.row("residual", fmt.Sprintf("%.2g", r.Residual))
	t.row("converged", r.Converged)
	t.row("RKHS norm", orUnknown(r.RKHSNorm))
	if r.LogMarginalLikelihood != nil {
		t.row("log marginal likelihood", orUnknown(*r.LogMarginalLikelihood))
	}
	t.flush()
}

func orUnknown(x jsonFloat) any {
	if math.IsNaN(float64(x)) {
		return "unknown"
	}
	return float64(x)
}
