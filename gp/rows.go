package gp

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sort"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// This file chooses the rows to learn from.

// countRows returns how many of n rows the settings and the memory allow.
func (p *plan) countRows(n, dims int) (int, error) {
	count, bound := min(n, cmp.Or(p.Rows, defaultRows)), memory.Budget(p.Memory, 0)
	if p.Rows == 0 {
		const useful = 200 // Rather than learn from fewer for want of memory, say what is needed.
		fits := sort.Search(count, func(i int) bool { return p.bytes(i+1, dims) > float64(bound) })
		count = max(fits, min(count, useful))
	}
	return count, memory.RequireWithin(bound, p.bytes(count, dims), "learning from %d rows", count)
}

// drawRows returns the indices of count random rows, in order.
//
// A column that varies only in a few rows, such as the indicator of a rare class, may be constant in a draw, which then tells nothing of
// its effect. So some of those rows take the places of others, up to half of the draw. A choice by x alone does not bias the likelihood.
func drawRows[T num.Float](x num.View[T], count int, seed uint64) []int {
	const enough = 8 // rows for each such column
	order := rand.New(rand.NewPCG(seed, 2)).Perm(x.Rows)
	kept, first := (count+1)/2, x.Row(order[0]) // order[:kept] are sure to be drawn
	var rare [][]int                            // for each column that is constant in those, some rows in which it differs
	for j := 0; j < x.Cols && count < x.Rows; j++ {
		var rows []int
		for i := 0; i < x.Rows && len(rows) < enough; i++ {
			if x.Row(order[i])[j] == first[j] {
				continue
			}
			if i < kept {
				break
			}
			rows = append(rows, order[i])
		}
		rare = append(rare, rows)
	}
	drawn := make(map[int]bool, count)
	take := func(rows []int) {
		for _, row := range rows {
			if len(drawn) < count {
				drawn[row] = true
			}
		}
	}
	take(order[:kept])
	for i := range enough { // The columns take turns, since there may not be room for all.
		for _, rows := range rare {
			take(rows[min(i, len(rows)):min(i+1, len(rows))])
		}
	}
	take(order[kept:count])
	return slices.Sorted(maps.Keys(drawn))
}
