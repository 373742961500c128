package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
)

type verb string

// Rank 0 starts each step with an order. The ranks exchange its data, work and
// reply, and rank 0 gives a verdict. An interrupt may be told at any time.
const (
	prepare64 verb = "prepare64"
	prepare32 verb = "prepare32"
	apply     verb = "apply"
	applyAt   verb = "applyAt"
	sweepRows verb = "sweep"
	release   verb = "release"
	stop      verb = "stop"

	reply       verb = "reply"
	interrupted verb = "interrupted"

	proceed verb = "proceed"
	abandon verb = "abandon"
)

// note is a short message between rank 0 and another.
type note struct {
	Verb verb

	Plan       int         `json:",omitzero"`
	Rows, Cols int         `json:",omitzero"` // of X or Y
	Vectors    int         `json:",omitzero"` // columns of V
	OwnRows    rowRange    `json:",omitzero"` // the rank's part of Y
	Job        jobHeader   `json:",omitzero"`
	Sweep      sweepHeader `json:",omitzero"`

	Failure *rankError `json:",omitzero"`
	Report  report     `json:",omitzero"`
}

// jobHeader is a backend.Job but for its kernel and points, which follow it.
type jobHeader struct {
	SpecLength int
	Close      bool // as in form.Def
	LastingX   bool // the rank need not copy the points
	Threads    int  // 0 leaves each rank its own cores
	Memory     int64
	Recompute  bool
	Share      backend.Share // the rank's own
	Expect     backend.Work
}

// The methods below leave any failure of MPI in world.Err.

func (r *rank) post(to int, n note) {
	if text, err := json.Marshal(n); err != nil {
		panic(err)
	} else if r.world.Err() == nil {
		_ = r.world.Post(to, text)
	}
}

func (r *rank) announce(n note) {
	for to := 1; to < r.world.Size; to++ {
		r.post(to, n)
	}
}

// listen passes interrupts on, and returns any other note that has arrived.
func (r *rank) listen() *note {
	r.tellOfInterrupt()
	for r.world.Err() == nil {
		text, _ := r.world.Poll()
		if text == nil {
			break
		}
		n := new(note)
		if err := json.Unmarshal(text, n); err != nil {
			panic(err)
		}
		if n.Verb != interrupted {
			return n
		}
		r.cancel(n.Failure)
	}
	return nil
}

// await returns the next note, or nil if MPI has failed.
func (r *rank) await() *note {
	for start := time.Now(); ; mpi.Pause(start) {
		if n := r.listen(); n != nil || r.world.Err() != nil {
			return n
		}
	}
}

func (r *rank) tellOfInterrupt() {
	if r.world.Rank != 0 && !r.toldRoot && r.ctx.Err() != nil {
		r.toldRoot = true
		r.post(0, note{Verb: interrupted, Failure: failureOf(r.world.Rank, r.ctx.Err())})
	}
}

// kinds are the errors that errors.Is still finds after a trip between ranks.
var kinds = []error{context.Canceled, context.DeadlineExceeded, fault.ErrInput, fault.ErrMemory, fault.ErrDevice}

// rankError is an error with the rank on which it happened, in a form that can be sent.
type rankError struct {
	Rank  int
	Text  string
	Kind  int // index into kinds, or −1
	Entry *fault.EntryError

	original error // on the rank itself
}

// longest is the most characters in a text. Even with each one escaped, an error's
// text, an entry's reason and the texts of a report fit in one note.
const longest = mpi.NoteLimit / 28

func shortened(text string) string { return fmt.Sprintf("%.*s", longest, text) }

func failureOf(rank int, err error) *rankError {
	if err == nil {
		return nil
	}
	e := &rankError{Rank: rank, Text: shortened(err.Error()), original: err}
	e.Kind = slices.IndexFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
	if entry, ok := errors.AsType[*fault.EntryError](err); ok && len(entry.Reason) < longest {
		e.Entry = entry
	}
	return e
}

// named returns err with this rank's name, unless it has a rank's already.
func (r *rank) named(err error) error {
	if err == nil || errors.As(err, new(*rankError)) {
		return err
	}
	return failureOf(r.world.Rank, err)
}

func (e *rankError) Error() string {
	switch {
	case errors.Is(e, context.Canceled):
		return fmt.Sprintf("rank %d was interrupted", e.Rank)
	case e.original != nil:
		return fmt.Sprintf("rank %d: %v", e.Rank, e.original)
	}
	return fmt.Sprintf("rank %d: %s", e.Rank, e.Text)
}

func (e *rankError) Unwrap() error {
	switch {
	case e.original != nil:
		return e.original
	case e.Entry != nil:
		return e.Entry
	case e.Kind >= 0:
		return kinds[e.Kind]
	}
	return nil
}
