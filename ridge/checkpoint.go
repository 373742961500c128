package ridge

import (
	"fmt"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/dense"
)

// A checkpoint holds, for each solve i that has begun, the array "x<i>" and the
// counter "finished<i>", and until it is finished the directions "p<i>". If those are of several
// groups, the counter "groups<i>" says how many, and "width<i>.<g>" how many each has. The
// counters "rank" and "seed" name the preconditioner that those belong to, with "neighbors<i>" and
// "spared<i>", which are 0 or absent unless it has neighbours.

func (it *iterative) openCheckpoint(ofK string) (err error) {
	if it.Checkpoint == "" {
		return nil
	}
	key := checkpoint.Key(dense.ViewOf(it.y), ofK, fmt.Sprint(it.Ridges, it.held))
	if it.file, it.state, err = checkpoint.Open(it.Checkpoint, "cg", key); err != nil {
		return err
	}
	if it.state == nil {
		it.state = &checkpoint.State{Counters: map[string]int{}, Arrays: map[string]*mat.Dense{}}
	}
	if counters := it.state.Counters; counters["rank"] != it.rank || counters["seed"] != int(it.Seed) {
		counters["rank"], counters["seed"] = it.rank, int(it.Seed)
		for i := range len(it.Ridges) + 1 {
			delete(it.state.Arrays, fmt.Sprint("p", i))
		}
	}
	return nil
}

func (it *iterative) entry(name string) string { return fmt.Sprint(name, it.solves) }

func (it *iterative) widthEntry(g int) string { return fmt.Sprint(it.entry("width"), ".", g) }

// shapeOf returns what the counters say of m.
func (it *iterative) shapeOf(m *preconditioner) (neighbors, spared int) {
	if m.g == nil {
		return 0, 0
	}
	return int(it.neighbors), m.spared
}

// resume gives c the saved state of the current solve, if there is any.
func (it *iterative) resume(c *cg) (resumed, finished bool, err error) {
	if it.state == nil || it.state.Arrays[it.entry("x")] == nil {
		return false, false, nil
	}
	x, p := it.state.Arrays[it.entry("x")], it.state.Arrays[it.entry("p")]
	n, columns := c.x.Dims()
	if r, m := x.Dims(); r != n || m != columns || p != nil && (p.RawMatrix().Rows != n || p.RawMatrix().Cols > columns) {
		return false, false, it.file.Refuse("holds vectors that do not fit %d×%d targets", n, columns)
	}
	c.x.Copy(x)
	if neighbors, spared := it.shapeOf(c.m); neighbors != it.state.Counters[it.entry("neighbors")] || spared != it.state.Counters[it.entry("spared")] {
		p = nil // They are conjugate for another preconditioner.
	}
	if p != nil {
		groups := it.state.Counters[it.entry("groups")]
		c.p, c.widths = p, []int{p.RawMatrix().Cols}
		if groups > 1 {
			c.widths = make([]int, min(groups, columns))
			for g := range c.widths {
				c.widths[g] = min(it.state.Counters[it.widthEntry(g)], columns+1)
			}
		}
		if slices.Min(c.widths) < 0 || sum(c.widths) != p.RawMatrix().Cols {
			return false, false, it.file.Refuse("holds groups that do not fit its directions")
		}
	}
	return true, it.state.Counters[it.entry("finished")] == 1, nil
}

func (it *iterative) save(c *cg, finished bool) error {
	if it.state == nil {
		return nil
	}
	it.state.Arrays[it.entry("x")], it.state.Arrays[it.entry("p")] = c.x, c.p
	it.state.Counters[it.entry("finished")] = 0
	it.state.Counters[it.entry("neighbors")], it.state.Counters[it.entry("spared")] = it.shapeOf(c.m)
	delete(it.state.Counters, it.entry("groups"))
	if len(c.widths) > 1 {
		it.state.Counters[it.entry("groups")] = len(c.widths)
		for g, width := range c.widths {
			it.state.Counters[it.widthEntry(g)] = width
		}
	}
	if finished {
		it.state.Arrays[it.entry("p")], it.state.Counters[it.entry("finished")] = nil, 1
	}
	return it.file.Save(it.state)
}
