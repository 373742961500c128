package main

import (
	"context"
	"os"

	"github.com/kgpu/kgpu/device"
)

// mpiFlag is embedded by the commands that can run on several ranks.
type mpiFlag struct {
	MPI bool `name:"mpi" group:"Computing:" help:"Spread the work over the ranks of the MPI job that started kgpu."`
}

// withDevice calls body, which does all of c's reading, printing and writing,
// with the device that c asks for.
func withDevice(e *env, c command, body func(context.Context, *device.Device) error) error {
	return withLocalDevice(e.ctx, e.compute.Device, body)
}

// leftToRankZero reports whether another process reports a mistake in args.
func leftToRankZero(args []string) bool { return false }

// interruption words the error of an interrupted command.
func interruption(err error) string { return "interrupted" }

// exit ends the process.
func exit(status int) { os.Exit(status) }
