// Package mpi loads an MPI library at run time, with no cgo, and offers the few
// operations that package cluster needs.
//
// Data passes through two buffers that MPI allocated. That splits messages of
// any length, and keeps the network away from Go's heap, whose pages the runtime
// releases without the knowledge of MPI's cache of registered memory.
package mpi

import (
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/kgpu/kgpu/internal/fault"
)

// MessageLimit is the most bytes that one call to MPI carries. Tests lower it,
// on all ranks, before Join.
var MessageLimit = 8 << 20

// sliceBytes is the most that one call carries for each rank. With few ranks the buffers then stay in the cache.
const sliceBytes = 256 << 10

// World is this process's place in the job. It must be used by one goroutine
// only, locked to its thread from Join to Leave.
type World struct {
	Rank, Size         int
	NodeRank, NodeSize int // among the ranks that share this one's memory
	Cores              Cores

	lib           *library
	broken        error
	out, in       []byte
	notesInFlight []noteInFlight
	spareNotes    [][]byte
}

// joined says that this process has started MPI.
var joined atomic.Bool

// Join loads MPI and joins the job. Without a launcher the job has one rank.
func Join() (*World, error) {
	lib, err := load()
	if err != nil {
		return nil, err
	}
	if joined.Swap(true) {
		return nil, fault.Input("MPI can be started only once in a process")
	}
	w := &World{lib: lib}
	if err := w.start(); err != nil {
		return nil, err
	}
	if launch := launched(); launch.size > 1 && w.Size == 1 {
		_ = w.Leave() // The mismatch is the cause to report.
		return nil, launch.notJoined(lib.path)
	}
	return w, nil
}

func (w *World) start() (err error) {
	defer w.catch(&err)
	lib := w.lib
	keepingSignalHandlers(func() { lib.call("MPI_Init_thread", 0, 0, lib.threadFunneled, lib.result) })
	lib.call("MPI_Comm_set_errhandler", lib.world, lib.errorsReturn)
	w.Rank, w.Size = w.place(lib.world)
	node := lib.handle("MPI_Comm_split_type", lib.world, lib.typeShared, uintptr(w.Rank), lib.infoNull)
	w.NodeRank, w.NodeSize = w.place(node)
	w.Cores = coresOf(w.gatherCores(node), w.NodeRank)
	w.Cores.Offered, w.Cores.Slurm = offeredCores(launched())

	// Sum deals the same whole number of values to every rank.
	size := max(min(MessageLimit/w.Size, sliceBytes)/8, 1) * 8 * w.Size
	w.out, w.in = w.allocate(size), w.allocate(size)
	return nil
}

func (w *World) place(communicator uintptr) (rank, size int) {
	return int(w.lib.handle("MPI_Comm_rank", communicator)), int(w.lib.handle("MPI_Comm_size", communicator))
}

// gatherCores returns the cores that each rank of this machine may run on.
func (w *World) gatherCores(node uintptr) []coreSet {
	const size = len(coreSet{})
	own, all := w.allocate(size), w.allocate(size*w.NodeSize)
	*(*coreSet)(own) = allowedCores(os.Getpid())
	w.wait(w.lib.handle("MPI_Iallgather", addressOf(own), uintptr(size), w.lib.byteType, addressOf(all), uintptr(size), w.lib.byteType, node))
	sets := make([]coreSet, w.NodeSize)
	for rank := range sets {
		sets[rank] = coreSet(all[rank*size:])
	}
	return sets
}

func (w *World) allocate(size int) []byte {
	return bytesAt(w.lib.handle("MPI_Alloc_mem", uintptr(size), w.lib.infoNull), size)
}

// Err returns the last failure of MPI itself, after which the ranks are out of step.
func (w *World) Err() error { return w.broken }

// catch turns a failure into the error that its function returns.
func (w *World) catch(err *error) {
	switch cause := recover().(type) {
	case nil:
	case failure:
		*err, w.broken = cause.error, cause.error
	default:
		panic(cause)
	}
}

// Leave finalises MPI. After a failure it only returns that, and the launcher
// will end the job when this process exits.
func (w *World) Leave() (err error) {
	if w.broken != nil {
		return w.broken
	}
	defer w.catch(&err)
	for _, note := range w.notesInFlight {
		w.wait(note.request)
	}
	w.lib.call("MPI_Finalize")
	return nil
}

// Exit ends the process. Once MPI has been started it leaves through libc, whose
// exit handlers tell the launcher that the rank did not crash.
func Exit(code int) {
	if joined.Load() {
		exitThroughLibc(code)
	}
	os.Exit(code)
}

// Pause lets time pass before another look for a note that has been awaited since the given time.
// An answer often comes at once, so at first it does not sleep. Later a rank that polls so uses
// next to no processor time, and is late by less than 1% of the wait.
func Pause(since time.Time) { pause(since, time.Millisecond) }

func pause(since time.Time, patience time.Duration) {
	const usual = 300 * time.Microsecond // for a piece of a transfer, with its page faults
	switch waited := time.Since(since); {
	case waited < usual: // To yield could give another program the core for milliseconds.
	case waited < patience:
		yield()
	default:
		sleep(min(max(waited/128, 50*time.Microsecond), 10*time.Millisecond))
	}
}

// wait completes a transfer that all its ranks are about to join. MPI moves
// data only while it is being called, so sleep comes only after a long delay.
func (w *World) wait(request uintptr) {
	for start := time.Now(); !w.lib.finished(request); {
		pause(start, 20*time.Millisecond)
	}
}

// bytesAt returns memory that C allocated.
func bytesAt(address uintptr, size int) []byte {
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&address)), size)
}

// addressOf is the inverse of bytesAt.
func addressOf(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }
