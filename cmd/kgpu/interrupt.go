package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kgpu/kgpu/internal/atomicfile"
	"github.com/kgpu/kgpu/internal/checkpoint"
)

// How long an interrupted process has to stop by itself. The other ranks of an MPI job
// outwait rank 0, since the launcher would kill it in its save or before its message.
const (
	patience           = 800 * time.Millisecond
	patienceWithRoot   = 5 * time.Second
	patienceWithSaving = 5 * time.Minute
)

// errAbandoned stands for the error of a save that a second interrupt has ended.
var errAbandoned = errors.New("it was cut short")

// stakes are what an interrupt needs to know of the command.
type stakes struct {
	keeping
	follower int // the rank in an MPI job, which is 0 outside one
	quiet    bool
}

// A farewell is shared by a command and the watch that may end it from outside.
type farewell struct {
	stakes  atomic.Pointer[stakes] // nil until the arguments are parsed
	watched atomic.Bool
	message sync.Once
}

func (n *farewell) current() *stakes {
	if s := n.stakes.Load(); s != nil {
		return s
	}
	return &stakes{}
}

// watch ends the process if ctx is done and the command does not stop. It may be
// blocked where no context reaches, as in a read from a terminal.
func (e *env) watch(ctx context.Context, why func() string) (stop func() bool) {
	return context.AfterFunc(ctx, func() {
		if !e.ownsProcess || e.farewell.watched.Swap(true) {
			return
		}
		// One signal often arrives twice, from a launcher and through its process group.
		time.Sleep(patience)
		again := make(chan os.Signal, 1)
		signal.Notify(again, os.Interrupt)
		e.bar.end()
		s := e.farewell.current()
		abandoned := e.outwait(s, func() bool { return checkpoint.HistoryOf(s.path).Saving }, again)
		e.farewell.message.Do(func() {
			atomicfile.DiscardAll()
			checkpoint.Hold()
			e.sayInterrupted(why(), abandoned)
		})
		os.Exit(exitInterrupted)
	})
}

// outwait returns when a process whose patience has run out should end. A save may hold
// hours of work, so it may finish, unless the user insists. Then it is abandoned.
func (e *env) outwait(s *stakes, saving func() bool, insists <-chan os.Signal) (abandoned bool) {
	sleep := func(d time.Duration) bool {
		select {
		case <-insists:
			return false
		case <-time.After(d):
			return true
		}
	}
	switch {
	case s.follower > 0 && s.path != "":
		sleep(patienceWithSaving)
	case s.follower > 0:
		sleep(patienceWithRoot)
	case saving():
		if !s.quiet {
			fmt.Fprintf(e.stderr, "note: saving the state to %s; Ctrl-C abandons that\n", oneLine(s.path))
		}
		// After the save the command has its patience anew, to leave MPI in good order.
		const glance = patience / 16
		for idle := time.Duration(0); idle < patience; idle += glance {
			if !sleep(glance) {
				return saving()
			}
			if saving() {
				idle = 0
			}
		}
	}
	return false
}

// sayInterrupted prints the last message, which begins with why.
func (e *env) sayInterrupted(why string, abandoned bool) {
	s := e.farewell.current()
	if s.follower > 0 { // Only rank 0 knows of the checkpoint.
		fmt.Fprintf(e.stderr, "kgpu: rank %d was interrupted\n", s.follower)
		return
	}
	history := checkpoint.HistoryOf(s.path)
	if abandoned && history.Failure != nil {
		history.Failure = errAbandoned
	}
	fmt.Fprintln(e.stderr, "kgpu:", oneLine(joinWords("; ", why, s.describe(history))))
}
