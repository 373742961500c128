package memory

import "testing"

func TestTouchReachesEveryPageOfItsSliceAlone(t *testing.T) {
	const margin, page = 1000, 4096 / 8
	for _, n := range []int{0, 1, 3*hugePage/8 + 77} {
		whole := make([]float64, n+2*margin)
		for i := range whole {
			whole[i] = 1
		}
		Touch(whole[margin:margin+n], 3)
		last := margin - 1 // that was touched
		for i, x := range whole {
			switch inside := margin <= i && i < margin+n; {
			case x == 0 && !inside:
				t.Fatalf("element %d of %d was written", i-margin, n)
			case x == 0:
				last = i
			case inside && i-last >= page:
				t.Fatalf("the page before element %d of %d was left out", i-margin, n)
			}
		}
	}
}
