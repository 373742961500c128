// Package checkpoint keeps the state of an iterative solver in a file, so that
// a later run can go on from it. docs/cluster.md describes the format.
package checkpoint

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/dustin/go-humanize"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/atomicfile"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
)

// workPerSave is how many times as long as a save the solver works between
// saves, which holds their cost to about 5% of the run.
const workPerSave = 20

// State is what a solver needs in order to go on. Names hold no spaces.
type State struct {
	Counters map[string]int
	Arrays   map[string]*mat.Dense // strided views are fine; nil or empty ones are left out
}

// File is where one solve keeps its state. A nil *File keeps nothing.
type File struct {
	path, method, key string
	next              time.Time // when a save is due
}

// Open returns the file at path with the state saved there, which is nil if
// there is no file yet. An empty path gives a nil File.
//
// method names the solver and key the problem. A file made for another of
// either is refused, as is a damaged or newer one, and is left as it is.
func Open(path, method, key string) (*File, *State, error) {
	if path == "" {
		return nil, nil, nil
	}
	f := &File{path: path, method: method, key: key}
	state, err := f.load()
	if err != nil {
		return nil, nil, err
	}
	// A path that cannot be written should not cost a pass to find.
	trial, err := atomicfile.Create(path)
	if err != nil {
		return nil, nil, err
	}
	trial.Discard()
	return f, state, nil
}

func (f *File) load() (*State, error) {
	info, err := os.Stat(f.path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, fault.Input("cannot read the checkpoint: %w", err)
	case !info.Mode().IsRegular():
		return nil, fault.Input("checkpoint %s is not a regular file", f.path)
	case info.Size() == 0: // as mktemp leaves it
		return nil, nil
	case info.Size() > memory.Usable(0):
		return nil, f.TooLarge(info.Size())
	}
	file, err := os.Open(f.path)
	if err != nil {
		return nil, fault.Input("cannot read the checkpoint: %w", err)
	}
	defer file.Close()
	return f.read(file, info.Size())
}

// Due reports whether it is time to Save. It is at first, and then whenever
// the work since the last save is worth the cost of another.
func (f *File) Due() bool { return f != nil && !time.Now().Before(f.next) }

// Save replaces the file with s. The old state stays whole until the new one is.
// Only its owner may read the file: the state reveals the data, and a solver
// cannot tell who else may see those.
func (f *File) Save(s *State) error {
	if f == nil {
		return nil
	}
	return recorded(f.path, func() error { return f.replace(s) })
}

func (f *File) replace(s *State) error {
	start := time.Now()
	out, err := atomicfile.Create(f.path)
	if err != nil {
		return err
	}
	defer out.Discard()
	out.MakePrivate()
	if err := f.write(out, s); err != nil {
		return err
	}
	if err := atomicfile.Commit(out); err != nil {
		return err
	}
	f.schedule(start)
	return nil
}

// schedule sets the next save, after one that began at start.
func (f *File) schedule(start time.Time) { f.next = time.Now().Add(workPerSave * time.Since(start)) }

// TooLarge returns the error for a saved state that takes so many bytes to resume.
func (f *File) TooLarge(bytes int64) error {
	return fault.New(fault.ErrMemory, "resuming from checkpoint %s takes %s, which cannot be had: allow more memory, or name another file to start afresh",
		f.path, humanize.IBytes(uint64(bytes)))
}

// Refuse returns the error for a saved state that the solver cannot use. The
// message completes "checkpoint FILE …".
func (f *File) Refuse(format string, args ...any) error {
	return fault.Input("checkpoint %s "+format+"; name another file, or remove this one to start afresh",
		append([]any{f.path}, args...)...)
}
