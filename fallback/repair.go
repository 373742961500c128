package fallback

import (
	"math"

	"github.com/kgpu/kgpu/internal/simd"
)

// repair recomputes from differences those squared distances, or signed gaps,
// that lie below the limit of either of their points. w.least holds the least
// of each column, and lowest is the least of all. Most tiles return at once.
func (m *tileMaker[T]) repair(w *worker[T], at *region, lowest T) {
	if lowest >= T(m.all.limit) && !m.rows.cross {
		return
	}
	t, both := tileOf(at, w.tile), m.summaryOf(at)
	// K(X,X) has its largest entries on the diagonal. K(Y,X) may have small entries only, and
	// then its accuracy is relative to that of the nearest pair.
	nearest := 0.0
	if m.rows.cross && m.def.Radial() {
		squaredRadius := both.radius * both.radius
		w.nearest = min(w.nearest, float64(max(0, lowest))+m.expansion.Error(squaredRadius))
		if m.expansion.Widens(squaredRadius) {
			nearest = w.nearest
		}
	}
	if lowest >= m.widen(T(both.limit), nearest) {
		return
	}
	first, width := at.block*edge, m.width(at)
	for j, limit := range m.columns.limit[first:][:width] {
		limit = m.widen(limit, nearest)
		if w.least[j] >= limit {
			continue
		}
		above, below := m.doubtful(limit)
		for i := range t.Rows {
			if entry := &t.Data[i*t.Cols+j]; *entry < below && *entry > above {
				*entry = m.fromDifferences(w, at.row+i, first+j, *entry)
			}
		}
	}
	if m.def.Angular() {
		return // all points have the same limit
	}
	for i, limit := range m.rows.limit[at.row:][:t.Rows] {
		limit = m.widen(limit, nearest)
		if lowest >= limit {
			continue
		}
		for j, entry := range t.Row(i)[:width] {
			if entry < limit && entry >= m.widen(m.columns.limit[first+j], nearest) {
				t.Data[i*t.Cols+j] = m.fromDifferences(w, at.row+i, first+j, entry)
			}
		}
	}
}

// hasTail reports whether k is Radial, and its distances are of a kind that repair never sees, since they do not cancel.
func (m *tileMaker[T]) hasTail() bool {
	return m.def.Radial() && (m.measure == differenceDistance || m.bytes != nil && m.measured.sum == simd.Expansion)
}

// repairTail recomputes the nearest pairs of such a K(Y,X) for as long as all its entries are
// tiny, since the rounding of a long sum then shows in k. The first tile of a task usually ends that.
func (m *tileMaker[T]) repairTail(w *worker[T], at *region) {
	t := tileOf(at, w.tile)
	lowest := float64(m.set.Least(t, w.least)) * m.unit
	if nearest := lowest * (1 + m.expansion.DotError); nearest < w.nearest {
		w.nearest, w.tailLimit = nearest, m.expansion.TailLimit(nearest)
	}
	if lowest >= w.tailLimit {
		return
	}
	limit := T(w.tailLimit / m.unit)
	for j, least := range w.least[:m.width(at)] {
		for i := 0; least <= limit && i < t.Rows; i++ {
			if entry := &t.Data[i*t.Cols+j]; *entry <= limit {
				*entry = m.fromDifferences(w, at.row+i, at.block*edge+j, *entry)
			}
		}
	}
}

// doubtful returns the open interval of computed measures that a limit sends for repair.
func (g *geometry[T]) doubtful(limit T) (above, below T) {
	switch g.measure {
	case angle:
		return -limit, limit
	case chord: // only obtuse angles, whose gaps may be −0
		return -limit, T(g.precision.Tiny)
	default:
		return T(math.Inf(-1)), limit
	}
}

// widen turns a limit for a matrix whose least r² is zero into one for a matrix
// whose least r² is nearest.
func (g *geometry[T]) widen(limit T, nearest float64) T {
	if nearest == 0 {
		return limit
	}
	return T(g.expansion.Widen(float64(limit), nearest))
}

// fromDifferences returns the measure of a pair, given a rough value of it.
func (m *tileMaker[T]) fromDifferences(w *worker[T], i, j int, rough T) T {
	if !m.rows.cross && m.rows.id(i) == j && (!m.def.Angular() || m.rows.inverse[i] != 0) {
		return 0
	}
	if m.rows.cross {
		m.countUnpacking(m.columns)
	}
	x, y := m.original(m.rows, i, &w.originals[0]), m.original(m.columns, j, &w.originals[1])
	if !m.def.Angular() {
		return T(m.squaredDistance(x, y, &w.lanes) / m.unit)
	}
	p, q, sign := m.rows.inverse[i], m.columns.inverse[j], math.Copysign(1, float64(rough))
	if p == 0 || q == 0 {
		return rough
	}
	return T(sign * min(1, m.set.Separation(x, y, p, T(sign)*q, &w.lanes)/2))
}
