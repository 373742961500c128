package gram

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"strings"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// A trial forecasts the direct product for a dry run, by timing it on a sample of the points.
type trial[T num.Float] struct {
	Settings // as they would open K
	k        kernel.Kernel
	x, y     num.View[T] // y is empty for K(X,X)
	store    float64     // bytes of K that the device would keep between products
}

// stopDirect returns the error that ends a dry run which has opened K as a.
func (t trial[T]) stopDirect(ctx context.Context, a Operator[T], use Use, solver eig.Settings) error {
	defer a.Close()
	stop, work := dryrun.Here(ctx, dense.On(t.instructions(), t.Threads)), t.Expect
	if use.Eigenpairs > 0 {
		var err error
		if work, err = t.addLanczos(ctx, stop, a, use, solver); err != nil {
			return err
		}
	} else if work.Calls == 0 {
		work = Work(backend.Iterations(backend.UsualBlock))
	}
	stop.MultiplyAdds += use.DirectMultiplyAdds
	stop.Bytes += float64(use.Bytes + use.DirectBytes)
	if err := t.addProducts(dryrun.Live(ctx), stop, work); err != nil {
		return err
	}
	return stop
}

// trial returns that of K(Y,X), or of K(X,X) if y is empty.
func (r *request[T]) trial(k kernel.Kernel, y num.View[T]) trial[T] {
	return trial[T]{r.Settings, k, r.job.X, y, float64(r.on.Cost(r.job.Task()).Store)}
}

// entries returns how many are formed in a product, if neither X nor Y has more than so many rows.
func (t trial[T]) entries(most int) float64 {
	n := float64(min(most, t.x.Rows))
	if t.y.Rows > 0 {
		return n * float64(min(most, t.y.Rows))
	}
	return n * n / 2
}

// addProducts adds the device, the time and the memory of the work to stop.
func (t trial[T]) addProducts(ctx context.Context, stop *dryrun.Stop, work Work) error {
	// The first call of all starts the device.
	start, err := dryrun.Time(func() error { _, err := t.time(ctx, stop, 1, work, 1); return err })
	if err != nil {
		return err
	}
	size, seconds, err := dryrun.Grow(max(t.x.Rows, t.y.Rows), func(size int) (float64, error) {
		times, err := t.time(ctx, stop, size, work, 1)
		return times[0], err
	})
	if err != nil {
		return err
	}
	stop.Seconds += start
	stop.Passes, stop.Pass = float64(work.Calls), seconds*t.entries(math.MaxInt)/t.entries(size)
	stop.Bytes += float64(num.PrecisionOf[T]().Bytes) * float64(t.x.Rows) * float64(work.Columns) // V as the device takes it
	if t.store == 0 || work.Calls < 2 || work.Columns == 0 {
		return nil
	}
	return t.addStoring(ctx, stop, work, size)
}

// addStoring adds to stop what changes once the device keeps entries between products, from a trial of at most that size.
func (t trial[T]) addStoring(ctx context.Context, stop *dryrun.Stop, work Work, size int) error {
	const mostEntries, mostCalls, tiny = 12 << 20, 32, 96
	all, entryBytes := t.entries(math.MaxInt), float64(num.PrecisionOf[T]().Bytes)
	entries, stored := min(all, t.store/entryBytes), &stop.Stored
	if strings.HasPrefix(stop.Device, "cpu") {
		// A CPU begins once that would have paid, which is after as many products at any size.
		var storing atomic.Int64
		if _, err := t.time(backend.WithStoreReport(ctx, func() { storing.Add(1) }), stop, tiny, work, mostCalls); err != nil || storing.Load() == 0 {
			return err
		}
		stored.After = float64(max(0, mostCalls-storing.Load()))
		stored.Bytes = entryBytes * entries / float64(max(1, (*backend.Handle)(t.Device).Traits().Hosts))
	}
	size = max(1, min(size, int(math.Sqrt(2*min(entries, mostEntries)))))
	times, err := t.time(ctx, stop, size, work, int(stored.After)+3)
	if err != nil {
		return err
	}
	times = times[int(stored.After):] // one that writes the entries, and two that read them
	scale, reading := entries/t.entries(size), (times[1]+times[2])/2
	stored.Seconds = scale * max(0, times[0]-reading)
	stored.Saving = stop.Pass*entries/all - scale*reading
	return nil
}

// time returns the seconds of each of so many calls of the work, on at most size rows
// of X and of Y. Only several calls may store entries. It sets the device of stop.
func (t trial[T]) time(ctx context.Context, stop *dryrun.Stop, size int, work Work, calls int) ([]float64, error) {
	times, ofX, ofY := make([]float64, calls), dryrun.Spread(t.x.Rows, size), dryrun.Spread(t.y.Rows, size)
	// As much work is expected of the sample as of all points, so that it goes to the same device.
	work.Calls, work.Rows = int(min(1<<50, float64(work.Calls)*t.entries(math.MaxInt)/t.entries(size))), len(ofY)
	a, err := t.open(ctx, ofX, work, calls == 1)
	if err != nil {
		return times, err
	}
	defer a.Close()

	n := len(ofX)
	call := func() error { return Fill(ctx, View[T](num.NewView[T](n, n)), a) }
	if work.Columns > 0 {
		dst, v := dense.New(cmp.Or(len(ofY), n), work.Columns), randomVectors(n, work.Columns)
		call = func() error { return a.Apply(ctx, dst, v) }
		if m, ok := a.(*Matrix[T]); ok && len(ofY) > 0 {
			y := View[T](t.y.Pick(ofY))
			call = func() error { return m.ApplyAt(ctx, dst, y, v) }
		}
	}
	for i := 0; i < calls && err == nil; i++ {
		times[i], err = dryrun.Time(call)
	}
	if entry, ok := errors.AsType[*EntryError](err); ok {
		if !entry.Cross {
			ofY = ofX
		}
		entry.Row, entry.Col = ofY[entry.Row], ofX[entry.Col]
	} else if errors.Is(err, ErrInput) { // about the sample or the vectors, which are not the job's
		err = nil
	}
	stop.Device, _ = DeviceOf(a)
	return times, err
}

// open returns the direct product on some rows of X.
func (t trial[T]) open(ctx context.Context, rows []int, expect Work, recompute bool) (Operator[T], error) {
	s := Settings{Device: t.Device, Threads: t.Threads, Product: Direct, Expect: expect, Recompute: recompute}
	sample := dryrun.Sample(t.x, rows, t.k.IsPrecomputed())
	if t.k.IsPrecomputed() {
		return newGiven[T](dense.Upper(sample), &s), nil
	}
	return New(ctx, t.k, View[T](sample), &s)
}

func randomVectors(rows, columns int) *mat.Dense {
	v, random := dense.New(rows, columns), rand.New(rand.NewPCG(0, 8))
	v.Apply(func(int, int, float64) float64 { return random.Float64() }, v)
	return v
}
