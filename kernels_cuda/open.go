// Package cuda is the CUDA back end.
package cuda

import (
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
)

// Info describes a GPU.
type Info struct {
	Name         string
	Major, Minor int
	Memory       int64
}

var errAbsent = fault.New(fault.ErrDevice, "this build has no CUDA")

// Devices lists the GPUs.
func Devices() ([]Info, error) { return nil, errAbsent }

// Open opens GPUs as one back end.
func Open(...int) (backend.Backend, error) { return nil, errAbsent }
