//go:build amd64 && !kgpu_static && !kgpu_gorgonia

package main

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// The stand-in driver has two cards and runs no kernels, so both fail their self-tests.
func TestAutoSpeaksOnlyOfAGPUThatItWanted(t *testing.T) {
	libraries := t.TempDir()
	compile := exec.Command("cc", "-shared", "-fPIC", "-pthread", "-o", filepath.Join(libraries, "libcuda.so.1"), "../../kernels_cuda/internal/cudriver/testdata/libcuda.c")
	if out, err := compile.CombinedOutput(); err != nil {
		t.Skipf("the stand-in driver needs a C compiler: %v\n%s", err, out)
	}
	inTempDir(t)
	const large, small = 9000, 100
	for _, c := range []struct {
		name    string
		cuInit  int
		n       int
		phrases []string
	}{
		{"no GPU", 100, large, nil},
		{"small work", 803, small, nil},
		{"a broken driver", 803, large, []string{"note: using the CPU: cuInit: the driver's library and kernel module"}},
		{"broken cards", 0, large, []string{"note: using the CPU: ", "cuda:0 failed its self-test", "cuda:1"}},
	} {
		// Half of the points are 1 and half are −2, so the eigenvalue is 2.5·N.
		x := saveMatrix(t, 1, slices.Repeat([]float64{1, -2}, c.n/2)...)
		o := childOf(t, "LD_LIBRARY_PATH=%s STAND_IN_KHZ=100000000 STAND_IN_INIT=%d exec kgpu eig %s -k linear --product direct --top 1 --threads 1 --memory 100MiB --json >report",
			libraries, c.cuInit, x).start().wait().exits(exitDone)
		report, err := os.ReadFile("report")
		if err != nil {
			t.Fatal(err)
		}
		var got struct {
			Device string
			Values []float64
		}
		o.stdout = string(report)
		o.decode(&got)
		if !strings.HasPrefix(got.Device, "cpu:") || !(math.Abs(got.Values[0]/float64(c.n)-2.5) <= 1e-9) {
			t.Errorf("with %s: %s", c.name, report)
		}
		lacks := func(phrase string) bool { return !strings.Contains(o.stderr, phrase) }
		if slices.ContainsFunc(c.phrases, lacks) || c.phrases == nil && o.stderr != "" {
			t.Errorf("with %s the notes are %q, want %q", c.name, o.stderr, c.phrases)
		}
	}
}
