package simd

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
)

// tileProduct returns sums + tile·v for so many rows, where entry (i, k) is tile[i·rowStep + k·termStep].
func tileProduct[T num.Float](sums, tile, v []T, rows, width, rowStep, termStep int) []T {
	want := slices.Clone(sums[:rows*width])
	for at := range want {
		for k := range Edge {
			want[at] += tile[at/width*rowStep+k*termStep] * v[k*width+at%width]
		}
	}
	return want
}

func TestColumns(t *testing.T) {
	eachSet(t, testColumns[float64], testColumns[float32])
	testColumns(t, Named[float64]("go"))
}

func testColumns[T num.Float](t *testing.T, s *Set[T]) {
	tile, v := small[T](Edge*Edge, 1), small[T](Edge*3*MaxLanes, 2)
	for _, ahead := range [][]T{nil, tile} {
		for _, width := range []int{s.NarrowestStrip(), s.Lanes, 2 * s.Lanes, 3 * s.Lanes} {
			strip, before := s.Strips(width)[0], small[T](Edge*width+1, 3)
			for _, rows := range []int{1, 13, 25, Edge} {
				sums := slices.Clone(before)
				strip.Across(sums, tile, v, ahead[:len(ahead)/2], rows, true)
				same(t, fmt.Sprint(rows, " rows across a width of ", width), sums, tileProduct(before, tile, v, rows, width, Edge, 1))
			}
			sums := slices.Clone(before)
			strip.Down(sums, tile, v, ahead[:len(ahead)/2], false)
			same(t, fmt.Sprint("down a width of ", width), sums, append(tileProduct(before, tile, v, Edge, width, 1, Edge), before[Edge*width]))
		}
		for _, rows := range []int{1, 6, Edge} {
			spread, totals, before := make([]T, Edge*s.Lanes), small[T](Edge, 4), small[T](Edge, 5)
			columnSums := slices.Clone(before)
			s.BothWays(tile, v[Edge:], v, spread, columnSums, ahead, rows, true)
			s.AddLanes(totals, spread)
			same(t, "the rows' sums", totals, tileProduct(make([]T, Edge), tile, v, rows, 1, Edge, 1))
			same(t, "the spread sums", spread, make([]T, len(spread)))
			if rows == Edge {
				same(t, "the columns' sums", columnSums, tileProduct(before, tile, v[Edge:], Edge, 1, 1, Edge))
			}
		}
	}
	for _, c := range []struct{ cols, dstStride, stride int }{{1, 1, 1}, {1, 3, 1}, {7, 7, 8}, {8, 8, 8}, {19, 23, 24}} {
		dst := num.View[float64]{Rows: 21, Cols: c.cols, Data: small[float64](22*c.dstStride, 6), Stride: c.dstStride}
		want := slices.Clone(dst.Data)
		for at := range dst.Rows * c.cols {
			want[at/c.cols*c.dstStride+at%c.cols] += float64(v[at/c.cols*c.stride+at%c.cols])
		}
		s.Accumulate(dst, v, c.stride)
		same(t, fmt.Sprint("Accumulate", c), dst.Data, want)

		narrow, scaled := slices.Clone(v), slices.Clone(v)
		for at := range dst.Rows * c.cols {
			scaled[at/c.cols*c.stride+at%c.cols] = T(4 * dst.Row(at / c.cols)[at%c.cols])
		}
		s.Narrow(narrow, c.stride, dst, 4, true)
		same(t, fmt.Sprint("Narrow", c), narrow, scaled)
	}
}

func TestFlushingEndsWithTheRoutine(t *testing.T) {
	eachSet(t, testFlushing[float64], testFlushing[float32])
}

func testFlushing[T num.Float](t *testing.T, s *Set[T]) {
	least := T(math.Ldexp(1, 1-math.Ilogb(num.PrecisionOf[T]().Max)))
	x, halved, halve := slices.Repeat([]T{least}, Edge*Edge), make([]T, Quantum), NewPass[T](Affine, 0.5, 0)
	s.Run(halve.Flushing(), halved, x, x)
	if runtime.GOARCH == "amd64" && halved[0] != 0 {
		t.Errorf("a flushing pass gives %g", halved[0])
	}
	s.Run(halve, halved, x, x)
	if halved[0] == 0 || 2*halved[0] != least {
		t.Errorf("the next pass gives %g for half of %g", halved[0], least)
	}
}
