package fallback

import (
	"context"
	"errors"
	"math"
	"sync"
	"sync/atomic"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// Repairs and the plain definition read the points as the caller gave them, so a plan that outlasts
// the caller's X needs a copy. For integer tiles the packed bytes are that copy, with a recipe for each point.

// A recipe gives back a point bit for bit, but for the sign of a zero. The coordinate
// with the byte b is (b − offset)/divisor, moved by nudges[b] units in the last place.
type recipe struct {
	divisor float64
	nudges  *[256]int8 // nil if all are 0
}

// A restoration is the points made again from their recipes, for products with other points that need them often.
type restoration[T num.Float] struct {
	allowance atomic.Int64 // how many more points the repairs of such products may unpack, one at a time
	making    sync.Mutex
	points    atomic.Pointer[num.View[T]]
}

var errNoRecipe = errors.New("the bytes do not tell the coordinates apart")

// keep makes p independent of the caller's memory.
func (g *geometry[T]) keep(ctx context.Context, threads int, p *points[T]) error {
	x := p.raw
	if g.bytes != nil && g.recipesPay(p) {
		recipes := make([]recipe, x.Rows)
		err := inRuns(ctx, threads, x, func(lo, hi int) (err error) {
			q := make([]byte, g.depth)
			for i := lo; i < hi && err == nil; i++ {
				recipes[i], err = g.recipeOf(x.Row(i), g.unpack(q, p, i))
			}
			return err
		})
		if !errors.Is(err, errNoRecipe) {
			p.recipes, p.sample, p.raw.Data = recipes, sampleOf(x), nil
			p.restored.allowance.Store(int64(x.Rows)) // which takes as long as restoring them
			return err
		}
	}
	if err := memory.Require(2*float64(x.Rows)*float64(g.d*g.precision.Bytes), "copying %d points of %d coordinates", x.Rows, g.d); err != nil {
		return err
	}
	p.raw.Data, p.raw.Stride = memory.Make[T](x.Rows*x.Cols), x.Cols
	p.sample = p.raw
	return inRuns(ctx, threads, x, func(lo, hi int) error {
		for i := lo; i < hi; i++ {
			copy(p.raw.Row(i), x.Row(i))
		}
		return nil
	})
}

// sampleOf returns a copy of up to 32 evenly spaced points, which is as many as form.EvaluationOf usually looks at.
func sampleOf[T num.Float](x num.View[T]) num.View[T] {
	sample := num.NewView[T](min(32, x.Rows), x.Cols)
	for i := range sample.Rows {
		copy(sample.Row(i), x.Row(i*x.Rows/sample.Rows))
	}
	return sample
}

// recipeOf returns that of the point x, which is packed as q.
func (g *geometry[T]) recipeOf(x []T, q []byte) (recipe, error) {
	var values [256]T
	for k, v := range x {
		values[q[k]] = v
	}
	for k, v := range x {
		if values[q[k]] != v {
			return recipe{}, errNoRecipe
		}
	}
	r := recipe{}
	for b, v := range values {
		if v == 0 {
			continue
		}
		whole := float64(int32(b) - g.offset)
		if whole == 0 { // v underflowed when it was divided by the scale
			return recipe{}, errNoRecipe
		}
		if r.divisor == 0 { // Most are round numbers, such as 255, and then need no nudges.
			r.divisor = whole / float64(v)
			if round := math.Round(r.divisor); math.Abs(round-r.divisor) <= 2*g.precision.Roundoff*round {
				r.divisor = round
			}
		}
		if nudge := bitsOf(v) - bitsOf(T(whole/r.divisor)); nudge != 0 {
			if r.nudges == nil {
				r.nudges = new([256]int8)
			}
			r.nudges[b] = int8(nudge) // quantise allows under 20
		}
	}
	r.divisor = max(r.divisor, math.SmallestNonzeroFloat64) // for the origin
	return r, nil
}

func bitsOf[T num.Float](v T) int64 {
	if num.IsFloat32[T]() {
		return int64(math.Float32bits(float32(v)))
	}
	return int64(math.Float64bits(float64(v)))
}

func nudged[T num.Float](v T, units int8) T {
	if num.IsFloat32[T]() {
		return T(math.Float32frombits(uint32(bitsOf(v) + int64(units))))
	}
	return T(math.Float64frombits(uint64(bitsOf(v) + int64(units))))
}

// unpack sets q to the bytes of point i, and returns it.
func (g *geometry[T]) unpack(q []byte, p *points[T], i int) []byte {
	moveGroups(q, g.bytes.Group, g.packedPoint(p, i), g.bytes.Group*p.stride, g.bytes.Group, g.depth)
	return q
}

// original returns point i of p as the caller gave it, in the memory of buffer if it must be made and there is room.
func (g *geometry[T]) original(p *points[T], i int, buffer *[]T) []T {
	if p.recipes == nil {
		return p.raw.Row(i)
	}
	if x := p.restored.points.Load(); x != nil {
		return x.Row(i)
	}
	*buffer = resized(*buffer, g.d)
	r, packed, group := p.recipes[i], g.packedPoint(p, i), g.bytes.Group
	for k := range *buffer {
		b := packed[(k&^(group-1))*p.stride+k&(group-1)]
		v := T(float64(int32(b)-g.offset) / r.divisor)
		if r.nudges != nil {
			v = nudged(v, r.nudges[b])
		}
		(*buffer)[k] = v
	}
	return *buffer
}

// originals returns all of p's points as the caller gave them.
func (g *geometry[T]) originals(p *points[T]) (num.View[T], error) {
	if p.recipes == nil {
		return p.raw, nil
	}
	if x := p.restored.points.Load(); x != nil {
		return *x, nil
	}
	if err := memory.Require(float64(p.raw.Rows)*float64(g.d*g.precision.Bytes), "unpacking %d points of %d coordinates", p.raw.Rows, g.d); err != nil {
		return num.View[T]{}, err
	}
	x := num.NewView[T](p.raw.Rows, g.d)
	for i := range x.Rows {
		g.original(p, i, new(x.Row(i)))
	}
	return x, nil
}

// restore is originals, but p keeps the result.
func (g *geometry[T]) restore(p *points[T]) (num.View[T], error) {
	p.restored.making.Lock()
	defer p.restored.making.Unlock()
	x, err := g.originals(p)
	if err == nil {
		p.restored.points.Store(&x)
	}
	return x, err
}

// countUnpacking records that a repair is about to read a point of p, and restores them all if that uses up the allowance.
func (g *geometry[T]) countUnpacking(p *points[T]) {
	if p.recipes != nil && p.restored.points.Load() == nil && p.restored.allowance.Add(-1) == 0 {
		_, _ = g.restore(p) // If there is no room, repairs go on unpacking, which gives the same bits.
	}
}
