package nearest

import (
	"math"
	"slices"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// A candidate is an upper bound on a squared distance, as the bits of a float32, above a
// place among the packed points. So candidates compare as their bounds do.
type candidate uint64

// vacant is a place on a shortlist that any point can take.
const vacant candidate = 0x7f800000_ffffffff

func (c candidate) high() float32 { return math.Float32frombits(uint32(c >> 32)) }
func (c candidate) place() int    { return int(uint32(c)) }

// A screen picks neighbours from products in float32.
type screen[T num.Float] struct {
	*search[T]
	set  *simd.Set[float32]
	x, y *packed // the points and the queries
	shut [edge]float32
}

// shortlists holds the M points of least upper bound so far, for each of the packed queries from
// first on. They are measured at the end, when they are few. A point that is left off is measured
// at once, unless its lower bound is above all M. So every neighbour is measured.
type shortlists[T num.Float] struct {
	*screen[T]
	first    int
	heaps    []candidate // M for each query, the highest first
	bar      []float32   // which t − base[j] must pass for point j to count; +Inf once the query is given up
	measured []int32
}

// shortlistBytes is the size of the shortlist of one query.
func shortlistBytes(m int) int64 { return 8*int64(m) + 8 }

func (s *screen[T]) newShortlists(lo, hi int) *shortlists[T] {
	l := &shortlists[T]{s, lo, slices.Repeat([]candidate{vacant}, (hi-lo)*s.M), slices.Repeat(s.shut[:1], hi-lo+edge), make([]int32, hi-lo)}
	for i := lo; i < hi; i++ {
		s.listOf(s.y.rows[i]).reset()
		if num.Finite(s.y.spread[i]) {
			l.bar[i-lo] = float32(math.Inf(-1))
		}
	}
	return l
}

// sift takes in the products of the queries lo to hi−1 with a block of points. If
// mutual is set, those points are queries too, and take in the same products.
func (l *shortlists[T]) sift(sieve *simd.Sieve[float32], tile []float32, stride, lo, hi, block int, mutual bool) {
	rows := simd.Bars[float32]{Base: l.y.base[lo:hi], Bar: l.bar[lo-l.first:]}
	columns := simd.Bars[float32]{Base: l.x.base[block*edge:], Bar: l.shut[:]}
	if mutual {
		columns.Bar = l.bar[block*edge-l.first:]
	}
	for _, at := range l.set.Sift(sieve, tile, stride, rows, columns) {
		i, j := lo+int(at.Row), block*edge+int(at.Col)
		if j >= len(l.x.rows) || l.Others && i == j {
			continue
		}
		t, a, b := tile[int(at.Row)*stride+int(at.Col)], rows.Base[at.Row], columns.Base[at.Col]
		high := candidate(math.Float32bits(2*(a+b-t)+(l.y.spread[i]+l.x.spread[j]))) << 32
		if t > rows.Bar[at.Row]+b {
			l.offer(i, high|candidate(j))
		}
		if t > a+columns.Bar[at.Col] {
			l.offer(j, high|candidate(i))
		}
	}
}

// offer puts c on the shortlist of query i, if it belongs there, and deals with whichever is left off.
func (l *shortlists[T]) offer(i int, c candidate) {
	heap := l.heaps[(i-l.first)*l.M:][:l.M]
	if c < heap[0] {
		c = replaceHighest(heap, c)
		l.bar[i-l.first] = l.y.base[i] - heap[0].high()/2
	}
	if c == vacant || c.high()-(l.y.spread[i]+l.x.spread[c.place()]) > heap[0].high() {
		return
	}
	l.measure(i, c)
	// By now measuring has cost a good part of what all the query's differences would.
	if l.measured[i-l.first]++; int(l.measured[i-l.first]) > len(l.x.rows)/128+8*l.M {
		l.bar[i-l.first] = l.shut[0]
	}
}

// replaceHighest returns the top of a heap, and sifts c down in its place.
func replaceHighest(heap []candidate, c candidate) (highest candidate) {
	highest, at := heap[0], 0
	for child := 1; child < len(heap); child = 2*at + 1 {
		if child+1 < len(heap) {
			child += int((heap[child] - heap[child+1]) >> 63) // with no branch to mispredict
		}
		if heap[child] < c {
			break
		}
		heap[at], at = heap[child], child
	}
	heap[at] = c
	return highest
}

func (l *shortlists[T]) measure(i int, c candidate) {
	query, point := l.y.rows[i], int(l.x.rows[c.place()])
	l.listOf(query).offer(point, l.distance(l.Y.Row(int(query)), l.X.Row(point)))
}

// finish completes the answer for the queries lo to hi−1, once they have met every point, and leaves those given up for later.
func (l *shortlists[T]) finish(lo, hi int) {
	for i := lo; i < hi; i++ {
		if l.bar[i-l.first] == l.shut[0] {
			l.postpone(l.y.rows[i])
			continue
		}
		for _, c := range l.heaps[(i-l.first)*l.M:][:l.M] {
			l.measure(i, c)
		}
		l.listOf(l.y.rows[i]).sort()
	}
}
