//go:build linux || darwin

package atomicfile

import "syscall"

// freeSpace returns the most that could still be written to the disk of that directory.
func freeSpace(directory string) (bytes uint64, known bool) {
	var disk syscall.Statfs_t
	err := syscall.Statfs(directory, &disk)
	return disk.Bfree * uint64(disk.Bsize), err == nil && disk.Blocks > 0
}
