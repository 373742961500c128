// Package mpitest starts MPI jobs for tests, on this host only.
package mpitest

import (
	"context"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

const launcherVariable = "KGPU_TEST_MPIEXEC"

var isOpenMPI = sync.OnceValue(func() bool {
	version, _ := exec.Command(os.Getenv(launcherVariable), "--version").Output() // A bad launcher fails the job.
	return !strings.Contains(string(version), "HYDRA")
})

// Require skips the test unless KGPU_TEST_MPIEXEC names MPICH's or Open MPI's launcher.
func Require(t *testing.T) {
	t.Helper()
	if os.Getenv(launcherVariable) == "" {
		t.Skip("needs MPI: run .ci/mpi, or set " + launcherVariable)
	}
}

// Command returns a job of the given ranks, which is ended if it takes a minute.
// It calls Require.
func Command(t *testing.T, ranks int, environment []string, program ...string) *exec.Cmd {
	t.Helper()
	Require(t)
	launcher := os.Getenv(launcherVariable)
	n := strconv.Itoa(ranks)
	args := []string{"-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo", "-n", n}
	if isOpenMPI() {
		args = []string{"--allow-run-as-root", "--oversubscribe", "--host", "localhost:" + n,
			"--mca", "pml", "ob1", "--mca", "btl", "self,sm", "-n", n}
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	job := exec.CommandContext(ctx, launcher, append(args, program...)...)
	job.Env = append(append(os.Environ(), "UCX_TLS=sm,self"), environment...)
	job.Cancel = func() error { return job.Process.Signal(syscall.SIGTERM) } // which takes the ranks along
	job.WaitDelay = 5 * time.Second
	return job
}

const scenarioVariable = "KGPU_TEST_SCENARIO"

// Scenario returns the name that Play gave this process, if it is one of its ranks.
func Scenario() string { return os.Getenv(scenarioVariable) }

// Play runs the test binary on several ranks, whose TestMain must act out the
// scenario. It fails the test unless the job succeeds and prints what is wanted.
func Play(t *testing.T, ranks int, scenario, want string) {
	t.Helper()
	job := Command(t, ranks, []string{scenarioVariable + "=" + scenario}, os.Args[0])
	var stderr strings.Builder
	job.Stderr = &stderr
	if got, err := job.Output(); err != nil || strings.TrimSpace(string(got)) != want {
		t.Errorf("%s on %d ranks: %v\ngot  %s\nwant %s\n%s", scenario, ranks, err, got, want, &stderr)
	}
}
