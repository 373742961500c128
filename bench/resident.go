package bench

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"
)

// PeakResident asks Linux for the most memory that this process has had resident.
// getrusage would count the parent's memory too.
func PeakResident() (int64, error) {
	var kibibytes int64
	status, err := os.ReadFile("/proc/self/status")
	if err == nil {
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_, err = fmt.Sscanf(peak, "%d kB", &kibibytes)
	}
	return kibibytes << 10, err
}

// watchMemory gives back what earlier work has left, and returns a function for the peak since then.
//
// Linux can start its count of the peak afresh. Elsewhere the figure is what Go holds from the system
// at the end, which is about the peak, since Go is slow to give memory back.
func watchMemory() (peak func() int64) {
	runtime.GC() // A sync.Pool outlives one collection.
	debug.FreeOSMemory()
	afresh := runtime.GOOS == "linux" && os.WriteFile("/proc/self/clear_refs", []byte("5"), 0) == nil // see proc(5)
	return func() int64 {
		if bytes, err := PeakResident(); afresh && err == nil {
			return bytes
		}
		var held runtime.MemStats
		runtime.ReadMemStats(&held)
		return int64(held.Sys - held.HeapReleased)
	}
}

// checkBytes is the memory that w holds only to check answers: rows of K, and in f32 the points in float64.
func (w *Workload) checkBytes() int64 {
	numbers := 0
	if w.exact != nil {
		numbers += probeCount * w.N
	}
	if w.Precision == "f32" {
		numbers += len(w.X.Data)
	}
	return 8 * int64(numbers)
}
