package dense

import (
	"context"
	"math"
	"sync"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// The general product C = A·B is blocked as Goto and van de Geijn describe ("Anatomy of
// high-performance matrix multiplication", 2008). The depth is the dimension that is summed
// over. To pack an operand is to copy it into the order in which the micro-kernel reads it.

const (
	// edge is a multiple of the rows, and of the columns, that the micro-kernel makes at once.
	edge = simd.Edge
	// run is the most terms of a sum that are taken at a time.
	run = 256
	// mostCached is the most columns of B, a run deep, that stay in the second cache: 480 KiB.
	mostCached = 5 * edge
	// With no more rows or columns in C than this, packing the large operand would cost more than it saves.
	few = edge / 2
	// A small C with a long depth is shared among threads by cutting the depth into at most so many parts.
	smallArea, mostParts = 8 * edge * edge, 16
	// For fewer multiply-adds than this, some tens of microseconds, waking a thread costs more than it saves.
	threadWork = 1 << 20
)

// Gemm is Multiply, where a and b are each a *mat.Dense or its T().
func (cpu CPU) Gemm(dst *mat.Dense, alpha float64, a, b mat.Matrix, beta float64) {
	cpu.Multiply(stridedOf(dst), alpha, stridedOf(a), stridedOf(b), beta)
}

// Product returns a·b, for operands as Gemm takes them.
func (cpu CPU) Product(a, b mat.Matrix) *mat.Dense {
	rows, _ := a.Dims()
	_, columns := b.Dims()
	dst := mat.NewDense(rows, columns, nil)
	cpu.Gemm(dst, 1, a, b, 0)
	return dst
}

// Multiply sets c = alpha·a·b + beta·c. a and b share no elements with c, which is not read when beta is 0.
func (cpu CPU) Multiply(c Strided[float64], alpha float64, a, b Strided[float64], beta float64) {
	core[float64](cpu).multiply(c, alpha, a, b, beta)
}

func (cpu core[T]) multiply(c Strided[T], alpha T, a, b Strided[T], beta T) {
	if a.rows != c.rows || b.cols != c.cols || a.cols != b.rows {
		panic(mat.ErrShape)
	}
	threads := cpu.threadsFor(c.rows, c.cols, a.cols)
	switch parts := min(mostParts, a.cols/(2*run)); {
	case parts >= 2 && c.rows*c.cols <= smallArea:
		multiplyByDepth(cpu.set, c, alpha, a, b, beta, threads, parts)
	case threads > 1:
		multiplyByTiles(cpu.set, c, alpha, a, b, beta, threads)
	default:
		w := borrow[T]()
		w.block(cpu.set, c, alpha, a, b, beta)
		w.release()
	}
}

// threadsFor returns how many threads a product of that shape can keep busy. A thin one is bound by memory, and counts as wider.
func (cpu core[T]) threadsFor(rows, cols, depth int) int {
	shares := float64(max(rows, 16)) * float64(max(cols, 16)) * float64(max(depth, 16)) / (2 * threadWork)
	if shares < 2 {
		return 1
	}
	return int(min(float64(parallel.Threads(cpu.Threads)), shares))
}

// multiplyByTiles is Multiply with a task for each tile of c. No side is cut to less than edge,
// so block goes about a tile as it would about the whole, and the threads do not change a bit.
func multiplyByTiles[T num.Float](set *simd.Set[T], c Strided[T], alpha T, a, b Strided[T], beta T, threads int) {
	if c.across != 1 {
		c, a, b = c.T(), b.T(), a.T()
	}
	down, across := tiling(c.rows, c.cols, blockWidth(set, a.cols), threads)
	unit := cutUnit(set)
	cut := func(size, parts, part int) int { return min(size, num.CeilDiv(size, unit)*part/parts*unit) }
	each(threads, down*across, func(w *workspace[T], task int) {
		i, j := task/across, task%across
		top, left := cut(c.rows, down, i), cut(c.cols, across, j)
		rows, cols := cut(c.rows, down, i+1)-top, cut(c.cols, across, j+1)-left
		w.block(set, c.part(top, left, rows, cols), alpha, a.part(top, 0, rows, a.cols), b.part(0, left, b.rows, cols), beta)
	})
}

// cutUnit returns the number of columns at whose multiples a matrix is cut, so that its parts are of whole vectors.
func cutUnit[T num.Float](set *simd.Set[T]) int { return max(few, set.PanelWidth()) }

// tiling returns into how many parts to cut the rows and the columns, so that the threads end soonest.
// A tile packs its B, which takes as long as about 16 more rows, and reads its A for each block of the
// given width, which is like 8 more columns. Threads run unevenly, so they end about a quarter of a tile apart.
func tiling(rows, cols, width, threads int) (down, across int) {
	const least = 3 * few
	best := math.Inf(1)
	for d := 1; d <= min(max(1, rows/least), 4*threads); d++ {
		for rounds := 1; rounds <= 16; rounds++ {
			a := min(max(1, rounds*threads/d), max(1, cols/least))
			height, length := float64(rows)/float64(d), num.CeilDiv(cols, a)
			time := (float64(num.CeilDiv(d*a, threads)) + 0.25) * (height + 16) * float64(length+8*num.CeilDiv(length, width))
			if time < best {
				best, down, across = time, d, a
			}
		}
	}
	return down, across
}

// multiplyByDepth is Multiply with a task for each part of the depth: A·B = Σ Aₚ·Bₚ. The parts
// depend only on the shapes, and are added in order.
func multiplyByDepth[T num.Float](set *simd.Set[T], c Strided[T], alpha T, a, b Strided[T], beta T, threads, parts int) {
	depth := num.CeilDiv(a.cols, parts*run) * run
	parts = num.CeilDiv(a.cols, depth)
	own := borrow[T]()
	defer own.release()
	sums := own.scratch(parts*c.rows, c.cols)
	each(threads, parts, func(w *workspace[T], part int) {
		k := part * depth
		w.block(set, sums.part(part*c.rows, 0, c.rows, c.cols), alpha, a.part(0, k, a.rows, depth), b.part(k, 0, depth, b.cols), 0)
	})
	for part := range parts {
		c.update(sums.part(part*c.rows, 0, c.rows, c.cols), beta)
		beta = 1
	}
}

// workspace is the memory of one thread.
type workspace[T num.Float] struct {
	packedA, packedB []T
	ragged           []T // the last columns of some rows of C, which make no whole vector
	transposed       []T // a piece of Cᵀ
	spare            []T // for scratch
	rows             []T // for packedRows
}

// piece is the length of a piece of Cᵀ.
const piece = 32 * edge

// workspaces holds those of float32, and those of float64.
var workspaces [2]sync.Pool

func poolOf[T num.Float]() *sync.Pool { return &workspaces[unsafe.Sizeof(T(0))/8] }

// borrow returns a workspace, which the caller releases.
func borrow[T num.Float]() *workspace[T] {
	if w, ok := poolOf[T]().Get().(*workspace[T]); ok {
		return w
	}
	return &workspace[T]{
		packedA:    memory.Make[T](edge * run),
		packedB:    memory.Make[T](mostCached * run),
		ragged:     memory.Make[T](edge * simd.MaxLanes),
		transposed: memory.Make[T](few * (piece + edge)),
	}
}

func (w *workspace[T]) release() { poolOf[T]().Put(w) }

// scratch returns a matrix in the workspace, which block leaves alone.
func (w *workspace[T]) scratch(rows, cols int) Strided[T] {
	if len(w.spare) < rows*cols {
		w.spare = memory.Make[T](max(rows*cols, 2*edge*edge))
	}
	return ByRows(rows, cols, w.spare, cols)
}

// each runs tasks that cannot fail, and lends each a workspace.
func each[T num.Float](threads, tasks int, do func(w *workspace[T], task int)) {
	_ = eachUntil(context.Background(), threads, tasks, do)
}

// eachUntil is each, and stops early once ctx is done.
func eachUntil[T num.Float](ctx context.Context, threads, tasks int, do func(w *workspace[T], task int)) error {
	return parallel.For(ctx, parallel.Threads(threads), tasks, func(_, task int) error {
		w := borrow[T]()
		defer w.release()
		do(w, task)
		return nil
	})
}

// block is Multiply on one thread.
func (w *workspace[T]) block(set *simd.Set[T], c Strided[T], alpha T, a, b Strided[T], beta T) {
	if c.across != 1 {
		c, a, b = c.T(), b.T(), a.T()
	}
	// If C is thin and the large operand lies by columns, the product Cᵀ = Bᵀ·Aᵀ reads it by rows, without packing.
	wide := c.rows <= few && c.cols > edge && b.across != 1
	tall := c.cols <= few && c.rows > edge && a.across != 1
	if !wide && !tall || a.cols < 2*min(c.rows, c.cols) {
		w.byRuns(set, c, alpha, a, b, beta)
		return
	}
	c, a, b = c.T(), b.T(), a.T()
	for done, length := 0, max(c.rows, c.cols); done < length; {
		size := length - done
		if size > piece+edge {
			size = piece
		}
		i, j, rows, cols := done, 0, size, c.cols
		if tall {
			i, j, rows, cols = 0, done, c.rows, size
		}
		sum := ByRows(rows, cols, w.transposed, cols)
		w.byRuns(set, sum, alpha, a.part(i, 0, rows, a.cols), b.part(0, j, b.rows, cols), 0)
		c.part(i, j, rows, cols).update(sum, beta)
		done += size
	}
}

// evenly returns the length of the pieces, when total is cut into as few as can be of at most the given length.
func evenly(total, most int) int {
	if total <= most {
		return total
	}
	return num.CeilDiv(total, num.CeilDiv(total, most))
}

// blockWidth returns how many columns of B, of the given depth, are packed at a time.
func blockWidth[T num.Float](set *simd.Set[T], depth int) int {
	cached := min(mostCached, 16*set.PanelWidth()) // CPUs with narrower vectors tend to have less cache
	return cached * run / max(evenly(depth, run), 2*streams) / few * few
}

// byRuns is block for a c that lies by rows. It takes one block of B at a time.
func (w *workspace[T]) byRuns(set *simd.Set[T], c Strided[T], alpha T, a, b Strided[T], beta T) {
	depth, packB := evenly(a.cols, run), b.across != 1 || c.rows > few
	if !packB && c.cols > edge && b.down > 4*edge {
		depth = streams // B is read where it lies, and its rows are far apart
	}
	width := c.cols
	if c.cols > 4*edge {
		panel := set.PanelWidth()
		width = evenly(num.CeilDiv(c.cols, panel), blockWidth(set, depth)/panel) * panel
	}
	for j := 0; j < c.cols; j += width {
		for k, beta := 0, beta; k < a.cols; k, beta = k+depth, 1 {
			w.accumulate(set, c.part(0, j, c.rows, width), alpha, a.part(0, k, a.rows, depth), b.part(k, j, depth, width), beta, packB)
		}
	}
}

// accumulate sets c = alpha·a·b + beta·c, for one block of B. Its columns are some
// whole panels, then some whole vectors, and then a ragged rest.
func (w *workspace[T]) accumulate(set *simd.Set[T], c Strided[T], alpha T, a, b Strided[T], beta T, packB bool) {
	width, depth := set.PanelWidth(), b.rows
	panels := int(uint32(c.cols) / uint32(width))
	left, right := panels*width, c.cols&^(set.Lanes-1)
	whole, stride, step := b.data, b.down, width
	if packB && panels > 0 {
		packPanels(set, w.packedB, b, panels)
		whole, stride, step = w.packedB, width, width*depth
	}
	// The ragged columns are made as part of a vector that begins at last: the one that ends with them, if B has it.
	rest, restStride, last := b.data[min(left, c.cols-1)*b.across:], b.down, c.cols-set.Lanes
	if left < c.cols && (b.across != 1 || last < left || packB && b.down > edge) {
		packed := ByRows(depth, roundUp(c.cols, set)-left, w.packedB[left*depth:], roundUp(c.cols, set)-left)
		packed.pack(set, b.part(0, left, depth, width))
		rest, restStride, last = packed.data, packed.down, right
	}

	var p simd.Product[T]
	p.Depth, p.Alpha = depth, alpha
	for i := 0; i < c.rows; i += edge {
		p.Rows, p.A, p.RowStep, p.DepthStep = min(edge, c.rows-i), a.data[i*a.down:], a.down, a.across
		if a.across > 4*edge && c.cols > few { // A lies by columns that are far apart, and is used several times
			packed := ByRows(depth, p.Rows, w.packedA, edge)
			packed.copy(set, a.part(i, 0, edge, depth).T())
			p.A, p.RowStep, p.DepthStep = packed.data, 1, edge
		}
		out := c.data[i*c.down:]
		if p.CStride, p.Add = c.down, beta != 0; p.Add && beta != 1 {
			c.part(i, 0, edge, right).scale(beta)
		}
		if panels > 0 {
			next := simd.Upcoming[T]{RowStep: a.down, DepthStep: a.across}
			if i+edge < c.rows {
				next.Data = a.data[(i+edge)*a.down:]
			}
			p.B, p.BStride, p.C = whole, stride, out
			set.MultiplyPanels(&p, panels, step, next)
		}
		if left < right {
			p.Cols, p.B, p.BStride, p.C = right-left, rest, restStride, out[left:]
			set.Multiply(&p)
		}
		if right == c.cols {
			continue
		}
		p.Cols, p.B, p.BStride = set.Lanes, rest[last-left:], restStride
		if p.C = out[last:]; beta == 0 && last < right { // It makes some columns again.
			set.Multiply(&p)
			continue
		}
		p.C, p.CStride, p.Add = w.ragged, set.Lanes, false
		set.Multiply(&p)
		for j := right; j < c.cols; j++ {
			updateEvery(out[j:], c.down, w.ragged[j-last:], set.Lanes, p.Rows, beta)
		}
	}
}

// packPanels copies the first columns of b into so many panels.
func packPanels[T num.Float](set *simd.Set[T], dst []T, b Strided[T], panels int) {
	if b.across == 1 {
		set.CopyPanels(dst, b.data, b.down, b.rows, panels)
		return
	}
	width := set.PanelWidth()
	for j := range panels {
		ByRows(b.rows, width, dst[j*width*b.rows:], width).copy(set, b.part(0, j*width, b.rows, width))
	}
}

// roundUp returns the least number of columns, of at least so many, that makes whole vectors.
func roundUp[T num.Float](columns int, set *simd.Set[T]) int {
	return (columns + set.Lanes - 1) &^ (set.Lanes - 1)
}
