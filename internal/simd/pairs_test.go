package simd

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
)

// tileShapes has rows and blocks on both sides of each kernel's height.
var tileShapes = [][2]int{{1, 1}, {1, 3}, {5, 1}, {8, 1}, {19, 1}, {Edge, 1}}

func TestPairs(t *testing.T) {
	eachSet(t, testPairs[float64], testPairs[float32])
	t.Run("go", func(t *testing.T) { testPairs(t, Named[float32]("go")) })
}

func testPairs[T num.Float](t *testing.T, s *Set[T]) {
	for _, shape := range tileShapes {
		for variant := range 4 * int(summandCount) {
			rows, cols, depth := shape[0], shape[1]*Edge, 1+(variant+shape[0])%9
			p := Pairs[T]{
				Sum: Summand(variant / 4), Rows: rows, Blocks: shape[1], Depth: depth,
				A: small[T](depth*50, 1), AStride: 50, B: small[T](2000, 2), BStride: 7 + variant, BlockStep: 501,
				To: small[T](rows*cols+MaxLanes, 3), Alpha: T(1 - variant&2), Weights: small[T](depth, 4),
				OfRow: small[T](rows, 5), OfColumn: small[T](cols, 6), Least: make([]T, cols+MaxLanes), Ahead: make([]T, 99),
			}
			if variant&1 == 1 {
				p.From = small[T](rows*cols, 7)
			}
			want, least := slices.Clone(p.To), slices.Repeat([]T{T(math.Inf(1))}, cols)
			for at := range rows * cols {
				i, j, sum := at/cols, at%cols, T(0)
				if p.From != nil {
					sum = p.From[at]
				}
				for k := range depth {
					a, b := p.A[k*p.AStride+i], p.B[j/Edge*p.BlockStep+k*p.BStride+j%Edge]
					sum += [...]T{a * b, a * b, p.Alpha * (a - b) * (a - b), p.Alpha * p.Weights[k] * (a - b) * (a - b)}[p.Sum]
				}
				if p.Sum == Expansion {
					sum = p.OfRow[i] + p.OfColumn[j] - sum
				}
				want[at], least[j] = sum, min(least[j], sum)
			}
			what, lowest := fmt.Sprintf("%v, variant %d", shape, variant), s.Pair(&p)
			same(t, what, p.To, want)
			if p.Sum == Expansion {
				same(t, what+", the least", append(p.Least[:cols], lowest), append(least, slices.Min(least)))
			}
		}
	}
}

func TestBytePairs(t *testing.T) { eachSet(t, testBytePairs[float64], testBytePairs[float32]) }

func testBytePairs[T num.Float](t *testing.T, set *Set[T]) {
	if len(set.Bytes()) == 0 {
		t.Skip("it has no routines for bytes")
	}
	random := rand.New(rand.NewPCG(1, 2))
	for _, s := range set.Bytes() {
		for n, shape := range tileShapes {
			checkBytePairs(t, s, shape, ByteQuantum*(1+n%3), n%2 == 1, func() byte { return byte(random.IntN(256)) }, func() byte { return byte(random.IntN(256)) })
		}
		// Each sum is −128·255·65,792, which is within 33,000 of the least int32.
		checkBytePairs(t, s, [2]int{9, 1}, 65_792, false, func() byte { return 0 }, func() byte { return 255 })
	}
}

func checkBytePairs[T num.Float](t *testing.T, s *Bytes[T], shape [2]int, depth int, add bool, ofRow, ofColumn func() byte) {
	rows, cols, stride := shape[0], shape[1]*Edge, min(Edge, shape[0]+2)
	a, b := make([]byte, depth*stride, depth*stride+ByteSlack), make([]byte, depth*cols)
	for i := range a {
		a[i] = ofRow()
	}
	for i := range b {
		b[i] = ofColumn()
	}
	p := BytePairs[T]{
		Rows: rows, Blocks: shape[1], Depth: depth, A: s.Signed(nil, a), Row: stride - rows, AStride: stride, B: b, BStride: Edge, BlockStep: depth * Edge,
		To: small[T](rows*cols+MaxLanes, 1), Factor: 1, RowScales: small[T](rows, 2), ColumnScales: small[T](cols, 3), Ahead: b,
	}
	if add {
		p.From, p.Factor = small[T](rows*cols, 4), -2
	}
	for i := range rows + cols {
		p.RowTerms, p.ColumnTerms = append(p.RowTerms, int32(3*i)), append(p.ColumnTerms, int32(-5*i))
	}
	want := slices.Clone(p.To)
	for at := range rows * cols {
		i, j, sum := at/cols, at%cols, int64(0)
		steps, repeats := min(depth, 64), int64(max(1, depth/64)) // a long sum has equal terms
		for k := range steps {
			group, within := k/s.Group, k%s.Group
			sum += repeats * (int64(a[(group*stride+p.Row+i)*s.Group+within]) - 128) * int64(b[j/Edge*p.BlockStep+(group*Edge+j%Edge)*s.Group+within])
		}
		want[at] = T(int64(p.Factor)*sum+int64(p.RowTerms[i]+p.ColumnTerms[j])) * (p.RowScales[i] * p.ColumnScales[j])
		if add {
			want[at] += p.From[at]
		}
	}
	s.Pair(&p)
	same(t, fmt.Sprintf("%s, %v, depth %d", s.Name, shape, depth), p.To, want)
}
