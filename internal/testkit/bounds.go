package testkit

import (
	"maps"
	"math"
	"slices"
	"testing"
)

// Bounds compares errors with the bounds that were reported for them, and logs how near each kind came.
type Bounds struct {
	t     testing.TB
	Case  string // is named by a failure
	kinds map[string]nearest
}

type nearest struct {
	count int
	ratio float64
	where string
}

// NewBounds returns Bounds that fail t.
func NewBounds(t testing.TB) *Bounds {
	b := &Bounds{t: t, kinds: map[string]nearest{}}
	t.Cleanup(func() {
		for _, kind := range slices.Sorted(maps.Keys(b.kinds)) {
			n := b.kinds[kind]
			t.Logf("%s: at most %.2g of the bound in %d checks, for %s", kind, n.ratio, n.count, n.where)
		}
	})
	return b
}

// Check fails the test unless |mistake| ≤ bound. NaN fails.
func (b *Bounds) Check(kind string, mistake, bound float64) {
	b.t.Helper()
	n := b.kinds[kind]
	if n.count++; math.Abs(mistake) > n.ratio*bound {
		n.ratio, n.where = math.Abs(mistake)/bound, b.Case
	}
	b.kinds[kind] = n
	if !(math.Abs(mistake) <= bound) {
		b.t.Errorf("%s: %s is off by %.3g, and its bound is %.3g", b.Case, kind, mistake, bound)
	}
}

// Require fails the test unless it has made so many checks of that kind, as when too many cases were refused.
func (b *Bounds) Require(kind string, least int) {
	b.t.Helper()
	if count := b.kinds[kind].count; count < least {
		b.t.Errorf("%s was checked %d times, want at least %d", kind, count, least)
	}
}
