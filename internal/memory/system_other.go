//go:build !linux

package memory

import "math"

func addressSpace() uint64 { return math.MaxUint64 }

func adviseHuge([]byte) {}
