package ridge

import (
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// A Gaussian process says that a new observation is normal, about the mean that
// Predict gives, with the posterior variance plus that of the noise.

// Calibration says how well a Gaussian process has foreseen some observations.
type Calibration struct {
	// NLL is the negative log of the predicted density at the true values: the
	// mean for a row, with its outputs summed. Lower is better.
	NLL float64
	// Coverage is the share of the true values that lie in their 95% intervals.
	Coverage float64
}

// Calibration compares the true values at some points with the mean and variance that Predict
// gave there. It adds the noise, so the model must be a GaussianProcess.
func (m *Model[T]) Calibration(truth mat.Matrix, mean *mat.Dense, variance []float64) (Calibration, error) {
	deviations, err := m.deviations(mean, variance)
	if err != nil {
		return Calibration{}, err
	}
	rows, outputs := mean.Dims()
	if dense.IsNil(truth) {
		return Calibration{}, fault.Input("the true values are nil")
	}
	if r, c := truth.Dims(); r != rows || c != outputs {
		return Calibration{}, fault.Input("the true values are %d×%d, and the means %d×%d", r, c, rows, outputs)
	}
	var sum Calibration
	reach := halfWidth(0.95)
	for i, deviation := range deviations {
		for j, predicted := range mean.RawRowView(i) {
			value := truth.At(i, j)
			if !num.Finite(value) {
				return Calibration{}, fault.Input("row %d, column %d of the true values is %v", i+1, j+1, value)
			}
			sum.NLL += num.Square((value-predicted)/deviation)/2 + math.Log(math.Sqrt(2*math.Pi)*deviation)
			if math.Abs(value-predicted) <= reach*deviation {
				sum.Coverage++
			}
		}
	}
	return Calibration{sum.NLL / float64(rows), sum.Coverage / float64(rows*outputs)}, nil
}

// Intervals sets dst to the intervals that hold a new observation with the probability level, or 0.95 if that is 0, given
// the mean and variance from Predict. Columns 2j and 2j+1 are the lower and upper ends for output j, and an
// empty dst is allocated. It adds the noise, so the model must be a GaussianProcess.
func (m *Model[T]) Intervals(dst, mean *mat.Dense, variance []float64, level float64) error {
	deviations, err := m.deviations(mean, variance)
	if err != nil {
		return err
	}
	rows, outputs := mean.Dims()
	switch {
	case level == 0:
		level = 0.95
	case !(level > 0 && level < 1):
		return fault.Input("the level of an interval is a probability, between 0 and 1, but is %g", level)
	}
	if dst == nil {
		return fault.Input("dst is nil")
	}
	if dst.IsEmpty() {
		dst.ReuseAs(rows, 2*outputs)
	}
	if out, err := dense.ViewOf(dst).CheckedShape("dst", rows, 2*outputs); err != nil {
		return err
	} else if out.Overlaps(dense.ViewOf(mean)) {
		return fault.Input("dst shares memory with mean")
	}
	reach := halfWidth(level)
	for i, deviation := range deviations {
		ends := dst.RawRowView(i)
		for j, predicted := range mean.RawRowView(i) {
			ends[2*j], ends[2*j+1] = predicted-reach*deviation, predicted+reach*deviation
		}
	}
	return nil
}

// halfWidth returns how many standard deviations about its mean hold a normal variable with that probability.
func halfWidth(level float64) float64 { return math.Sqrt2 * math.Erfinv(level) }

// deviations checks the results of Predict, and returns the standard deviation of an observation at each row.
func (m *Model[T]) deviations(mean *mat.Dense, variance []float64) ([]float64, error) {
	if m == nil || !m.GaussianProcess || m.Classes != nil {
		return nil, fault.Input("the model's ridge is not a learned variance of the noise, so its intervals would not be calibrated: fit it as a Gaussian process")
	}
	if mean == nil {
		return nil, fault.Input("mean is nil")
	}
	if _, err := dense.ViewOf(mean).CheckedShape("mean", len(variance), m.Outputs()); err != nil {
		return nil, err
	}
	if err := checkFinite(mean, "mean"); err != nil {
		return nil, err
	}
	deviations := make([]float64, len(variance))
	for i, v := range variance {
		if deviations[i] = math.Sqrt(v + m.Ridge); !(v >= 0) || !num.Finite(deviations[i]) {
			return nil, fault.Input("the variance at row %d is %v", i+1, v)
		}
	}
	return deviations, nil
}
