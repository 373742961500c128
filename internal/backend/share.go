package backend

import "math"

// ShareUnit divides the first row of every Share. Each back end's tile edge
// divides it, so unlike devices can split one matrix.
const ShareUnit = 384

// Share is a part of a symmetric matrix: the entries (i, j) with
// Lo ≤ min(i, j) < Hi. The whole of an n×n matrix is Share{0, n}.
type Share struct{ Lo, Hi int }

// Entries returns how many entries of an n×n upper triangle lie in s.
func (s Share) Entries(n int) int64 {
	return int64(s.Hi-s.Lo) * int64(2*n-s.Lo-s.Hi+1) / 2
}

// Part returns the index-th of count shares of nearly equal work that make up
// s in an n×n matrix. Some are empty when the matrix is small.
func (s Share) Part(n, index, count int) Share {
	edge := func(i int) int {
		if i == count {
			return s.Hi
		}
		first, last := float64(n-s.Lo), float64(n-s.Hi)
		remaining := math.Sqrt(first*first - (first*first-last*last)*float64(i)/float64(count))
		return min(s.Hi, s.Lo+ShareUnit*int(math.Round((first-remaining)/ShareUnit)))
	}
	return Share{edge(index), edge(index + 1)}
}
