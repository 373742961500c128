// Package nearest finds exact nearest neighbours, by a k-d tree or by tiles of products.
//
// One function, metric.distance, defines the answer: the rows of least distance, and among
// equals those of least index. A method only passes over pairs that a bound shows to be too far
// apart, and measures the rest. So no bit of the answer depends on the method, device or threads.
package nearest

import (
	"context"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// Problem asks for the M nearest rows of X to each row of Y. The caller has checked
// that both are finite and equally wide, and that X has enough rows.
type Problem[T num.Float] struct {
	X, Y    num.View[T]
	Others  bool // Y is X, and no row is its own neighbour
	M       int
	Weights []float64 // nil, or a factor in (0, 1] for each coordinate of a difference

	Method   Method
	Device   backend.Backend
	Threads  int
	Memory   int64
	Progress func(done, total int64) // may be nil
}

// Method is a way to search.
type Method string

// The methods. The zero value asks for whichever is expected to be quicker.
const (
	Tree  Method = "tree"
	Tiles Method = "tiles"
)

// Answer has M neighbours for each row of Y, the nearest first.
type Answer struct {
	Index        []int
	Distances    []float64
	Method       Method
	Device, Note string
}

// A search is a Problem that is being solved.
type search[T num.Float] struct {
	Problem[T]
	metric[T]
	answer Answer

	points  []int32 // the rows of X that may be neighbours
	queries []int32 // the rows of Y to search for

	mu          sync.Mutex
	postponed   []int32 // the queries that float32 has given up
	done, total int64
}

// Find solves p.
func Find[T num.Float](ctx context.Context, p Problem[T]) (*Answer, error) {
	if rows := max(p.X.Rows, p.Y.Rows); rows > math.MaxInt32 {
		return nil, fault.Input("a search for neighbours takes at most %d points, not %d", math.MaxInt32, rows)
	}
	if err := memory.Require(16*float64(p.Y.Rows)*float64(p.M), "listing %d neighbours of %d points", p.M, p.Y.Rows); err != nil {
		return nil, err
	}
	s := &search[T]{Problem: p}
	s.answer = Answer{Index: make([]int, p.Y.Rows*p.M), Distances: memory.Make[float64](p.Y.Rows * p.M)}
	s.answer.Device = "cpu:" + s.instructions()
	var spares []spare
	s.points, spares = withoutSpareCopies(p.X, p.M+1, p.Threads)
	s.metric, s.queries = newMetric(p.X, s.points, p.Weights), s.points
	if !p.Others {
		s.queries, spares = withoutSpareCopies(p.Y, 1, p.Threads)
	}
	if err := s.run(ctx); err != nil {
		return nil, err
	}
	for _, c := range spares {
		s.listOf(c.row).set(s.listOf(c.like))
	}
	if at := slices.Index(s.answer.Distances, math.Inf(1)); at >= 0 {
		return nil, fault.Input("the distance from row %d to one of its neighbours overflows: scale the points down", at/p.M+1)
	}
	if p.Device.Traits().Hosts > 1 { // whose plans spread only products with vectors
		s.answer.Note = strings.TrimSuffix("a search for neighbours is not spread over the ranks; "+s.answer.Note, "; ")
	}
	return &s.answer, nil
}

// listOf returns the part of the answer for a row of Y.
func (s *search[T]) listOf(row int32) list {
	at := int(row) * s.M
	return list{s.answer.Index[at:][:s.M], s.answer.Distances[at:][:s.M]}
}

// advance reports that some more of the total work is done.
func (s *search[T]) advance(work int) {
	if s.Progress == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.done += int64(work)
	s.Progress(s.done, s.total)
}
