package main

import (
	"math"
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

func TestStoredCheckpointsResume(t *testing.T) {
	for _, line := range amongStoredFiles(t, "checkpoints.txt") {
		name, command := line[0], slices.Concat(line[2:], []string{"--json"})
		t.Run(name, func(t *testing.T) {
			var fresh, resumed struct {
				Passes, Iterations int
				Values             []float64
				Norm               float64 `json:"rkhs_norm"`
			}
			kgpu(t, command...).exits(exitDone).decode(&fresh)
			kgpu(t, append(command, "--checkpoint", name+".npz")...).exits(exitDone).decode(&resumed)
			if work, whole := resumed.Passes+resumed.Iterations, fresh.Passes+fresh.Iterations; work >= whole {
				t.Errorf("took %d products, and %d without the checkpoint", work, whole)
			}
			want, tolerance := append(fresh.Values, fresh.Norm), 1e-9
			if slices.Contains(command, "f32") {
				tolerance = 1e-4
			}
			if !(want[0] > 0) {
				t.Fatalf("no result: %+v", fresh)
			}
			testkit.AllNear(t, "result", append(resumed.Values, resumed.Norm), want, tolerance*math.Abs(want[0]))
		})
	}
}
