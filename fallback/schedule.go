package fallback

import (
	"sort"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/num"
)

// A stripe is a run of blocks, and a task is the square of tiles where two
// stripes meet. The widest stripe keeps a task's points and sums in the second
// cache, and float32 sums short.
const widestStripe = 16

// stripes cuts blocks into runs of side blocks.
type stripes struct{ blocks, side int }

func (s stripes) count() int { return num.CeilDiv(s.blocks, s.side) }

// span returns the blocks of a stripe.
func (s stripes) span(stripe int) (lo, hi int) {
	return stripe * s.side, min((stripe+1)*s.side, s.blocks)
}

// area is the tiles of one task, which it takes row by row: those of the row
// blocks rowLo to rowHi−1 and the column blocks lo to hi−1.
type area struct {
	rowLo, rowHi, lo, hi int
	upper                bool // tiles below the diagonal are left out
	formed               int  // how many coordinates multiply has so far summed into the worker's products
}

func areaOf(rows, columns stripes, i, j int, upper bool) *area {
	a := &area{upper: upper}
	a.rowLo, a.rowHi = rows.span(i)
	a.lo, a.hi = columns.span(j)
	return a
}

// first returns the first column block of a row.
func (a *area) first(rowBlock int) int {
	if a.upper {
		return max(a.lo, rowBlock)
	}
	return a.lo
}

// enoughTasks reports whether the threads will finish at about the same time. They finish
// within one task of each other, which with 16 tasks for each is a sixteenth of the time.
func enoughTasks(tasks, threads int) bool { return threads == 1 || tasks >= 16*threads }

// triangle lists the tasks (i, j) with lo ≤ i < hi and i ≤ j, one diagonal after
// another, so that tasks which run together seldom add to the same stripe.
type triangle struct {
	stripes
	lo, hi int
	starts []int // the first task of each diagonal, and then the number of tasks
}

func newTriangle(blocks int, share backend.Share, widest, threads int) triangle {
	for side := widest; ; side /= 2 {
		splits := func(row int) bool { return row%(side*edge) != 0 && row%edge == 0 && row < blocks*edge }
		if splits(share.Lo) || splits(share.Hi) || side > max(1, blocks) && threads > 1 {
			continue
		}
		t := triangle{stripes{blocks, side}, num.CeilDiv(share.Lo, side*edge), num.CeilDiv(share.Hi, side*edge), []int{0}}
		for diagonal := 0; share.Lo < share.Hi && t.lo < min(t.hi, t.count()-diagonal); diagonal++ {
			t.starts = append(t.starts, t.tasks()+min(t.hi, t.count()-diagonal)-t.lo)
		}
		if side == 1 || enoughTasks(t.tasks(), threads) {
			return t
		}
	}
}

func (t triangle) tasks() int { return t.starts[len(t.starts)-1] }

// task returns the stripes of a task.
func (t triangle) task(task int) (i, j int) {
	diagonal := sort.SearchInts(t.starts, task+1) - 1
	i = t.lo + task - t.starts[diagonal]
	return i, i + diagonal
}

func (t triangle) area(task int) *area {
	i, j := t.task(task)
	return areaOf(t.stripes, t.stripes, i, j, true)
}

// tiles returns how many tiles of the upper triangle a task has.
func (t triangle) tiles(task int) int {
	i, j := t.task(task)
	lo, hi := t.span(j)
	if i == j {
		return (hi - lo) * (hi - lo + 1) / 2
	}
	return t.side * (hi - lo)
}

// find returns the task that has a tile of the upper triangle, or −1, and how many of its tiles come before that one.
func (t *triangle) find(rowBlock, block int) (task, before int) {
	i, j := rowBlock/t.side, block/t.side
	if i < t.lo || i >= t.hi {
		return -1, 0
	}
	lo, hi := t.span(j)
	row := rowBlock - i*t.side
	before = row*(hi-lo) + block - lo
	if i == j {
		before -= row * (row + 1) / 2
	}
	return t.starts[j-i] + i - t.lo, before
}

// turns returns how many earlier tasks involve stripe i, and stripe j.
func (t triangle) turns(i, j int) (ofI, ofJ int) {
	diagonal := j - i
	ofJ = min(j, t.hi) - 1 - i
	if j < t.hi {
		ofJ += min(diagonal, t.count()-j)
	}
	return diagonal + min(diagonal, i-t.lo), ofJ
}

// staggered returns the area of a task in the order that Fill uses, on a whole triangle.
// Tasks go column by column, except that each diagonal task comes lead columns early.
// It is then the first to write its rows of K, so its thread alone waits for the
// operating system to clear those pages, while the other threads compute.
func (t triangle) staggered(task, lead int) *area {
	before := func(j int) int { return j*(j-1)/2 + min(j+lead, t.count()) }
	j := sort.Search(t.count(), func(j int) bool { return before(j) > task }) - 1
	i := j - (before(j+1) - task)
	switch {
	case j < 0:
		i, j = task, task
	case i < 0:
		i, j = j+lead, j+lead
	}
	return areaOf(t.stripes, t.stripes, i, j, true)
}

// rectangle lists every task (i, j), with i changing fastest.
type rectangle struct{ rows, columns stripes }

func newRectangle(rowBlocks, blocks, widest, threads int) rectangle {
	for side := widest; ; side /= 2 {
		r := rectangle{stripes{rowBlocks, side}, stripes{blocks, side}}
		if side == 1 || enoughTasks(r.tasks(), threads) {
			return r
		}
	}
}

func (r rectangle) tasks() int { return r.rows.count() * r.columns.count() }

func (r rectangle) task(task int) (i, j int) { return task % r.rows.count(), task / r.rows.count() }

func (r rectangle) area(task int) *area {
	i, j := r.task(task)
	return areaOf(r.rows, r.columns, i, j, false)
}
