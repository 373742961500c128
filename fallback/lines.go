package fallback

import (
	"cmp"
	"context"
	"math"
	"sync"

	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// Lines gives k(y, X) for one point y at a time, on the caller's goroutine, from the tiles that a plan
// would use. A plan packs Y and compiles k in each call, which takes longer than a short row does. Lines keeps
// both from call to call, and allocates nothing for a named kernel. It is safe for concurrent use.
type Lines struct {
	*geometry[float64]
	name    string
	columns *points[float64]
	extent  summary   // of the columns
	idle    sync.Pool // of *line
}

// A line is the memory of one call.
type line struct {
	*worker[float64]
	point  *points[float64]
	at     region
	makers map[form.Arguments]*tileMaker[float64] // for point, wherever it lies within those bounds
}

// NewLines packs x, which is finite and must not change, for the named instruction set or else the fastest.
func NewLines(ctx context.Context, instructions string, def *form.Def, x num.View[float64], threads int) (*Lines, error) {
	c := cpu(cmp.Or(instructions, simd.BestName()))
	g := baseGeometry(def, simd.Named[float64](string(c)), x.Cols).inFloatingPoint(x)
	columns, err := g.prepare(ctx, threads, x, false)
	if err != nil {
		return nil, err
	}
	return &Lines{geometry: g, name: c.Name(), columns: columns, extent: columns.extent()}, nil
}

// Device names what computes.
func (l *Lines) Device() string { return l.name }

// CompilesEachRow reports whether k is a formula whose program depends on the point, so that several are better taken together.
func (l *Lines) CompilesEachRow() bool { return !l.def.DecidedByBounds() }

// Row calls visit with consecutive runs of k(y, X), each with the column of its first entry.
// They last until visit returns. y is finite, and an entry that has no value is a *fault.EntryError.
func (l *Lines) Row(ctx context.Context, y []float64, visit func(first int, entries []float64)) error {
	s, err := l.borrow()
	if err != nil {
		return err
	}
	defer l.idle.Put(s)
	m := l.place(s, y)
	s.nearest, s.tailLimit = math.Inf(1), math.Inf(1)
	for block, end := 0, l.columns.blocks(); block < end; block += s.at.blocks {
		s.at = region{0, 1, block, l.columns.runAt(block, end), nil}
		entries, err := m.tile(ctx, s.worker, &s.at)
		if err != nil {
			return err
		}
		visit(block*edge, entries[:m.width(&s.at)])
	}
	return nil
}

func (l *Lines) borrow() (*line, error) {
	if s, ok := l.idle.Get().(*line); ok {
		return s, nil
	}
	point, err := l.allocate(num.NewView[float64](1, l.d), false)
	if err != nil {
		return nil, err
	}
	point.cross = true
	return &line{worker: newWorker[float64](), point: point, makers: map[form.Arguments]*tileMaker[float64]{}}, nil
}

// place makes y the point of s, and returns the maker of its tiles.
func (l *Lines) place(s *line, y []float64) *tileMaker[float64] {
	p := s.point
	copy(p.raw.Data, y)
	copy(p.forDots, y) // a single point is packed as it is
	placed := l.describe(p, 0, p.raw.Data, p.forMeasure[:min(l.d, len(p.forMeasure))])
	p.summary[0] = summary{}
	p.summary[0].include(&placed)
	if l.CompilesEachRow() {
		return newTileMaker(l.geometry, p, l.columns)
	}
	// The bounds are rounded up, so that few programs serve all points, and each point always meets the same one.
	all := p.extent()
	on := l.bounds(all, l.extent)
	on.T, on.R = powerOfFourAbove(on.T), powerOfFourAbove(on.R)
	m := s.makers[on]
	if m == nil {
		const mostMakers = 16
		if len(s.makers) == mostMakers {
			clear(s.makers)
		}
		m = newTileMakerWithin(l.geometry, p, l.columns, on, l.def.AlwaysFlushes())
		s.makers[on] = m
	}
	all.include(&l.extent)
	m.all = all
	return m
}

// powerOfFourAbove returns x itself if there is no such float64, or if x is 0.
func powerOfFourAbove(x float64) float64 {
	if !(0 < x && x < math.MaxFloat64/8) {
		return x
	}
	_, exponent := math.Frexp(x)
	return math.Ldexp(1, (exponent+1)&^1)
}
