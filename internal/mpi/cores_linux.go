package mpi

import "golang.org/x/sys/unix"

// firstCore returns the lowest core that this process may run on. Ranks that a
// launcher bound to different cores differ in it.
func firstCore() int {
	var allowed unix.CPUSet
	if unix.SchedGetaffinity(0, &allowed) != nil || allowed.Count() == 0 {
		return 0
	}
	core := 0
	for !allowed.IsSet(core) {
		core++
	}
	return core
}
