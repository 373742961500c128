//go:build linux || darwin

package atomicfile

import (
	"os"
	"syscall"
)

// freeSpace returns the most that could still be written to the disk of f.
func freeSpace(f *os.File) (bytes uint64, known bool) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(f.Name(), &disk)
	return disk.Bfree * uint64(disk.Bsize), err == nil && disk.Blocks > 0
}
