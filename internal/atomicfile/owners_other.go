//go:build !unix

package atomicfile

import "io/fs"

func owners(fs.FileInfo) (user, group int) { return -1, -1 }
