//go:build !kgpu_static && (linux || darwin) && (amd64 || arm64)

package mpi

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"time"

	"github.com/ebitengine/purego"

	"github.com/kgpu/kgpu/internal/fault"
)

// functions are all that this package calls. MPI 3.0 has them.
var functions = []string{
	"MPI_Init_thread", "MPI_Finalize", "MPI_Error_string", "MPI_Alloc_mem",
	"MPI_Comm_set_errhandler", "MPI_Comm_rank", "MPI_Comm_size", "MPI_Comm_split_type",
	"MPI_Isend", "MPI_Iprobe", "MPI_Recv", "MPI_Test", "MPI_Ibcast", "MPI_Ialltoall", "MPI_Igather", "MPI_Iallgather",
}

var load = sync.OnceValues(func() (*library, error) {
	runtime.LockOSThread() // for dlerror
	defer runtime.UnlockOSThread()
	if path := os.Getenv(libraryVariable); path != "" {
		lib, err := open(path)
		if err != nil {
			return nil, fault.New(fault.ErrDevice, "cannot use %s=%s: %w", libraryVariable, path, err)
		}
		return lib, nil
	}
	mpiexec, _ := exec.LookPath("mpiexec")
	for _, path := range candidates(launched().protocol, fmt.Sprintf("/proc/%d/exe", launcherProcess()), mpiexec) {
		if filepath.IsAbs(path) && resolved(path) == "" {
			continue
		}
		lib, err := open(path)
		if err == nil {
			return lib, nil
		}
		if filepath.IsAbs(path) {
			return nil, fault.New(fault.ErrDevice, "cannot use %s: %w", path, err)
		}
	}
	return nil, fault.New(fault.ErrDevice, "no MPI library was found: install MPICH or Open MPI "+
		"(apt install mpich, conda install mpich, or your cluster's module), or set %s to the path of libmpi", libraryVariable)
})

func open(path string) (*library, error) {
	// Open MPI's plug-ins need its symbols to be global.
	var handle uintptr
	var err error
	keepingSignalHandlers(func() { handle, err = purego.Dlopen(path, purego.RTLD_NOW|purego.RTLD_GLOBAL) })
	if err != nil {
		return nil, err
	}
	addresses := make(map[string]uintptr)
	for _, name := range functions {
		if addresses[name], err = purego.Dlsym(handle, name); err != nil {
			return nil, fmt.Errorf("it has no %s, so it is not a library of MPI 3 or later", name)
		}
	}
	scratch := libc("calloc", 1, 16+statusSize)
	lib := &library{path: path, result: scratch, flag: scratch + 8, status: scratch + 16}
	lib.invoke = func(function string, args ...uintptr) int32 {
		code, _, _ := purego.SyscallN(addresses[function], args...)
		return int32(code)
	}
	lib.abi = abiOf(handle, lib)
	return lib, nil
}

func abiOf(handle uintptr, lib *library) abi {
	const minusOne = ^uintptr(0)
	symbol := func(name string) uintptr {
		address, _ := purego.Dlsym(handle, name)
		return address
	}
	if version := symbol("MPI_Abi_get_version"); version != 0 {
		purego.SyscallN(version, lib.result, lib.flag)
		if major := int32(fetch(lib.result)); major > 0 {
			return abi{world: 0x101, byteType: 0x247, infoNull: 0x130, errorsReturn: 0x143,
				anySource: minusOne, typeShared: 221, threadFunneled: 1024}
		}
	}
	if world := symbol("ompi_mpi_comm_world"); world != 0 {
		return abi{world: world, byteType: symbol("ompi_mpi_byte"), infoNull: symbol("ompi_mpi_info_null"),
			errorsReturn: symbol("ompi_mpi_errors_return"), anySource: minusOne, typeShared: 0, threadFunneled: 1}
	}
	return abi{world: 0x44000000, byteType: 0x4c00010d, infoNull: 0x1c000000, errorsReturn: 0x54000001,
		anySource: minusOne - 1, typeShared: 1, threadFunneled: 1}
}

func libc(function string, args ...uintptr) uintptr {
	result, _, _ := purego.SyscallN(libcAddress(function), args...)
	return result
}

func libcAddress(function string) uintptr {
	address, err := purego.Dlsym(purego.RTLD_DEFAULT, function)
	if err != nil {
		panic(err)
	}
	return address
}

// keepingSignalHandlers undoes what do does to the handlers that Go relies on.
// MPI libraries put in their own, which cannot run on a goroutine's stack.
func keepingSignalHandlers(do func()) {
	const sigactionSize = 512 // more than any system's
	for _, signal := range []syscall.Signal{syscall.SIGSEGV, syscall.SIGBUS, syscall.SIGFPE, syscall.SIGILL,
		syscall.SIGABRT, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		saved := libc("calloc", 1, sigactionSize)
		libc("sigaction", uintptr(signal), 0, saved)
		defer libc("free", saved)
		defer libc("sigaction", uintptr(signal), saved, 0)
	}
	do()
}

var schedYield = sync.OnceValue(func() uintptr { return libcAddress("sched_yield") })

// yield offers the core to another rank, where there are more ranks than cores.
func yield() { purego.SyscallN(schedYield()) }

var usleep = sync.OnceValue(func() uintptr { return libcAddress("usleep") })

// sleep is for less than a second. In an idle process time.Sleep takes a millisecond at least.
func sleep(d time.Duration) { purego.SyscallN(usleep(), uintptr(d.Microseconds())) }

func exitThroughLibc(code int) { libc("exit", uintptr(code)) }
