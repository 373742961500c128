package mpi

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/mpitest"
	"github.com/kgpu/kgpu/internal/num"
)

func TestMain(m *testing.M) {
	if mpitest.Scenario() == "" {
		os.Exit(m.Run())
	}
	runtime.LockOSThread()
	MessageLimit = 200
	w, err := Join()
	check(err)
	if mpitest.Scenario() == "failure" {
		failure := w.Post(w.Size, []byte("to no one"))
		fmt.Println(errors.Is(failure, fault.ErrDevice), errors.Is(w.Leave(), failure), strings.Contains(strings.ToLower(failure.Error()), "invalid rank"))
		w.broken = nil
	} else {
		actTransfers(w)
	}
	check(w.Leave())
	Exit(0)
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func TestLongMessagesAreSplitAndSummedInOrder(t *testing.T) {
	for ranks := 1; ranks <= 4; ranks++ {
		mpitest.Play(t, ranks, "transfers", fmt.Sprintf("%d ranks, %d on this machine", ranks, ranks))
	}
}

func TestFailureOfMPIIsAnError(t *testing.T) { mpitest.Play(t, 1, "failure", "true true true") }

// term is what a rank holds at an entry. Its magnitudes make the order of a sum show.
func term(rank, i, j int) float64 {
	return math.Ldexp(math.Sin(float64(1+rank+7*i+100*j)), (13*rank+5*i+j)%40)
}

// filled returns a matrix with −1 between its rows.
func filled(rows, cols, stride int, entry func(i, j int) float64) num.View[float64] {
	v := num.View[float64]{Rows: rows, Cols: cols, Data: slices.Repeat([]float64{-1}, rows*stride), Stride: stride}
	for i := range rows {
		for j := range cols {
			v.Row(i)[j] = entry(i, j)
		}
	}
	return v
}

func actTransfers(w *World) {
	for _, shape := range [][3]int{{1, 1, 1}, {24, 1, 1}, {25, 1, 2}, {13, 7, 9}, {3, 61, 61}, {2, 61, 64}} {
		matrix := func(entry func(i, j int) float64) num.View[float64] {
			return filled(shape[0], shape[1], shape[2], entry)
		}
		own := func(i, j int) float64 { return term(w.Rank, i, j) }

		got := matrix(own)
		check(Broadcast(w, got))
		if want := matrix(func(i, j int) float64 { return term(0, i, j) }); !slices.Equal(got.Data, want.Data) {
			log.Fatalf("rank %d, broadcast of %v: got %v, want %v", w.Rank, shape, got, want)
		}

		got = matrix(own)
		check(Sum(w, got))
		want := matrix(func(i, j int) (sum float64) {
			for rank := range w.Size {
				sum += term(rank, i, j)
			}
			return sum
		})
		if w.Rank == 0 && !slices.Equal(got.Data, want.Data) {
			log.Fatalf("sum of %v: got %v, want %v", shape, got, want)
		}
	}

	want := bytes.Repeat([]byte("seven b"), 100)
	got := make([]byte, len(want))
	if w.Rank == 0 {
		copy(got, want)
	}
	check(BroadcastBytes(w, got))
	if !bytes.Equal(got, want) {
		log.Fatalf("rank %d, broadcast of bytes: got %q", w.Rank, got)
	}

	// Every rank posts before any listens, and a short note follows the longest.
	notes := [][]byte{bytes.Repeat([]byte("x"), NoteLimit), []byte("y")}
	for _, note := range notes {
		check(w.Post((w.Rank+1)%w.Size, note))
	}
	for start := time.Now(); len(notes) > 0; Pause(start) {
		note, err := w.Poll()
		check(err)
		if note == nil {
			continue
		}
		if !bytes.Equal(note, notes[0]) {
			log.Fatalf("rank %d: got a note of %d bytes, want %d", w.Rank, len(note), len(notes[0]))
		}
		notes = notes[1:]
	}

	if w.NodeRank != w.Rank || w.Rank != LaunchedRank() || !survivesNilPointer() {
		log.Fatalf("rank %d: rank %d on this machine, launched as %d", w.Rank, w.NodeRank, LaunchedRank())
	}
	if w.Rank == 0 {
		fmt.Printf("%d ranks, %d on this machine\n", w.Size, w.NodeSize)
	}
}

var nothing *int

// survivesNilPointer kills the process if MPI has kept its handler of SIGSEGV.
func survivesNilPointer() (recovered bool) {
	defer func() { recovered = recover() != nil }()
	return *nothing == 1
}
