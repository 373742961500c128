package main

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

// amongStoredFiles moves the test to a copy of the files that release 098b16c
// wrote, and returns the fields of each line of the named list there.
func amongStoredFiles(t *testing.T, list string) (lines [][]string) {
	t.Helper()
	directory := t.TempDir()
	if err := os.CopyFS(directory, os.DirFS("testdata/stored")); err != nil {
		t.Fatal(err)
	}
	t.Chdir(directory)
	for line := range strings.Lines(readText(t, list)) {
		lines = append(lines, strings.Fields(line))
	}
	if len(lines) == 0 {
		t.Fatalf("%s is empty", list)
	}
	return lines
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func TestStoredModelsPredictWhatTheyDid(t *testing.T) {
	for _, line := range amongStoredFiles(t, "models.txt") {
		name, points := line[0], line[1]
		t.Run(name, func(t *testing.T) {
			status := exitDone
			if name == "unconverged" {
				status = exitUndecided
			}
			got := kgpu(t, "predict", name+".npz", points, "-o", "-").exits(status).stdout
			if name != "classifier" {
				testkit.AllNear(t, "predictions", readMatrix(t, saveText(t, "f.csv", got)).Data, readMatrix(t, name+".out").Data, 1e-11)
			} else if want := readText(t, name+".out"); got != want {
				t.Errorf("predicted %q, want %q", got, want)
			}
		})
	}
}

// solverReport is what eig, pca and fit report.
type solverReport struct {
	Passes, Iterations int
	Values, Residuals  []float64
	Norm               float64 `json:"rkhs_norm"`
}

func TestStoredCheckpointsResume(t *testing.T) {
	for _, line := range amongStoredFiles(t, "checkpoints.txt") {
		name, stop, command := line[0], line[1], line[2:]
		t.Run(name, func(t *testing.T) {
			solve := func(status int, flags ...string) (result solverReport) {
				kgpu(t, slices.Concat(command, flags, []string{"--json"})...).exits(status).decode(&result)
				return result
			}
			same := func(what string, got, want solverReport) {
				numbers := func(s solverReport) []float64 { return slices.Concat(s.Values, s.Residuals, []float64{s.Norm}) }
				size, tolerance := numbers(want)[0], 1e-9
				if slices.Contains(command, "f32") {
					tolerance = 1e-4
				}
				if !(size > 0) {
					t.Fatalf("no result: %+v", want)
				}
				testkit.AllNear(t, what, numbers(got), numbers(want), tolerance*size)
			}

			// An unfinished Lanczos run goes on from exactly where it stopped. Nothing else
			// can reach the same Ritz values in one pass, least of all from another seed.
			var passes int
			if _, err := fmt.Sscanf(stop, "--max-passes=%d", &passes); err == nil && name != "lanczos-finished" {
				again := saveText(t, "again.npz", readText(t, name+".npz"))
				same("after one more pass", solve(exitUndecided, "--max-passes=1", "--seed=1", "--checkpoint", again),
					solve(exitUndecided, fmt.Sprint("--max-passes=", passes+1), "--checkpoint", "afresh-"+name+".npz"))
			}

			fresh, resumed := solve(exitDone), solve(exitDone, "--checkpoint", name+".npz")
			same("result", resumed, fresh)
			// A linear kernel runs out of rank, and rounding then decides how many passes a run takes.
			work, whole := resumed.Passes+resumed.Iterations, fresh.Passes+fresh.Iterations
			if work >= whole && !slices.Contains(command, "linear") {
				t.Errorf("took %d products, and %d without the checkpoint", work, whole)
			}
		})
	}
}
