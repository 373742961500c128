// Compare runs kgpu and its peers in turns on the same inputs, checks that their
// answers agree, and rewrites the tables and the plot in docs/. scripts/benchmark
// installs the peers and starts it from the root of the repository.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
)

var (
	groupsFlag  = flag.String("groups", strings.Join(groups, ","), "the groups of rows to run; dense for the last five; or none to only rewrite the pages")
	matchFlag   = flag.String("match", "", "run only the rows whose name matches this `expression`, such as 'rbf f32'")
	shrinkFlag  = flag.Int("shrink", 1, "divide every N by this, to rehearse; nothing is then written to docs")
	roundsFlag  = flag.Int("rounds", 5, "the most turns that each contestant takes; eight times as many in the group auto")
	docsFlag    = flag.String("docs", "docs", "the `directory` of the pages and of earlier results; empty to write nothing")
	dataFlag    = flag.String("data", "data", "the `directory` of kin40k.csv.gz, pol.csv.gz and satellite.npz")
	deviceFlag  = flag.String("device", "cpu", "kgpu's device")
	pythonFlag  = flag.String("python", "python3", "the interpreter that has the peers")
	mpiexecFlag = flag.String("mpiexec", "mpiexec", "MPICH's launcher")
	orderFlag   = flag.String("order", "", "time this one `case`; compare sets it for the copies of itself that it starts")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	if *orderFlag != "" {
		obey(*orderFlag)
	}
	if *shrinkFlag != 1 && filepath.Clean(*docsFlag) == "docs" {
		*docsFlag = ""
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	err := compare(ctx)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}

func compare(ctx context.Context) error {
	chosen, err := chosenRows()
	if err != nil {
		return err
	}
	saved, err := loadResults(*docsFlag)
	if err != nil {
		return err
	}
	var failed error
	if len(chosen) > 0 {
		failed = runRows(ctx, chosen, saved) // The rows before a failure are worth keeping.
	}
	fmt.Print("\n" + summary(saved))
	if *docsFlag == "" {
		return failed
	}
	return errors.Join(failed, publish(*docsFlag, saved))
}

func chosenRows() ([]row, error) {
	match, err := regexp.Compile(*matchFlag)
	if err != nil {
		return nil, err
	}
	if *shrinkFlag < 1 || *roundsFlag < 1 || flag.NArg() > 0 {
		return nil, errors.New("-shrink and -rounds must be at least 1, and only flags are taken")
	}
	if *groupsFlag == "none" {
		return nil, nil
	}
	wanted := strings.Split(strings.ReplaceAll(*groupsFlag, "dense", strings.Join(denseGroups, ",")), ",")
	for _, group := range wanted {
		if !slices.Contains(groups, group) {
			return nil, fmt.Errorf("there is no group %q; the groups are %s", group, strings.Join(groups, ", "))
		}
	}
	chosen := slices.DeleteFunc(allRows(), func(r row) bool {
		return !slices.Contains(wanted, r.group) || !match.MatchString(r.name())
	})
	if len(chosen) == 0 {
		return nil, fmt.Errorf("no row matches %q", *matchFlag)
	}
	return chosen, nil
}

func runRows(ctx context.Context, rows []row, saved results) error {
	d, err := device.Open(*deviceFlag)
	if err != nil {
		return err
	}
	defer d.Close()
	a := &arena{settings: gram.Settings{Device: d}, rounds: *roundsFlag, exact: map[int][]float64{}}
	if a.limits, err = bench.MeasureLimits(ctx, 0); err != nil {
		return err
	}
	defer a.python.stop()
	var failed error
	for _, r := range rows {
		start, name := time.Now(), r.name()
		if ok, reason := simd.Supported(strings.TrimPrefix(r.device, "cpu:")); r.device != "" && !ok {
			log.Printf("%s: skipped: %s", name, reason)
			continue
		}
		r.N, r.twin.N = max(r.N / *shrinkFlag, 2*r.Top, 1), num.CeilDiv(r.twin.N, *shrinkFlag)
		if r.group == "nystroem" {
			r.N = max(r.N, 20000) // On few points kgpu takes no factor, and the peer would have no rank to match.
		}
		result, err := a.play(ctx, r)
		if ctx.Err() != nil {
			return errors.Join(failed, ctx.Err())
		}
		if errors.Is(err, bench.ErrNoData) || errors.Is(err, errNoTable) {
			log.Printf("%s: skipped: %v", name, err)
			continue
		}
		if err != nil {
			delete(saved, name)
			log.Printf("%s: %v", name, err)
			failed = errors.Join(failed, fmt.Errorf("%s: %w", name, err))
			continue
		}
		saved.keep(r.group, name, result)
		log.Printf("%-44s %s [%.0f s]", name, result, time.Since(start).Seconds())
	}
	return failed
}
