package main

import "github.com/kgpu/kgpu/internal/fault"

// claimInput is called before the input at path is read.
func (e *env) claimInput(path string) error {
	if path == "-" {
		if e.stdinTaken {
			return fault.Input("only one input can be standard input")
		}
		e.stdinTaken = true
	}
	return nil
}
