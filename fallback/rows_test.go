package fallback

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

// expectRows checks the bits of some rows against those of all K.
func expectRows[T num.Float](t *testing.T, all num.View[T], index []int, rows func(dst num.View[T]) error) {
	t.Helper()
	got := num.NewView[T](len(index), all.Cols)
	if err := rows(got); err != nil {
		t.Error(err)
	} else if !slices.Equal(got.Data, all.Pick(index).Data) {
		t.Errorf("rows %v differ from those of Fill", index)
	}
}

func filled[T num.Float](t *testing.T, p *plan[T]) num.View[T] {
	all := num.NewView[T](p.columns.raw.Rows, p.columns.raw.Rows)
	if err := p.Fill(t.Context(), all); err != nil {
		t.Fatal(err)
	}
	return all
}

// Callers may get a row from either source, as other goroutines happen to have stored K.
func TestStoredAndComputedRowsHaveTheSameBits(t *testing.T) {
	for _, set := range []string{"go", "avx2", "avx512", "neon"} {
		if ok, _ := simd.Supported(set); !ok {
			continue
		}
		for _, d := range []int{3, 10, 400} {
			specs := conformance.Families(d)
			if d > 10 || set != simd.BestName() {
				specs = []string{"rbf", "ntk"}
			}
			for _, spec := range specs {
				t.Run(fmt.Sprintf("%s,%.30s,d=%d", set, spec, d), func(t *testing.T) {
					expectSameRows(t, set, sphereJob[float64](t, spec, 110, d))
					expectSameRows(t, set, sphereJob[float32](t, spec, 110, d))
				})
			}
		}
	}
}

func expectSameRows[T num.Float](t *testing.T, set string, job backend.Job[T]) {
	copy(job.X.Row(70), job.X.Row(5)) // a pair to repair
	job.X.Row(70)[0] += 1e-4
	if job.X.Cols == 3 { // a block that is extreme for a kernel of products or angles
		copy(job.X.Row(108), []T{T(num.PrecisionOf[T]().Tiny), 0, 0})
	}
	opened, err := newPlan(t.Context(), cpu(set), job)
	if err != nil {
		t.Fatal(err)
	}
	p := opened.(*plan[T])
	all, kept := filled(t, p), newStoredTiles[T](p.schedule, job.Memory)
	p.store.kept = kept
	if err := p.Apply(t.Context(), num.NewView[float64](all.Rows, 1), num.NewView[float64](all.Rows, 1)); err != nil || !kept.complete() {
		t.Fatalf("the tiles are not all there: %v", err)
	}
	p.store = &store[T]{never: true}
	for _, index := range [][]int{{5}, {70, 109}, {95, 0, 70, 47, 48, 5}, {108, 0, 1, 2, 3}, {107, 0, 1, 2, 3}} {
		expectRows(t, all, index, func(dst num.View[T]) error { return p.Rows(t.Context(), dst, index) })
		expectRows(t, all, index, func(dst num.View[T]) error { return p.fillRows(t.Context(), dst, p.tileMaker, index, kept) })
	}
}

func TestRowsReadWhatProductsHaveStored(t *testing.T) {
	const n = 1700
	job := sphereJob[float64](t, "ntk:depth=12", n, 6)
	all := filled(t, planOf(t, job))
	for _, c := range []struct {
		threads int
		memory  int64
		share   backend.Share
	}{{1, 1 << 30, job.Share}, {4, 1 << 30, job.Share}, {2, 5 << 20, job.Share}, {1, 1 << 30, backend.Share{Lo: backend.ShareUnit, Hi: 2 * backend.ShareUnit}}} {
		job.Threads, job.Memory, job.Share = c.threads, c.memory, c.share
		p := planOf(t, job)
		for range 3 {
			if err := p.Apply(t.Context(), num.NewView[float64](n, 1), num.NewView[float64](n, 1)); err != nil {
				t.Fatal(err)
			}
		}
		for _, index := range [][]int{{0}, {n - 1, 800}, {767, 768, 1, 1600, 400}} {
			expectRows(t, all, index, func(dst num.View[float64]) error { return p.Rows(t.Context(), dst, index) })
		}
		clear(p.store.kept.tiles)
		row := num.NewView[float64](1, n)
		if err := p.Rows(t.Context(), row, []int{c.share.Lo}); err != nil || p.store.kept.complete() && slices.Max(row.Data) != 0 {
			t.Errorf("%+v: the row did not come from the stored tiles: %v", c, err)
		}
	}
}

func TestManySingleRowsStoreK(t *testing.T) {
	const n = 500
	job := sphereJob[float64](t, "rbf", n, 300)
	job.Threads = 2
	all := filled(t, planOf(t, job))
	for name, c := range map[string]struct {
		adjust      func(*backend.Job[float64])
		first, last bool // K is stored after the first row, and after them all
	}{
		"by default":    {func(*backend.Job[float64]) {}, false, true},
		"expected":      {func(j *backend.Job[float64]) { j.Expect = backend.Work{Calls: n, Rows: 1} }, true, true},
		"recomputed":    {func(j *backend.Job[float64]) { j.Recompute = true }, false, false},
		"little memory": {func(j *backend.Job[float64]) { j.Memory = 1 << 20 }, false, false},
	} {
		own := job
		c.adjust(&own)
		p := planOf(t, own)
		ask := func(i int) {
			expectRows(t, all, []int{i}, func(dst num.View[float64]) error { return p.Rows(t.Context(), dst, []int{i}) })
		}
		ask(0)
		first := p.store.square.Load() != nil
		var callers sync.WaitGroup
		for caller := range 4 {
			callers.Go(func() {
				for i := caller; i < n; i += 4 {
					ask(i)
				}
			})
		}
		callers.Wait()
		if last := p.store.square.Load() != nil; first != c.first || last != c.last {
			t.Errorf("%s: stored at first %v, and at last %v", name, first, last)
		}
	}
}

func TestKIsNotStoredForRowsInVain(t *testing.T) {
	const n = 1000
	few := n / 2
	if simd.BestName() != "avx512" { // rows cost more on the others, so that storing pays sooner
		few = n / 4
	}
	for name, c := range map[string]struct {
		spec           string
		products, rows int
	}{"its tiles are there": {"ntk:depth=12", 3, 5 * n}, "few cheap rows": {"rbf", 0, few}} {
		p := planOf(t, sphereJob[float64](t, c.spec, n, 50))
		for range c.products {
			if err := p.Apply(t.Context(), num.NewView[float64](n, 1), num.NewView[float64](n, 1)); err != nil {
				t.Fatal(err)
			}
		}
		row := num.NewView[float64](1, n)
		for i := range c.rows {
			if err := p.Rows(t.Context(), row, []int{i % n}); err != nil || p.store.squareTried {
				t.Fatalf("%s: row %d gives %v, or stores K", name, i, err)
			}
		}
	}
}

func TestTheSquareAndTheTilesShareTheMemory(t *testing.T) {
	const n = 600
	job := sphereJob[float64](t, "ntk:depth=12", n, 6)
	job.Threads, job.Memory, job.Expect = 1, 4<<20, backend.Work{Calls: 10 * n, Rows: 1}
	for _, calls := range []string{"raaar", "aaar"} {
		p := planOf(t, job)
		for _, call := range calls {
			var err error
			if call == 'r' {
				err = p.Rows(t.Context(), num.NewView[float64](1, n), []int{1})
			} else {
				err = p.Apply(t.Context(), num.NewView[float64](n, 1), num.NewView[float64](n, 1))
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if bytes := p.store.squareBytes + int64(8*len(p.store.kept.tiles)); bytes > job.Memory || (p.store.square.Load() != nil) != (calls[0] == 'r') {
			t.Errorf("%s: %d bytes are stored, %d of them as a square", calls, bytes, p.store.squareBytes)
		}
	}
}

func TestStoringForRowsSurvivesCancellationAndBadEntries(t *testing.T) {
	const n = 200
	job := sphereJob[float64](t, "expr:1/(1-t)", n, 300)
	for i := range job.X.Data {
		job.X.Data[i] /= 2
	}
	clear(job.X.Row(150))
	job.X.Row(150)[0], job.Expect = 1, backend.Work{Calls: 1 << 20, Rows: 1}
	p, row := planOf(t, job), num.NewView[float64](1, n)
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Rows(cancelled, row, []int{3}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled call gives %v", err)
	}
	if p.store.squareTried {
		t.Error("no later call would store K")
	}
	if err := p.Rows(t.Context(), row, []int{3}); err != nil || !p.store.squareTried || p.store.squareBytes != 0 {
		t.Errorf("a sound row gives %v, and leaves %d bytes reserved", err, p.store.squareBytes)
	}
	if entry, ok := errors.AsType[*fault.EntryError](p.Rows(t.Context(), row, []int{150})); !ok || entry.Row != 150 {
		t.Errorf("the row with a pole gives %v", entry)
	}
}
