package main

import (
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/cmd/kgpu/internal/dataset"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// trainingData is what fit has read.
type trainingData[T num.Float] struct {
	x             *points[T]
	kernel        kernel.Kernel
	targets       ridge.Targets
	center, scale []float64 // if x has been standardised
}

func loadTraining[T num.Float](e *env, c *fitCommand) (data trainingData[T], err error) {
	if data.x, data.kernel, err = loadKernelInput[T](e, c.X, c.Kernel, &c.inputFlags); err != nil {
		return data, err
	}
	data.targets, err = loadTargets(e, c.Targets, c.Classify, &c.inputFlags, data.x)
	return data, err
}

// loadStandardized is loadTraining for --standardize. It rounds the points to T only once they are standardised,
// so that a column far from the origin keeps its digits. gamma=scale and median are measured then too.
func loadStandardized[T num.Float](e *env, c *fitCommand) (data trainingData[T], err error) {
	if c.precomputed() {
		return data, fault.Input("--standardize scales points, and -k precomputed has none")
	}
	if err := checkKernel(c.Kernel); err != nil {
		return data, err
	}
	wide, err := loadPoints[float64](e, c.X, &c.inputFlags)
	if err != nil {
		return data, err
	}
	if data.targets, err = loadTargets(e, c.Targets, c.Classify, &c.inputFlags, wide); err != nil {
		return data, err
	}
	sizes := wide.roundingByColumn()
	if data.center, data.scale, err = gram.Standardize(wide.view()); err != nil {
		return data, fmt.Errorf("%s: %w", wide.name, err)
	}
	narrow := num.Convert[T](num.View[float64](wide.view()))
	floats.Div(sizes, data.scale)
	for at, z := range narrow.Data[:wide.Rows*wide.Cols] {
		sizes[at%wide.Cols] = max(sizes[at%wide.Cols], math.Abs(float64(z)-wide.Data[at]))
	}
	data.x = &points[T]{name: wide.name, Table: &dataset.Table[T]{
		Rows: wide.Rows, Cols: wide.Cols, Data: narrow.Data, Columns: wide.Columns, Sparse: wide.Sparse, ZeroBased: wide.ZeroBased,
		Rounding: wide.standardRoundingOf(sizes),
		Blur:     wide.Blur, // such a column may have passed for a constant one
	}}
	data.kernel, err = kernelFor(e, c.Kernel, data.x)
	return data, err
}

// roundingByColumn bounds how far reading has moved the numbers of each column.
func (p *points[T]) roundingByColumn() []float64 {
	sizes := make([]float64, p.Cols)
	for at := 0; p.Rounding.Error > 0 && at < p.Rows*p.Cols; at++ {
		if size := math.Abs(float64(p.Data[at])); size >= dataset.LeastRounded {
			sizes[at%p.Cols] = max(sizes[at%p.Cols], min(p.Rounding.Error, num.PrecisionOf[T]().Roundoff*size))
		}
	}
	return sizes
}

// standardRounding returns the Rounding that p has once its leading columns are divided by scale.
func (p *points[T]) standardRounding(scale []float64) dataset.Rounding {
	sizes := p.roundingByColumn()
	floats.Div(sizes[:len(scale)], scale)
	return p.standardRoundingOf(sizes)
}

// standardRoundingOf sums up the errors of p's columns, which are in standard deviations.
func (p *points[T]) standardRoundingOf(sizes []float64) dataset.Rounding {
	worst := floats.MaxIdx(sizes)
	return dataset.Rounding{Error: sizes[worst], Spread: 2 * sizes[worst], Feature: "the standardised " + p.FeatureName(worst)}
}
