package gp

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// This file deals with rows that repeat, target and all.

// checkCopies refuses rows whose copies would make the intervals of the model too narrow. The data cannot tell whether
// to drop them, since they may be separate observations.
//
// The search counts copies once, and the model counts all. To it, m copies are one row with the noise R/m. So the leave-one-out
// errors are taken again with that noise, and compared with the variances that the model would give for new observations.
func checkCopies[T num.Float](ctx context.Context, found *outcome, k kernel.Kernel, noise float64, x num.View[T], y []float64) error {
	// Squared errors that are so much larger than their variances leave a 95% interval with 91%.
	const tooLarge = 1.3
	m := usualCopies(x, y)
	if m == 1 {
		return nil
	}
	copied, err := withFixed(ctx, found.plan, k, noise/float64(m), x, y, found.data.rows)
	if errors.Is(err, ErrNotConverged) {
		return nil // The fit of all rows is as ill-conditioned, and has its own verdict.
	} else if err != nil {
		return err
	}
	restOfNoise := found.best.noise * (1 - 1/float64(m))
	var once, asCopied float64 // sums of squared errors over their variances
	for i, left := range found.best.leftOut {
		other := copied.best.leftOut[i]
		once += left.Mean * left.Mean / left.Variance
		asCopied += other.Mean * other.Mean / (other.Variance + restOfNoise)
	}
	if asCopied > tooLarge*max(once, float64(len(found.best.leftOut))) {
		return fault.Input("a typical row occurs %d times, target and all, which would make the intervals too narrow; "+
			"remove the copies, or if they are separate observations, give the noise and fix it", m)
	}
	return nil
}

// usualCopies returns how often the median one of the different rows occurs.
func usualCopies[T num.Float](x num.View[T], y []float64) int {
	all, counts := make([]int, x.Rows), map[int]int{}
	for i := range all {
		all[i] = i
	}
	for _, first := range originals(x, y, all) {
		counts[first]++
	}
	return slices.Sorted(maps.Values(counts))[len(counts)/2]
}

// originals returns, for each of those rows, the first of them that it is a copy of. That is the row itself if it is no copy.
//
// Rows with the same point and target are copies, unless chance explains them. They would pass for evidence that there is no
// noise, and the likelihood would grow without limit as that falls. But if targets are coarse, such as counts, then separate observations of a
// point often agree. So they are copies only if the points that occur more than once nearly always have one target: if Cohen's κ, which is 0 for
// the agreement of random rows and 1 for perfect agreement, is at least 3/4.
func originals[T num.Float](x num.View[T], y []float64, rows []int) []int {
	byPoint := func(i, j int) int { return slices.Compare(x.Row(rows[i]), x.Row(rows[j])) }
	order, counts := make([]int, len(rows)), map[float64]int{}
	for i, row := range rows {
		order[i] = i
		counts[y[row]]++
	}
	slices.SortStableFunc(order, func(i, j int) int { return cmp.Or(byPoint(i, j), cmp.Compare(y[rows[i]], y[rows[j]])) })
	firsts := slices.Clone(rows)
	var repeated, agreed float64 // points
	for lo, hi := 0, 1; lo < len(order); lo, hi = hi, hi+1 {
		for ; hi < len(order) && byPoint(order[lo], order[hi]) == 0; hi++ {
			if this, before := order[hi], order[hi-1]; y[rows[this]] == y[rows[before]] {
				firsts[this] = firsts[before]
			}
		}
		if hi-lo > 1 {
			repeated++
			if firsts[order[hi-1]] == firsts[order[lo]] {
				agreed++
			}
		}
	}
	var equalPairs int
	for _, count := range counts {
		equalPairs += count * count
	}
	if chance := float64(equalPairs) / num.Square(float64(len(rows))); agreed < repeated*(chance+0.75*(1-chance)) {
		return rows
	}
	return firsts
}
