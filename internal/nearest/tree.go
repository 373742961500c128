package nearest

import (
	"context"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// leafSize is the most points in a leaf.
const leafSize = 24

// A tree is a k-d tree (Friedman, Bentley and Finkel, STAN-CS-75-482). Each node splits its points at the
// median of their widest coordinate. The root is node 1, and node i has the children 2i and 2i+1.
type tree[T num.Float] struct {
	*metric[T]
	x     num.View[T] // a copy of the points, in the order of the leaves
	rows  []int32     // which rows of X they are
	cuts  []cut       // of each node that is no leaf
	boxes num.View[T] // of each node: the least coordinates of its points, and then the greatest
}

// A cut has the points of the first child at or below it, and those of the second at or above.
type cut struct {
	axis int
	at   float64
}

// levels returns how many times n points are halved.
func levels(n int) int { return bits.Len(uint((n - 1) / leafSize)) }

func (s *search[T]) newTree(ctx context.Context) (*tree[T], error) {
	n, d, depth := len(s.points), s.X.Cols, levels(len(s.points))
	if err := memory.Require(float64(n+4<<depth)*float64(d*num.PrecisionOf[T]().Bytes), "a tree of %d points", n); err != nil {
		return nil, err
	}
	t := &tree[T]{&s.metric, num.View[T]{Rows: n, Cols: d, Data: memory.Make[T](n * d), Stride: d}, slices.Clone(s.points), make([]cut, 1<<depth), num.NewView[T](2<<depth, 2*d)}
	for i, row := range t.rows {
		copy(t.x.Row(i), s.X.Row(int(row)))
	}
	for level := 0; level <= depth; level++ {
		tasks := min(1<<level, 256)
		err := parallel.For(ctx, s.Threads, tasks, func(_, task int) error {
			random := rand.NewPCG(uint64(level), uint64(task))
			for i := task << level / tasks; i < (task+1)<<level/tasks; i++ {
				t.build(1<<level+i, random)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return t, nil
}

// span returns the places of a node's points: lo to hi−1.
func (t *tree[T]) span(node int) (lo, hi int) {
	level := bits.Len(uint(node)) - 1
	i := node - 1<<level
	return i * t.x.Rows >> level, (i + 1) * t.x.Rows >> level
}

// build finds a node's box, and divides its points between its children.
func (t *tree[T]) build(node int, random *rand.PCG) {
	lo, hi := t.span(node)
	least, greatest := t.boxes.Row(node)[:t.x.Cols], t.boxes.Row(node)[t.x.Cols:]
	copy(least, t.x.Row(lo))
	copy(greatest, least)
	for i := lo + 1; i < hi; i++ {
		for k, v := range t.x.Row(i) {
			if v < least[k] {
				least[k] = v
			} else if v > greatest[k] {
				greatest[k] = v
			}
		}
	}
	if node >= len(t.cuts) {
		return
	}
	axis, widest := 0, 0.0
	for k, w := range t.weights {
		if width := (float64(greatest[k]) - float64(least[k])) * w; width > widest {
			axis, widest = k, width
		}
	}
	_, middle := t.span(2 * node)
	t.partition(lo, hi-1, middle, axis, random)
	t.cuts[node] = cut{axis, float64(t.x.Row(middle)[axis])}
}

// partition puts at the middle the point that sorting lo to hi along the axis would. It is quickselect.
func (t *tree[T]) partition(lo, hi, middle, axis int, random *rand.PCG) {
	keys, d := t.x.Data[axis:], t.x.Cols
	for lo < hi {
		pivot := keys[(lo+int(random.Uint64()>>32*uint64(hi-lo+1)>>32))*d]
		i, j := lo, hi
		for i <= j {
			for keys[i*d] < pivot {
				i++
			}
			for keys[j*d] > pivot {
				j--
			}
			if i <= j {
				a, b := t.x.Row(i), t.x.Row(j)
				for k := range a {
					a[k], b[k] = b[k], a[k]
				}
				t.rows[i], t.rows[j] = t.rows[j], t.rows[i]
				i, j = i+1, j-1
			}
		}
		if j < middle {
			lo = i
		}
		if middle < i {
			hi = j
		}
	}
}

// A walk is the search of a tree for one query.
type walk[T num.Float] struct {
	*tree[T]
	query []T
	self  int32 // the row to pass over, or −1
	found list
	limit float64 // the reach of found
	seen  int     // how many points and boxes it has looked at
}

// find fills a list with the neighbours of a row of Y, and returns how many points and boxes that took.
func (s *search[T]) find(t *tree[T], row int32, query []T, found list) int {
	w := walk[T]{tree: t, query: query, self: -1, found: found, limit: math.Inf(1)}
	if s.Others {
		w.self = row
	}
	found.reset()
	w.visit(1)
	found.sort()
	return w.seen
}

func (w *walk[T]) visit(node int) {
	if w.limit < math.MaxFloat64 && w.toBox(node) > w.limit {
		return
	}
	if node >= len(w.cuts) {
		w.scan(w.span(node))
		return
	}
	c, near := w.cuts[node], 2*node
	gap := float64(w.query[c.axis]) - c.at
	if gap >= 0 {
		near++
	}
	w.visit(near)
	if !(num.Square(gap*w.factors[c.axis]) > w.limit) {
		w.visit(near ^ 1)
	}
}

// toBox returns the least that a point in the node's box can give for the sum in scan.
func (w *walk[T]) toBox(node int) (sum float64) {
	w.seen++
	d := len(w.query)
	box, factors := w.boxes.Row(node), w.factors[:d]
	least, greatest := box[:d], box[d:][:d]
	for k, v := range w.query {
		gap := positive(float64(least[k])-float64(v)) + positive(float64(v)-float64(greatest[k]))
		sum += num.Square(gap * factors[k])
	}
	return sum
}

// positive is max(x, 0), without the care for NaN that makes that slow.
func positive(x float64) float64 {
	b := int64(math.Float64bits(x))
	return math.Float64frombits(uint64(b &^ (b >> 63)))
}

// scan measures those of some points that may be within the limit.
func (w *walk[T]) scan(lo, hi int) {
	w.seen += hi - lo
	var space [leafSize]float64
	sums, d := space[:hi-lo], len(w.query)
	points := w.x.Data[lo*d : hi*d]
	for k, v := range w.query {
		factor, coordinate := w.factors[k], float64(v)
		for i := range sums {
			sums[i] += num.Square((coordinate - float64(points[i*d+k])) * factor)
		}
	}
	for i, sum := range sums {
		if !(sum > w.limit) && w.rows[lo+i] != w.self {
			w.found.offer(int(w.rows[lo+i]), w.distance(w.query, points[i*d:][:d]))
			w.limit = w.reach(w.found.radius())
		}
	}
}

// byTree answers the queries in the order of the leaves, so that each finds its part of the tree in the cache.
func (s *search[T]) byTree(ctx context.Context, t *tree[T]) error {
	const batch = 128
	order := t.rows
	if !s.Others {
		order = t.byLeaf(s.Y, s.queries)
	}
	s.answer.Method, s.total = Tree, int64(len(order))
	return parallel.For(ctx, s.Threads, num.CeilDiv(len(order), batch), func(_, task int) error {
		rows := order[task*batch : min((task+1)*batch, len(order))]
		found := list{make([]int, s.M), make([]float64, s.M)} // which stays in the cache, as the answer does not
		for i, row := range rows {
			if err := ctx.Err(); err != nil {
				return err
			}
			query := s.Y.Row(int(row))
			if s.Others {
				query = t.x.Row(task*batch + i)
			}
			s.find(t, row, query, found)
			s.listOf(row).set(found)
		}
		s.advance(len(rows))
		return nil
	})
}

// byLeaf returns some rows of y, in the order of the leaves that they fall in. It is a counting sort.
func (t *tree[T]) byLeaf(y num.View[T], rows []int32) []int32 {
	leaves, starts := make([]int32, len(rows)), make([]int32, len(t.cuts)+1)
	for i, row := range rows {
		node, point := 1, y.Row(int(row))
		for node < len(t.cuts) {
			c := t.cuts[node]
			if node *= 2; float64(point[c.axis]) >= c.at {
				node++
			}
		}
		leaves[i] = int32(node - len(t.cuts))
		starts[leaves[i]+1]++
	}
	for leaf := range t.cuts {
		starts[leaf+1] += starts[leaf]
	}
	sorted := make([]int32, len(rows))
	for i, leaf := range leaves {
		sorted[starts[leaf]] = rows[i]
		starts[leaf]++
	}
	return sorted
}
