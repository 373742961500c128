package fallback

import (
	"context"
	"math"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// A tileMaker computes tiles of the kernel matrix between some points and X.
// It does not change once made.
type tileMaker[T num.Float] struct {
	*geometry[T]
	rows, columns    *points[T]
	program          *program[T] // nil if every entry is left to the plain definition
	measured, dotted factors[T]  // of the measure, or of x·y if there is none; and of x·y
	all              summary     // of the rows and the columns together
	unit             float64     // r² over the measure of a tile, if the program applies that factor; otherwise 1
	weighted         bool        // k has angular weights
}

func newTileMaker[T num.Float](g *geometry[T], rows, columns *points[T]) *tileMaker[T] {
	return newTileMakerWithin(g, rows, columns, g.bounds(rows.extent(), columns.extent()), form.MayFlush(g.def, rows.sample, columns.sample))
}

// bounds returns those on the arguments of k between two sets of points.
func (g *geometry[T]) bounds(y, x summary) form.Arguments {
	return form.Arguments{Dims: g.d, T: y.norm * x.norm, R: y.radius + x.radius, Precision: g.precision}
}

// newTileMakerWithin compiles k for arguments within the given bounds. flushes is as in a program.
func newTileMakerWithin[T num.Float](g *geometry[T], rows, columns *points[T], on form.Arguments, flushes bool) *tileMaker[T] {
	m := &tileMaker[T]{geometry: g, rows: rows, columns: columns, all: rows.extent(), unit: 1, weighted: g.def.HasAngularWeights()}
	m.measured, m.dotted = m.factors()
	m.all.include(new(columns.extent()))
	switch e := form.EvaluationOf(g.def, on, rows.sample, columns.sample); {
	case e.Plain, g.outOfRange:
	case e.Wide:
		m.program = widenedProgram[T](compile[float64](g.def, on, e.Unstable, flushes), g.set.Name)
	default:
		m.program = compile[T](g.def, on, e.Unstable, flushes)
		if m.measure == differenceDistance && g.axisWeights == nil && m.program.absorb(g.axes.Weights[0]) {
			m.measured.alpha, m.unit = 1, g.axes.Weights[0]
		}
	}
	return m
}

// region is where a tile lies: some rows of one block against one block of
// columns, within an area, or a single row against up to edge blocks.
type region struct {
	row, rows, block, blocks int
	within                   *area
}

// tileOf returns the tile of a region that lies at the start of data.
func tileOf[T num.Float](at *region, data []T) simd.Tile[T] {
	return simd.Tile[T]{Rows: at.rows, Cols: at.blocks * edge, Data: data[:at.rows*at.blocks*edge]}
}

// square returns the region of two whole blocks.
func (m *tileMaker[T]) square(within *area, rowBlock, block int) region {
	return region{rowBlock * edge, m.height(rowBlock), block, 1, within}
}

// height returns how many rows of a block are not padding.
func (m *tileMaker[T]) height(rowBlock int) int { return min(edge, m.rows.raw.Rows-rowBlock*edge) }

// width returns how many columns of a region are not padding.
func (m *tileMaker[T]) width(at *region) int {
	return min(at.blocks*edge, m.columns.raw.Rows-at.block*edge)
}

// tile computes the entries of a region in w's memory, where they last until
// the next call. Those in columns past the last point are finite.
func (m *tileMaker[T]) tile(ctx context.Context, w *worker[T], at *region) ([]T, error) {
	entries := w.tile[:at.rows*at.blocks*edge]
	if m.program == nil || m.all.extreme && m.summaryOf(at).extreme {
		for i := range entries {
			entries[i] = T(math.NaN())
		}
		return entries, m.settle(ctx, tileOf(at, entries), at)
	}
	if err := m.arguments(ctx, w, at); err != nil {
		return nil, err
	}
	if m.def.Bias > 0 {
		m.runBiased(w, at)
		return entries, ctx.Err()
	}
	m.program.run(m.set, w, len(entries))
	if m.weighted {
		m.set.Weigh(tileOf(at, entries), m.rows.weight[at.row:], m.columns.weight[at.block*edge:])
	}
	if !m.program.allFinite {
		if sum := m.set.Sum(entries, &w.lanes); !num.Finite(sum) {
			return entries, m.settle(ctx, tileOf(at, entries), at)
		}
	}
	return entries, ctx.Err()
}

// summaryOf describes the points of a region's blocks.
func (m *tileMaker[T]) summaryOf(at *region) summary {
	both := m.rows.summary[at.row/edge]
	for b := range at.blocks {
		both.include(&m.columns.summary[at.block+b])
	}
	return both
}

// arguments sets w.tile to the measure of each pair, or to x·y if there is none. If k needs both, x·y goes to w.second.
func (m *tileMaker[T]) arguments(ctx context.Context, w *worker[T], at *region) error {
	lowest, err := m.multiply(ctx, w, at)
	if err != nil {
		return err
	}
	first, width := at.block*edge, m.width(at)
	switch {
	case m.measured.sum == simd.Expansion && m.bytes == nil:
		m.repair(w, at, lowest)
	case m.measured.sum == simd.Products && m.measure == expandedDistance:
		m.repair(w, at, m.set.Distances(tileOf(at, w.tile), m.rows.weight[at.row:], m.columns.weight[first:], w.least))
	case m.measure == angle:
		m.repair(w, at, m.set.Gaps(tileOf(at, w.tile), w.least))
	case m.measure == chord:
		if m.all.zero && m.summaryOf(at).zero {
			m.setRightAngles(tileOf(at, w.tile), at)
		}
		m.repair(w, at, m.set.Chords(tileOf(at, w.tile), w.least))
		if m.pole != nil {
			m.set.Weigh(tileOf(at, w.tile), m.rows.sign[at.row:], m.columns.sign[first:])
		}
	}
	both := m.dots && m.measure != nothing
	if both {
		m.multiplySlab(w, w.second, nil, at, &m.dotted, 0, m.depth)
	}
	if width < at.blocks*edge {
		repeatLastColumn(tileOf(at, w.tile), width)
		if both {
			repeatLastColumn(tileOf(at, w.second), width)
		}
	}
	if m.rows.cross && w.tailLimit > 0 && m.hasTail() {
		m.repairTail(w, at)
	}
	return nil
}

// setRightAngles gives each pair with the origin in it the chord of a right angle.
func (m *tileMaker[T]) setRightAngles(t simd.Tile[T], at *region) {
	for j, inverse := range m.columns.inverse[at.block*edge:][:t.Cols] {
		for i := 0; inverse == 0 && i < t.Rows; i++ {
			t.Data[i*t.Cols+j] = 1
		}
	}
	for i, inverse := range m.rows.inverse[at.row:][:t.Rows] {
		for j := 0; inverse == 0 && j < t.Cols; j++ {
			t.Data[i*t.Cols+j] = 1
		}
	}
}

// repeatLastColumn fills the columns from width on, so that k meets only arguments that some pair has.
func repeatLastColumn[T num.Float](t simd.Tile[T], width int) {
	for i := range t.Rows {
		last, rest := t.Row(i)[width-1], t.Row(i)[width:]
		for ; len(rest) >= 4; rest = rest[4:] {
			*(*[4]T)(rest) = [4]T{last, last, last, last}
		}
		for j := range rest {
			rest[j] = last
		}
	}
}

// settle asks the plain definition for each entry of t that is not finite.
func (m *tileMaker[T]) settle(ctx context.Context, t simd.Tile[T], at *region) error {
	width := m.width(at)
	for i := range t.Rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		row := t.Row(i)
		clear(row[width:])
		for j, entry := range row[:width] {
			if num.Finite(entry) {
				continue
			}
			var err error
			if row[j], err = m.entry(at.row+i, at.block*edge+j); err != nil {
				return err
			}
		}
	}
	return nil
}

// entry returns one entry by the plain definition. Within X the earlier point
// comes first, so that K is symmetric even if a caller's function is not quite.
func (m *tileMaker[T]) entry(i, j int) (T, error) {
	x, y := m.original(m.rows, i, new([]T)), m.original(m.columns, j, new([]T))
	i = m.rows.id(i)
	if i > j && !m.rows.cross {
		i, j, x, y = j, i, y, x
	}
	v, err := form.Entry(m.def, x, y)
	if err != nil {
		return 0, &fault.EntryError{Row: i, Col: j, Cross: m.rows.cross, Reason: err.Error()}
	}
	return v, nil
}
