package main

import (
	"context"
	"errors"
	"slices"

	"github.com/kgpu/kgpu/cluster"
	"github.com/kgpu/kgpu/device"
)

// mpiFlag is embedded by the commands that can run on several ranks.
type mpiFlag struct {
	MPI bool `name:"mpi" group:"Computing:" help:"Spread the work over the ranks of the MPI job that started kgpu."`
}

func (f *mpiFlag) wantsMPI() bool { return f.MPI }

// rankUnderMPI returns the rank of this process if c has --mpi, and otherwise 0.
func rankUnderMPI(c command) (rank int) {
	if flag, ok := c.(interface{ wantsMPI() bool }); ok && flag.wantsMPI() {
		rank, _ = cluster.Launched()
	}
	return rank
}

// withDevice calls body, which does all of c's reading, printing and writing,
// with the device that c asks for. Under --mpi, only rank 0 calls it.
func withDevice(e *env, c command, body func(context.Context, *device.Device) error) error {
	flag, canSpread := c.(interface{ wantsMPI() bool })
	if !canSpread || !flag.wantsMPI() {
		if rank, _ := cluster.Launched(); canSpread && rank == 1 {
			e.note("without --mpi, every rank runs the whole command by itself")
		}
		return withLocalDevice(e.ctx, e.compute.Device, body)
	}
	own := e.ctx
	err := cluster.RunOn(own, e.compute.Device, func(ctx context.Context, all *device.Device) error {
		if k, ok := c.(interface{ precomputed() bool }); ok && k.precomputed() {
			e.note("a precomputed matrix is not spread over the ranks")
		}
		// The interrupt of any rank ends ctx, and that rank then waits for this one.
		defer e.watch(ctx, func() string {
			if own.Err() != nil {
				return "interrupted"
			}
			return context.Cause(ctx).Error()
		})()
		return body(ctx, all)
	})
	if err != nil {
		return rankError{err}
	}
	return nil
}

// rankError is an error of an MPI job, which names the rank that it came from.
type rankError struct{ error }

func (e rankError) Unwrap() error { return e.error }

// shareMistake returns what this process should report of a mistake in args. The
// other ranks of an MPI job must hear of it, since their arguments may be sound.
func shareMistake(ctx context.Context, args []string, mistake error) error {
	if _, launched := cluster.Launched(); launched && slices.Contains(args, "--mpi") {
		return cluster.Decline(ctx, mistake)
	}
	return mistake
}

// interruption words the error of an interrupted command.
func interruption(err error) string {
	if _, namesRank := errors.AsType[rankError](err); namesRank {
		return err.Error()
	}
	return "interrupted"
}

// exit ends the process.
func exit(status int) { cluster.Exit(status) }
