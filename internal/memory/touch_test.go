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

func TestLendGivesZeros(t *testing.T) {
	for _, n := range []int{3, 5 << 20, 5 << 20} {
		s, giveBack := Lend(n)
		if len(s) != n || s[0] != 0 || s[n-1] != 0 {
			t.Errorf("%d numbers were asked for, and %d run from %v to %v", n, len(s), s[0], s[len(s)-1])
		}
		s[0], s[n-1] = 1, 1
		giveBack()
	}
}
