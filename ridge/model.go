package ridge

import (
	"cmp"
	"context"
	"io"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Model is a fitted function. Its methods are safe for concurrent use.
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

// Predict returns f at the rows of y, as Predictor.Predict sets its mean. Each call
// prepares the model anew: for many calls, use Prepare.
func (m *Model[T]) Predict(ctx context.Context, y gram.View[T], s *gram.Settings) (*mat.Dense, error) {
	p, err := m.prepare(model.Lend(ctx), s, nil)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	mean := new(mat.Dense)
	if err = p.Predict(ctx, mean, nil, y); !model.HasValues(err) {
		return nil, err
	}
	return mean, err
}

// Variance returns the posterior variance of f at the rows of y, as Predictor.Predict sets it, or
// nil with any error. Each call solves anew: for many calls, use Prepare.
func (m *Model[T]) Variance(ctx context.Context, y gram.View[T], s *Settings) ([]float64, error) {
	if _, err := num.View[T](y).Checked("Y"); err != nil {
		return nil, err
	}
	once := *cmp.Or(s, &Settings{})
	once.Rows = y.Rows
	p, err := m.Prepare(model.Lend(ctx), &once)
	if err != nil {
		return nil, err
	}
	defer p.Close()
	variance := make([]float64, y.Rows)
	if err := p.Predict(ctx, nil, variance, y); err != nil {
		return nil, err
	}
	return variance, nil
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
	// Shares are means of zeros and ones, so their rounding is that of 1.
	same := func(a, b float64) bool { return math.Abs(a-b) < 16*num.Roundoff64 }
	for c, share := range mean {
		if c != best && same(share, mean[best]) && same(share, scores[c]) && same(share, scores[best]) {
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
