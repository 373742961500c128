//go:build unix

package atomicfile

import (
	"io/fs"
	"syscall"
)

func owners(info fs.FileInfo) (user, group int) {
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid)
}
