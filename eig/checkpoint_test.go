package eig

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/memory"
)

// clustered takes several rounds, with restarts in them.
var clustered = slices.Concat(repeat(1.2, 6), []float64{-1.1}, decaying(300, 0.95))

// interrupt solves until the given pass, with its checkpoint in a new file, and returns the settings to resume with.
func interrupt(t *testing.T, k, pass int, s Settings) Settings {
	t.Helper()
	s.Checkpoint, s.CheckpointKey = filepath.Join(t.TempDir(), "state"), "clustered"
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stopping := s
	stopping.Progress = func(p Progress) {
		if p.Passes == pass {
			cancel()
		}
	}
	if _, err := iterateOnly(ctx, clustered, k, 12, stopping); !errors.Is(err, context.Canceled) {
		t.Fatalf("pass %d: %v", pass, err)
	}
	return s
}

func TestResumingRepeatsTheRunBitForBit(t *testing.T) {
	const k = 9
	stride := 4
	if testing.Short() {
		stride = 50
	}
	for _, which := range []Which{Largest, Magnitude} {
		s := Settings{Which: which, Block: 4}
		whole, err := iterateOnly(t.Context(), clustered, k, 12, s)
		if err != nil {
			t.Fatal(err)
		}
		verify(t, clustered.matrix(), clustered, s, whole)
		for pass := 1; pass < whole.Passes; pass += stride {
			r, err := iterateOnly(t.Context(), clustered, k, 12, interrupt(t, k, pass, s))
			if err != nil {
				t.Fatal(which, pass, err)
			}
			if pass+r.Passes != whole.Passes || !mat.Equal(r.Vectors, whole.Vectors) {
				t.Errorf("%v: %d passes and then %d differ from %d in one run", which, pass, r.Passes, whole.Passes)
			}
		}
	}
}

func TestResumingWithOtherSettings(t *testing.T) {
	const k = 9
	for _, pass := range []int{3, 30, 45} {
		for _, other := range []Settings{{Block: 2, Tolerance: 1e-6}, {Block: 16, Tolerance: 1e-6, Seed: 5}, {Tolerance: 1e-12}, {Tolerance: 1e-3}} {
			s := interrupt(t, k, pass, Settings{Block: 4, Tolerance: 1e-6})
			other.Checkpoint, other.CheckpointKey = s.Checkpoint, s.CheckpointKey
			verify(t, clustered.matrix(), clustered, other, mustSolve(t, clustered, k, other))
		}
	}
}

// The state just after a restart may fill all the room that the next run has.
func TestResumingInLessMemory(t *testing.T) {
	d := decaying(400, 0.99)
	s := Settings{Block: 2, MaxPasses: 40, Checkpoint: filepath.Join(t.TempDir(), "state")}
	_, err := iterateOnly(t.Context(), d, 2, 70, s)
	wantError(t, err, ErrNotConverged, "passes")
	s.MaxPasses = 0
	r, err := iterateOnly(t.Context(), d, 2, 0, s)
	if err != nil {
		t.Fatal(err)
	}
	verify(t, d.matrix(), d, s, r)
}

func TestFinishedCheckpointTakesOnePass(t *testing.T) {
	for _, d := range []diagonal{decaying(20, 0.5), decaying(400, 0.5)} {
		s := Settings{Checkpoint: filepath.Join(t.TempDir(), "state")}
		first, again := mustSolve(t, d, 3, s), mustSolve(t, d, 3, s)
		if again.Passes != 1 || !mat.Equal(first.Vectors, again.Vectors) || !slices.Equal(first.Values, again.Values) {
			t.Errorf("got %v in %d passes, want %v in 1", again.Values, again.Passes, first.Values)
		}
	}
}

func TestCheckpointOfAnotherProblemIsRefused(t *testing.T) {
	s := interrupt(t, 9, 5, Settings{Block: 4})
	_, err := Lanczos(t.Context(), clustered, 8, &s)
	wantError(t, err, ErrInput, "the 9 largest eigenvalues of order 307, not the 8 largest")
	_, err = Lanczos(t.Context(), clustered[1:], 9, &s)
	wantError(t, err, ErrInput, "of order 306")
	other := s
	other.Which = Smallest
	_, err = Lanczos(t.Context(), clustered, 9, &other)
	wantError(t, err, ErrInput, "not the 9 smallest")
	s.CheckpointKey = "other"
	_, err = Lanczos(t.Context(), clustered, 9, &s)
	wantError(t, err, ErrInput, "name another file")
}

func TestInconsistentCheckpointIsRefused(t *testing.T) {
	for name, damage := range map[string]func(*checkpoint.State){
		"size":     func(s *checkpoint.State) { s.Counters["size"]++ },
		"block":    func(s *checkpoint.State) { s.Counters["block"] = 0 },
		"anchor":   func(s *checkpoint.State) { s.Counters["anchor"] = 1000 },
		"complete": func(s *checkpoint.State) { s.Counters["complete"] = 1 },
		"missing":  func(s *checkpoint.State) { delete(s.Arrays, "projected") },
		"NaN":      func(s *checkpoint.State) { s.Arrays["basis"].Set(1, 1, math.NaN()) },
	} {
		t.Run(name, func(t *testing.T) {
			s := interrupt(t, 9, 5, Settings{Block: 4})
			file, state, err := checkpoint.Open(s.Checkpoint, "lanczos", s.CheckpointKey)
			if err != nil {
				t.Fatal(err)
			}
			damage(state)
			if err := file.Save(state); err != nil {
				t.Fatal(err)
			}
			_, err = Lanczos(t.Context(), clustered, 9, &s)
			wantError(t, err, ErrInput, "damaged")
		})
	}
}

func TestResumingStaysWithinWhatTheProcessHas(t *testing.T) {
	const total = 1600
	for _, c := range []struct {
		name                     string
		working, loaded, allowed int64
		want                     bool
	}{
		{"as planned", 400, 300, 400, true},
		{"a little above a small bound", 90, 60, 10, true},
		{"into the operator's share", 600, 300, 400, false},
		{"with no room for the copy", 900, 800, 900, false},
	} {
		if got := canResume(c.working, c.loaded, c.allowed, total); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}

func TestCheckpointLargerThanMemoryIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "state.npz")
	if err := cmp.Or(os.WriteFile(path, nil, 0o600), os.Truncate(path, memory.Total())); err != nil {
		t.Skip("needs a file system with sparse files:", err)
	}
	_, err := Lanczos(t.Context(), FromSymmetric(mat.NewSymDense(100, nil)), 1, &Settings{Checkpoint: path, Block: 1})
	wantError(t, err, ErrMemory, "resuming from checkpoint")
}
