package cudriver

import "github.com/kgpu/kgpu/internal/fault"

func load() (Driver, error) {
	return nil, fault.New(fault.ErrDevice, "this build cannot load a CUDA driver")
}
