// Kgpu computes kernel Gram matrices, their eigenpairs and the theory that
// predicts them. Run "kgpu --help" for the commands, or see docs/cli.md.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

func main() {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// A reader that goes away, such as head, must not kill us before we tidy up.
	signal.Ignore(syscall.SIGPIPE)

	exit(run(ctx, os.Args[1:], &env{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, ownsProcess: true}))
}
