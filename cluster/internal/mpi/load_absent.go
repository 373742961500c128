//go:build kgpu_static || !((linux || darwin) && (amd64 || arm64))

package mpi

import (
	"time"

	"github.com/kgpu/kgpu/internal/fault"
)

func load() (*library, error) {
	return nil, fault.New(fault.ErrDevice, "this build cannot load MPI: that needs Linux or macOS on amd64 or arm64, "+
		"and a build without the tag kgpu_static")
}

// Nothing reaches these without a library.

func keepingSignalHandlers(func()) {}
func yield()                       {}
func sleep(time.Duration)          {}
func exitThroughLibc(int)          {}
