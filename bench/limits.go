package bench

import (
	"context"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/klauspost/cpuid/v2"
	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/simd"
)

// Limits are the best rates that this machine's CPU was seen to reach.
type Limits struct {
	CPU     string `json:"cpu"`
	Threads int    `json:"threads"`

	Flops64 float64 `json:"flops_f64"` // a second, in independent fused multiply-adds
	Flops32 float64 `json:"flops_f32"`
	Other64 Rates   `json:"other_f64,omitzero"`
	Other32 Rates   `json:"other_f32,omitzero"`

	Read  float64 `json:"read_bytes"` // a second, from main memory
	Write float64 `json:"write_bytes"`
	Fresh float64 `json:"fresh_bytes"` // a second, of new memory that the system hands out
}

// Rates are those of the arithmetic that k needs besides multiply-adds, in numbers a second.
type Rates struct {
	Operations float64 `json:"operations"` // on all vector units together, which may be more than can multiply
	Divisions  float64 `json:"divisions"`
	Roots      float64 `json:"roots"`
}

// Best returns the higher of each rate in l and other.
func (l Limits) Best(other Limits) Limits {
	best := func(a, b Rates) Rates {
		return Rates{max(a.Operations, b.Operations), max(a.Divisions, b.Divisions), max(a.Roots, b.Roots)}
	}
	l.Flops64, l.Flops32 = max(l.Flops64, other.Flops64), max(l.Flops32, other.Flops32)
	l.Other64, l.Other32 = best(l.Other64, other.Other64), best(l.Other32, other.Other32)
	l.Read, l.Write, l.Fresh = max(l.Read, other.Read), max(l.Write, other.Write), max(l.Fresh, other.Fresh)
	return l
}

// MeasureLimits takes about two seconds on the given threads, or on all if 0.
func MeasureLimits(ctx context.Context, threads int) (Limits, error) {
	const (
		trials  = 5
		perCore = 64 << 20 // with the least below, several times any cache
		least   = 512 << 20
	)
	threads = parallel.Threads(threads)
	bytes := min(max(least, perCore*int64(threads)), memory.Total()/8)
	return measureLimits(ctx, threads, trials, 40*time.Millisecond, int(bytes))
}

func measureLimits(ctx context.Context, threads, trials int, span time.Duration, bytes int) (Limits, error) {
	l := Limits{CPU: cpuid.CPU.BrandName, Threads: threads}
	if l.CPU == "" {
		l.CPU = runtime.GOARCH
	}
	const chunk, page = 2 << 20 / 8, 4096 / 8 // in float64s
	chunks := max(bytes/8/chunk, 1)
	for range trials {
		var trial Limits
		trial.Flops64, trial.Other64 = arithmetic[float64](ctx, threads, span)
		trial.Flops32, trial.Other32 = arithmetic[float32](ctx, threads, span)

		debug.FreeOSMemory()
		var data []float64
		stream := func(start time.Time, do func(part []float64)) float64 {
			_ = parallel.For(ctx, threads, chunks, func(_, i int) error { // ctx is checked below
				do(data[i*chunk:][:chunk])
				return nil
			})
			return 8 * float64(len(data)) / secondsSince(start)
		}
		start := time.Now()
		data = memory.Make[float64](chunks * chunk)
		trial.Fresh = stream(start, func(part []float64) {
			for i := 0; i < len(part); i += page {
				part[i] = 1
			}
		})
		trial.Write = stream(time.Now(), func(part []float64) { clear(part) })
		trial.Read = stream(time.Now(), func(part []float64) { simd.Best[float64]().Sum(part, new([simd.MaxLanes]float64)) })
		l = l.Best(trial)
		if err := ctx.Err(); err != nil {
			return Limits{}, err
		}
	}
	return l, nil
}

func arithmetic[T num.Float](ctx context.Context, threads int, span time.Duration) (flops float64, other Rates) {
	return 2 * rate[T](ctx, simd.Multiplier, threads, span), Rates{
		Operations: rate[T](ctx, simd.AnyUnit, threads, span/4),
		Divisions:  rate[T](ctx, simd.Divider, threads, span/8),
		Roots:      rate[T](ctx, simd.Rooter, threads, span/8),
	}
}

// rate returns on how many numbers a second the threads together can use a unit.
func rate[T num.Float](ctx context.Context, unit simd.Unit, threads int, span time.Duration) float64 {
	const iterations = 1 << 12
	done, set := make([]float64, threads), simd.Best[T]()
	start := time.Now()
	_ = parallel.For(ctx, threads, threads, func(_, task int) error { // the caller checks ctx
		own := 0.0
		for own == 0 || time.Since(start) < span {
			own += set.Probe(unit, iterations)
		}
		done[task] = own
		return nil
	})
	return floats.Sum(done) / secondsSince(start)
}

// secondsSince is never 0, even where the clock is coarse.
func secondsSince(start time.Time) float64 { return max(time.Since(start).Seconds(), 1e-9) }

// Peak returns the rate of arithmetic in a precision, f64 or f32.
func (l Limits) Peak(precision string) float64 {
	if precision == "f32" {
		return l.Flops32
	}
	return l.Flops64
}
