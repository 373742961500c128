package main

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/kgpu/kgpu/internal/testkit"
)

// passesWithin watches the peak resident size of validate for as long as it has one.
func passesWithin(t *testing.T, n, memoryMiB int) {
	c := childOf(t, "exec kgpu validate --device cpu --n %d --memory %dMiB", n, memoryMiB).start()
	peakKiB := 0
	for {
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
		_, line, _ := strings.Cut(string(status), "VmHWM:")
		if _, err := fmt.Sscan(line, &peakKiB); err != nil {
			break
		}
		time.Sleep(5 * time.Millisecond)
	}
	c.wait().exits(exitDone)
	if peakKiB == 0 {
		t.Skip("this system does not tell the peak resident size")
	}
	if t.Logf("the peak is %d MiB", peakKiB>>10); peakKiB > memoryMiB<<10 {
		t.Errorf("that is more than the %d MiB allowed", memoryMiB)
	}
}

func TestValidateStaysWithinMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector's own memory would count")
	}
	t.Run("K of 0.8 GB", func(t *testing.T) { passesWithin(t, 10_000, 192) })
	t.Run("K of 80 GB", func(t *testing.T) {
		testkit.Long(t)
		passesWithin(t, 100_000, 512)
	})
}
