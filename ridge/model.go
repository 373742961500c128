package ridge

import (
	"cmp"
	"context"
	"io"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// Model is a fitted function. Its methods are safe for concurrent use. Each
// call prepares the training points anew, so give it many points at once.
type Model[T float32 | float64] struct {
	Kernel kernel.Kernel // zero for a precomputed K
	Points gram.View[T]  // the training points; zero for a precomputed K
	// Coefficients is α, with a row for each point. After a primal solve it is
	// nil, and Weights has a row for each column of mercer's monomial features.
	Coefficients, Weights *mat.Dense
	Mean                  []float64 // is added to each output; nil for none
	Ridge                 float64
	// GaussianProcess says that Ridge is a learned variance of the noise, so that it and
	// the posterior variance add up to that of a new observation.
	GaussianProcess bool
	Classes         []string // the label of each output; nil for regression
	Targets         []string // the name of each output of a regression, if known; a file keeps them if there are several
	Converged       bool     // false if the fit returned ErrNotConverged

	// Normalize makes the methods scale a copy of new points to unit length.
	// Set it if gram.Normalize was applied to the training points.
	Normalize bool
	// Center and Scale, unless nil, then turn coordinate j of a new point into (y − Center[j])/Scale[j].
	// Settings.Standardize sets them. Set them yourself if gram.Standardize was applied to the training points.
	Center, Scale []float64
	// Columns may be set to the names of the points' columns, for Save to keep.
	Columns []string
	// Float32 lets Predict use float32 entries, as a Model[float32] always may.
	Float32 bool

	loaded num.View[float64] // the points of a file, if Points are those rounded
}

// Predict returns f at the rows of y, with a column for each target or class.
// For a precomputed model, y is K(new, training).
//
// Rounding leaves each value three digits, of its own or of f's usual size: rows
// that would have fewer in float32 are done in float64. Rows that have fewer even so,
// or at which all of a classifier's scores underflow, are named by an
// ErrNotConverged, which comes with f.
func (m *Model[T]) Predict(ctx context.Context, y gram.View[T], s *gram.Settings) (*mat.Dense, error) {
	f, err := m.function()
	if err != nil {
		return nil, err
	}
	if err := model.CheckCall(ctx, y.Rows, m.Outputs()); err != nil {
		return nil, err
	}
	var values *mat.Dense
	if m.Weights != nil {
		values, err = m.byWeights(ctx, f, y, model.CPU(s))
		rounding.ReportForm(ctx, gram.Form{Product: gram.LowRank, Rank: m.Weights.RawMatrix().Rows})
	} else {
		// The targets were at least as long as R·α.
		typical := columnNorms(m.Coefficients)
		floats.Scale(m.Ridge/math.Sqrt(float64(m.Coefficients.RawMatrix().Rows)), typical)
		values, err = f.At(ctx, y, typical, m.Classes != nil, s)
	}
	if values != nil && m.Mean != nil { // only now, since a large mean would excuse any error of f
		addToRows(values, 1, m.Mean)
		if err := model.CheckOutputs(values); err != nil {
			return nil, err
		}
	}
	if err != nil || m.Classes == nil {
		return values, err
	}
	return values, checkScores(values, m.Mean)
}

// byWeights returns Φ(y)·Weights.
func (m *Model[T]) byWeights(ctx context.Context, f *model.Function[T], y gram.View[T], cpu dense.CPU) (*mat.Dense, error) {
	_, rows, err := f.Prepare(y)
	if err != nil {
		return nil, err
	}
	values := dense.New(y.Rows, m.Outputs())
	if dryrun.Active(ctx) {
		return nil, forecastFeatures(ctx, cpu, float64(y.Rows), m.Weights.RawMatrix().Rows, m.Outputs())
	}
	err = lowrank.MonomialsOf(m.Kernel, rows, cpu.Threads).EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		if features, weights := phi.RawMatrix().Cols, m.Weights.RawMatrix().Rows; features != weights {
			return fault.Input("the model is damaged: it has %d weights for %d features", weights, features)
		}
		cpu.Gemm(dense.Rows(values, lo, hi), 1, phi, m.Weights, 0)
		return nil
	})
	if err := cmp.Or(err, model.CheckOutputs(values)); err != nil {
		return nil, err
	}
	return values, nil
}

// checkScores names the rows of a classifier's scores that decide on no class.
func checkScores(scores *mat.Dense, mean []float64) error {
	var blank []int
	for i := range scores.RawMatrix().Rows {
		if classOf(scores.RawRowView(i), mean) < 0 {
			blank = append(blank, i)
		}
	}
	if blank == nil {
		return nil
	}
	return &fault.RowsError{Rows: blank, NoClass: true, Reason: "every score is zero or underflows, so there is no class: " +
		"the kernel sees no training point from there; scale the points as in the fit, or fit a wider kernel"}
}

// classOf returns the first class with the largest score, which includes the mean if that is not nil. It
// returns −1 if what should decide is lost: entries of K that became zero, as those below
// 1e-302 may, or a value of f that vanishes beside the mean of two equally common classes.
func classOf(scores, mean []float64) int {
	if floats.Norm(scores, math.Inf(1)) < 1e-290 {
		return -1
	}
	best := floats.MaxIdx(scores)
	for c, share := range mean {
		atShare := func(score float64) bool { return math.Abs(score-share) < 16*num.Roundoff64*share }
		if c != best && atShare(scores[c]) && atShare(scores[best]) && atShare(mean[best]) {
			return -1
		}
	}
	return best
}

// Labels returns, for each row of scores from Predict, the first class with the
// largest score, or "" if they all underflow. It returns nil for a model without
// classes, and for scores that have not a column for each.
func (m *Model[T]) Labels(scores *mat.Dense) []string {
	if m == nil || len(m.Classes) == 0 || scores == nil || scores.RawMatrix().Cols != len(m.Classes) || len(m.Mean) > len(m.Classes) {
		return nil
	}
	labels := make([]string, scores.RawMatrix().Rows)
	for i := range labels {
		if class := classOf(scores.RawRowView(i), m.Mean); class >= 0 {
			labels[i] = m.Classes[class]
		}
	}
	return labels
}

// Outputs returns the number of targets or classes.
func (m *Model[T]) Outputs() int {
	if m == nil || m.outputs() == nil {
		return 0
	}
	return m.outputs().RawMatrix().Cols
}

func (m *Model[T]) outputs() *mat.Dense {
	if m.Weights != nil {
		return m.Weights
	}
	return m.Coefficients
}

// function returns f, if the model's fields fit together.
func (m *Model[T]) function() (*model.Function[T], error) {
	if m.Outputs() == 0 {
		return nil, model.ErrNotFitted
	}
	if m.Classes != nil && len(m.Classes) != m.Outputs() {
		return nil, fault.Input("the model has %d classes, but %d outputs", len(m.Classes), m.Outputs())
	}
	if m.Mean != nil && (len(m.Mean) != m.Outputs() || num.FirstNotFinite(m.Mean) >= 0) {
		return nil, fault.Input("the model's mean is not a finite number for each of its %d outputs", m.Outputs())
	}
	f := &model.Function[T]{Kernel: m.Kernel, Points: num.View[T](m.Points), Loaded: m.loaded, Coefficients: m.Coefficients,
		Normalize: m.Normalize, Center: m.Center, Scale: m.Scale, Columns: m.Columns, Float32: m.Float32}
	if m.Weights != nil && f.Precomputed() {
		return nil, fault.Input("the model has weights, but no points")
	}
	return f, f.Check()
}

// Save writes the model as an npz file. It refuses a kernel that calls a Go
// function, which no file can hold.
func (m *Model[T]) Save(w io.Writer) error {
	f, err := m.function()
	if err != nil {
		return err
	}
	file, err := f.File(model.Ridge)
	if err != nil {
		return err
	}
	file.Weights, file.Ridge, file.Converged = m.Weights, m.Ridge, m.Converged
	file.Classes, file.Targets, file.Mean, file.GaussianProcess = m.Classes, m.Targets, m.Mean, m.GaussianProcess
	return model.Write(w, file)
}

// Load reads a model from the size bytes in r, and converts its points to T. A
// file that is damaged, or of a newer format, is an ErrInput.
func Load[T float32 | float64](r io.ReaderAt, size int64) (*Model[T], error) {
	f, k, err := model.Load[T](r, size, model.Ridge)
	if err != nil {
		return nil, err
	}
	return &Model[T]{
		Kernel: k, Points: gram.View[T](f.Points), Coefficients: f.Coefficients, Weights: f.Weights, Ridge: f.Ridge,
		Classes: f.Classes, Targets: f.Targets, Converged: f.Converged, Normalize: f.Normalize, Columns: f.Columns, loaded: f.Loaded,
		Mean: f.Mean, GaussianProcess: f.GaussianProcess, Center: f.Center, Scale: f.Scale,
	}, nil
}
