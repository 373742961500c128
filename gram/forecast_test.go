package gram_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func TestDryRunCountsThePassesOfLanczos(t *testing.T) {
	usual := dryrun.PilotTime
	dryrun.PilotTime = time.Hour
	t.Cleanup(func() { dryrun.PilotTime = usual })
	x, k := gram.ViewOf(testkit.Gaussian(4200, 12, 1)), kernel.Laplace(0.3)
	for _, count := range []int{1, 40} {
		_, err := gram.Eigen(dryrun.Begin(t.Context()), k, x, count, nil)
		stop := dryrun.Stopped(err)
		pairs, err := gram.Eigen(t.Context(), k, x, count, nil)
		if err != nil || stop == nil {
			t.Fatal(stop, err)
		}
		if ratio := stop.Passes / float64(pairs.Passes); ratio < 0.7 || ratio > 1.4 {
			t.Errorf("%d pairs take %d passes, and the forecast is %g", count, pairs.Passes, stop.Passes)
		}
	}
}

func TestDryRunCountsTheEntriesThatAreStored(t *testing.T) {
	const n = 30000
	x := gram.ViewOf(testkit.Gaussian(n, 12, 1))
	for _, c := range []struct {
		gram.Settings
		least, most int64
	}{
		{gram.Settings{Memory: 512 << 20}, 400 << 20, 512 << 20},
		{gram.Settings{Memory: 512 << 20, Recompute: true}, 0, 0},
	} {
		c.Expect = gram.Work{Calls: 50, Columns: 8}
		_, _, err := gram.Open(dryrun.Begin(t.Context()), kernel.Laplace(1), x, gram.Use{}, &c.Settings)
		stop := dryrun.Stopped(err)
		if stop == nil {
			t.Fatal(err)
		}
		if stop.Device[:3] != "cpu" {
			t.Skip("a GPU keeps its entries to itself")
		}
		if got := int64(stop.Stored.Bytes); got < c.least || got > c.most {
			t.Errorf("with Recompute %v, %d bytes are stored, want %d to %d", c.Recompute, got, c.least, c.most)
		}
	}
}

func TestDryRunNamesAnEntryByItsRowsAmongAllPoints(t *testing.T) {
	const n = 3840
	x := testkit.Build(n, 1, func(i, _ int) float64 { return 1000 * float64(i/(n/2)) })
	_, err := gram.DryRun(t.Context(), func(ctx context.Context) error {
		k, _ := kernel.Parse("exp")
		_, err := gram.Multiply(ctx, new(mat.Dense), k, gram.ViewOf(x), x, &gram.Settings{Product: gram.Direct})
		return err
	})
	if entry, ok := errors.AsType[*gram.EntryError](err); !ok || min(entry.Row, entry.Col) < n/2 {
		t.Errorf("got %v, want an overflow among the second half of the rows", err)
	}
}

func TestDryRunRefusesAJobThatDoesNotStop(t *testing.T) {
	for _, job := range []func(context.Context) error{nil, func(context.Context) error { return nil }} {
		if _, err := gram.DryRun(t.Context(), job); !errors.Is(err, gram.ErrInput) {
			t.Errorf("got %v", err)
		}
	}
}
