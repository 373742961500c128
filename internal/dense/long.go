package dense

import (
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// This file serves matrices whose rows are a few very long vectors, such as a Krylov
// basis. The speed of memory bounds such work, so each routine reads its operands
// once, a stretch of columns at a time. No result depends on the number of threads.

const (
	// streams is how many rows are read side by side. Hardware prefetches no more than about 32.
	streams = 16
	// stretch is how many columns are worked on at once. A row of it is 6 KiB, so a block
	// of vectors stays in the second cache. It is as many panels of edge columns as there
	// are streams, so that while each panel is multiplied, one of the next rows is prefetched.
	stretch = streams * edge
	// narrow is how many columns of a block stay in the first cache: 24 KiB for 16 rows.
	narrow = 4 * edge
	// mostRows is the largest block that is worth keeping in the cache. With more
	// rows arithmetic bounds the work, and Gemm does that faster.
	mostRows = edge
	// shortRun is how many terms of a dot product are summed at a time.
	shortRun = 128
	// longParts is the most tasks that share the columns. A task has a part of them, which is whole stretches.
	longParts = 64
)

func partsOf(cols int) int { return min(longParts, num.CeilDiv(cols, stretch)) }

// byStretches calls do with the first column of each stretch. The stretches of one
// part run in order, on one thread. work is the multiply-adds that a column costs.
func byStretches(threads, cols, work int, do func(w *workspace[float64], part, left int)) {
	if cols*work < threadWork {
		threads = 1
	}
	stretches, parts := num.CeilDiv(cols, stretch), partsOf(cols)
	each(threads, parts, func(w *workspace[float64], part int) {
		for s := stretches * part / parts; s < stretches*(part+1)/parts; s++ {
			do(w, part, s*stretch)
		}
	})
}

// columns returns the stretch of m that starts at the given column.
func (m Strided[float64]) columns(left int) Strided[float64] { return m.part(0, left, m.rows, stretch) }

// ahead returns the stretch of row i that starts at the given column, to be prefetched.
// Past the last row it goes on with the first rows of the next stretch.
func (m Strided[float64]) ahead(i, left int) []float64 {
	if i >= m.rows {
		i, left = i-m.rows, left+stretch
	}
	if i >= m.rows || left+stretch > m.cols {
		return nil
	}
	return m.data[i*m.down+left:][:stretch]
}

// Dots returns a·bᵀ: the dot product of each row of a with each row of b. It is
// quickest if a has the fewer rows.
func (cpu CPU) Dots(a, b *mat.Dense) *mat.Dense {
	return dots(cpu.set, stridedOf(a), stridedOf(b), cpu.Threads)
}

func dots(set *simd.Set[float64], a, b Strided[float64], threads int) *mat.Dense {
	if a.cols != b.cols {
		panic(mat.ErrShape)
	}
	if a.rows > mostRows {
		result := mat.NewDense(a.rows, b.rows, nil)
		CPU{threads, set}.Multiply(stridedOf(result), 1, a, b.T(), 0)
		return result
	}
	sums := newDotSums(set, a, b)
	byStretches(threads, a.cols, sums.size, sums.add)
	return sums.total()
}

// dotSums accumulates a·bᵀ. Each part of the columns has its own sum, which is stored
// transposed, as b·aᵀ, with rows that are padded to whole vectors.
type dotSums struct {
	set   *simd.Set[float64]
	a, b  Strided[float64]
	width int       // of a row of a sum
	size  int       // of one part's sum
	data  []float64 // the sums of all parts
}

func newDotSums(set *simd.Set[float64], a, b Strided[float64]) *dotSums {
	width := num.CeilDiv(a.rows, set.Lanes) * set.Lanes
	size := b.rows * width
	return &dotSums{set: set, a: a, b: b, width: width, size: size, data: make([]float64, partsOf(a.cols)*size)}
}

// add adds the terms of one stretch.
func (d *dotSums) add(w *workspace[float64], part, left int) {
	packed := d.pack(w, left)
	for i := 0; i < d.b.rows; i += streams {
		for k := 0; k < packed.rows; k += shortRun { // in runs, since the rounding of a sum grows with its length
			d.addBlock(part, i, d.b.part(i, left+k, streams, shortRun), packed.data[k*d.width:], nil)
		}
	}
}

// addCached is add for a stretch of b that is in the cache. Nothing is being read
// from memory meanwhile, so it prefetches the next stretch.
func (d *dotSums) addCached(w *workspace[float64], part, left int) {
	packed := d.pack(w, left)
	for i := 0; i < d.b.rows; i += streams {
		for k := 0; k < packed.rows; k += edge {
			d.addBlock(part, i, d.b.part(i, left+k, streams, edge), packed.data[k*d.width:], d.b.ahead(i+k/edge, left+stretch))
		}
	}
}

// pack returns the transpose of a stretch of a.
func (d *dotSums) pack(w *workspace[float64], left int) Strided[float64] {
	packed := w.scratch(min(stretch, d.a.cols-left), d.width)
	packed.pack(d.set, d.a.columns(left).T())
	return packed
}

// addBlock adds the terms of a block of b, whose first row is the i-th.
func (d *dotSums) addBlock(part, i int, block Strided[float64], packed, ahead []float64) {
	d.set.Multiply(&simd.Product[float64]{
		Rows: block.rows, Cols: d.width, Depth: block.cols,
		A: block.data, RowStep: block.down, DepthStep: 1,
		B: packed, BStride: d.width,
		C: d.data[part*d.size+i*d.width:], CStride: d.width,
		Alpha: 1, Add: true, Ahead: ahead,
	})
}

// total adds up the parts in order, and returns a·bᵀ.
func (d *dotSums) total() *mat.Dense {
	for first := d.size; first < len(d.data); first += d.size {
		floats.Add(d.data[:d.size], d.data[first:][:d.size])
	}
	result := mat.NewDense(d.a.rows, d.b.rows, nil)
	stridedOf(result).pack(d.set, Strided[float64]{d.b.rows, d.a.rows, d.data, d.width, 1}.T())
	return result
}

// Subtract sets dst = dst − c·v, and returns the new dst·dstᵀ, which costs little
// while dst is in the cache. dst shares no elements with c or v.
func (cpu CPU) Subtract(dst, c, v *mat.Dense) *mat.Dense {
	return subtract(cpu.set, stridedOf(dst), stridedOf(c), stridedOf(v), cpu.Threads)
}

func subtract(set *simd.Set[float64], dst, c, v Strided[float64], threads int) *mat.Dense {
	if c.rows != dst.rows || v.cols != dst.cols || c.cols != v.rows {
		panic(mat.ErrShape)
	}
	if dst.rows > mostRows {
		CPU{threads, set}.Multiply(dst, -1, c, v, 1)
		return dots(set, dst, dst, threads)
	}
	sums := newDotSums(set, dst, dst)
	byStretches(threads, v.cols, c.rows*c.cols+sums.size, func(w *workspace[float64], part, left int) {
		w.addProduct(set, dst.columns(left), -1, c, v, left)
		sums.addCached(w, part, left)
	})
	return sums.total()
}

// addProduct sets dst = dst + alpha·c·v, for as many columns of v as dst has, from left on.
func (w *workspace[float64]) addProduct(set *simd.Set[float64], dst Strided[float64], alpha float64, c, v Strided[float64], left int) {
	whole := dst.cols - dst.cols%set.Lanes
	product := simd.Product[float64]{Rows: dst.rows, RowStep: c.down, DepthStep: 1, BStride: v.down, CStride: dst.down, Alpha: alpha, Add: true}
	for k := 0; k < v.rows; k += streams {
		product.A, product.Depth = c.data[k:], min(streams, v.rows-k)
		for j := 0; j < whole; j += edge {
			product.B, product.C, product.Cols = v.data[k*v.down+left+j:], dst.data[j:], min(edge, whole-j)
			product.Ahead = v.ahead(k+product.Depth+j/edge, left)
			set.Multiply(&product)
		}
	}
	if rest := dst.cols - whole; rest > 0 {
		w.block(set, dst.part(0, whole, dst.rows, rest), alpha, c, v.part(0, left+whole, v.rows, rest), 1)
	}
}

// Recombine sets dst = c·v, where dst may be some of the rows of v.
func (cpu CPU) Recombine(dst, c, v *mat.Dense) {
	recombine(cpu.set, stridedOf(dst), stridedOf(c), stridedOf(v), cpu.Threads)
}

func recombine(set *simd.Set[float64], dst, c, v Strided[float64], threads int) {
	if c.rows != dst.rows || v.cols != dst.cols || c.cols != v.rows {
		panic(mat.ErrShape)
	}
	// Each piece of the product is made in scratch space and then copied, so dst may be in v.
	// With many rows a piece has fewer columns, so that it still stays in the cache.
	width := max(1, stretch/edge/num.CeilDiv(c.rows, edge)) * edge
	byStretches(threads, v.cols, c.rows*c.cols, func(w *workspace[float64], _, left int) {
		old := dst.columns(left)
		for j := 0; j < old.cols; j += width {
			sum := w.scratch(c.rows, min(width, old.cols-j))
			clear(sum.data[:sum.rows*sum.cols])
			w.addProduct(set, sum, 1, c, v, left+j)
			for i := range sum.rows {
				copy(old.data[i*old.down+j:], sum.data[i*sum.down:][:sum.cols])
			}
		}
	})
}

// SolveLower replaces v by l⁻¹·v, by forward substitution. It reads the lower triangle of l.
func (cpu CPU) SolveLower(v *mat.Dense, l mat.Matrix) {
	solveLower(cpu.set, stridedOf(v), l, cpu.Threads)
}

func solveLower(set *simd.Set[float64], v Strided[float64], l mat.Matrix, threads int) {
	if rows, cols := l.Dims(); rows != v.rows || cols != v.rows {
		panic(mat.ErrShape)
	}
	// Row i becomes xᵢ = (vᵢ − Σₖ lᵢₖ·xₖ)/lᵢᵢ, a combination of itself and the finished rows k < i.
	weights := mat.NewDense(v.rows, v.rows, nil)
	for i := range v.rows {
		for k := range i {
			weights.Set(i, k, -l.At(i, k)/l.At(i, i))
		}
		weights.Set(i, i, 1/l.At(i, i))
	}
	byStretches(threads, v.cols, v.rows*v.rows, func(_ *workspace[float64], _, left int) {
		for j := left; j < min(left+stretch, v.cols); j += narrow {
			substitute(set, v.part(0, j, v.rows, narrow), weights)
		}
	})
}

// substitute replaces each row of x in turn by that row of the lower triangular weights times x.
func substitute(set *simd.Set[float64], x Strided[float64], weights *mat.Dense) {
	blocks := x.cols / edge
	for i := range x.rows {
		row, weight := x.data[i*x.down:][:x.cols], weights.RawRowView(i)[:i+1]
		if blocks > 0 { // row is an operand too, but the micro-kernel reads a column whole before it writes
			set.RowTimesBlocks(&simd.Product[float64]{
				Rows: 1, Cols: edge, Depth: i + 1, A: weight, DepthStep: 1, B: x.data, BStride: x.down, C: row, Alpha: 1,
			}, blocks, edge)
		}
		for j := blocks * edge; j < x.cols; j++ {
			var sum float64
			for k, w := range weight {
				sum += w * x.data[k*x.down+j]
			}
			row[j] = sum
		}
	}
}
