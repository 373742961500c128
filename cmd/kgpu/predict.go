package main

import (
	"fmt"
	"io"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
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
}

func (*predictCommand) Help() string {
	return `The model remembers its kernel, its classes and --normalize. With nothing to write and nothing to score, the predictions go to standard output. The flags for solving apply to --variance.

Examples:

	kgpu predict model.npz new.npy -o f.npy --variance variance.npy
	kgpu predict model.npz test.csv --target species
	kgpu predict pca.npz new.npy -o z.csv`
}

// predictJob is a predict command with its model and outputs open.
type predictJob struct {
	*predictCommand
	file                  *modelFile
	out, scores, variance *output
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
	job := &predictJob{predictCommand: c}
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
	if job.file.Kernel == model.Precomputed {
		e.compute.Precision = "f64"
	}
	if job.file.Kind == model.Ridge {
		return inPrecision(e, job, predictRidge[float32], predictRidge[float64])
	}
	if c.Targets != "" || c.Scores != "" || c.Variance != "" {
		return fault.Input("%s is a model from pca, which has no --targets, --scores or --variance", job.file.name)
	}
	return inPrecision(e, job, predictPCA[float32], predictPCA[float64])
}

// defaultOutput sends the predictions to standard output if they would
// otherwise be lost.
func (job *predictJob) defaultOutput(e *env, scored bool) (err error) {
	switch {
	case scored || len(e.outputs) > 0:
	case e.flags.JSON:
		e.note("the predictions are not written; name a file with -o")
	default:
		job.out, err = e.createArray("-", job.Format)
	}
	return err
}

func predictPCA[T form.Float](e *env, job *predictJob) error {
	m, err := loadModel(e, job.file, kpca.Load[T])
	if err != nil {
		return err
	}
	x, err := loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients)
	if err != nil {
		return err
	}
	if err := job.defaultOutput(e, false); err != nil {
		return err
	}
	m.Normalize = false // done on reading
	z, err := m.Project(e.ctx, x.view(), e.settings())
	if err != nil {
		return nameRows(err, x.name, 0, job.file.name)
	}
	report := predictReport{N: x.Rows}
	if report.provenance, err = modelProvenance(e, job.file, m.Kernel, m.Points); err != nil {
		return err
	}
	if err := writeMatrix(job.out, gram.ViewOf(z)); err != nil {
		return err
	}
	return e.report(report, report.print)
}

func predictRidge[T form.Float](e *env, job *predictJob) error {
	m, err := loadModel(e, job.file, ridge.Load[T])
	if err != nil {
		return err
	}
	width := m.Points.Cols
	x, err := loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients)
	if err != nil {
		return err
	}
	truth, err := loadTruth(e, job.predictCommand, x, m)
	if err != nil {
		return err
	}
	if err := job.defaultOutput(e, truth != nil); err != nil {
		return err
	}
	m.Normalize = false // done on reading

	mean, at := *m, x.view()
	if m.Weights != nil { // a feature that was zero throughout the fit has no weight
		mean.Points.Cols, at.Cols = width, width
	}
	f, err := mean.Predict(e.ctx, at, e.settings())
	if err != nil {
		return nameRows(err, x.name, 0, job.file.name)
	}
	report, labels := predictReport{N: x.Rows}, m.Labels(f)
	if truth != nil {
		report.score(f, labels, truth)
	}
	var variance []float64
	var failure error
	if job.variance != nil {
		if variance, failure = m.Variance(e.ctx, x.view(), job.solverSettings(e)); !hasResult(failure) {
			return nameRows(failure, x.name, 0, job.file.name)
		}
	}
	if !m.Converged {
		unsolved := fault.New(fault.ErrNotConverged, "the fit of %s did not converge, so its predictions may be far off", job.file.name)
		if failure != nil {
			unsolved = fmt.Errorf("%w; %w", unsolved, failure)
		}
		failure = unsolved
	}
	if m.Weights != nil {
		report.provenance = e.provenance(job.file.Kernel, "cpu")
	} else if report.provenance, err = modelProvenance(e, job.file, m.Kernel, m.Points); err != nil {
		return err
	}
	if err := job.write(f, labels, variance); err != nil {
		return err
	}
	if err := e.report(report, report.print); err != nil {
		return err
	}
	return failure
}

// write writes the outputs of a ridge model. labels and variance may be nil.
func (job *predictJob) write(f *mat.Dense, labels []string, variance []float64) error {
	values := func(o *output) error {
		if view := gram.ViewOf(f); view.Cols > 1 || labels != nil {
			return writeMatrix(o, view)
		}
		return writeVector(o, mat.Col(nil, 0, f))
	}
	if err := values(job.scores); err != nil {
		return err
	}
	if variance != nil {
		if err := writeVector(job.variance, variance); err != nil {
			return err
		}
	}
	if labels != nil {
		return writeLabels(job.out, labels)
	}
	return values(job.out)
}

func (r *predictReport) score(f *mat.Dense, labels []string, truth *ridge.Targets) {
	if labels == nil {
		want := mat.DenseCopyOf(truth.Values).RawMatrix().Data
		r.RMSE = new(jsonFloat(floats.Distance(f.RawMatrix().Data, want, 2) / math.Sqrt(float64(len(want)))))
		return
	}
	var correct int
	for i, label := range truth.Labels {
		if label == labels[i] {
			correct++
		}
	}
	r.Correct, r.Accuracy = &correct, new(float64(correct)/float64(len(labels)))
}
