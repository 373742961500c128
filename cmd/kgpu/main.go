// Kgpu computes kernel Gram matrices, their eigenpairs and the theory that
// predicts them. Run "kgpu --help" for the commands, or see docs/cli.md.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/kgpu/kgpu/internal/atomicfile"
)

// patience is how long an interrupted command has to stop by itself.
const patience = 800 * time.Millisecond

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// A command may be blocked where no context reaches, as in a read from a terminal.
	context.AfterFunc(ctx, func() {
		time.Sleep(patience)
		atomicfile.DiscardAll()
		fmt.Fprintln(os.Stderr, "kgpu: interrupted")
		os.Exit(exitInterrupted)
	})
	// A reader that goes away, such as head, must not kill us before we tidy up.
	signal.Ignore(syscall.SIGPIPE)

	exit(run(ctx, os.Args[1:], &env{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, ownsProcess: true}))
}
