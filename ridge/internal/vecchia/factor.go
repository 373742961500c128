package vecchia

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Factor is G, with A⁻¹ ≈ GᵀG.
type Factor struct {
	cpu    dense.CPU
	width  int
	blocks []block
	g      []*mat.Dense // of each block: its rows of G, as columns, with an entry for each of block.rows
}

// batchRows is about how many rows of G·L are held at once.
const batchRows = 2048

// Factor returns G for the rows and columns of A that held, which may be nil, leaves unmarked. It is zero in the
// others. It also returns (G·L)ᵀ·G·L, which Woodbury's identity needs to put L·Lᵀ back.
func (p *Pattern) Factor(ctx context.Context, r Remainder, held []bool, progress func(done, total int64)) (*Factor, *mat.Dense, error) {
	blocks, err := p.all(ctx)
	if err != nil {
		return nil, nil, err
	}
	if held != nil {
		blocks = without(blocks, held)
	}
	f := &Factor{cpu: p.CPU, width: p.size.Width(), blocks: blocks, g: make([]*mat.Dense, len(blocks))}
	workers, square := p.newWorkers(r), dense.New(r.rank(), r.rank())
	gl := dense.New(min(len(p.order), batchRows+f.width), r.rank())
	for first := 0; first < len(blocks); {
		progress(int64(first), int64(len(blocks)))
		starts := []int{0} // in gl, of the blocks from first on
		for b := first; b < len(blocks) && starts[b-first] < batchRows; b++ {
			starts = append(starts, starts[b-first]+blocks[b].own)
		}
		count := len(starts) - 1
		err := parallel.For(ctx, len(workers), count, func(thread, i int) (err error) {
			f.g[first+i], err = workers[thread].rowsOfG(ctx, dense.Rows(gl, starts[i], starts[i+1]), blocks[first+i])
			return err
		})
		if err != nil {
			return nil, nil, err
		}
		if err := p.CPU.AddSquare(ctx, square, dense.Rows(gl, 0, starts[count])); err != nil {
			return nil, nil, err
		}
		first += count
	}
	dense.Mirror(dense.ViewOf(square))
	return f, square, nil
}

// without returns the blocks with no held row, and leaves out those that have no point of their own left.
func without(blocks []block, held []bool) (left []block) {
	kept := func(rows []int) []int {
		return slices.DeleteFunc(slices.Clone(rows), func(row int) bool { return held[row] })
	}
	for _, b := range blocks {
		if own := len(kept(b.rows[len(b.rows)-b.own:])); own > 0 {
			left = append(left, block{kept(b.rows), own})
		}
	}
	return left
}

// rowsOfG returns a block's rows of G as columns, and sets gl to its rows of G·L.
// If the block's part of A is UᵀU, they are the last columns of U⁻¹.
func (w *worker) rowsOfG(ctx context.Context, gl *mat.Dense, b block) (*mat.Dense, error) {
	a, lt, err := w.entries(ctx, b.rows)
	if err != nil {
		return nil, err
	}
	u, err := w.cholesky(ctx, a)
	if err != nil {
		return nil, err
	}
	g := mat.NewDense(len(b.rows), b.own, nil)
	for i := range b.own {
		at, scale := len(b.rows)-b.own+i, 1.0
		if w.CopyVariance > 0 && num.Square(u.Root(at)) < 4*w.Shift && !slices.Contains(w.Pivots, b.rows[at]) { // a copy has at most twice the shift
			scale = min(1, u.Root(at)/math.Sqrt(w.CopyVariance))
		}
		g.Set(at, i, scale)
	}
	if err := u.Beside(1).Backward(ctx, g); err != nil {
		return nil, err
	}
	w.cpu.Gemm(gl, 1, g.T(), lt.T(), 0)
	dense.FlushColumns(gl)
	return g, nil
}

// Apply sets dst = GᵀG·v. The two must not share memory.
func (f *Factor) Apply(ctx context.Context, dst, v *mat.Dense) error {
	dst.Zero()
	// Blocks share rows, so a task works on a few of them, and then waits its turn to add them to dst.
	columns, cpu, turns := v.RawMatrix().Cols, f.cpu.Serial(), parallel.NewTurns(1)
	each := num.CeilDiv(8, columns)
	storage := make([][]float64, parallel.Threads(f.cpu.Threads))
	return parallel.For(ctx, len(storage), num.CeilDiv(len(f.blocks), each), func(thread, task int) error {
		return turns.Task(func() error {
			if storage[thread] == nil {
				storage[thread] = make([]float64, (each+1)*f.width*columns)
			}
			blocks := f.blocks[task*each : min(len(f.blocks), (task+1)*each)]
			part := func(i, rows int) *mat.Dense {
				return mat.NewDense(rows, columns, storage[thread][i*f.width*columns:][:rows*columns])
			}
			for i, b := range blocks {
				g, local, gv := f.g[task*each+i], part(i, len(b.rows)), part(each, b.own)
				for j, row := range b.rows {
					copy(local.RawRowView(j), v.RawRowView(row))
				}
				cpu.Gemm(gv, 1, g.T(), local, 0)
				cpu.Gemm(local, 1, g, gv, 0)
			}
			turns.Take(0, task, func() {
				for i, b := range blocks {
					local := part(i, len(b.rows))
					for j, row := range b.rows {
						floats.Add(dst.RawRowView(row), local.RawRowView(j))
					}
				}
			})
			return nil
		})
	})
}
