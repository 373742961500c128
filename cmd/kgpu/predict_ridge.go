package main

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/ridge"
)

// ridgeJob is a predictJob for a model from fit or gp.
type ridgeJob struct {
	*predictJob
	model     *ridge.Model[float64]
	truth     *ridge.Targets // nil if not given
	variances []float64      // of all rows, if anything needs them
	report    predictReport
}

func (job *predictJob) predictRidge(e *env) (err error) {
	r := &ridgeJob{predictJob: job}
	if r.model, err = loadModel(e, job.file, ridge.Load[float64]); err != nil {
		return err
	}
	m, width := r.model, r.model.Points.Cols
	if job.intervals != nil && !m.GaussianProcess {
		return fault.Input("%s is not from gp, so its ridge is no learned noise, and --intervals would not be calibrated; use gp, or --variance", job.file.name)
	}
	if job.x, err = loadNewPoints(e, job.X, job.inputFlags, job.file, &m.Points, m.Coefficients, m.Scale); err != nil {
		return err
	}
	if gained := m.Points.Cols - width; m.Scale != nil { // features that were zero throughout the fit
		m.Center, m.Scale = append(m.Center, make([]float64, gained)...), append(m.Scale, slices.Repeat([]float64{1}, gained)...)
	}
	if r.truth, err = loadTruth(e, job.predictCommand, job.x, m); err != nil {
		return err
	}
	if err := job.defaultOutput(e, r.truth != nil); err != nil {
		return err
	}
	m.Float32, r.report.N = e.compute.Precision == "f32", job.x.Rows

	// The variances come first, since values that have gone to a pipe cannot be taken back.
	if err := r.findVariances(e); err != nil {
		return err
	}
	if m.Weights != nil && job.x.Cols > width {
		// A feature that was zero throughout the fit has no weight. It counts only in
		// the length by which its row has been divided.
		m.Points.Cols, m.Normalize = width, false
		if m.Scale != nil {
			m.Center, m.Scale = m.Center[:width], m.Scale[:width]
		}
	}
	if err := r.writeMeans(e); err != nil {
		return err
	}
	r.report.provenance = job.provenance(e, m.Kernel)
	if err := writeVector(job.variance, r.variances); err != nil {
		return err
	}
	if err := e.report(r.report, r.report.print); err != nil || m.Converged {
		return err
	}
	return fault.New(fault.ErrNotConverged, "the fit of %s did not converge, so its predictions may be far off", job.file.name)
}

func (r *ridgeJob) prepare(e *env) (*ridge.Predictor[float64], error) {
	s := r.solverSettings(e)
	warn := sync.OnceFunc(func() {
		e.note("nll and coverage need variances by conjugate gradients, which take far longer than the means; --rmse-only leaves them out, and --limit scores fewer rows")
	})
	s.Rows, s.Progress = r.x.Rows, func(p ridge.Progress) {
		if !r.writesVariances() && strings.HasSuffix(p.Stage, "by conjugate gradients") {
			warn()
		}
		r.progress(e, p.Stage, p.Done, p.Total)
	}
	return r.model.Prepare(model.Lend(e.ctx), s)
}

// writesVariances reports whether a file needs them.
func (r *ridgeJob) writesVariances() bool { return r.variance != nil || r.intervals != nil }

// calibrates reports whether nll and coverage are wanted.
func (r *ridgeJob) calibrates() bool {
	m := r.model
	return m.GaussianProcess && m.Classes == nil && m.Points.Rows > 0 && r.truth != nil && !r.RMSEOnly
}

// findVariances sets r.variances if an output or the report needs them. The report can do without.
func (r *ridgeJob) findVariances(e *env) error {
	asked := r.writesVariances()
	if !asked && !r.calibrates() {
		return nil
	}
	predictor, err := r.prepare(e)
	if err != nil {
		return err
	}
	defer predictor.Close()
	r.variances = make([]float64, r.x.Rows)
	err = r.inBlocks(e, r.blockHeight(e, r.model.Points.Rows, 1), func(at gram.View[float64]) error {
		return predictor.Predict(e.ctx, nil, r.variances[r.first:][:at.Rows], at)
	})
	if !asked && (errors.Is(err, ridge.ErrNotConverged) || errors.Is(err, ridge.ErrMemory)) {
		e.note("nll and coverage are not given: %v", err)
		r.variances, r.report.NLL, r.report.Coverage = nil, new(jsonFloat(math.NaN())), new(jsonFloat(math.NaN()))
		return nil
	}
	return dryrun.Continue(e.ctx, err)
}

// writeMeans writes f, the labels and the intervals, and compares them with the truth.
func (r *ridgeJob) writeMeans(e *env) error {
	m, n := r.model, r.x.Rows
	predictor, err := r.prepare(e)
	if err != nil {
		return err
	}
	defer predictor.Close()

	classifier, values, shape := m.Classes != nil, []*output{r.scores}, []int{n, m.Outputs()}
	if !classifier {
		values = append(values, r.out)
	}
	if !classifier && m.Outputs() == 1 {
		shape = shape[:1]
	}
	write, writeEnds := streamTo(values, shape...), streamTo([]*output{r.intervals}, n, 2*m.Outputs())
	var labels []string
	err = r.inBlocks(e, r.blockHeight(e, m.Points.Rows, m.Outputs()), func(at gram.View[float64]) error {
		if m.Weights != nil {
			at.Cols = m.Points.Cols
		}
		var f mat.Dense
		err := predictor.Predict(e.ctx, &f, nil, at)
		if rows, ok := errors.AsType[*fault.RowsError](err); ok && rows.NoClass && r.out == nil && r.truth == nil {
			err = nil // only the scores are wanted
		}
		if err != nil {
			return r.forAllBlocks(err)
		}
		labels = append(labels, m.Labels(&f)...)
		if err := r.compare(&f); err != nil {
			return err
		}
		if err := r.writeIntervals(&f, writeEnds); err != nil {
			return err
		}
		return write(&f)
	})
	if err != nil || !classifier {
		return err
	}
	if r.truth != nil {
		r.report.score(labels, r.truth.Labels)
	}
	return writeLabels(r.out, labels)
}

// compare adds the share of the block in hand, whose means are f, to the figures of a regression.
func (r *ridgeJob) compare(f *mat.Dense) error {
	if r.truth == nil || r.model.Classes != nil {
		return nil
	}
	truth, report := dense.Rows(r.truth.Values.(*mat.Dense), r.first, r.first+r.height), &r.report
	if report.RMSE == nil {
		report.RMSE = new(jsonFloat)
	}
	var distance float64
	for i := range r.height {
		for j, value := range f.RawRowView(i) {
			distance = math.Hypot(distance, value-truth.At(i, j))
		}
	}
	*report.RMSE = jsonFloat(math.Hypot(float64(*report.RMSE), distance/math.Sqrt(float64(report.N)*float64(r.model.Outputs()))))
	if !r.calibrates() || r.variances == nil {
		return nil
	}
	if report.NLL == nil {
		report.NLL, report.Coverage = new(jsonFloat), new(jsonFloat)
	}
	block, err := r.model.Calibration(truth, f, r.variances[r.first:][:r.height])
	share := float64(r.height) / float64(r.first+r.height) // of the rows so far
	*report.NLL = jsonFloat((1-share)*float64(*report.NLL) + share*block.NLL)
	*report.Coverage += jsonFloat(share * (block.Coverage - float64(*report.Coverage)))
	return err
}

// writeIntervals writes those of the block in hand, whose means are f.
func (r *ridgeJob) writeIntervals(f *mat.Dense, write func(*mat.Dense) error) error {
	if r.intervals == nil {
		return nil
	}
	var ends mat.Dense
	if err := r.model.Intervals(&ends, f, r.variances[r.first:][:r.height], *cmp.Or(r.Level, new(float64))); err != nil {
		return err
	}
	return write(&ends)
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
