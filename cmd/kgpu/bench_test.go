package main

import (
	"math"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
)

func TestBenchTimesEveryCombination(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the machine's limits takes seconds")
	}
	var r benchResult
	kgpu(t, "bench", "--n", "60,100", "--dim", "4", "--columns", "3", "-k", "poly:degree=2,gamma=2", "-k", "ntk",
		"--precision", "f32", "--device", "cpu", "--threads", "1", "--json").exits(0).decode(&r)
	if len(r.Results) != 3*2*2 || r.Limits.Threads != 1 || !strings.HasPrefix(r.Device, "cpu:") {
		t.Fatalf("got %+v", r)
	}
	for _, m := range r.Results {
		entries := float64(m.N * m.N * max(m.Passes, 1))
		if !(math.Abs(m.EntryRate*m.Seconds/entries-1) < 1e-9 && math.Abs(m.Share*m.Seconds/m.Floor-1) < 1e-9) || m.Precision != "f32" || m.Product != gram.Direct {
			t.Errorf("the figures do not fit together: %+v", m)
		}
	}
	var text strings.Builder
	r.print(&text)
	if strings.Count(text.String(), "%\n") != len(r.Results) || !strings.Contains(text.String(), "3 columns") {
		t.Errorf("the table is\n%s", &text)
	}
}

func TestBenchOfAFactorGivesItsRankAndNoRates(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the machine's limits takes seconds")
	}
	run := kgpu(t, "bench", "--n", "1000", "--columns", "2", "--product", "lowrank", "--accuracy", "1e-5", "--device", "cpu", "--json").exits(0)
	var r benchResult
	run.decode(&r)
	if len(r.Results) != 2 || !strings.Contains(run.stderr, "no low-rank product") {
		t.Fatalf("got\n%s%s", run.stdout, run.stderr)
	}
	for _, key := range []string{"per_second", "floor", "passes"} {
		if strings.Contains(run.stdout, key) {
			t.Errorf("%s is in\n%s", key, run.stdout)
		}
	}
	for _, m := range r.Results {
		if m.Product != gram.LowRank || m.Rank == 0 || m.EntryError == nil || !(*m.EntryError > 1e-9 && *m.EntryError <= 1e-5) {
			t.Errorf("got %+v", m)
		}
	}
	var text strings.Builder
	r.print(&text)
	if strings.Count(text.String(), "lowrank, rank ") != 2 || strings.Contains(text.String(), "%") || strings.Contains(text.String(), "passes") {
		t.Errorf("the table is\n%s", &text)
	}
}

func TestBenchTableKeepsTheDigitsOfSmallFigures(t *testing.T) {
	var text strings.Builder
	m := bench.Measurement{Seconds: 12.3456, EntryRate: 4.2e6, FlopRate: 1.5e9, Floor: 2.9e-6, Share: 0.0031}
	benchResult{Results: []bench.Measurement{m}}.print(&text)
	if want := "12346 0.00420 1.50 0.00290 0.310%"; !strings.HasSuffix(strings.Join(strings.Fields(text.String()), " "), want) {
		t.Errorf("the table is\n%s\nwant it to end in %s", &text, want)
	}
}

func TestBenchNamesTheCaseThatFailsAndKeepsEarlierRows(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the machine's limits takes seconds")
	}
	r := kgpu(t, "bench", "--work", "gram", "--n", "50", "--dim", "3", "-k", "rbf", "-k", "vovkinf:gamma=1", "--device", "cpu").exits(exitBadInput)
	if !strings.Contains(r.stdout, "rbf:gamma=1") || !strings.Contains(r.stderr, "gram with vovkinf:gamma=1 at N = 50, d = 3") {
		t.Errorf("got\n%s%s", r.stdout, r.stderr)
	}
}

func TestBenchRefusesBadCasesAtOnce(t *testing.T) {
	kgpu(t, "bench", "--n", "0").fails(exitBadInput, "at least 1")
	kgpu(t, "bench", "--columns", "-2").fails(exitBadInput, "columns", "-2")
	kgpu(t, "bench", "--n", "10", "--top", "11").fails(exitBadInput, "11", "10")
	kgpu(t, "bench", "-k", "gauss").fails(exitBadInput, "gauss")
	kgpu(t, "bench", "--work", "gram", "--product", "lowrank").fails(exitBadInput, "no low-rank product")
	kgpu(t, "bench", "--work", "svd").fails(exitBadInput, "svd")
	kgpu(t, "bench", "--work", "gram", "--n", "10000000").fails(exitResource, "728 TiB")
}
