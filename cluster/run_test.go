//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"os"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cluster"
	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/mpitest"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/sample"
	"github.com/kgpu/kgpu/kernel"
)

// Each test starts this binary on several ranks, which act out a scenario.
var scenarios = map[string]func(){
	"example": ExampleRun, "products": actProducts, "failures": actFailures, "interrupt": actInterrupt,
	"no device": actNoDevice, "idle": actIdle, "late start": cluster.ActLateStart, "no root": actNoRoot,
	"unlike devices": actUnlikeDevices, "unlike threads": actUnlikeThreads,
	"sweeps": actSweeps, "failed sweeps": actFailedSweeps,
}

func TestMain(m *testing.M) {
	if act := scenarios[mpitest.Scenario()]; act != nil {
		act()
		cluster.Exit(0)
	}
	os.Exit(m.Run())
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func points[T num.Float](n, d int, seed uint64) gram.View[T] {
	x := num.NewView[T](n, d)
	sample.Ball(x.Data, d, seed)
	return gram.View[T](x)
}

func TestExample(t *testing.T) { mpitest.Play(t, 3, "example", "[172.748180 25.431773]") }

func TestProductsMatchThePlainDefinition(t *testing.T) {
	for ranks := 1; ranks <= 4; ranks++ {
		mpitest.Play(t, ranks, "products", fmt.Sprintf("mpi:%d", ranks))
	}
}

func actProducts() {
	mpi.MessageLimit = 16000
	check(cluster.RunOn(context.Background(), "cpu", func(ctx context.Context, all *device.Device) error {
		// The matrices are in use at the same time, and the first has fewer tiles than there are ranks.
		var users sync.WaitGroup
		for _, n := range []int{2, backend.ShareUnit + 1, 4*backend.ShareUnit + 7} {
			users.Go(func() { checkProducts[float64](ctx, all, "rbf:gamma=0.3", n, 1e-12) })
			users.Go(func() { checkProducts[float32](ctx, all, "expr:t*t-r", n, 1e-5) })
		}
		users.Go(func() {
			checkProducts[float64](ctx, all, "matern:lengthscale=[0.3,1e12,1.7],variance=0.5", backend.ShareUnit+1, 1e-12)
		})
		users.Wait()
		check(conformance.Estimates(ctx, (*backend.Handle)(all).Backend()))
		fmt.Println((*backend.Handle)(all).Backend().Name()[:len("mpi:0")])
		return nil
	}))
}

func checkProducts[T num.Float](ctx context.Context, all *device.Device, spec string, n int, tolerance float64) {
	const d, columns = 3, 3
	k, x := kernel.MustParse(spec), points[T](n, d, 1)
	m, err := gram.New(ctx, k, x, &gram.Settings{Device: all})
	check(err)
	defer m.Close()
	strided := func(rows int) *mat.Dense {
		return mat.NewDense(rows, columns+1, slices.Repeat([]float64{math.NaN()}, rows*(columns+1))).Slice(0, rows, 0, columns).(*mat.Dense)
	}
	v := strided(n)
	v.Apply(func(i, j int, _ float64) float64 { return math.Sin(float64(i*columns + j)) }, v)
	row := func(x gram.View[T], i int) []float64 {
		return []float64{float64(x.Data[i*d]), float64(x.Data[i*d+1]), float64(x.Data[i*d+2])}
	}
	compare := func(got *mat.Dense, y gram.View[T]) {
		for i := y.Rows - 1; i >= 0; i -= 1 + y.Rows/40 {
			want := make([]float64, columns)
			for j := range n {
				entry := k.Eval(row(y, i), row(x, j))
				for c := range want {
					want[c] += entry * v.At(j, c)
				}
			}
			for c := range want {
				if !(math.Abs(got.At(i, c)-want[c]) <= tolerance*math.Sqrt(float64(n))) {
					log.Fatalf("%s, %d×%d, row %d: got %v, want %v", spec, y.Rows, n, i, got.RawRowView(i), want)
				}
			}
		}
	}
	first, again := strided(n), strided(n)
	check(m.Apply(ctx, first, v))
	check(m.Apply(ctx, again, v))
	compare(first, x)
	if !mat.Equal(first, again) {
		log.Fatalf("%s, N = %d: the same product gave other bits", spec, n)
	}
	for _, rows := range []int{1, 37} {
		y, got := points[T](rows, d, 2), strided(rows)
		check(m.ApplyAt(ctx, got, y, v))
		compare(got, y)
	}
}

func TestFailureStopsEveryRankAndNamesOne(t *testing.T) {
	mpitest.Play(t, 3, "failures", `rank 2: out of luck: memory true
rank 0: out of luck: memory true
rank 1: internal error: out of luck: memory false
cancelled true
rank 2: at row 1536 entry true
rank 2: at row 9 of Y entry true
Go code true
afterwards 1536
rank 0: the caller's own
too late true`)
}

// scripted is a back end whose products call a hook first.
type scripted struct {
	backend.Backend
	hook func(context.Context) error
}

type scriptedPlan struct {
	backend.Plan[float64]
	hook func(context.Context) error
}

func (s scripted) Plan64(ctx context.Context, job backend.Job[float64]) (backend.Plan[float64], error) {
	plan, err := s.Backend.Plan64(ctx, job)
	return scriptedPlan{plan, s.hook}, err
}

func (s scriptedPlan) Apply(ctx context.Context, dst, v num.View[float64]) error {
	if err := s.hook(ctx); err != nil {
		return err
	}
	return s.Plan.Apply(ctx, dst, v)
}

func actFailures() {
	cpu, err := device.Open("cpu")
	check(err)
	// In each of the first products one rank fails, or none, and the others would work for ever.
	product, outOfLuck := 0, fault.New(fault.ErrMemory, "out of luck")
	hook := func(ctx context.Context) error {
		product++
		switch rank := mpi.LaunchedRank(); {
		case product > 4:
			return nil
		case product == 1 && rank == 2, product == 2 && rank == 0:
			return outOfLuck
		case product == 3 && rank == 1:
			panic(outOfLuck)
		}
		<-ctx.Done()
		return ctx.Err()
	}
	local := (*device.Device)(backend.NewHandle(scripted{(*backend.Handle)(cpu).Backend(), hook}))

	const n = 4 * backend.ShareUnit
	ones, dst := mat.NewDense(n, 1, slices.Repeat([]float64{1}, n)), mat.NewDense(n, 1, nil)
	var m *gram.Matrix[float64]
	err = cluster.Run(context.Background(), local, func(ctx context.Context, all *device.Device) error {
		settings := &gram.Settings{Device: all}
		m, err = gram.New(ctx, kernel.Linear(), gram.ViewOf(ones), settings)
		check(err)
		for range 3 {
			err := m.Apply(ctx, dst, ones)
			fmt.Printf("%v: memory %v\n", err, errors.Is(err, cluster.ErrMemory))
		}
		brief, cancel := context.WithTimeout(ctx, time.Second/2)
		defer cancel()
		fmt.Println("cancelled", errors.Is(m.Apply(brief, dst, ones), context.DeadlineExceeded))

		// Only the last point's product with itself, or with the last of Y, overflows.
		x, y := mat.DenseCopyOf(ones), mat.NewDense(9, 1, nil)
		x.Set(n-1, 0, 30)
		y.Set(8, 0, 30)
		steep, err := gram.New(ctx, kernel.MustParse("expr:exp(t)"), gram.ViewOf(x), settings)
		check(err)
		for _, err := range []error{steep.Apply(ctx, dst, ones), steep.ApplyAt(ctx, mat.NewDense(9, 1, nil), gram.ViewOf(y), ones)} {
			entry, _ := errors.AsType[*gram.EntryError](err)
			fmt.Printf("%.7s at row %d%s entry %v\n", err, entry.Row+1, map[bool]string{true: " of Y"}[entry.Cross], errors.Is(err, cluster.ErrInput))
		}

		_, err = gram.New(ctx, kernel.Dot("own", math.Exp), gram.ViewOf(ones), settings)
		fmt.Println("Go code", errors.Is(err, cluster.ErrInput))

		check(m.Apply(ctx, dst, ones))
		fmt.Println("afterwards", dst.At(n-1, 0))
		return errors.New("the caller's own")
	})
	if err != nil {
		fmt.Println(err)
		fmt.Println("too late", errors.Is(m.Apply(context.Background(), dst, ones), cluster.ErrDevice))
		check(m.Close())
	}
}

func TestInterruptReachesRankZeroBetweenProducts(t *testing.T) {
	mpitest.Play(t, 3, "interrupt", "rank 1 was interrupted true")
}

func actInterrupt() {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	if mpi.LaunchedRank() == 1 {
		time.AfterFunc(time.Second, cancel)
	}
	err := cluster.RunOn(ctx, "cpu", func(ctx context.Context, _ *device.Device) error {
		<-ctx.Done()
		return ctx.Err()
	})
	if err != nil {
		fmt.Println(err, errors.Is(err, context.Canceled))
	}
}

func TestDeviceMissingOnOneRankIsReportedOnce(t *testing.T) {
	mpitest.Play(t, 3, "no device", "rank 2: true")
}

func actNoDevice() {
	name := []string{"cpu", "cpu", "abacus"}[mpi.LaunchedRank()]
	err := cluster.RunOn(context.Background(), name, func(context.Context, *device.Device) error { return errors.New("root ran") })
	if err != nil {
		fmt.Printf("%.7s %v\n", err, errors.Is(err, cluster.ErrInput))
	}
}

func TestNilRootIsBadInput(t *testing.T) { mpitest.Play(t, 2, "no root", "true") }

func actNoRoot() {
	if err := cluster.RunOn(context.Background(), "cpu", nil); err != nil {
		fmt.Println(errors.Is(err, cluster.ErrInput))
	}
}

func TestEarlyRepliesAreNotLost(t *testing.T) { mpitest.Play(t, 2, "late start", "started <nil>") }

func TestIdleRankLeavesItsCoreFree(t *testing.T) { mpitest.Play(t, 2, "idle", "busy false") }

func actIdle() {
	used := func() time.Duration {
		var usage syscall.Rusage
		check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	// Rank 1 watches itself from the moment that its device is first used.
	cpu, err := device.Open("cpu")
	check(err)
	var before time.Duration
	hook := func(context.Context) error { before = used(); return nil }
	local := (*device.Device)(backend.NewHandle(scripted{(*backend.Handle)(cpu).Backend(), hook}))
	check(cluster.Run(context.Background(), local, func(ctx context.Context, all *device.Device) error {
		m, err := gram.New(ctx, kernel.Linear(), points[float64](1, 1, 1), &gram.Settings{Device: all})
		check(err)
		defer time.Sleep(time.Second)
		return m.Apply(ctx, mat.NewDense(1, 1, nil), mat.NewDense(1, 1, []float64{1}))
	}))
	if mpi.LaunchedRank() == 1 {
		fmt.Println("busy", before == 0 || used()-before > time.Second/4)
	}
}
