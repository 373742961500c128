package simd

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

func TestOutput(t *testing.T) {
	eachSet(t, testOutput[float64], testOutput[float32])
	testOutput(t, Named[float32]("go"))
}

// Every entry is written, and nothing before, between or after the rows.
func testOutput[T num.Float](t *testing.T, s *Set[T]) {
	for _, c := range []struct{ rows, cols, stride, offset int }{
		{96, 192, 192, 0}, {50, 150, 160, 16}, {96, 192, 192, 3}, {97, 144, 145, 0}, {49, 145, 145, 1}, {5, 239, 244, 15}, {48, 7, 9, 0}, {60, 48, 50, 2},
	} {
		want := slices.Repeat([]T{-1}, c.offset+c.rows*c.stride+Edge)
		for at := range c.rows * c.cols {
			want[c.offset+at/c.cols*c.stride+at%c.cols] = T(1000*(at/c.cols) + at%c.cols)
		}
		for _, stream := range []bool{false, true} {
			for _, length := range []int{1, 3} { // of a run
				got := memory.Make[T](len(want))
				copy(got, slices.Repeat([]T{-1}, len(got)))
				o := s.NewOutput(num.View[T]{Rows: c.rows, Cols: c.cols, Data: got[c.offset:][:(c.rows-1)*c.stride+c.cols], Stride: c.stride}, stream)
				o.fetched = !stream && length == 1
				putAll(o, num.CeilDiv(c.rows, Edge), num.CeilDiv(c.cols, Edge), length)
				s.Fence()
				same(t, fmt.Sprintf("%+v, streamed %v in runs of %d", c, stream, length), got, want)
			}
		}
	}
}

// putAll writes 1000·i + j to entry (i, j), with every other tile transposed. Runs go from right to left.
func putAll[T num.Float](o *Output[T], rowBlocks, blocks, length int) {
	tile, transposed, scratch := make([]T, Edge*Edge), make([]T, Edge*Edge), make([]T, Edge*Edge)
	for rowBlock := range rowBlocks {
		for lo := (blocks - 1) / length * length; lo >= 0; lo -= length {
			run := &Run[T]{rowBlock, lo, min(lo+length, blocks), make([]T, o.CarrySize())}
			for block := lo; block < run.Hi; block++ {
				for at := range tile {
					i, j := at/Edge, at%Edge
					tile[at] = T(1000*(rowBlock*Edge+i) + block*Edge + j)
					transposed[j*Edge+i] = tile[at]
				}
				if (rowBlock+block)%2 == 0 {
					o.Put(run, block, tile)
				} else {
					o.PutTransposed(run, block, transposed, scratch)
				}
			}
		}
	}
}
