package nearest

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"sync"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// run is how many terms of a product the CPU adds before it starts afresh, which keeps its slack small.
const run = 128

// widestStripe is the most blocks of queries that a task holds.
const widestStripe = 16

// cacheBytes is the part of a core's second cache that shortlists can have.
const cacheBytes = 384 << 10

// byTiles screens every pair by its product, on the CPU or on the Device.
func (s *search[T]) byTiles(ctx context.Context, onDevice bool) error {
	s.answer.Method, s.total = Tiles, int64(len(s.queries))*int64(len(s.points))
	// In a random order a query meets about M·ln(N/M) points that are nearer than its M nearest so far. In sorted
	// data it could meet N. If Y is X, this shuffles the queries with the points.
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(s.points), func(i, j int) { s.points[i], s.points[j] = s.points[j], s.points[i] })

	d := s.X.Cols
	roundings, how := min(d, run)+d/run, (*screen[T]).byBands
	switch {
	case onDevice:
		roundings, how = 2*(d+2), (*screen[T]).byDevice // as every back end promises
	case s.mutual():
		how = (*screen[T]).byHalves
	}
	if float64(roundings)*num.Roundoff32 > 0.1 { // float32 would tell nothing
		return s.byDifferences(ctx, s.queries)
	}
	x, err := s.pack(ctx, s.X, s.points, slack(roundings), !onDevice)
	y := x
	if err == nil && !s.Others {
		y, err = s.pack(ctx, s.Y, s.queries, slack(roundings), !onDevice)
	}
	if err != nil {
		return err
	}
	screen := &screen[T]{search: s, set: simd.Named[float32](s.instructions()), x: x, y: y}
	for i := range screen.shut {
		screen.shut[i] = float32(math.Inf(1))
	}
	if err := how(screen, ctx); err != nil {
		return err
	}
	return s.byDifferences(ctx, s.postponed)
}

func (s *search[T]) instructions() string {
	return cmp.Or(s.Device.Traits().Instructions, simd.BestName())
}

// A tiler is a thread's scratch space.
type tiler[F num.Float] struct {
	tile  []F
	sieve simd.Sieve[F]
}

func newTilers[F num.Float](threads int) func(worker int) *tiler[F] {
	tilers := make([]*tiler[F], threads)
	return func(worker int) *tiler[F] {
		if tilers[worker] == nil {
			tilers[worker] = &tiler[F]{tile: memory.Make[F](edge * edge)}
		}
		return tilers[worker]
	}
}

// blocks is the blocks lo to hi−1 of some packed points.
type blocks struct{ lo, hi int }

// places returns those of the blocks' points: lo to hi−1.
func (p *packed) places(b blocks) (lo, hi int) { return b.lo * edge, min(b.hi*edge, len(p.rows)) }

// stripe returns the i-th of so many nearly equal parts.
func (p *packed) stripe(i, count int) blocks {
	all := len(p.base) / edge
	return blocks{i * all / count, (i + 1) * all / count}
}

// stripes returns into how many parts to cut the blocks: none of more than so many, and some for each thread.
func (p *packed) stripes(most, threads int) int {
	all := len(p.base) / edge
	return min(all, max(num.CeilDiv(all, most), 4*threads))
}

// multiply forms and sifts the tiles of some queries and points: if mutual, only those on or above the diagonal.
func (l *shortlists[T]) multiply(ctx context.Context, w *tiler[float32], queries, points blocks, mutual bool) error {
	d, pairs := l.X.Cols, 0
	for column := points.lo; column < points.hi; column++ {
		if err := ctx.Err(); err != nil {
			return err
		}
		first, last := l.x.places(blocks{column, column + 1})
		for row := queries.lo; row < queries.hi && (!mutual || row <= column); row++ {
			lo, hi := l.y.places(blocks{row, row + 1})
			p := simd.Product[float32]{Rows: hi - lo, Cols: edge, RowStep: 1, DepthStep: edge, BStride: edge, C: w.tile, CStride: edge, Alpha: 1}
			for k := 0; k < d; k += run {
				p.A, p.B, p.Depth, p.Add = l.y.data[(row*d+k)*edge:], l.x.data[(column*d+k)*edge:], min(run, d-k), k > 0
				next := p.A[p.Depth*edge:]
				p.Ahead = next[:min(len(next), p.Depth*edge)]
				l.set.Multiply(&p)
			}
			both := mutual && row < column
			l.sift(&w.sieve, w.tile, edge, lo, hi, column, both)
			if pairs += (hi - lo) * (last - first); both {
				pairs += (hi - lo) * (last - first)
			}
		}
	}
	l.advance(pairs)
	return nil
}

// byHalves forms each product once, for both its points. A task is two stripes, which it locks. Tasks come as
// the games of a round-robin tournament do, in rounds that have each stripe once, so that threads seldom wait.
func (s *screen[T]) byHalves(ctx context.Context) error {
	l, tilers := s.newShortlists(0, len(s.y.rows)), newTilers[float32](s.Threads)
	count := s.x.stripes(widestStripe, s.Threads) | 1
	locks, games := make([]sync.Mutex, count), count/2+1
	err := parallel.For(ctx, s.Threads, count*games, func(worker, task int) error {
		round, game := task/games, task%games
		a, b := (round+game)%count, (round-game+count)%count
		a, b = min(a, b), max(a, b)
		locks[a].Lock()
		defer locks[a].Unlock()
		if a != b {
			locks[b].Lock()
			defer locks[b].Unlock()
		}
		return l.multiply(ctx, tilers(worker), s.x.stripe(a, count), s.x.stripe(b, count), true)
	})
	if err != nil {
		return err
	}
	return parallel.For(ctx, s.Threads, count, func(_, task int) error {
		l.finish(s.x.places(s.x.stripe(task, count)))
		return nil
	})
}

// byBands gives each thread a band of queries, which meets all the points.
func (s *screen[T]) byBands(ctx context.Context) error {
	threads, rows, err := s.share(shortlistBytes(s.M), edge)
	if err != nil {
		return err
	}
	rows = min(rows, max(edge, cacheBytes/int(shortlistBytes(s.M))))
	count, tilers := s.y.stripes(min(widestStripe, rows/edge), threads), newTilers[float32](threads)
	pieces := s.x.stripes(64, 1) // between reports of progress
	return parallel.For(ctx, threads, count, func(worker, task int) error {
		band := s.y.stripe(task, count)
		l := s.newShortlists(s.y.places(band))
		for piece := range pieces {
			if err := l.multiply(ctx, tilers(worker), band, s.x.stripe(piece, pieces), false); err != nil {
				return err
			}
		}
		l.finish(s.y.places(band))
		return nil
	})
}

// share returns how many threads the Memory has room for, and how many queries each may hold, which is at least so many.
func (s *search[T]) share(queryBytes int64, least int) (threads, queries int, err error) {
	need := int64(min(least, len(s.queries))) * queryBytes
	if err := memory.RequireWithin(s.Memory, float64(need), "the search for %d neighbours", s.M); err != nil {
		return 0, 0, err
	}
	threads = int(min(int64(s.Threads), s.Memory/need))
	return threads, max(least, int(min(s.Memory/int64(threads)/queryBytes, math.MaxInt32))), nil
}

// byDevice has the device form the products of a strip of queries with all the points, and sifts them on the host.
func (s *screen[T]) byDevice(ctx context.Context) error {
	const batch = 8 // queries in a task
	n, d, width := len(s.x.rows), s.X.Cols, len(s.x.base)
	if err := memory.RequireWithin(s.Memory, float64(s.stripBytes()), "a row of products with %d points", n); err != nil {
		return err
	}
	work := s.deviceWork()
	plan, err := backend.NewPlan(ctx, s.Device, s.deviceJob(s.x.data))
	if err != nil {
		return err
	}
	defer plan.Close()
	strip, tilers := memory.Make[float32](work.Rows*width), newTilers[float32](s.Threads)
	for first := 0; first < len(s.y.rows); first += work.Rows {
		rows := min(work.Rows, len(s.y.rows)-first)
		err := plan.Cross(backend.WithProgress(ctx, func(int64, int64) {}),
			num.View[float32]{Rows: rows, Cols: n, Data: strip, Stride: width},
			num.View[float32]{Rows: rows, Cols: d, Data: s.y.data[first*d:], Stride: d})
		if err != nil {
			return err
		}
		err = parallel.For(ctx, s.Threads, num.CeilDiv(rows, batch), func(worker, task int) error {
			lo, hi := first+task*batch, first+min((task+1)*batch, rows)
			l, sieve := s.newShortlists(lo, hi), &tilers(worker).sieve
			for block := range width / edge {
				l.sift(sieve, strip[(lo-first)*width+block*edge:], width, lo, hi, block, false)
			}
			l.finish(lo, hi)
			return nil
		})
		if err != nil {
			return err
		}
		s.advance(rows * n)
	}
	s.answer.Device, s.answer.Note = plan.Device()
	return nil
}
