package ridge

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
)

// Targets is what to fit, one row or label to a point. Set Values or Labels.
type Targets struct {
	Values mat.Matrix // Y, for regression
	Names  []string   // of the columns of Values, if they have any, for the model to keep
	// Labels, for classification, become one column of 0 and 1 for each
	// class. Labels that differ as text are different classes.
	Labels []string
}

// setTargets sets y, the classes and the held-out rows.
func (p *problem) setTargets(t Targets) (err error) {
	n := p.n
	p.labels = t.Labels
	if p.y, p.classes, err = model.Targets(t.Values, t.Labels, n); err != nil {
		return err
	}
	if t.Names != nil && (t.Labels != nil || len(t.Names) != p.y.RawMatrix().Cols) {
		return fault.Input("the %d names are not one for each column of the targets' values", len(t.Names))
	}
	if p.Mean {
		p.mean = num.ColumnMeans(dense.ViewOf(p.y), nil)
		if addToRows(p.y, -1, p.mean); checkFinite(p.y, "") != nil {
			return fault.Input("the range of the targets is too large for float64")
		}
	}
	if p.Holdout == 0 {
		return nil
	}
	if n < 2 {
		return fault.Input("a holdout needs at least 2 rows, but there is 1")
	}
	p.held = make([]bool, n)
	count := min(n-1, max(1, int(math.Round(p.Holdout*float64(n)))))
	for _, i := range rand.New(rand.NewPCG(p.Seed, 1)).Perm(n)[:count] {
		p.held[i] = true
	}
	return nil
}

// targets returns a copy of y with zeros in the held rows, which have no part in the mean.
func (p *problem) targets(held []bool) *mat.Dense {
	y := mat.DenseCopyOf(p.y)
	if p.Mean && held != nil {
		addToRows(y, -1, num.ColumnMeans(dense.ViewOf(y), held))
	}
	clearRows(y, held)
	return y
}

// addToRows adds sign times row, which may be nil, to each row of a.
func addToRows(a *mat.Dense, sign float64, row []float64) {
	for i := 0; row != nil && i < a.RawMatrix().Rows; i++ {
		floats.AddScaled(a.RawRowView(i), sign, row)
	}
}

// score compares a solution with the targets of the held-out rows.
func (p *problem) score(ridge float64, s *solution) Trial {
	_, columns := p.y.Dims()
	var mean, shift []float64 // of the fitted rows, and its excess over that of all rows
	if p.Mean {
		shift = num.ColumnMeans(dense.ViewOf(p.y), p.held)
		mean = floats.AddTo(make([]float64, columns), p.mean, shift)
	}
	sum := make([]float64, columns)
	plus := func(row, offset []float64) []float64 {
		if offset == nil {
			return row
		}
		return floats.AddTo(sum, row, offset)
	}
	var distance, rows, right float64
	for i, held := range p.held {
		if !held {
			continue
		}
		fitted, want := s.fitted.RawRowView(i), p.y.RawRowView(i)
		distance = math.Hypot(distance, floats.Distance(plus(fitted, shift), want, 2))
		if class := classOf(plus(fitted, mean), mean); class >= 0 && p.labels != nil && p.classes[class] == p.labels[i] {
			right++
		}
		rows++
	}
	if p.classes == nil {
		right = math.NaN()
	}
	return Trial{ridge, distance / math.Sqrt(rows*float64(columns)), right / rows, s.residual, p.verdict(ridge, s) == nil}
}
