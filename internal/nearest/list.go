package nearest

import (
	"math"
	"slices"
)

// A list holds the nearest points that have been measured from one query. Until
// it is sorted it is a binary heap, with the farthest first.
type list struct {
	index    []int
	distance []float64
}

// A list of up to short points is kept in order, from the farthest. That mispredicts fewer branches than a heap does.
const short = 64

// reset fills l with places that any point can take.
func (l list) reset() {
	for at := range l.index {
		l.index[at], l.distance[at] = math.MaxInt, math.Inf(1)
	}
}

// set makes l a copy of other.
func (l list) set(other list) {
	copy(l.index, other.index)
	copy(l.distance, other.distance)
}

// radius returns the distance beyond which no point can enter l.
func (l list) radius() float64 { return l.distance[0] }

// nearer is the order of neighbours.
func nearer(r float64, i int, s float64, j int) bool { return r < s || r == s && i < j }

// offer puts a point in place of the farthest, if it is nearer.
func (l list) offer(index int, distance float64) {
	indices, distances := l.index, l.distance[:len(l.index)]
	if !nearer(distance, index, distances[0], indices[0]) {
		return
	}
	if len(indices) > short {
		l.replaceFirst(len(indices), index, distance)
		return
	}
	at := 1
	for ; at < len(indices) && nearer(distance, index, distances[at], indices[at]); at++ {
		indices[at-1], distances[at-1] = indices[at], distances[at]
	}
	indices[at-1], distances[at-1] = index, distance
}

// replaceFirst sifts a point down from the top of the heap of the first n.
func (l list) replaceFirst(n, index int, distance float64) {
	indices, distances := l.index[:n], l.distance[:n]
	at := 0
	for child := 1; child < n; child = 2*at + 1 {
		if child+1 < n && nearer(distances[child], indices[child], distances[child+1], indices[child+1]) {
			child++
		}
		if !nearer(distance, index, distances[child], indices[child]) {
			break
		}
		indices[at], distances[at], at = indices[child], distances[child], child
	}
	indices[at], distances[at] = index, distance
}

// sort puts the nearest first.
func (l list) sort() {
	if len(l.index) <= short {
		slices.Reverse(l.index)
		slices.Reverse(l.distance)
		return
	}
	for last := len(l.index) - 1; last > 0; last-- {
		index, distance := l.index[last], l.distance[last]
		l.index[last], l.distance[last] = l.index[0], l.distance[0]
		l.replaceFirst(last, index, distance)
	}
}
