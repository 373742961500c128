package main

import (
	"context"
	"errors"

	"github.com/kgpu/kgpu/internal/atomicfile"
	"github.com/kgpu/kgpu/internal/fault"
)

// The exit statuses.
const (
	exitDone        = 0
	exitVerdictNo   = 1
	exitBadInput    = 2
	exitUndecided   = 3
	exitResource    = 4
	exitBug         = 70
	exitInterrupted = 130
)

// A command that has printed its result returns one of these to set the exit
// status. They are not printed, and the command's outputs are kept, as they are
// with an error of kind fault.ErrNotConverged.
var (
	errVerdictNo = errors.New("the verdict is no")
	errNoVerdict = errors.New("there is no verdict")
)

func exitStatus(err error) int {
	switch {
	case err == nil:
		return exitDone
	case errors.Is(err, context.Canceled):
		return exitInterrupted
	case errors.Is(err, errVerdictNo):
		return exitVerdictNo
	case errors.Is(err, errNoVerdict), errors.Is(err, fault.ErrNotConverged):
		return exitUndecided
	case errors.Is(err, fault.ErrMemory), errors.Is(err, fault.ErrDevice), errors.Is(err, atomicfile.ErrDisk):
		return exitResource
	case errors.Is(err, fault.ErrInput):
		return exitBadInput
	}
	return exitBug
}

// hasResult reports whether a command that returned err has a result to keep.
func hasResult(err error) bool {
	status := exitStatus(err)
	lacksEntry := errors.As(err, new(*fault.EntryError))
	return status == exitDone || status == exitVerdictNo || status == exitUndecided && !lacksEntry
}
