// Package parallel runs tasks on several threads with results that do not
// depend on how the threads were scheduled.
package parallel

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads returns n, or the number of usable cores if n is not positive.
func Threads(n int) int {
	if n <= 0 {
		return runtime.GOMAXPROCS(0)
	}
	return n
}

// For calls do(worker, task) for each task below n, on workers numbered below
// threads. It stops early once ctx is done or a task fails, and returns the
// error of the lowest task that failed. A panic is raised again in the caller.
func For(ctx context.Context, threads, n int, do func(worker, task int) error) error {
	if min(threads, n) <= 1 { // with nothing to allocate, for the sake of small jobs
		for task := range n {
			if err := ctx.Err(); err != nil {
				return err
			}
			if err := do(0, task); err != nil {
				return err
			}
		}
		return nil
	}
	var next atomic.Int64
	var first failure
	fork(min(threads, n), &first, func(worker int) {
		for !first.happened.Load() {
			task := int(next.Add(1)) - 1
			if task >= n {
				return
			}
			err := ctx.Err()
			if err == nil {
				err = do(worker, task)
			}
			if err != nil {
				first.record(task, err)
			}
		}
	})
	return first.err
}

// Bands calls do for bands of a matrix of that shape, of rows lo to hi−1, in parallel. There are
// NumBands of them whatever the threads, so sums that are kept for each do not depend on those.
func Bands(threads, rows, cols int, do func(band, lo, hi int)) {
	count := NumBands(rows, cols)
	_ = For(context.Background(), Threads(threads), count, func(_, band int) error { // no task fails
		do(band, band*rows/count, (band+1)*rows/count)
		return nil
	})
}

// NumBands returns how many Bands there are: none of less than a huge page, and at most 64.
func NumBands(rows, cols int) int { return min(rows, 64, 1+rows*cols>>18) }

type failure struct {
	happened atomic.Bool
	mu       sync.Mutex
	task     int
	err      error
}

func (f *failure) record(task int, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.err == nil || task < f.task {
		f.task, f.err = task, err
	}
	f.happened.Store(true)
}

func fork(workers int, first *failure, work func(worker int)) {
	var wg sync.WaitGroup
	var panicked atomic.Pointer[any]
	guarded := func(worker int) {
		defer func() {
			if cause := recover(); cause != nil {
				panicked.Store(&cause)
				first.happened.Store(true)
			}
		}()
		work(worker)
	}
	for worker := 1; worker < workers; worker++ {
		wg.Go(func() { guarded(worker) })
	}
	// Go keeps the goroutine that was started last for its starter's own thread, and an idle
	// thread sleeps 50 µs before it takes that one. So let the last be one that has no work.
	go func() {}()
	guarded(0)
	wg.Wait()
	if cause := panicked.Load(); cause != nil {
		panic(*cause)
	}
}
