package dryrun

import (
	"context"
	"math"
	"runtime"
	"time"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
)

// Time returns the seconds that do takes.
func Time(do func() error) (float64, error) {
	start := time.Now()
	err := do()
	return time.Since(start).Seconds(), err
}

// Grow calls trial with ever larger sizes, up to most, until one takes long enough to be timed well.
// The trial returns its seconds, which grow as the square of its size. Grow returns the last of each.
func Grow(most int, trial func(size int) (float64, error)) (size int, seconds float64, err error) {
	const first, enough = 384, 0.06
	for size = min(first, most); ; size = min(most, int(float64(size)*min(4, math.Sqrt(2*enough/seconds)))) {
		if seconds, err = trial(size); err != nil || seconds >= enough || size == most {
			return size, seconds, err
		}
	}
}

// timeMultiplyAdd returns the time of a multiply-add in a matrix product, from a trial of no more than so many.
func timeMultiplyAdd(cpu dense.CPU, count float64) float64 {
	const depth, largest = 384, 2048
	size, seconds, _ := Grow(int(max(16, min(largest, math.Sqrt(count/depth)))), func(size int) (float64, error) {
		a, c := dense.New(depth, size), dense.New(size, size)
		a.Zero() // so that the pages are there
		c.Zero()
		return Time(func() error { cpu.Gemm(c, 1, a.T(), a, 1); return nil })
	})
	return seconds / (depth * num.Square(float64(size)))
}

// PilotTime is the most that a Pilot takes. Tests raise it, so that counts do not depend on a clock.
var PilotTime = time.Second

// Pilot runs a solver on a sample, to count its steps.
// It adds what the solver allocates to the Garbage of s. The only error is that of ctx.
func (s *Stop) Pilot(ctx context.Context, solve func(context.Context)) error {
	limited, cancel := context.WithTimeout(Live(ctx), PilotTime)
	defer cancel()
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	solve(limited)
	runtime.ReadMemStats(&after)
	s.Garbage += float64(after.TotalAlloc - before.TotalAlloc)
	return ctx.Err()
}

// Spread returns min(count, n) rows that are evenly spaced among n, in rising order.
func Spread(n, count int) []int {
	rows := make([]int, min(n, count))
	for i := range rows {
		rows[i] = int(int64(i) * int64(n) / int64(len(rows)))
	}
	return rows
}

// Sample returns a copy of some rows of x. If x is a precomputed matrix, it has only their columns.
func Sample[T num.Float](x num.View[T], rows []int, precomputed bool) num.View[T] {
	if !precomputed {
		return x.Pick(rows)
	}
	block := num.NewView[T](len(rows), len(rows))
	for i, row := range rows {
		for j, column := range rows {
			block.Row(i)[j] = x.Row(row)[column]
		}
	}
	return block
}
