package memory

import (
	"fmt"
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// addressSpace returns the bytes that "ulimit -v" leaves for the heap.
func addressSpace() uint64 {
	const reserve = 128 << 20 // the runtime maps the heap 64 MiB at a time
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_AS, &limit); err != nil {
		return math.MaxUint64
	}
	var pages uint64
	sizes, _ := os.ReadFile("/proc/self/statm")
	_, _ = fmt.Sscan(string(sizes), &pages)
	return max(reserve/2, limit.Cur-min(limit.Cur, pages*uint64(os.Getpagesize())+reserve))
}

func adviseHuge(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // only a hint
}
