package dryrun

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
)

func TestStoringCountsOnlyOnceItHasBegun(t *testing.T) {
	for _, c := range []struct{ passes, seconds, bytes float64 }{{3, 1 + 30, 100}, {5, 1 + 30 + 7 + 2*2, 1100}} {
		s := Stop{Seconds: 1, Passes: c.passes, Pass: 10, Bytes: 100, Stored: Stored{After: 3, Seconds: 7, Bytes: 1000, Saving: 8}}
		testkit.Near(t, "seconds", s.Ahead(0), c.seconds, 0)
		testkit.Near(t, "bytes", s.Memory(math.Inf(1)), c.bytes, 0)
	}
}

func TestGarbageAtMostDoublesTheHeap(t *testing.T) {
	for _, c := range []struct{ garbage, limit, want float64 }{{30, 1000, 130}, {500, 1000, 200}, {500, 150, 150}, {500, 50, 100}} {
		s := Stop{Bytes: 100, Garbage: c.garbage}
		testkit.Near(t, "bytes", s.Memory(c.limit), c.want, 0)
	}
}

func TestPartsAddTheirTimeButNotTheirMemory(t *testing.T) {
	ctx, other := Begin(t.Context()), errors.New("other")
	if err := Continue(ctx, other); !errors.Is(err, other) {
		t.Errorf("another error became %v", err)
	}
	if err := Continue(ctx, &Stop{Seconds: 3, Bytes: 50, Rank: 7}); err != nil {
		t.Fatal(err)
	}
	last := &Stop{Past: 1, Passes: 1, Pass: 4, Bytes: 20}
	last.Repeat(2)
	if rank := Rank(ctx, last); rank != 7 {
		t.Errorf("got the rank %d", rank)
	}
	if seconds, bytes := Total(ctx, last); seconds != 12 || bytes != 50 {
		t.Errorf("%g s and %g bytes, want 12 and 50", seconds, bytes)
	}
}

func TestTrialsGrowToATenthOfASecond(t *testing.T) {
	for _, entry := range []float64{1e-12, 1e-9, 1e-7} {
		var spent float64
		_, last, err := Grow(1<<30, func(size int) (float64, error) {
			seconds := entry * num.Square(float64(size))
			spent += seconds
			return seconds, nil
		})
		if err != nil || last < 0.05 || spent > 0.2 {
			t.Errorf("at %g s an entry, the last trial takes %g s, and all take %g: %v", entry, last, spent, err)
		}
	}
	if size, _, _ := Grow(1000, func(int) (float64, error) { return 0, nil }); size != 1000 {
		t.Errorf("on a clock that stands still, the last size is %d of 1000", size)
	}
}

func TestSampleOfAMatrixIsAPrincipalBlock(t *testing.T) {
	a := num.NewView[float64](4, 4)
	for i := range a.Data {
		a.Data[i] = float64(i)
	}
	if got := Sample(a, Spread(4, 2), true).Data; !slices.Equal(got, []float64{0, 2, 8, 10}) {
		t.Errorf("got %v", got)
	}
}
