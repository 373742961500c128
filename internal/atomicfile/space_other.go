//go:build !linux && !darwin

package atomicfile

import "os"

func freeSpace(*os.File) (bytes uint64, known bool) { return 0, false }
