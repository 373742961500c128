package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cmd/kgpu/internal/dataset"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kpca"
)

func init() { register[predictCommand]("predict", "Apply a model from fit, gp or pca to new points.") }

type predictCommand struct {
	Model     string   `arg:"" help:"A model from fit, gp or pca."`
	X         string   `arg:"" help:"The new points, or K(new, training) for a precomputed kernel."`
	Output    string   `short:"o" placeholder:"FILE" help:"Where to write the predictions: values, labels or PCA coordinates."`
	Targets   string   `placeholder:"FILE" help:"The true values or labels, to report rmse or accuracy, and for a model from gp nll and coverage (default: the --target column, or LIBSVM's labels)."`
	Scores    string   `placeholder:"FILE" help:"Where to write f itself, which for a classifier has a column for each class."`
	Variance  string   `placeholder:"FILE" help:"Where to write the posterior variance of f, without the noise R."`
	Intervals string   `placeholder:"FILE" help:"For a model from gp, where to write the lower and upper end of an interval for each new observation, with the noise."`
	Level     *float64 `placeholder:"P" help:"The probability that such an interval holds its observation (default: 0.95)."`
	RMSEOnly  bool     `name:"rmse-only" help:"For a model from gp, leave out nll and coverage, which need the variances."`
	formatFlag
	solverFlags
	inputFlags
	computeFlags
	productFlags
	dryRunFlag
}

func (*predictCommand) Help() string {
	return `The model remembers its kernel, its classes, --normalize, --standardize and --mean. With nothing to write and nothing to score, the predictions go to standard output. The flags for solving apply to the variances. --precision f32 is used only for rows that keep three digits in it.

Examples:

	kgpu predict model.npz new.npy -o f.npy --variance variance.npy
	kgpu predict model.npz test.csv --target species
	kgpu predict gp.npz new.csv -o mean.csv --intervals intervals.csv
	kgpu predict pca.npz new.npy -o z.csv`
}

// predictJob is a predict command with its model and outputs open.
type predictJob struct {
	*predictCommand
	file                             *modelFile
	x                                *points[float64] // in any --precision, since the model decides where float32 will do
	out, scores, variance, intervals *output
	device                           string    // that did the work
	notes                            []string  // on why
	form                             gram.Form // the least accurate of the products
	first, height                    int       // the rows of the block in hand
}

type predictReport struct {
	provenance
	N        int        `json:"n"`
	Correct  *int       `json:"correct,omitempty"`
	Accuracy *float64   `json:"accuracy,omitempty"`
	RMSE     *jsonFloat `json:"rmse,omitempty"`
	NLL      *jsonFloat `json:"nll,omitempty"`
	Coverage *jsonFloat `json:"coverage,omitempty"`
}

func (r predictReport) print(w io.Writer) {
	fmt.Fprintf(w, "%d rows, %v\n", r.N, r.provenance)
	if r.Accuracy != nil {
		fmt.Fprintf(w, "accuracy %.6g (%d of %d)\n", *r.Accuracy, *r.Correct, r.N)
	}
	if r.RMSE != nil {
		fmt.Fprintf(w, "rmse %.6g\n", *r.RMSE)
	}
	if r.NLL != nil && !math.IsNaN(float64(*r.NLL)) {
		fmt.Fprintf(w, "nll %.6g\ncoverage %.6g (of 95%% intervals)\n", *r.NLL, *r.Coverage)
	}
}

func (c *predictCommand) run(e *env) (err error) {
	job := &predictJob{predictCommand: c, device: "cpu"}
	e.ctx = rounding.WithFormReport(backend.WithDeviceReport(e.ctx, job.noteDevice), job.noteForm)
	if job.out, err = e.createArray(c.Output, c.Format); err != nil {
		return err
	}
	if job.scores, err = e.createArray(c.Scores, c.Format); err != nil {
		return err
	}
	if job.variance, err = e.createArray(c.Variance, c.Format); err != nil {
		return err
	}
	if job.intervals, err = e.createArray(c.Intervals, c.Format); err != nil {
		return err
	}
	if c.Level != nil && (c.Intervals == "" || !(*c.Level > 0 && *c.Level < 1)) {
		return fault.Input("--level is the probability of the --intervals: it needs that flag, and a number between 0 and 1 such as 0.9")
	}
	if job.file, err = openModel(e, c.Model); err != nil {
		return err
	}
	defer job.file.close()
	e.kernel = job.file.Kernel
	if job.file.Kernel == model.Precomputed {
		e.compute.Precision = "f64"
	}
	if job.file.Kind == model.Ridge {
		return job.predictRidge(e)
	}
	if c.Targets != "" || c.Scores != "" || c.Variance != "" || c.Intervals != "" {
		return fault.Input("%s is a model from pca, which has no --targets, --scores, --variance or --intervals", job.file.name)
	}
	return job.predictPCA(e)
}

// noteDevice hears of each call to a matrix of the model. Beside a GPU that has
// not failed, the CPU gets only small work, so the GPU's name stands.
func (job *predictJob) noteDevice(name, note string) {
	if strings.HasPrefix(job.device, "cpu") || note != "" {
		job.device = name
	}
	if !slices.Contains(job.notes, note) {
		job.notes = append(job.notes, note)
	}
}

// noteForm hears of each product that gives predictions.
func (job *predictJob) noteForm(form gram.Form) {
	if job.form.Product != gram.LowRank || form.EntryError > job.form.EntryError {
		job.form = form
	}
}

// provenance is e.provenance for a model of the kernel k that has been applied.
func (job *predictJob) provenance(e *env, k fmt.Stringer) provenance {
	if job.file.Kernel == model.Precomputed {
		return e.provenance(model.Precomputed, job.device).by(gram.Form{Product: gram.Direct})
	}
	return e.provenance(k.String(), job.device, job.notes...).by(job.form)
}

// defaultOutput sends the predictions to standard output if they would
// otherwise be lost.
func (job *predictJob) defaultOutput(e *env, scored bool) (err error) {
	switch {
	case scored || e.dry || len(e.outputs) > 0:
	case e.flags.JSON:
		e.note("the predictions are not written; name a file with -o")
	default:
		job.out, err = e.createArray("-", job.Format)
	}
	return err
}

func (job *predictJob) predictPCA(e *env) error {
	m, err := loadModel(e, job.file, kpca.Load[float64])
	if err != nil {
		return err
	}
	if job.x, err = loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients, nil); err != nil {
		return err
	}
	if err := job.defaultOutput(e, false); err != nil {
		return err
	}
	m.Float32 = e.compute.Precision == "f32"
	settings := e.settings()
	settings.Expect = gram.Work{Calls: 1, Rows: job.x.Rows}
	settings.Progress = func(p gram.Progress) { job.progress(e, cmp.Or(p.Stage, "computing"), p.Done, p.Total) }
	projector, err := m.Prepare(model.Lend(e.ctx), settings)
	if err != nil {
		return err
	}
	defer projector.Close()
	write, height := streamTo([]*output{job.out}, job.x.Rows, len(m.Values)), job.blockHeight(e, m.Points.Rows, len(m.Values))
	err = job.inBlocks(e, height, func(at gram.View[float64]) error {
		var z mat.Dense
		if err := projector.Project(e.ctx, &z, at); err != nil {
			return job.forAllBlocks(err)
		}
		return write(&z)
	})
	if err != nil {
		return err
	}
	report := predictReport{N: job.x.Rows, provenance: job.provenance(e, m.Kernel)}
	return e.report(report, report.print)
}

// blockHeight returns how many new points to take at a time, for a model of so many training points and outputs.
func (job *predictJob) blockHeight(e *env, training, outputs int) int {
	// A row has its outputs, the back end's sums, and garbage from the block before; and a few copies of its point.
	const ofOutputs, ofPoint = 8, 4
	rowBytes := 8 * int64(ofOutputs*outputs)
	if job.file.Kernel != model.Precomputed { // a row of K is read where it lies
		rowBytes += 8 * int64(ofPoint*job.x.Cols)
	}
	// Each block measures float32's errors anew, or seeks a low-rank factor of its rows and the training points.
	// That is a small share of the work on so many rows. Blocks that are cheap to hold may have more.
	const cheap = 128 << 20 // bytes
	enough := max(1<<17, 8*training, int(cheap/rowBytes))
	most := max(256, min(int(e.compute.budget()/rowBytes), enough))
	return num.CeilDiv(job.x.Rows, num.CeilDiv(job.x.Rows, most))
}

// inBlocks calls do with so many of the new points at a time, from job.first on. After an error no output counts as written.
func (job *predictJob) inBlocks(e *env, height int, do func(at gram.View[float64]) error) error {
	x := num.View[float64](job.x.view())
	for job.first = 0; job.first < x.Rows; job.first += height {
		job.height = min(height, x.Rows-job.first)
		if err := do(gram.View[float64](x.Slice(job.first, job.first+job.height))); err != nil {
			for _, o := range e.outputs {
				o.written = false
			}
			return job.nameRows(err, job.first)
		}
	}
	return nil
}

// forAllBlocks returns err. If that is the forecast of one block, it then stands for all.
func (job *predictJob) forAllBlocks(err error) error {
	if stop := dryrun.Stopped(err); stop != nil {
		stop.Repeat(float64(job.x.Rows) / float64(job.height))
	}
	return err
}

// progress shows that of a block as a part of all rows, if it is of a stage that each block has.
func (job *predictJob) progress(e *env, stage string, done, total int64) {
	if stage == "computing" || strings.HasPrefix(stage, "variance") {
		done, total = int64(job.first)+int64(job.height)*done/max(1, total), int64(job.x.Rows)
	}
	e.progress(stage, done, total)
}

// nameRows rewords an error about the new points from the given row on.
func (job *predictJob) nameRows(err error, first int) error {
	rows, ok := errors.AsType[*fault.RowsError](err)
	if !ok {
		return nameRows(err, job.x.name, first, job.file.name)
	}
	for i := range rows.Rows {
		rows.Rows[i] += first
	}
	return fmt.Errorf("%s: %w", job.x.name, err)
}

// streamTo returns a function that writes the next rows of an array of that shape
// to each of the outputs that is not nil.
func streamTo(outputs []*output, shape ...int) func(rows *mat.Dense) error {
	writers := make([]*dataset.Writer[float64], len(outputs))
	for i, o := range outputs {
		if o != nil {
			writers[i] = dataset.NewWriter[float64](o, o.format, shape...)
		}
	}
	return func(rows *mat.Dense) error {
		for i, o := range outputs {
			if o == nil {
				continue
			}
			if err := writeRows(o, writers[i], gram.ViewOf(rows)); err != nil {
				return err
			}
		}
		return nil
	}
}
