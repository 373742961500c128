package main

import (
	"bytes"
	"encoding/csv"
	"math"
	"os"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
)

func TestBenchTimesEveryCombination(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the machine's limits takes seconds")
	}
	inTempDir(t)
	var r benchResult
	run := kgpu(t, "bench", "-o", "times.csv", "--plot", "times.svg", "--n", "60,100", "--dim", "4", "--columns", "3", "-k", "poly:degree=2,gamma=2", "-k", "ntk",
		"--precision", "f32", "--device", "cpu", "--threads", "1", "--json").exits(0)
	run.decode(&r)
	if len(r.Results) != 3*2*2 || r.Limits.Threads != 1 || !strings.HasPrefix(r.Device, "cpu:") {
		t.Fatalf("got %+v", r)
	}
	for _, m := range r.Results {
		entries := float64(m.N * m.N * max(m.Passes, 1))
		if !(math.Abs(m.EntryRate*m.Seconds/entries-1) < 1e-9 && math.Abs(m.Share*m.Seconds/m.Floor-1) < 1e-9) || m.Precision != "f32" || m.Product != gram.Direct {
			t.Errorf("the figures do not fit together: %+v", m)
		}
	}
	small, large := r.Results[0], r.Results[1]
	slope := math.Log(large.Seconds/small.Seconds) / math.Log(100.0/60)
	if small.Exponent == nil || !(math.Abs(*small.Exponent-slope) < 1e-9) || small.PeakBytes < 1<<20 {
		t.Errorf("got %+v, for a slope of %g", small, slope)
	}
	var text strings.Builder
	r.print(&text)
	if strings.Count(text.String(), "% ") != len(r.Results) || !strings.Contains(text.String(), "3 columns") || !strings.Contains(text.String(), "exponent") {
		t.Errorf("the table is\n%s", &text)
	}
	if plot, _ := os.ReadFile("times.svg"); strings.Count(string(plot), ": slope ") != 3*2 {
		t.Errorf("the plot is %s", plot)
	}

	var keyed struct{ Results []map[string]any }
	run.decode(&keyed)
	rows := readBenchTable(t, "times.csv")
	if len(rows) != len(keyed.Results) {
		t.Fatalf("the file has %v", rows)
	}
	for i, row := range rows {
		if !reflect.DeepEqual(row, keyed.Results[i]) {
			t.Errorf("the file has %v\nand the JSON %v", row, keyed.Results[i])
		}
	}
}

// readBenchTable returns the cells that are not empty, by the names of their columns.
func readBenchTable(t *testing.T, path string) (rows []map[string]any) {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	lines, err := csv.NewReader(bytes.NewReader(text)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	for _, line := range lines[1:] {
		row := map[string]any{}
		for j, cell := range line {
			if number, err := strconv.ParseFloat(cell, 64); err == nil {
				row[lines[0][j]] = number
			} else if cell != "" {
				row[lines[0][j]] = cell
			}
		}
		rows = append(rows, row)
	}
	return rows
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
	m := bench.Measurement{Seconds: 12.3456, EntryRate: 4.2e6, FlopRate: 1.5e9, Floor: 2.9e-6, Share: 0.0031, PeakBytes: 3 << 19}
	benchResult{Results: []bench.Measurement{m}}.print(&text)
	if want := "12346 0.00420 1.50 0.00290 0.310% 1.50"; !strings.HasSuffix(strings.Join(strings.Fields(text.String()), " "), want) {
		t.Errorf("the table is\n%s\nwant it to end in %s", &text, want)
	}
}

func TestBenchNamesTheCaseThatFailsAndKeepsEarlierRows(t *testing.T) {
	if testing.Short() {
		t.Skip("measuring the machine's limits takes seconds")
	}
	inTempDir(t)
	r := kgpu(t, "bench", "-o", "times.csv", "--plot", "times.png", "--work", "gram", "--n", "50", "--dim", "3", "-k", "rbf", "-k", "vovkinf:gamma=1", "--device", "cpu").exits(exitBadInput)
	if !strings.Contains(r.stdout, "rbf:gamma=1") || !strings.Contains(r.stderr, "gram with vovkinf:gamma=1 at N = 50, d = 3") {
		t.Errorf("got\n%s%s", r.stdout, r.stderr)
	}
	if _, err := os.Stat("times.png"); err != nil || len(readBenchTable(t, "times.csv")) != 1 {
		t.Errorf("the first case is not in both files: %v", err)
	}
}

func TestBenchChecksItsPathsFirstAndADryRunWritesNothing(t *testing.T) {
	inTempDir(t)
	for _, c := range []struct{ words, phrase string }{
		{"-o times.npy", ".csv"}, {"--plot times.gif", ".svg"}, {"-o absent/times.csv", "absent"}, {"-o times.csv --plot absent/times.svg", "absent"},
	} {
		// Had the timing begun, this kernel would have failed.
		kgpu(t, strings.Fields("bench -k vovkinf:gamma=1 "+c.words)...).fails(exitBadInput, c.phrase)
	}
	kgpu(t, strings.Fields("bench --work gram --n 50 --dim 3 -o times.csv --plot times.svg --dry-run")...).exits(0)
	if left, err := os.ReadDir("."); err != nil || len(left) > 0 {
		t.Errorf("left %v, %v", left, err)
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
