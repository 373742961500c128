package cluster

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
)

// listenEvery is how often a rank that is busy looks for notes.
const listenEvery = 20 * time.Millisecond

// rank is this process's part in the job. One thread does all that concerns MPI,
// and stays free to hear from other ranks while goroutines compute.
type rank struct {
	world  *mpi.World
	ctx    context.Context // done once this rank is interrupted or, on rank 0, any is
	cancel context.CancelCauseFunc
	tasks  chan func()
	left   chan struct{} // closed after leaving MPI

	local  backend.Backend
	opened *device.Device // the local device, if it is ours to close

	// These belong to the thread.
	status   report   // for this rank's next reply
	reports  []report // on rank 0, every rank's from the last step
	plans    int      // made so far
	toldRoot bool     // that this rank was interrupted
}

// join starts the thread, and MPI on it.
func join(ctx context.Context) (*rank, error) {
	r := &rank{tasks: make(chan func()), left: make(chan struct{})}
	joined := make(chan error)
	r.ctx, r.cancel = context.WithCancelCause(ctx)
	go func() {
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		var err error
		r.world, err = mpi.Join()
		joined <- err
		if err == nil {
			r.status.Rank = r.world.Rank
			r.runTasks()
		}
	}()
	return r, <-joined
}

func (r *rank) runTasks() {
	// The others take the first step unasked, so listening before it would lose their replies.
	first := <-r.tasks
	first()

	tick := time.NewTicker(listenEvery)
	defer tick.Stop()
	for {
		select {
		case task := <-r.tasks:
			task()
		case <-tick.C:
		}
		select {
		case <-r.left:
			return
		default:
		}
		if r.world.Rank == 0 {
			r.listen() // Between steps, only an interrupt can arrive.
		}
	}
}

// onThread runs do on the thread, after those who asked before.
func (r *rank) onThread(do func() error) error {
	done := make(chan error)
	select {
	case r.tasks <- func() { done <- do() }:
		return <-done
	case <-r.left:
		return fault.New(fault.ErrDevice, "the MPI device was used after cluster.Run returned")
	}
}

// leave dismisses the other ranks, if this is rank 0, and leaves MPI.
func (r *rank) leave() error {
	defer r.cancel(nil)
	return r.onThread(func() error {
		defer close(r.left)
		if r.world.Rank == 0 {
			r.announce(note{Verb: stop})
			// The replies come after any word of an interrupt, so no note is left unread.
			for replies := 1; replies < r.world.Size && r.world.Err() == nil; replies++ {
				r.await()
			}
		}
		return r.world.Leave()
	})
}

// together runs work on every rank, and returns nil on all of them or on none.
// The first failure cancels the work of the others, and is what rank 0 returns.
func (r *rank) together(ctx context.Context, work func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(r.ctx, func() { cancel(context.Cause(r.ctx)) })()
	result := make(chan error, 1)
	go func() {
		defer func() {
			if cause := recover(); cause != nil {
				result <- fmt.Errorf("internal error: %v", cause)
			}
		}()
		result <- work(ctx)
	}()
	if r.world.Rank == 0 {
		return r.lead(ctx, cancel, result)
	}
	return r.follow(cancel, result)
}

// lead collects every rank's result, and announces one verdict: abandon as soon
// as a rank fails, or else proceed.
func (r *rank) lead(ctx context.Context, cancel context.CancelCauseFunc, result <-chan error) error {
	var abandoned error
	fail := func(err error) {
		cancel(err)
		if abandoned == nil {
			abandoned = whyDone(ctx)
			r.announce(note{Verb: abandon})
		}
	}
	r.reports = make([]report, r.world.Size)
	var idleSince time.Time
	for missing := r.world.Size; missing > 0; {
		if err := r.world.Err(); err != nil {
			fail(r.named(err))
			if result == nil {
				break
			}
		}
		if ctx.Err() != nil {
			fail(nil)
		}
		if reply := r.listen(); reply != nil {
			missing--
			r.reports[reply.Report.Rank] = reply.Report
			if reply.Failure != nil {
				fail(reply.Failure)
			}
			continue
		}
		if result == nil {
			mpi.Pause(idleSince)
			continue
		}
		select {
		case err := <-result:
			missing, result, idleSince = missing-1, nil, time.Now()
			r.reports[0] = r.status
			if err != nil {
				fail(r.named(err))
			}
		case <-time.After(listenEvery):
		}
	}
	if abandoned != nil {
		return abandoned
	}
	r.announce(note{Verb: proceed})
	return r.world.Err()
}

// follow reports this rank's result and takes the verdict, which may come first.
func (r *rank) follow(cancel context.CancelCauseFunc, result <-chan error) error {
	var verdict *note
	for working := true; working; {
		select {
		case err := <-result:
			r.tellOfInterrupt()
			r.post(0, note{Verb: reply, Failure: failureOf(r.world.Rank, err), Report: r.status})
			working = false
		case <-time.After(listenEvery):
			if verdict == nil {
				verdict = r.listen()
			}
			if verdict != nil || r.world.Err() != nil {
				cancel(nil)
			}
		}
	}
	if verdict == nil {
		verdict = r.await()
	}
	if verdict == nil || verdict.Verb != proceed {
		return context.Canceled
	}
	return nil
}

// whyDone returns the error of the rank that ended ctx, if one did, or else ctx.Err().
func whyDone(ctx context.Context) error {
	if cause := context.Cause(ctx); errors.As(cause, new(*rankError)) {
		return cause
	}
	return ctx.Err()
}
