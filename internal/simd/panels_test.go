package simd

import (
	"math"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
)

func TestPanelRoutines(t *testing.T) {
	eachSet(t, testPanelRoutines[float64], testPanelRoutines[float32])
}

func testPanelRoutines[T num.Float](t *testing.T, s *Set[T]) {
	const depth, panels, stride = Edge + 4, 2, 2*Edge + 3
	width := s.PanelWidth()
	a, b := small[T](depth*width, 1), small[T](panels*depth*width, 2)
	for _, rows := range []int{1, width - 1, width} {
		got := small[T](rows*stride, 3)
		want := slices.Clone(got)
		s.SubtractPanels(got, stride, rows, a, b, depth, panels)
		for i := range rows {
			for j := range panels * width {
				for k := range depth {
					want[i*stride+j] -= a[k*width+i] * b[(j/width*depth+k)*width+j%width]
				}
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("SubtractPanels is wrong for %d rows", rows)
		}
	}

	const columns = 2*MaxLanes + 3
	src, transposed, wide := small[T](s.Lanes*stride, 4), make([]T, columns*stride), make([]float64, s.Lanes*columns)
	s.TransposeRows(transposed, stride, src, stride, columns)
	s.Widen(wide, columns, src, stride, s.Lanes, columns)
	for i := range s.Lanes {
		for j, want := range src[i*stride:][:columns] {
			if transposed[j*stride+i] != want || wide[i*columns+j] != float64(want) {
				t.Fatalf("entry (%d, %d) is %v, but %v transposed and %v widened", i, j, want, transposed[j*stride+i], wide[i*columns+j])
			}
		}
	}
}

func TestFlush(t *testing.T) { eachSet(t, testFlush[float64], testFlush[float32]) }

func testFlush[T num.Float](t *testing.T, s *Set[T]) {
	nan, inf := T(math.NaN()), T(math.Inf(-1))
	src, want := slices.Repeat([]T{1e-40, -0.4, 0.5, -0.5, 3, nan, inf}, MaxLanes+1), slices.Repeat([]T{0, 0, 0.5, -0.5, 3, nan, inf}, MaxLanes+1)
	same := func(x, y T) bool { return x == y || math.IsNaN(float64(x)) && math.IsNaN(float64(y)) }
	got := make([]T, len(src))
	if s.Flush(got, src, 0.5); !slices.EqualFunc(got, want, same) {
		t.Errorf("Flush gives %v", got)
	}
	got = src[:7*MaxLanes]
	if s.CombineRow(got, got, got, 0, 0, 0, 2, 1, 0.5, 0.5); !slices.EqualFunc(got, want[:len(got)], same) {
		t.Errorf("CombineRow gives %v", got)
	}
}
