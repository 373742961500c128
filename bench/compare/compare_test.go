package main

import (
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
)

// invented gives every row a result in which kgpu takes a second and the others three.
func invented() results {
	all := results{}
	for _, r := range allRows() {
		times := map[string]timing{}
		for _, name := range r.contestants {
			times[name] = timing{Seconds: 3, PeakBytes: 1 << 20, Turns: []float64{3}}
		}
		times[r.contestants[0]] = timing{Seconds: 1, PeakBytes: 1 << 20, Turns: []float64{1}}
		all[r.name()] = &result{N: r.N, Times: times, Limits: bench.Limits{Flops64: 1e9, Flops32: 1e9}}
		if hasFloor(r) {
			all[r.name()].Floor = 0.8
		}
	}
	return all
}

func TestRowsHaveDistinctNamesAndEveryComparisonHasRows(t *testing.T) {
	all := invented()
	if len(all) != len(allRows()) {
		t.Errorf("%d rows have %d names", len(allRows()), len(all))
	}
	for _, c := range comparisons {
		rows, _ := all.where(c.covers)
		if len(rows) == 0 || slices.ContainsFunc(rows, func(p played) bool { return !(c.ratio(p) > 0) || math.IsInf(c.ratio(p), 0) }) {
			t.Errorf("%s against %s has no rows, or lacks a contestant", c.work, c.against)
		}
	}
}

func TestSummaryShowsLossesAndWhatWasNotMeasured(t *testing.T) {
	all := invented()
	all["gram exp f32 d=32"].Times[numpy] = timing{Seconds: 0.5}
	all["ranks rbf f64 d=3 1 column"].Times[twoRanks] = timing{Seconds: 0.5}
	delete(all, "apply rbf f32 d=3 1 column")
	delete(all, "learn rbf f32 d=10 pca top 10")
	for _, want := range []string{
		"| the best tuned peer | 3.00–3.00 (3.00) | 0.50–3.00 (2.46) |",
		"| tuned PyTorch | 3.00–3.00 (3.00) | 3.00–3.00 (3.00), in 5 of 6 cases |",
		"| eigsh | 3.00–3.00 (3.00) |  |",
		"| KernelPCA | 3.00 | not measured |",
		"| Time of expr:exp(t) | exp | 0.33–0.33 (0.33) |",
		"| Time of K·V | the floor with k | 1.25–1.25 (1.25) |",
		"| Time for each of 1,000 classes | each of 100 | 0.03 |  |",
		"| Two ranks | one rank | 0.33–2.00 (median 0.33) |",
	} {
		if !strings.Contains(summary(all), want) {
			t.Errorf("no line %s in\n%s", want, summary(all))
		}
	}
}

func TestPublishingKeepsTheProseAndCanBeRepeated(t *testing.T) {
	directory := t.TempDir()
	pages := []string{"performance.md", "cluster.md"}
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if err := os.CopyFS(directory, os.DirFS("../../docs")); err != nil {
		t.Fatal(err)
	}
	if err := publish(directory, invented()); err != nil {
		t.Fatal(err)
	}
	first := read(filepath.Join(directory, pages[0]))
	saved, err := loadResults(directory)
	if err == nil {
		err = publish(directory, saved)
	}
	if err != nil || read(filepath.Join(directory, pages[0])) != first {
		t.Errorf("the saved results gave another page: %v", err)
	}
	for _, page := range pages {
		before, rest, _ := strings.Cut(read(filepath.Join("../../docs", page)), beginMarker)
		_, after, _ := strings.Cut(rest, endMarker)
		if got := read(filepath.Join(directory, page)); !strings.HasPrefix(got, before) || !strings.HasSuffix(got, after) || !strings.Contains(got, "| 1000") {
			t.Errorf("%s lost its prose or has no results: %.2000s", page, got)
		}
	}
}

func TestPageNamesEachRatio(t *testing.T) {
	page := performancePage(invented())
	for _, want := range []string{
		"| eigsh: 3.00; eigsh on dsymv: 3.00; eigsh on a stored K: 1.00 |",
		"| the best tuned peer: 3.00; scikit-learn: 3.00 |",
		"| Case | one row, ms | reading the points, ms | As a multiple of |",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %s in\n%s", want, page)
		}
	}
}

func TestEachGroupHasItsOwnDate(t *testing.T) {
	all := invented()
	if page := performancePage(all); strings.Count(page, "Measured on") != 1 {
		t.Errorf("one date is repeated in\n%s", page)
	}
	later, _ := all.where(inGroup("ridge"))
	later[0].Date, later[0].Limits.Flops64 = time.Date(2030, 1, 2, 0, 0, 0, 0, time.UTC), 7e9
	page := performancePage(all)
	for _, want := range []string{"N = 8192\n\nMeasured on 0001-01-01.", "unit square\n\nMeasured on 2030-01-02.", "Its limits: 1 GFLOP/s", "\n### Low rank\n"} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
}

func TestEachTableNamesItsMachineAndHasOnlyOne(t *testing.T) {
	all := invented()
	for _, r := range all {
		r.Limits.CPU, r.Limits.Threads, r.Peers, r.Floor = "Old(R) Processor", 2, "OpenBLAS", 0
	}
	const name = "apply rbf f64 d=3 1 column"
	fresh := *all[name]
	fresh.Limits, fresh.Peers, fresh.Floor = bench.Limits{CPU: "New", Threads: 4, Flops64: 7e9}, "MKL", 0.5
	all.keep("apply", name, &fresh)
	page := performancePage(all)
	for _, want := range []string{
		"**New, 4 threads.** Measured on 0001-01-01, as `cpu`.\nIts limits: 7 GFLOP/s", "fresh memory.\nThe peers: MKL.\n\n**Old, 2 threads.**",
		"| tuned PyTorch | 3.00, in 1 of 6 cases | not measured | New, 4 threads |",
		"| KernelRidge | 3.00 | 3.00 | Old, 2 threads |",
		"K·V, N = 30000\n\nMeasured on 0001-01-01, on New, 4 threads.\n",
		"| rbf f64 d=3 1 column | 1000, in 1 MiB | 3000, in 1 MiB | 500 | tuned PyTorch: 3.00 | the floor with k: 2.00 |\n\n",
		"Eigenpairs, N = 10000\n\nMeasured on 0001-01-01, on Old, 2 threads.\n",
	} {
		if !strings.Contains(page, want) {
			t.Errorf("no %q in\n%s", want, page)
		}
	}
	if count := strings.Count(page, "Floor, ms"); count != 1 {
		t.Errorf("%d tables have floors", count)
	}
}

func TestTwinsArePlayedAndChecked(t *testing.T) {
	for _, r := range slices.Concat(cliffRows(), integerRows()) {
		if r.Source == bench.Fashion || r.Source == bench.UnitImages {
			continue // They may not be installed.
		}
		for _, c := range []*bench.Case{&r.Case, &r.twin} {
			c.N, c.D, c.Columns = min(c.N, 20), min(c.D, 40), min(c.Columns, 3)
		}
		got, err := (&arena{rounds: 1}).play(t.Context(), r)
		if err != nil || len(got.Times) != 2 || got.Floor != 0 {
			t.Errorf("%s: %+v, %v", r.name(), got, err)
		}
		if r.Kernel = kernel.RBF(2); slices.Contains(r.contestants, plainLoop) && r.threads == 0 {
			if _, err := (&arena{rounds: 1}).play(t.Context(), r); err == nil {
				t.Error("a plain loop passed for another kernel")
			}
		}
	}
}

func TestOnlyTheLowRankGroupsTakeAFactor(t *testing.T) {
	c := bench.Case{Work: bench.Eig, Kernel: kernel.Linear(), Precision: "f64", N: 4000, D: 3, Top: 2}
	w, err := bench.Prepare(t.Context(), c, seed)
	if err != nil {
		t.Fatal(err)
	}
	for _, each := range []struct {
		group, contestant string
		want              gram.Product
	}{{"eig", kgpu, gram.Direct}, {"eig", recomputed, gram.Direct}, {"auto", direct, gram.Direct}, {"lowrank", hundredth, gram.Direct}, {"auto", kgpu, gram.LowRank}} {
		if got, err := new(arena).take(t.Context(), row{group: each.group, Case: c}, each.contestant, w, 0); err != nil || got.Form.Product != each.want {
			t.Errorf("%+v: got %+v, %v", each, got.Form, err)
		}
	}
}

func TestValuesAreHeldToTheReference(t *testing.T) {
	a, w := &arena{exact: map[int][]float64{9: {1000, 1}}}, &bench.Workload{Case: bench.Case{N: 9, Top: 2}}
	off := []float64{1000, 1 + 0x1p-30}
	if got, err := a.valuesError(t.Context(), nystroemSVD, w, off); err != nil || got != 0x1p-30 {
		t.Errorf("got %v, %v", got, err)
	}
	for _, values := range [][]float64{off, {math.NaN(), 1}, {1000}} {
		if _, err := a.valuesError(t.Context(), kgpu, w, values); err == nil {
			t.Errorf("%v passed", values)
		}
	}
}

func TestPairedRatioIgnoresDriftAndStrayTurns(t *testing.T) {
	var ours, theirs []float64
	for i := range 20 {
		drift := 1 + float64(i)
		ours, theirs = append(ours, drift*(1+float64(i)/64)), append(theirs, drift)
	}
	ours[0], ours[19] = 0.1, 1000
	// Of 20, the sign test's interval runs from the 6th to the 15th.
	median, low, high := pairedRatio(played{result: &result{Times: map[string]timing{kgpu: {Turns: ours}, direct: {Turns: theirs}}}})
	if median != 1+9.5/64 || low != 1+5.0/64 || high != 1+14.0/64 {
		t.Errorf("got %v, from %v to %v", median, low, high)
	}
}

func TestSpectrumRowIsTimedAndChecked(t *testing.T) {
	rows := slices.DeleteFunc(allRows(), func(r row) bool { return r.name() != "spectrum rbf f64 d=784" })
	if len(rows) != 1 {
		t.Fatalf("there are %d such rows", len(rows))
	}
	if r, err := (&arena{rounds: 1}).play(t.Context(), rows[0]); err != nil || !(r.best(spectrum) > 0) {
		t.Errorf("%v, %v", r, err)
	}
	rows[0].Kernel = kernel.RBF(1000) // which has little weight below degree 200
	if _, err := (&arena{rounds: 1}).play(t.Context(), rows[0]); err == nil {
		t.Error("a series far from k(1) passed")
	}
}

func TestSmallEigenvaluesMustAgreeToo(t *testing.T) {
	ours := []float64{1e4, 1e-5}
	for theirs, agree := range map[float64]bool{1.001e-5: true, 2e-5: false, 0: false, math.NaN(): false} {
		if err := sameValues(ours, []float64{1e4, theirs}); (err == nil) != agree {
			t.Errorf("%g for 1e-5: %v", theirs, err)
		}
	}
}

func TestPeerThatDisagreesIsAnError(t *testing.T) {
	for _, theirs := range [][]float64{{1, 2.00001}, {1, math.NaN()}, {math.Inf(1), 2}, {1}, {}} {
		if _, err := disagreement("f64", []float64{1, 2}, theirs); err == nil {
			t.Errorf("%v passed for [1 2]", theirs)
		}
	}
	if difference, err := disagreement("f32", []float64{1, 2}, []float64{1, 2 - 0x1p-20}); err != nil || difference != 0x1p-21 {
		t.Errorf("got %v, %v", difference, err)
	}
}

func TestPeerMayMissCopiesButNotFindMore(t *testing.T) {
	ours := []float64{0, 1, 1, 2}
	for want, theirs := range [][]float64{{1e-9, 1, 1, 2}, {0, 1, 2, 3}, {0, 1, 3, 4}} {
		if missed, err := missedValues(ours, theirs); err != nil || missed != want {
			t.Errorf("%v misses %d, %v", theirs, missed, err)
		}
	}
	for _, theirs := range [][]float64{{0, 1, 1, 1}, {0, 0.5, 1, 1}, {0, 1, 1, math.NaN()}, {0}} {
		if _, err := missedValues(ours, theirs); err == nil {
			t.Errorf("%v passed", theirs)
		}
	}
}

func TestModelRowsArePlayedAndChecked(t *testing.T) {
	for _, r := range modelRows() {
		r.N, r.contestants = 40, slices.DeleteFunc(r.contestants, func(name string) bool { return name == sklearn || name == alone })
		got, err := (&arena{rounds: 1}).play(t.Context(), r)
		if r.Source != bench.Cube {
			if !errors.Is(err, errNoTable) {
				t.Errorf("%s without its table: %v", r.name(), err)
			}
			continue
		}
		if err != nil || len(got.Times) != len(r.contestants) {
			t.Errorf("%s: %+v, %v", r.name(), got, err)
		}
		if r.Kernel = kernel.RBF(2); r.group == "prepared" {
			if _, err := (&arena{rounds: 1}).play(t.Context(), r); err == nil {
				t.Error("a plain loop passed for another kernel")
			}
		}
	}
	if asLikely(-10, -8.1) != nil || asLikely(-10, -7.9) == nil || asLikely(math.NaN(), 0) == nil {
		t.Error("kgpu must come within 2 of the peer's log likelihood")
	}
}
