// Package device reports what can compute on this machine, and opens it.
package device

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/simd"
	cuda "github.com/kgpu/kgpu/kernels_cuda"
)

// The kinds of error, for use with errors.Is.
var (
	ErrInput  = fault.ErrInput  // no device has that name
	ErrDevice = fault.ErrDevice // the device is missing or failed its self-test
)

// Device is an open back end. It is safe for concurrent use.
type Device backend.Handle

// Open opens the device with the given name:
//
//	auto         a GPU for large work, if one passes its self-test; else the CPU
//	cpu          the widest vector instructions that the CPU has
//	cpu:go       plain Go
//	cpu:avx2, cpu:avx512, cpu:neon
//	cuda         the first GPU
//	cuda:I       GPU number I, from 0
//	cuda:all     every GPU
//
// The empty name means auto. No other device falls back to another.
func Open(name string) (*Device, error) {
	b, err := open(strings.ToLower(strings.TrimSpace(name)))
	if err != nil {
		return nil, err
	}
	return (*Device)(backend.NewHandle(b)), nil
}

func open(name string) (backend.Backend, error) {
	kind, which, _ := strings.Cut(name, ":")
	switch {
	case name == "" || name == "auto":
		return newAuto(func() (backend.Backend, error) { return cuda.Open(0) })
	case name == "cpu" || kind == "cpu" && simd.Known(which):
		return fallback.Open(which)
	case name == "cuda":
		return cuda.Open(0)
	case name == "cuda:all":
		return openAllGPUs()
	case kind == "cuda":
		if ordinal, err := strconv.ParseUint(which, 10, 16); err == nil {
			return cuda.Open(int(ordinal))
		}
	}
	return nil, fault.Input("unknown device %.40q: the devices are auto, cpu, cpu:%s, cuda, cuda:I and cuda:all",
		name, strings.Join(simd.Names(), ", cpu:"))
}

func openAllGPUs() (backend.Backend, error) {
	gpus, err := cuda.Devices()
	if err != nil {
		return nil, err
	}
	ordinals := make([]int, len(gpus))
	for i := range ordinals {
		ordinals[i] = i
	}
	return cuda.Open(ordinals...)
}

// Name returns the device's name. That of auto is "auto", since it chooses for
// each matrix, and that of a Device that was not opened is empty.
func (d *Device) Name() string {
	if d.backend() == nil {
		return ""
	}
	return d.backend().Name()
}

// Close frees the device. Close the matrices that use it first. Closing nil is harmless.
func (d *Device) Close() error {
	if d.backend() == nil {
		return nil
	}
	return d.backend().Close()
}

func (d *Device) backend() backend.Backend {
	if d == nil {
		return nil
	}
	return (*backend.Handle)(d).Backend()
}

// Info describes a device.
type Info struct {
	Name      string // for Open
	Available bool
	Reason    string // why it is or is not usable
	Preferred bool   // auto chooses it for large work
}

// List describes every device, usable or not. It opens each GPU, to run its
// self-test.
func List() []Info {
	var list []Info
	preferred := 0
	for i, name := range simd.Names() {
		available, reason := simd.Supported(name)
		list = append(list, Info{Name: "cpu:" + name, Available: available, Reason: reason})
		if available {
			preferred = i
		}
	}
	gpus := listGPUs()
	if gpus[0].Available {
		preferred = len(list)
	}
	list = append(list, gpus...)
	list[preferred].Preferred = true
	return list
}

func listGPUs() []Info {
	gpus, err := cuda.Devices()
	if err != nil {
		return []Info{{Name: "cuda", Reason: err.Error()}}
	}
	var list []Info
	for i, gpu := range gpus {
		b, err := cuda.Open(i)
		verdict := "passed the self-test"
		if err == nil {
			if noted, ok := b.(interface{ Note() string }); ok && noted.Note() != "" {
				verdict = noted.Note()
			}
			err = b.Close()
		}
		if err != nil {
			verdict = err.Error()
		}
		list = append(list, Info{
			Name:      fmt.Sprintf("cuda:%d", i),
			Available: err == nil,
			Reason:    fmt.Sprintf("%s, sm_%d%d, %s: %s", gpu.Name, gpu.Major, gpu.Minor, humanize.IBytes(uint64(gpu.Memory)), verdict),
		})
	}
	return list
}
