//go:build unix

package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/cluster"
	"github.com/kgpu/kgpu/cluster/internal/mpi"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/mpitest"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func TestRanksShareTheSweepsOfAFactor(t *testing.T) {
	for _, ranks := range []int{2, 3} {
		mpitest.Play(t, ranks, "sweeps", "swept")
	}
}

func actSweeps() {
	mpi.MessageLimit = 16000
	check(cluster.RunOn(context.Background(), "cpu", func(ctx context.Context, all *device.Device) error {
		// The first leave a rank no rows. In the others, only the last rank has outliers.
		checkFactor(ctx, all, testkit.Column(1))
		checkFactor(ctx, all, testkit.Column(1, 2))
		checkFactor(ctx, all, testkit.DistantCluster(2500, 1, 2, 9, 1))
		checkFactor(ctx, all, testkit.DistantCluster(1000, 8, 20, 40, 1))
		fmt.Println("swept")
		return nil
	}))
}

// checkFactor compares the last columns with the plain definition, and the largest values of K and of D·K·D with the direct product's.
func checkFactor(ctx context.Context, all *device.Device, x *mat.Dense) {
	n, _ := x.Dims()
	k, few := kernel.RBF(0.5), min(n, 3)
	low, _, err := gram.Open(ctx, k, gram.ViewOf(x), gram.Use{Eigenpairs: few}, &gram.Settings{Device: all, Product: gram.LowRank})
	check(err)
	defer low.Close()
	direct, err := gram.New(ctx, k, gram.ViewOf(x), nil)
	check(err)
	defer direct.Close()

	var got mat.Dense
	check(low.Apply(ctx, &got, testkit.Build(n, few, func(i, j int) float64 { return map[bool]float64{true: 1}[i == n-few+j] })))
	got.Sub(&got, testkit.Gram(k.Eval, x, dense.Rows(x, n-few, n)))
	if form := gram.FormOf(low); !(max(mat.Max(&got), -mat.Min(&got)) <= form.EntryError && form.EntryError <= 1e-12 && form.Largest == 1) {
		log.Fatalf("N = %d: the errors lie from %g to %g with the form %+v", n, mat.Min(&got), mat.Max(&got), form)
	}
	if least := float64(n) * num.Roundoff64; low.ErrorBound() < 2*least {
		log.Fatalf("N = %d: an error bound of %g does not cover the rounding of every row", n, low.ErrorBound())
	}
	for _, d := range [][]float64{nil, testkit.Gaussian(1, n, 2).RawRowView(0)} {
		var pairs [2]*eig.Result
		for i, a := range []gram.Operator[float64]{low, direct} {
			if d != nil {
				a, err = gram.Scaled(a, d)
				check(err)
			}
			pairs[i], err = eig.Lanczos(ctx, a, few, &eig.Settings{ValuesOnly: true})
			check(err)
		}
		for i, want := range pairs[1].Values {
			if !(math.Abs(pairs[0].Values[i]-want) <= pairs[0].Residuals[i]+pairs[1].Floor) {
				log.Fatalf("N = %d: got %v, want %v", n, pairs[0].Values, pairs[1].Values)
			}
		}
	}
}

func TestAFailedSweepStopsEveryRank(t *testing.T) {
	for _, ranks := range []int{2, 3} {
		mpitest.Play(t, ranks, "failed sweeps", `rank 1: out of luck: memory true
entry 2998 2998
cancelled true
afterwards lowrank`)
	}
}

// unlucky is a back end on which entries fail once, on rank 1.
type unlucky struct {
	backend.Backend
	failure chan error
}

type unluckyPlan struct {
	backend.Plan[float64]
	failure chan error
}

func (u unlucky) Plan64(ctx context.Context, job backend.Job[float64]) (backend.Plan[float64], error) {
	plan, err := u.Backend.Plan64(ctx, job)
	return unluckyPlan{plan, u.failure}, err
}

func (u unluckyPlan) Cross(ctx context.Context, dst, y num.View[float64]) error {
	select {
	case err := <-u.failure:
		return err
	default:
		return u.Plan.Cross(ctx, dst, y)
	}
}

func actFailedSweeps() {
	const n = 3000
	cpu, err := device.Open("cpu")
	check(err)
	failure := make(chan error, 1)
	if mpi.LaunchedRank() == 1 {
		failure <- fault.New(fault.ErrMemory, "out of luck")
	}
	local := (*device.Device)(backend.NewHandle(unlucky{(*backend.Handle)(cpu).Backend(), failure}))
	check(cluster.Run(context.Background(), local, func(ctx context.Context, all *device.Device) error {
		x := testkit.Clouds[0].Points(n, 1, 1, 1)
		multiply := func(ctx context.Context, progress func(gram.Progress)) (*gram.Multiplied, error) {
			return gram.Multiply(ctx, new(mat.Dense), kernel.Exp(1), gram.ViewOf(x), x, &gram.Settings{Device: all, Product: gram.LowRank, Progress: progress})
		}
		_, err := multiply(ctx, nil)
		fmt.Printf("%v: memory %v\n", err, errors.Is(err, cluster.ErrMemory))

		x.Set(n-2, 0, 30) // Only its product with itself overflows.
		_, err = multiply(ctx, nil)
		if entry, ok := errors.AsType[*gram.EntryError](err); ok {
			fmt.Println("entry", entry.Row, entry.Col)
		}
		x.Set(n-2, 0, 0)

		brief, cancel := context.WithCancel(ctx)
		defer cancel()
		_, err = multiply(brief, func(p gram.Progress) {
			if p.Stage == "checking the factor" {
				cancel()
			}
		})
		fmt.Println("cancelled", errors.Is(err, context.Canceled))

		done, err := multiply(ctx, nil)
		check(err)
		fmt.Println("afterwards", done.Form.Product)
		return nil
	}))
}
