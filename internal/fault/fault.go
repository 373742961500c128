// Package fault defines the kinds of error that every package reports.
// Public packages re-export the kinds they return, and the command maps each
// kind to an exit status.
package fault

import (
	"errors"
	"fmt"
)

// The kinds of error, for use with errors.Is.
var (
	ErrInput        = errors.New("bad input")
	ErrNotConverged = errors.New("not converged")
	ErrMemory       = errors.New("not enough memory")
	ErrDevice       = errors.New("device failed")
)

// New returns an error of the given kind whose text is the formatted message
// alone. The format may use %w.
func New(kind error, format string, args ...any) error {
	return &kinded{kind, fmt.Errorf(format, args...)}
}

// Input returns an error of kind ErrInput.
func Input(format string, args ...any) error { return New(ErrInput, format, args...) }

type kinded struct{ kind, message error }

func (e *kinded) Error() string   { return e.message.Error() }
func (e *kinded) Unwrap() []error { return []error{e.kind, e.message} }

// EntryError reports an entry of a kernel matrix that has no finite value.
// It is of kind ErrInput.
type EntryError struct {
	Row, Col int    // of the entry, from 0; the message counts from 1
	Cross    bool   // Row is a row of Y, not of X
	Reason   string // completes "the kernel …"
}

func (e *EntryError) Error() string {
	switch {
	case e.Cross:
		return fmt.Sprintf("at row %d of Y and row %d of X the kernel %s", e.Row+1, e.Col+1, e.Reason)
	case e.Row == e.Col:
		return fmt.Sprintf("at the diagonal entry of row %d the kernel %s", e.Row+1, e.Reason)
	}
	return fmt.Sprintf("at row %d and row %d the kernel %s", e.Row+1, e.Col+1, e.Reason)
}

// Unwrap returns ErrInput.
func (e *EntryError) Unwrap() error { return ErrInput }
