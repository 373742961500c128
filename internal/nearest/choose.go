package nearest

import (
	"context"
	"math"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/kernel"
)

// The seconds that one thread takes for each step, as BenchmarkFind gave them on a Zen 5. Only their ratios matter much.
const (
	vectorStep = 0.16e-9 // a vector multiply-add in a tile
	scalarStep = 0.6e-9  // a coordinate of a point or a box in a tree
	heapStep   = 8e-9    // a level of a heap
)

// run searches by the method that is expected to be quickest. That follows from counts, never from a clock.
//
// A tree's work depends on the dimension that the points really fill. So where one may win,
// or costs little to build, it is built, and a few queries count what it has to look at.
func (s *search[T]) run(ctx context.Context) error {
	const trials = 32
	n, queries, d := float64(len(s.points)), float64(len(s.queries)), float64(s.X.Cols)
	tiles, onDevice := s.tileSeconds()
	build := n * float64(levels(len(s.points))+1) * (3*d + 16) * scalarStep
	_, _, listing := s.querySeconds()
	// A walk meets near points first, so its list changes less than a shortlist does.
	walks := func(seen float64) float64 { return queries * (seen*(d+4)*scalarStep + listing/4) }
	usual := min(n, float64(s.M+leafSize)*math.Pow(1.6, d)) // in points that fill a cube
	if s.Method == Tiles || s.Method == "" && build > tiles/25 && build+walks(usual) > 2*tiles {
		return s.byTiles(ctx, onDevice)
	}
	t, err := s.newTree(ctx)
	if err != nil {
		return err
	}
	count, seen := min(trials, len(s.queries)), 0
	for i := 0; i < count && s.Method == ""; i++ {
		row := s.queries[i*len(s.queries)/count]
		if seen += s.find(t, row, s.Y.Row(int(row)), s.listOf(row)); walks(float64(seen)/float64(count)) > tiles {
			return s.byTiles(ctx, onDevice)
		}
	}
	return s.byTree(ctx, t)
}

// querySeconds returns what one query takes by tiles: to form its products on the CPU, to sift them, and to keep its shortlist.
func (s *search[T]) querySeconds() (forming, sifting, listing float64) {
	const siftSteps = 10
	n, m := float64(len(s.points)), float64(s.M)
	lanes := float64(simd.Named[float32](s.instructions()).Lanes)
	if s.instructions() == "go" {
		lanes = 0.5
	}
	step := n * vectorStep / lanes
	return float64(s.X.Cols) * step, siftSteps * step, m * (1 + math.Log(n/m)) * heapStep * math.Log2(2*m)
}

// mutual reports whether the CPU should use each product for both its points. That halves the tiles. But it
// takes all the shortlists at once, and out of the cache they are about half again as slow.
func (s *search[T]) mutual() bool {
	forming, sifting, listing := s.querySeconds()
	bytes := int64(len(s.points)) * shortlistBytes(s.M)
	return s.Others && bytes <= s.Memory && (bytes <= cacheBytes || forming+sifting > listing)
}

// tileSeconds returns the time of a search by tiles, summed over the threads, and whether a GPU is to form them.
func (s *search[T]) tileSeconds() (seconds float64, onDevice bool) {
	forming, sifting, listing := s.querySeconds()
	queries := float64(len(s.queries))
	if seconds = queries * (forming + sifting + listing); s.mutual() {
		seconds += queries * (listing - forming - sifting) / 2
	}
	if s.Device.Traits().Instructions != "" {
		return seconds, false
	}
	// Device auto gives the cost of a GPU only if that would beat a CPU which forms and stores every entry.
	task := s.deviceJob(nil).Task()
	cost := s.Device.Cost(task)
	there := cost.Seconds(task, task.Expect)*float64(backend.Cores(s.Threads)) + queries*(sifting+listing)
	if s.Device.Name() == "auto" && (cost.Bus == 0 || there > seconds) {
		return seconds, false
	}
	return there, true
}

// stripBytes is what a query holds on the host while a device forms its products.
func (s *search[T]) stripBytes() int64 { return 4*int64(len(s.points)+edge) + shortlistBytes(s.M) }

// deviceWork cuts the products into strips of queries.
func (s *search[T]) deviceWork() backend.Work {
	const ample = 512 << 20 // bytes, beside whose transfer a call's own cost is nothing
	rows := int(max(1, min(min(s.Memory, ample)/s.stripBytes(), int64(len(s.queries)))))
	return backend.Work{Calls: num.CeilDiv(len(s.queries), rows), Rows: rows}
}

// deviceJob asks for the products with the points that lie one after the other in data.
func (s *search[T]) deviceJob(data []float32) backend.Job[float32] {
	linear, _ := form.Kernel(kernel.Linear()).Def() // which is valid
	x := num.View[float32]{Rows: len(s.points), Cols: s.X.Cols, Data: data, Stride: s.X.Cols}
	return backend.Job[float32]{
		Kernel: linear, X: x, LastingX: true, Threads: s.Threads, Memory: s.Memory,
		Recompute: true, Share: backend.Share{Hi: x.Rows}, Expect: s.deviceWork(),
	}
}
