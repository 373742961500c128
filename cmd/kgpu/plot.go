package main

import "github.com/kgpu/kgpu/cmd/kgpu/internal/chart"

// A plotOutput is an output for one of the functions of package chart.
type plotOutput struct {
	*output
	format chart.Format
}

// createPlot is createFile for a plot, in the format of the path's extension.
func (e *env) createPlot(path string) (*plotOutput, error) {
	if path == "" {
		return nil, nil
	}
	format, err := chart.FormatOf(path)
	if err != nil {
		return nil, err
	}
	o, err := e.createFile(path)
	if err != nil {
		return nil, err
	}
	return &plotOutput{o, format}, nil
}
