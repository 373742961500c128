package simd

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// Tile is a small row-major matrix with no gap between its rows. Cols is a
// multiple of Edge.
type Tile[T num.Float] struct {
	Rows, Cols int
	Data       []T
}

// Row returns row i.
func (t Tile[T]) Row(i int) []T { return t.Data[i*t.Cols:][:t.Cols] }

// A sweep updates a tile from a value per row and a value per column. It may
// write the least result of each column to least, and after those a vector
// that holds the least of all.
type sweep[T num.Float] func(tile, ofRow, ofColumn, least *T, rows, rowBytes int)

func (s *Set[T]) sweep(routine sweep[T], t Tile[T], ofRow, ofColumn, least []T) T {
	_, _, _ = t.Data[t.Rows*t.Cols-1], ofRow[t.Rows-1], ofColumn[t.Cols-1]
	lanes := least[t.Cols:][:s.Lanes]
	routine(&t.Data[0], &ofRow[0], &ofColumn[0], &least[0], t.Rows, t.Cols*sizeOf[T]())
	return lowestOf(lanes)
}

func plainSweep[T num.Float](t Tile[T], least []T, update func(i, j int, old T) (entry, tracked T)) T {
	lowest := T(math.Inf(1))
	for j := range t.Cols {
		least[j] = T(math.Inf(1))
		for i := range t.Rows {
			entry, tracked := update(i, j, t.Data[i*t.Cols+j])
			t.Data[i*t.Cols+j] = entry
			least[j] = min(least[j], max(tracked, -tracked))
		}
		lowest = min(lowest, least[j])
	}
	return lowest
}

// Distances turns products x·y into squared distances, given the squared norms.
// It sets least[j] to the least in column j, and returns the least of all.
// least must have MaxLanes elements to spare.
func (s *Set[T]) Distances(t Tile[T], ofRow, ofColumn, least []T) T {
	if s.asm != nil {
		return s.sweep(s.asm.distances, t, ofRow, ofColumn, least)
	}
	return plainSweep(t, least, func(i, j int, dot T) (entry, tracked T) {
		entry = max(0, ofRow[i]+ofColumn[j]-2*dot)
		return entry, entry
	})
}

// Gaps turns cosines c into signed gaps: |1 − |c|| with the sign of c.
// It reports the least gaps, without sign, as Distances does.
func (s *Set[T]) Gaps(t Tile[T], least []T) T {
	if s.asm != nil {
		return s.sweep(s.asm.gaps, t, t.Data, t.Data, least)
	}
	return plainSweep(t, least, func(_, _ int, c T) (entry, tracked T) {
		entry = T(math.Copysign(float64(1-max(c, -c)), float64(c)))
		return entry, entry
	})
}

// Chords turns each ‖x − y‖²/2 of unit vectors into a signed gap. It reports, as Distances
// does, the least of 1 + cos θ, since only the gaps of opposed points lose digits.
func (s *Set[T]) Chords(t Tile[T], least []T) T {
	if s.asm != nil {
		return s.sweep(s.asm.chords, t, t.Data, t.Data, least)
	}
	return plainSweep(t, least, func(_, _ int, chord T) (entry, tracked T) {
		if chord < 1 {
			return chord, 2 - chord
		}
		return -T(math.Abs(float64(2 - chord))), 2 - chord
	})
}

// Least reports the least entries of a tile that has no negative ones, as Distances does.
func (s *Set[T]) Least(t Tile[T], least []T) T {
	if s.asm != nil {
		return s.sweep(s.asm.least, t, t.Data, t.Data, least)
	}
	return plainSweep(t, least, func(_, _ int, old T) (entry, tracked T) { return old, old })
}

// Weigh multiplies each entry by the product of its row's and column's weights.
func (s *Set[T]) Weigh(t Tile[T], ofRow, ofColumn []T) {
	if s.asm != nil {
		_, _, _ = t.Data[t.Rows*t.Cols-1], ofRow[t.Rows-1], ofColumn[t.Cols-1]
		s.asm.weigh(&t.Data[0], &ofRow[0], &ofColumn[0], nil, t.Rows, t.Cols*sizeOf[T]())
		return
	}
	for i := range t.Rows {
		for j := range t.Cols {
			t.Data[i*t.Cols+j] *= ofRow[i] * ofColumn[j]
		}
	}
}
