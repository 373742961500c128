package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
)

// runCommand returns the time that the kgpu command reports for the work, or with dry the time that it expects.
func runCommand(ctx context.Context, w *bench.Workload, dry bool) (t turn, err error) {
	directory, err := os.MkdirTemp("", "kgpu-compare")
	if err != nil {
		return t, err
	}
	defer os.RemoveAll(directory)
	in := func(name string) string { return filepath.Join(directory, name) }
	if output, err := exec.CommandContext(ctx, "go", "build", "-o", in("kgpu"), "./cmd/kgpu").CombinedOutput(); err != nil {
		return t, fmt.Errorf("go build: %w: %s", err, output)
	}
	x, v, top := in("x.npy"), in("v.npy"), strconv.Itoa(w.Top)
	if err := share(w, x, v); err != nil {
		return t, err
	}
	words := append(map[bench.Work][]string{
		bench.Apply: {"apply", x, v, "-o", in("product.npy")},
		bench.Eig:   {"eig", x, "--top", top},
		bench.PCA:   {"pca", x, "--top", top},
		bench.Fit:   {"fit", x, v, "--ridge", fmt.Sprint(bench.Ridge), "-o", in("model.npz")},
	}[w.Work], "-k", w.Kernel.String(), "--precision", w.Precision, "--device", *deviceFlag, "--json", "--quiet")
	if dry {
		words = append(words, "--dry-run")
	}
	job := exec.CommandContext(ctx, in("kgpu"), words...)
	job.Stderr = os.Stderr
	output, err := job.Output()
	if err != nil {
		return t, err
	}
	var report struct {
		Device   string
		Product  gram.Product
		Rank     int
		Seconds  float64
		Expected float64 `json:"expected_seconds"`
	}
	if err := json.Unmarshal(output, &report); err != nil {
		return t, err
	}
	t.Device, t.Form, t.Seconds = report.Device, gram.Form{Product: report.Product, Rank: report.Rank}, report.Seconds
	if dry {
		t.Seconds = report.Expected
	}
	if !(t.Seconds > 0) {
		return t, errors.New("the command gave no time")
	}
	return t, nil
}
