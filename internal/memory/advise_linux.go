package memory

import "golang.org/x/sys/unix"

func adviseHuge(pages []byte) {
	_ = unix.Madvise(pages, unix.MADV_HUGEPAGE) // only a hint
}
