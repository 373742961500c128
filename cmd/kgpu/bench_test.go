package main

import (
	"math"
	"strings"
	"testing"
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
		if !(math.Abs(m.EntryRate*m.Seconds/entries-1) < 1e-9 && math.Abs(m.Share*m.Seconds/m.Floor-1) < 1e-9) || m.Precision != "f32" {
			t.Errorf("the figures do not fit together: %+v", m)
		}
	}
	var text strings.Builder
	if r.print(&text); strings.Count(text.String(), "%\n") != len(r.Results) || !strings.Contains(text.String(), "3 columns") {
		t.Errorf("the table is\n%s", &text)
	}
}

func TestBenchRefusesBadCasesAtOnce(t *testing.T) {
	kgpu(t, "bench", "--n", "0").fails(exitBadInput, "at least 1")
	kgpu(t, "bench", "--columns", "-2").fails(exitBadInput, "columns", "-2")
	kgpu(t, "bench", "--n", "10", "--top", "11").fails(exitBadInput, "11", "10")
	kgpu(t, "bench", "-k", "gauss").fails(exitBadInput, "gauss")
	kgpu(t, "bench", "--work", "svd").fails(exitBadInput, "svd")
	kgpu(t, "bench", "--work", "gram", "--n", "10000000").fails(exitResource, "800 TB")
}
