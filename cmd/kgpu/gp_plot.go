package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cmd/kgpu/internal/chart"
	"github.com/kgpu/kgpu/gp"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
)

// plotGP draws the rows that were learned from, whose target has that name.
func plotGP[T num.Float](e *env, c *gpCommand, plot *plotOutput, r *gp.Result[T], x *points[T], y []float64, name string) error {
	if x.Cols > 1 || c.Normalize {
		return plotLeftOut(plot, r, y, name)
	}
	data := chart.Series{Name: "data", Style: chart.Cloud, Colour: 7}
	for _, row := range r.Rows {
		data.X, data.Y = append(data.X, float64(x.Data[row])), append(data.Y, y[row])
	}
	places := 1000
	if len(r.Rows) < len(y) {
		data.Name = fmt.Sprintf("%d of the %d rows", len(r.Rows), len(y))
		places = 384 // A large model takes a solve for each batch of that many.
	}
	least, most := floats.Min(data.X), floats.Max(data.X)
	fit := chart.Series{Name: "mean, and 95% band", Colour: 1, X: floats.Span(make([]float64, places), least-(most-least)/20, most+(most-least)/20)}
	grid := gram.View[T]{Rows: places, Cols: 1, Stride: 1, Data: make([]T, places)}
	num.ConvertRow(grid.Data, fit.X)
	num.ConvertRow(fit.X, grid.Data)
	mean, err := r.Model.Predict(e.ctx, grid, e.settings())
	if err != nil {
		return fmt.Errorf("at the points of the plot: %w", err)
	}
	variances, err := r.Model.Variance(e.ctx, grid, c.solverSettings(e))
	if err != nil {
		return fmt.Errorf("at the points of the plot: %w", err)
	}
	var band mat.Dense
	if err := r.Model.Intervals(&band, mean, variances, 0.95); err != nil {
		return err
	}
	fit.Y, fit.Low, fit.High = mat.Col(nil, 0, mean), mat.Col(nil, 0, &band), mat.Col(nil, 1, &band)
	feature := "feature"
	if names := x.featureNames(); names != nil {
		feature = names[0]
	}
	return chart.Curves(plot, plot.format, "The fit, and the band for a new observation", chart.Axis{Label: feature}, chart.Axis{Label: name}, data, fit)
}

// plotLeftOut draws each row's prediction from the others. Its fitted value would flatter the model.
func plotLeftOut[T num.Float](plot *plotOutput, r *gp.Result[T], y []float64, name string) error {
	inside := chart.Series{Style: chart.Cloud, Colour: 1}
	outside := chart.Series{Style: chart.Cloud, Colour: 2}
	least, most := math.Inf(1), math.Inf(-1)
	for i, row := range r.Rows {
		s, p := &inside, r.LeftOut[i]
		if !p.Covers(y[row], 0.95) {
			s = &outside
		}
		s.X, s.Y = append(s.X, y[row]), append(s.Y, p.Mean)
		least, most = min(least, y[row]), max(most, y[row])
	}
	inside.Name = fmt.Sprintf("%d in their 95%% interval", len(inside.X))
	outside.Name = fmt.Sprintf("%d outside it", len(outside.X))
	equal := chart.Series{Name: "predicted = true", Style: chart.Dashed, Colour: 7, X: []float64{least, most}, Y: []float64{least, most}}
	title := fmt.Sprintf("Leave-one-out predictions of the %d rows learned from", len(r.Rows))
	return chart.Curves(plot, plot.format, title, chart.Axis{Label: "true " + name}, chart.Axis{Label: "predicted from the other rows"}, inside, outside, equal)
}
