//go:build !linux

package atomicfile

func accessList(string) string { return "" }
