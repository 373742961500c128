package main

import (
	"fmt"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

// addressLimit returns a limit for ulimit -v that leaves some 400 MB beyond what the
// program starts with. It moves the test to an empty directory.
func addressLimit(t *testing.T) int {
	t.Helper()
	if testing.Short() {
		t.Skip("the race detector needs more address space")
	}
	inTempDir(t)
	sizes, err := shell(t, "mkfifo pipe; kgpu gram pipe -k rbf -o k.npy 2>/dev/null & exec 3>pipe; cat /proc/$!/statm").Output()
	var pages int
	if _, scanErr := fmt.Sscan(string(sizes), &pages); err != nil || scanErr != nil {
		t.Fatal(err, scanErr)
	}
	return pages*os.Getpagesize()>>10 + 400<<10
}

func TestPredictWorksInBlocks(t *testing.T) {
	// Each point is a class, and the scores of all new rows would take 480 MB.
	const classes, rows = 200, 300_000
	limit := addressLimit(t)
	points, labels := fitFiles(t, line(classes, 0, 1), func(i int, _ []float64) float64 { return float64(i) })
	_, model := fitModel(t, "-k rbf --ridge 1 --classify", points, labels)
	at, truth := fitFiles(t, line(rows, 0, (classes-1.0)/rows), func(_ int, x []float64) float64 { return math.Round(x[0]) })
	var got predictResult
	childOf(t, "ulimit -v %d; exec kgpu predict %s %s --targets %s --device cpu --threads 2 --json >report", limit, model, at, truth).start().wait().exits(exitDone)
	outcome{t: t, stdout: readText(t, "report")}.decode(&got)
	testkit.Near(t, "accuracy", got.Accuracy, 1, 1e-3)

	far := saveText(t, "far.csv", strings.Repeat("1\n", 999)+"-500\n")
	kgpu(t, "predict", model, far, "--memory", "1MiB", "-o", "f.csv").fails(exitUndecided, "row 1000")
}

func TestMemoryBeyondTheProcessIsNotTaken(t *testing.T) {
	limit, x := addressLimit(t), pointsFile(t, testkit.Wave(12000, 3)) // half of K takes 580 MB
	for _, command := range []string{"eig %s -k rbf --top 2 --tol 1e-3", "gram %s -k rbf --format npy -o /dev/null"} {
		childOf(t, "ulimit -v %d; exec kgpu "+command+" --device cpu --threads 2 --memory 10GiB", limit, x).start().wait().exits(exitDone)
	}
}

func TestEndlessInputIsRefused(t *testing.T) {
	limit := addressLimit(t)
	for _, row := range []string{strings.Repeat("1,", 50) + "2", "1 1:1 2:2 3:3 4:4 5:5 6:6"} {
		childOf(t, "ulimit -v %d; yes %s | kgpu eig - -k rbf --top 1", limit, row).start().wait().fails(exitResource, "a third of", "--limit")
	}
}
