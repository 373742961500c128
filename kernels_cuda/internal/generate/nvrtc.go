//go:build linux

package main

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/ebitengine/purego"
)

// nvrtc is NVIDIA's run-time compiler. Each function returns 0 on success.
type nvrtc struct {
	create           func(program *uintptr, source, name string, headers int32, contents, names uintptr) int32
	build            func(program uintptr, count int32, options **byte) int32
	logSize, ptxSize func(program uintptr, size *uint64) int32
	log, ptx         func(program uintptr, text *byte) int32
	destroy          func(program *uintptr) int32
}

func loadNVRTC(dir string) (*nvrtc, error) {
	// NVRTC opens its built-ins by name, and finds them if they are loaded.
	if _, err := purego.Dlopen(filepath.Join(dir, "libnvrtc-builtins.so.12.4"), purego.RTLD_NOW|purego.RTLD_GLOBAL); err != nil {
		return nil, err
	}
	library, err := purego.Dlopen(filepath.Join(dir, "libnvrtc.so.12.4.127"), purego.RTLD_NOW)
	if err != nil {
		return nil, err
	}
	n := new(nvrtc)
	for name, function := range map[string]any{
		"nvrtcCreateProgram": &n.create, "nvrtcCompileProgram": &n.build, "nvrtcDestroyProgram": &n.destroy,
		"nvrtcGetProgramLogSize": &n.logSize, "nvrtcGetProgramLog": &n.log,
		"nvrtcGetPTXSize": &n.ptxSize, "nvrtcGetPTX": &n.ptx,
	} {
		purego.RegisterLibFunc(function, library, name)
	}
	return n, nil
}

// compile returns the PTX of source. A warning is an error.
func (n *nvrtc) compile(name, source string, options []string) (string, error) {
	var program uintptr
	if status := n.create(&program, source, name, 0, 0, 0); status != 0 {
		return "", fmt.Errorf("nvrtcCreateProgram: status %d", status)
	}
	defer n.destroy(&program)
	read := func(size func(uintptr, *uint64) int32, get func(uintptr, *byte) int32) string {
		var length uint64
		size(program, &length)
		text := make([]byte, length+1)
		get(program, &text[0])
		return strings.TrimRight(string(text), "\x00")
	}

	var pinner runtime.Pinner
	defer pinner.Unpin()
	pointers := make([]*byte, len(options))
	for i, option := range options {
		pointers[i] = &[]byte(option + "\x00")[0]
		pinner.Pin(pointers[i])
	}
	status := n.build(program, int32(len(options)), &pointers[0])
	if messages := read(n.logSize, n.log); status != 0 || messages != "" {
		return "", fmt.Errorf("%s %v: status %d\n%s", name, options, status, messages)
	}
	return read(n.ptxSize, n.ptx), nil
}
