package main

import (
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
	"github.com/kgpu/kgpu/ridge"
)

func init() { register[predictCommand]("predict", "Apply a model from fit or pca to new points.") }

type predictCommand struct {
	Model    string `arg:"" help:"A model from fit or pca."`
	X        string `arg:"" help:"The new points, or K(new, training) for a precomputed kernel."`
	Output   string `short:"o" placeholder:"FILE" help:"Where to write the predictions: values, labels or PCA coordinates."`
	Targets  string `placeholder:"FILE" help:"The true values or labels, to report rmse or accuracy (default: the --target column, or LIBSVM's labels)."`
	Scores   string `placeholder:"FILE" help:"Where to write f itself, which for a classifier has a column for each class."`
	Variance string `placeholder:"FILE" help:"Where to write the posterior variance of f, without the noise R."`
	formatFlag
	solverFlags
	inputFlags
	computeFlags
	productFlags
	dryRunFlag
}

func (*predictCommand) Help() string {
	return `The model remembers its kernel, its classes and --normalize. With nothing to write and nothing to score, the predictions go to standard output. The flags for solving apply to --variance. --precision f32 is used only for rows that keep three digits in it.

Examples:

	kgpu predict model.npz new.npy -o f.npy --variance variance.npy
	kgpu predict model.npz test.csv --target species
	kgpu predict pca.npz new.npy -o z.csv`
}

// predictJob is a predict command with its model and outputs open.
type predictJob struct {
	*predictCommand
	file                  *modelFile
	x                     *points[float64] // in any --precision, since the model decides where float32 will do
	out, scores, variance *output
	device                string    // that did the work
	notes                 []string  // on why
	form                  gram.Form // the least accurate of the products
}

type predictReport struct {
	provenance
	N        int        `json:"n"`
	Correct  *int       `json:"correct,omitempty"`
	Accuracy *float64   `json:"accuracy,omitempty"`
	RMSE     *jsonFloat `json:"rmse,omitempty"`
}

func (r predictReport) print(w io.Writer) {
	fmt.Fprintf(w, "%d rows, %v\n", r.N, r.provenance)
	if r.Accuracy != nil {
		fmt.Fprintf(w, "accuracy %.6g (%d of %d)\n", *r.Accuracy, *r.Correct, r.N)
	}
	if r.RMSE != nil {
		fmt.Fprintf(w, "rmse %.6g\n", *r.RMSE)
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
	if c.Targets != "" || c.Scores != "" || c.Variance != "" {
		return fault.Input("%s is a model from pca, which has no --targets, --scores or --variance", job.file.name)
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
	if job.x, err = loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients); err != nil {
		return err
	}
	if err := job.defaultOutput(e, false); err != nil {
		return err
	}
	m.Float32 = e.compute.Precision == "f32"
	write := streamTo([]*output{job.out}, job.x.Rows, len(m.Values))
	err = job.inBlocks(e, len(m.Values), func(_ int, at gram.View[float64], s *gram.Settings) error {
		z, err := m.Project(e.ctx, at, s)
		if err != nil {
			return err
		}
		return write(z)
	})
	if err != nil {
		return err
	}
	report := predictReport{N: job.x.Rows, provenance: job.provenance(e, m.Kernel)}
	return e.report(report, report.print)
}

func (job *predictJob) predictRidge(e *env) error {
	m, err := loadModel(e, job.file, ridge.Load[float64])
	if err != nil {
		return err
	}
	width := m.Points.Cols
	if job.x, err = loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients); err != nil {
		return err
	}
	truth, err := loadTruth(e, job.predictCommand, job.x, m)
	if err != nil {
		return err
	}
	if err := job.defaultOutput(e, truth != nil); err != nil {
		return err
	}
	m.Float32 = e.compute.Precision == "f32"

	// The variance comes first, since values that have gone to a pipe cannot be taken back.
	var variance []float64
	if job.variance != nil {
		variance, err = m.Variance(e.ctx, job.x.view(), job.solverSettings(e))
		if err := dryrun.Continue(e.ctx, err); err != nil {
			return job.nameRows(err, 0)
		}
	}
	mean := *m
	if m.Weights != nil && job.x.Cols > width {
		// A feature that was zero throughout the fit has no weight. It counts only in
		// the length by which its row has been divided.
		mean.Points.Cols, mean.Normalize = width, false
	}
	report, err := job.predictMean(e, &mean, truth)
	if err != nil {
		return err
	}
	report.provenance = job.provenance(e, m.Kernel)
	if err := writeVector(job.variance, variance); err != nil {
		return err
	}
	if err := e.report(report, report.print); err != nil || m.Converged {
		return err
	}
	return fault.New(fault.ErrNotConverged, "the fit of %s did not converge, so its predictions may be far off", job.file.name)
}

// predictMean writes f and the labels, and compares them with truth, which may be nil.
func (job *predictJob) predictMean(e *env, m *ridge.Model[float64], truth *ridge.Targets) (report predictReport, err error) {
	report.N = job.x.Rows
	classifier, values, shape := m.Classes != nil, []*output{job.scores}, []int{report.N, m.Outputs()}
	if !classifier {
		values = append(values, job.out)
	}
	if !classifier && m.Outputs() == 1 {
		shape = shape[:1]
	}
	onlyScores := job.out == nil && truth == nil
	write := streamTo(values, shape...)
	var labels []string
	var distance float64
	err = job.inBlocks(e, m.Outputs(), func(first int, at gram.View[float64], s *gram.Settings) error {
		if m.Weights != nil {
			at.Cols = m.Points.Cols
		}
		f, err := m.Predict(e.ctx, at, s)
		if rows, ok := errors.AsType[*fault.RowsError](err); ok && rows.NoClass && onlyScores {
			err = nil
		}
		if err != nil {
			return err
		}
		labels = append(labels, m.Labels(f)...)
		for i := 0; truth != nil && !classifier && i < at.Rows; i++ {
			for j, value := range f.RawRowView(i) {
				distance = math.Hypot(distance, value-truth.Values.At(first+i, j))
			}
		}
		return write(f)
	})
	if err != nil {
		return report, err
	}
	if !classifier {
		if truth != nil {
			report.RMSE = new(jsonFloat(distance / math.Sqrt(float64(report.N)*float64(m.Outputs()))))
		}
		return report, nil
	}
	if truth != nil {
		report.score(labels, truth.Labels)
	}
	return report, writeLabels(job.out, labels)
}

func (r *predictReport) score(labels, truth []string) {
	var correct int
	for i, label := range truth {
		if sameText(label, labels[i]) {
			correct++
		}
	}
	r.Correct, r.Accuracy = &correct, new(float64(correct)/float64(len(labels)))
}

// inBlocks calls do with as many of the new points at a time as --memory has room
// for the outputs of. After an error no output counts as written.
func (job *predictJob) inBlocks(e *env, outputs int, do func(first int, at gram.View[float64], s *gram.Settings) error) error {
	// A block's outputs, the back end's sums, and garbage from the block before.
	const copies = 8
	x := num.View[float64](job.x.view())
	height := max(256, int(e.compute.budget()/int64(copies*8*outputs)))
	settings := e.settings()
	settings.Expect.Calls = num.CeilDiv(x.Rows, height)
	for first := 0; first < x.Rows; first += height {
		settings.Progress = func(p gram.Progress) {
			if rows := int64(min(height, x.Rows-first)); p.Stage == "" {
				p = gram.Progress{Done: int64(first) + rows*p.Done/max(1, p.Total), Total: int64(x.Rows), Stage: "computing"}
			}
			e.progress(p.Stage, p.Done, p.Total)
		}
		if err := do(first, gram.View[float64](x.Slice(first, min(x.Rows, first+height))), settings); err != nil {
			if stop := dryrun.Stopped(err); stop != nil {
				stop.Repeat(max(1, float64(x.Rows)/float64(height)))
			}
			for _, o := range e.outputs {
				o.written = false
			}
			return job.nameRows(err, first)
		}
	}
	return nil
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
