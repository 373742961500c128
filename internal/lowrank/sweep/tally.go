package sweep

import (
	"cmp"
	"slices"
)

// Tally is what a sweep has found of E = K − L·Lᵀ.
type Tally struct {
	EntryError float64 // a bound on each |Eᵢⱼ|/√(Kᵢᵢ·Kⱼⱼ), and so on |Eᵢⱼ|/max|K|
	NormError  float64 // a bound on ‖E‖₂, and on the sum of the errors of all eigenvalues
	Largest    float64 // max|K|, which lies on the diagonal

	keep  int // of the worst rows
	worst []scored
	least float64 // no row of a lower score is among them
}

// A row's score is the bound on its error, over its diagonal entry, times a scrambled number from 1 to 2, so that one
// crowd of equally bad rows does not hide all others.
type scored struct{ row, score float64 }

// LeastScale stands in for a smaller diagonal entry, whose row may have underflowed.
const LeastScale = 1e-200

// NewTally returns the tally of no rows, which is to keep so many of the worst.
func NewTally(keep int) *Tally { return &Tally{keep: keep} }

// add takes in the bound on a row's error, and its diagonal entry.
func (t *Tally) add(row int, bound, diagonal float64) {
	const golden = 0x9E3779B97F4A7C15 // 2⁶⁴ over the golden ratio, as in Fibonacci hashing
	bound /= max(diagonal, LeastScale)
	t.EntryError, t.Largest = max(t.EntryError, bound), max(t.Largest, diagonal)
	if score := bound * (1 + float64(uint64(row)*golden>>11)*0x1p-53); score >= t.least {
		t.worst = append(t.worst, scored{float64(row), score})
	}
	if len(t.worst) > 2*t.keep {
		t.trim()
	}
}

// trim leaves the worst rows, in order.
func (t *Tally) trim() {
	slices.SortFunc(t.worst, func(a, b scored) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(a.row, b.row)) })
	if len(t.worst) >= t.keep {
		t.worst, t.least = t.worst[:t.keep], t.worst[t.keep-1].score
	}
}

// Merge adds the tally of other rows.
func (t *Tally) Merge(other *Tally) {
	t.EntryError, t.NormError, t.Largest = max(t.EntryError, other.EntryError), t.NormError+other.NormError, max(t.Largest, other.Largest)
	t.worst = append(t.worst, other.worst...)
	t.trim()
}

// Worst returns the worst rows, but may leave out those whose error is below the given one.
// crowded says that there was no room for all the others.
func (t *Tally) Worst(least float64) (rows []int, crowded bool) {
	for _, worst := range t.worst {
		if worst.score > least {
			rows = append(rows, int(worst.row))
		}
	}
	return rows, len(rows) == t.keep
}

// Numbers returns t as numbers that can be sent. How many depends only on how many rows it keeps.
func (t *Tally) Numbers() []float64 {
	t.trim()
	numbers := make([]float64, 3+2*t.keep)
	copy(numbers, []float64{t.EntryError, t.NormError, t.Largest})
	for i, worst := range t.worst {
		numbers[3+2*i], numbers[4+2*i] = worst.row, worst.score
	}
	return numbers
}

// TallyOf is the inverse of Numbers.
func TallyOf(numbers []float64) *Tally {
	t := &Tally{EntryError: numbers[0], NormError: numbers[1], Largest: numbers[2], keep: (len(numbers) - 3) / 2}
	for pair := range slices.Chunk(numbers[3:], 2) {
		t.worst = append(t.worst, scored{pair[0], pair[1]})
	}
	return t
}
