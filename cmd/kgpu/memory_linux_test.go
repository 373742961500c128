package main

import (
	"fmt"
	"os"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestMemoryBeyondTheProcessIsNotTaken(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector needs more address space")
	}
	// The limit leaves some 400 MB beyond what the program starts with; half of K takes 580.
	inTempDir(t)
	x := pointsFile(t, testkit.Wave(12000, 3))
	sizes, err := shell(t, "mkfifo pipe; kgpu gram pipe -k rbf -o k.npy 2>/dev/null & exec 3>pipe; cat /proc/$!/statm").Output()
	var pages int
	if _, scanErr := fmt.Sscan(string(sizes), &pages); err != nil || scanErr != nil {
		t.Fatal(err, scanErr)
	}
	limit := pages*os.Getpagesize()>>10 + 400<<10
	for _, command := range []string{"eig %s -k rbf --top 2 --tol 1e-3", "gram %s -k rbf --format npy -o /dev/null"} {
		childOf(t, "ulimit -v %d; exec kgpu "+command+" --device cpu --threads 2 --memory 10GiB", limit, x).start().wait().exits(exitDone)
	}
}
