package cluster

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/mpi"
)

func TestRanksOfAMachineTakeItsGPUsInTurn(t *testing.T) {
	const broken = "cuda:2"
	for _, c := range []struct {
		name           string
		nodeRank, gpus int
		opens          string
	}{
		{"auto", 0, 2, "cuda:0"}, {"cuda", 1, 2, "cuda:1"}, {"", 2, 2, "cuda:0"}, {" CUDA", 7, 4, "cuda:3"},
		{"cuda:0", 1, 2, "cuda:0"}, {"cuda:all", 1, 2, "cuda:all"}, {"cpu", 1, 2, "cpu"},
		{"auto", 1, 0, "auto"}, {"cuda", 1, 0, "cuda"},
		{"auto", 2, 4, broken + " auto"}, {"cuda", 2, 4, broken},
	} {
		var opened []string
		_, err := openLocal(c.name, c.nodeRank, func() int { return c.gpus }, func(name string) (*device.Device, error) {
			if opened = append(opened, name); name == broken {
				return nil, ErrDevice
			}
			return new(device.Device), nil
		})
		if strings.Join(opened, " ") != c.opens || (err != nil) != (c.opens == broken) {
			t.Errorf("%+v: opened %q, error %v", c, opened, err)
		}
	}
}

func TestRanksOfAMachineDivideItsCoresAndMemory(t *testing.T) {
	const cores, total = 16, 120
	for _, c := range []struct {
		nodeSize, sharers, threads, wantThreads int
		memory, wantMemory                      int64
	}{
		{1, 1, 16, 16, 110, 110}, {1, 1, 64, 16, 500, 80}, {4, 4, 16, 4, 60, 20}, {4, 1, 16, 16, 10, 10}, {4, 4, 2, 2, 60, 20}, {40, 40, 16, 1, 60, 2},
	} {
		w := &mpi.World{NodeSize: c.nodeSize, CoreSharers: c.sharers}
		if threads, bytes := resources(jobHeader{Threads: c.threads, Memory: c.memory}, w, cores, total); threads != c.wantThreads || bytes != c.wantMemory {
			t.Errorf("%+v: got %d threads and %d bytes", c, threads, bytes)
		}
	}
}

func TestLongErrorFitsInANoteAndKeepsItsKind(t *testing.T) {
	for length := 1; length < 1e5; length += 1 + length/8 {
		failure := failureOf(3, &fault.EntryError{Reason: strings.Repeat("<", length)})
		text, err := json.Marshal(note{Verb: reply, Failure: failure})
		var back note
		if err := errors.Join(err, json.Unmarshal(text, &back)); err != nil || len(text) > mpi.NoteLimit || !errors.Is(back.Failure, ErrInput) {
			t.Fatalf("%d characters gave a note of %d bytes, error %v", length, len(text), err)
		}
	}
}
