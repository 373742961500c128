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

// ErrCancels is the kind of ErrNotConverged that more iterations cannot mend.
var ErrCancels = New(ErrNotConverged, "rounding hides the result")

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

// TooInexact is the Reason of an entry that may have a value, but cannot be computed.
const TooInexact = "cancels or overflows on the way, by too much to be computed: rewrite the formula, or rescale the points"

// EntryError reports an entry of a kernel matrix that has no finite value, and
// is of kind ErrInput; or one that is TooInexact, and is of kind ErrNotConverged.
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

// Unwrap returns the kind of the error.
func (e *EntryError) Unwrap() error {
	if e.Reason == TooInexact {
		return ErrNotConverged
	}
	return ErrInput
}

// RowsError names the rows of new points at which a model has no answer.
type RowsError struct {
	Rows   []int  // from 0, in order; the message counts from 1
	Reason string // completes "at these rows …"
	// NoClass says that the values are right as numbers, but name no class.
	NoClass bool
	// Kind is that of an error which has ended the call at these rows. If it is nil, the
	// other rows have their answers, and the error is an ErrNotConverged.
	Kind error
}

func (e *RowsError) Error() string {
	const shown = 10
	list := "row"
	if len(e.Rows) > 1 {
		list = "rows"
	}
	for _, row := range e.Rows[:min(shown, len(e.Rows))] {
		list += fmt.Sprintf(" %d,", row+1)
	}
	if len(e.Rows) > shown {
		list += fmt.Sprintf(" and %d more,", len(e.Rows)-shown)
	}
	return fmt.Sprintf("at %s %s", list, e.Reason)
}

// Unwrap returns the kind of the error.
func (e *RowsError) Unwrap() error {
	if e.Kind != nil {
		return e.Kind
	}
	return ErrNotConverged
}

// ErrNotSymmetric is the kind of ErrInput for a matrix that differs from its transpose.
var ErrNotSymmetric = Input("the matrix is not symmetric")

// ErrNoContext is the error of a call whose context is nil.
var ErrNoContext = Input("the context is nil")
