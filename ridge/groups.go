package ridge

import (
	"math"

	"github.com/kgpu/kgpu/internal/num"
)

// This file decides how conjugate gradients cut many columns into groups. One wide block takes fewer steps
// than several narrow ones, but each costs more. So a solve begins in groups, which is best if it
// needs few steps, and joins them once it proves to need many.

// stepWork is the cost of a step for n rows, in multiply-adds for each column.
type stepWork struct {
	n      float64
	shared float64 // the products with K and with the preconditioner
}

// stepWork returns that with a preconditioner of the given rank. If that is exact, it is also the product with K.
func (p *problem) stepWork(rank int, exact bool) stepWork {
	n := float64(p.n)
	if exact {
		return stepWork{n, 4 * n * float64(rank)}
	}
	return stepWork{n, n * (n + 2*float64(rank))}
}

// of returns the cost in a group of that many columns, which adds eight products of
// blocks and two eigendecompositions. Each of those takes about as long as 5·width³.
func (w stepWork) of(width float64) float64 { return w.shared + 8*w.n*width + 10*width*width }

// groups returns into how many to cut the columns. A group's own work is at most a quarter of that which is
// shared, unless it would then be too narrow for quick products.
func (w stepWork) groups(columns int) int {
	const narrowest = 128
	return num.CeilDiv(columns, max(narrowest, int(w.shared/(4*8*w.n))))
}

// joinPays reports whether one block would end sooner than the groups, which have taken so many steps and seem to
// need so many more. The steps fall about as the root of a block's width, and end once it has spanned all n dimensions.
func (w stepWork) joinPays(columns, groups, taken int, more float64) bool {
	whole, width := float64(columns), float64(columns)/float64(groups)
	if spanned := w.n/width + 1 - float64(taken); spanned > 0 {
		more = min(more, spanned)
	}
	const restart = 2 // steps that a fresh start loses
	return min(w.n/whole+1, restart+more*math.Sqrt(width/whole))*w.of(whole) < more*w.of(width)
}

// stepsLeft returns how many steps will bring the residual to aim, at the better of its last rate and its mean one.
func stepsLeft(past []float64, residual, aim float64) float64 {
	const most = 1e6 // for one that does not fall
	gain := max(math.Log(past[len(past)-1]/residual), math.Log(past[0]/residual)/float64(len(past)))
	return math.Log(residual/aim) / max(gain, 1/most)
}
