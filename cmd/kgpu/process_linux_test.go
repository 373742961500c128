package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kgpu/kgpu/internal/testkit"
)

// child is kgpu in a process of its own.
type child struct {
	*exec.Cmd
	t      *testing.T
	stderr bytes.Buffer
}

// childOf prepares a shell script that ends in "exec kgpu".
func childOf(t *testing.T, format string, args ...any) *child {
	c := &child{Cmd: shell(t, fmt.Sprintf(format, args...)), t: t}
	c.Stderr = &c.stderr
	return c
}

func (c *child) start() *child {
	c.t.Helper()
	if err := c.Start(); err != nil {
		c.t.Fatal(err)
	}
	return c
}

func (c *child) wait() outcome {
	_ = c.Wait() // The status is in the outcome.
	return outcome{t: c.t, args: c.Args, status: c.ProcessState.ExitCode(), stderr: c.stderr.String()}
}

func TestFailedWriteKeepsTheEarlierFile(t *testing.T) {
	x := pointsFile(t, testkit.Wave(300, 3))
	inTempDir(t)
	writeEarlier(t, "k.npy", "earlier")
	childOf(t, "ulimit -f 100; exec kgpu gram %s -k rbf -o k.npy", x).start().wait().fails(exitResource, "cannot write k.npy")
	wantOnlyFile(t, "k.npy", "earlier")

	kgpu(t, "gram", x, "-k", "rbf", "-o", "/dev/full").fails(exitResource, "no space")
	childOf(t, "exec kgpu gram %s -k rbf -o k.npy --json >/dev/full", x).start().wait().fails(exitResource, "standard output")
	wantOnlyFile(t, "k.npy", "earlier")

	kgpu(t, "gram", saveMatrix(t, 1, make([]float32, 1e7)...), "-k", "rbf", "-o", "k.npy").fails(exitResource, "needs 728 TiB")
	wantOnlyFile(t, "k.npy", "earlier")
}

func TestLimitOnAddressSpaceIsRespected(t *testing.T) {
	inTempDir(t)
	childOf(t, "ulimit -v 4000000; exec kgpu sample --dim 3 --n 200000000 -o /dev/null --format npy").start().wait().fails(exitResource, "needs 4.5 GiB")
}

func TestInterruptLeavesNoLitter(t *testing.T) {
	x := pointsFile(t, testkit.Wave(8000, 3))
	inTempDir(t)
	writeEarlier(t, "k.csv", "earlier")
	for _, signal := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		c := childOf(t, "exec kgpu gram %s -k rbf --memory 4MiB -o k.csv", x).start()
		for deadline := time.Now().Add(time.Minute); !isHalfWritten(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatal("nothing was written")
			}
		}
		if err := c.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		c.wait().fails(exitInterrupted, "interrupted")
		wantOnlyFile(t, "k.csv", "earlier")
	}
}

func isHalfWritten() bool {
	hidden, _ := filepath.Glob(".kgpu-*")
	info, err := os.Stat(strings.Join(hidden, ""))
	return err == nil && info.Size() > 0
}

func TestInterruptEndsABlockedRead(t *testing.T) {
	inTempDir(t)
	if err := syscall.Mkfifo("pipe", 0o666); err != nil {
		t.Fatal(err)
	}
	c := childOf(t, "exec kgpu eig pipe -k rbf --top 1 --checkpoint state").start()
	pipe, err := os.OpenFile("pipe", os.O_WRONLY, 0) // This waits for the reader.
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	if err := c.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	c.wait().fails(exitInterrupted, "interrupted; no checkpoint was written to state yet")
}

func TestNohupIsRespected(t *testing.T) {
	inTempDir(t)
	printed, err := shell(t, `mkfifo pipe; trap '' HUP; kgpu gram pipe -k linear -q -o - &
		exec 3>pipe; kill -HUP $!; echo 3 >&3; exec 3>&-; wait $!`).CombinedOutput()
	if err != nil || string(printed) != "9\n" {
		t.Errorf("got %q, %v", printed, err)
	}
}

func TestOnlyATerminalGetsABar(t *testing.T) {
	for path, want := range map[string]bool{"/dev/ptmx": true, "/dev/null": false} {
		screen, err := os.OpenFile(path, os.O_RDWR, 0)
		if err != nil {
			t.Skip("needs a pseudo-terminal:", err)
		}
		defer screen.Close()
		m := &meter{stderr: screen}
		defer m.start()()
		if _, isBar := m.display.(*progressBar); isBar != want {
			t.Errorf("%s gets a %T", path, m.display)
		}
	}
}

func TestPipesAreWrittenInPlace(t *testing.T) {
	inTempDir(t)
	printed, err := shell(t, `mkfifo pipe; cat pipe & echo 3 | kgpu gram - -k linear -o pipe >/dev/null; wait; test -p pipe
		echo 1 >log; echo 2 | kgpu gram - -k linear -q -o /dev/stdout >>log; cat log`).CombinedOutput()
	if err != nil || string(printed) != "9\n1\n4\n" {
		t.Errorf("got %q, %v", printed, err)
	}
}

func TestOpenDescriptorsAreWrittenInPlace(t *testing.T) {
	inTempDir(t)
	printed, err := shell(t, `echo 1 >log; echo 2 | kgpu gram - -k linear -q -o /dev/stderr 2>>log >/dev/null
		echo 3 | kgpu gram - -k linear -o /dev/fd/3 --format csv 3>>log >/dev/null; cat log`).CombinedOutput()
	if err != nil || string(printed) != "1\n4\n9\n" {
		t.Errorf("got %q, %v", printed, err)
	}
}

func TestReaderMayStopEarly(t *testing.T) {
	printed, err := shell(t, "kgpu sample --dim 1 --n 100000 -o - | head -n 1").CombinedOutput()
	if err != nil || strings.TrimPrefix(string(printed), "-") != "1\n" {
		t.Errorf("got %q, %v", printed, err)
	}
}

func TestHelpNeedsNoReader(t *testing.T) {
	reader, writer, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer writer.Close()
	reader.Close()
	var messages strings.Builder
	if status := run(t.Context(), []string{"gram", "--help"}, &env{stdout: writer, stderr: &messages}); status != exitDone || messages.Len() > 0 {
		t.Errorf("exit %d: %s", status, &messages)
	}
}

func TestGramStreamsWithinMemory(t *testing.T) {
	if testing.Short() {
		t.Skip("writes 512 MB, and the race detector's own memory would count")
	}
	const n, memoryMiB = 8000, 32
	c := childOf(t, "exec kgpu gram %s -k rbf --memory %dMiB --format npy -o -", pointsFile(t, testkit.Wave(n, 3)), memoryMiB)
	pipe, err := c.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	c.start()
	// The peak is read while the child lives: its rusage would count this process too.
	out := bufio.NewReaderSize(pipe, 1<<16)
	most, _ := out.Discard(8*n*n - 1<<20)
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
	rest, _ := io.Copy(io.Discard, out)
	c.wait().exits(exitDone)
	peak := regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)
	if peak == nil {
		t.Skip("this system does not tell the peak resident size")
	}
	if kiB, _ := strconv.Atoi(string(peak[1])); kiB>>10 > memoryMiB+100 || int64(most)+rest != 128+8*n*n {
		t.Errorf("%d bytes written, with a peak of %d MiB", int64(most)+rest, kiB>>10)
	}
}

func TestFullDiskPrintsNoResult(t *testing.T) {
	got := kgpuWithInput(t, "1\n", "gram", "-", "-k", "linear", "-o", "/dev/full", "--json")
	got.fails(exitResource, "no space")
	if got.stdout != "" {
		t.Errorf("printed %q", got.stdout)
	}
}
