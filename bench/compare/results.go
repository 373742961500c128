package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kgpu/kgpu/bench"
)

const resultsFile = "performance.json"

// results are by the name of their row. A new run replaces only its own rows.
type results map[string]*result

// result is one row's times, with the conditions under which they were taken.
type result struct {
	Date   time.Time         `json:"date"`
	Device string            `json:"device"`
	Peers  string            `json:"peers,omitzero"`
	Limits bench.Limits      `json:"limits"`
	N      int               `json:"n"`
	Rounds int               `json:"rounds"`
	Floor  float64           `json:"floor_with_kernel_seconds,omitzero"`
	Times  map[string]timing `json:"times"`
}

type timing struct {
	Seconds    float64 `json:"seconds"`
	Passes     int     `json:"passes,omitzero"`
	PeakBytes  int64   `json:"peak_bytes,omitzero"`
	Variant    string  `json:"variant,omitzero"`
	Difference float64 `json:"difference,omitzero"` // from kgpu's answer, as a share of its largest value
	Missed     int     `json:"missed,omitzero"`     // of the eigenvalues that kgpu found
	Stopped    bool    `json:"stopped,omitzero"`    // it would have taken longer

	Rank       int       `json:"rank,omitzero"` // of kgpu's factor
	EntryError float64   `json:"entry_error,omitzero"`
	Error      float64   `json:"error,omitzero"` // the largest of an eigenvalue, relative to its exact value; or see checkPairs
	Turns      []float64 `json:"turns,omitzero"` // every time, in a paired row
}

// best returns the shortest time among the contestants.
func (r *result) best(contestants ...string) float64 {
	seconds := math.Inf(1)
	for _, name := range contestants {
		if t, ok := r.Times[name]; ok {
			seconds = min(seconds, t.Seconds)
		}
	}
	return seconds
}

func (r *result) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r.Times)) {
		parts = append(parts, fmt.Sprintf("%s %s", name, milliseconds(r.best(name))))
	}
	return strings.Join(parts, "; ") + " ms"
}

func milliseconds(seconds float64) string {
	switch {
	case math.IsInf(seconds, 1), seconds == 0:
		return ""
	case seconds < 0.01:
		return fmt.Sprintf("%.2g", 1e3*seconds)
	}
	return fmt.Sprintf("%.0f", 1e3*seconds)
}

// loadResults returns the saved results of rows that still exist.
func loadResults(directory string) (results, error) {
	saved, current := results{}, results{}
	if directory == "" {
		return current, nil
	}
	text, err := os.ReadFile(filepath.Join(directory, resultsFile))
	if err == nil {
		err = json.Unmarshal(text, &saved)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", resultsFile, err)
	}
	for _, r := range allRows() {
		if saved[r.name()] != nil {
			current[r.name()] = saved[r.name()]
		}
	}
	return current, nil
}

// keep adds a result, and drops those of its group that come from another machine,
// so that no table and no summary mixes machines.
func (all results) keep(group, name string, r *result) {
	for _, p := range allRows() {
		if old := all[p.name()]; p.group == group && old != nil && machine(old.Limits) != machine(r.Limits) {
			delete(all, p.name())
		}
	}
	all[name] = r
}

// played is a row with its result.
type played struct {
	row
	*result
}

// where returns the rows that pass the test and have a result, and how many pass it.
func (all results) where(test func(row) bool) (rows []played, expected int) {
	for _, r := range allRows() {
		if !test(r) {
			continue
		}
		expected++
		if result := all[r.name()]; result != nil {
			r.N = result.N
			rows = append(rows, played{r, result})
		}
	}
	return rows, expected
}
