package ridge

import (
	"errors"
	"path/filepath"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/ridge/internal/vecchia"
)

func TestGroupsThatDoNotFitTheDirectionsAreRefused(t *testing.T) {
	file, _, err := checkpoint.Open(filepath.Join(t.TempDir(), "state"), "cg", "key")
	if err != nil {
		t.Fatal(err)
	}
	for widths, refused := range map[[2]int]bool{{1, 2}: false, {2, 2}: true, {-1, 4}: true} {
		it := &iterative{file: file, state: &checkpoint.State{
			Counters: map[string]int{"groups0": 2, "width0.0": widths[0], "width0.1": widths[1]},
			Arrays:   map[string]*mat.Dense{"x0": dense.New(5, 4), "p0": dense.New(5, 3)},
		}}
		if _, _, err := it.resume(&cg{x: dense.New(5, 4), m: &preconditioner{}}); errors.Is(err, ErrInput) != refused {
			t.Errorf("the widths %v give the error %v", widths, err)
		}
	}
}

func TestDirectionsOfAnotherPreconditionerAreDropped(t *testing.T) {
	for saved, kept := range map[int]bool{0: false, 24: false, 60: true} { // An earlier release has no such counter.
		it, c := &iterative{neighbors: 60, state: &checkpoint.State{
			Counters: map[string]int{"neighbors0": saved},
			Arrays:   map[string]*mat.Dense{"x0": dense.New(5, 1), "p0": dense.New(5, 1)},
		}}, &cg{x: dense.New(5, 1), m: &preconditioner{approximation: &approximation{}, g: &vecchia.Factor{}}}
		if resumed, _, err := it.resume(c); err != nil || !resumed || (c.p != nil) != kept {
			t.Errorf("saved with %d neighbours: resumed %v, directions %v, error %v", saved, resumed, c.p, err)
		}
	}
}
