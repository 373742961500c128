package bench

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"

	"github.com/kgpu/kgpu/gram"
)

// Measurement is the fastest of a few checked runs.
type Measurement struct {
	Case
	Device  string  `json:"device"`
	Runs    int     `json:"runs"`
	Seconds float64 `json:"seconds"`

	// PeakBytes is the most that the process had resident in any run, less what only the check needs.
	PeakBytes int64 `json:"peak_bytes"`
	// Exponent is the slope of log time against log N in the case's series. See FitExponents.
	Exponent *float64 `json:"exponent,omitempty"`

	Product    gram.Product `json:"product"` // the one that was used
	Rank       int          `json:"rank,omitzero"`
	EntryError *float64     `json:"entry_error,omitempty"` // of a low-rank product, relative to max|K|

	// On a GPU, the rates are by this time, which leaves out the host and the copies.
	DeviceSeconds float64 `json:"device_seconds,omitzero"`

	// These describe work on every entry of K, so they are 0 for a low-rank product.
	Passes    int     `json:"passes,omitzero"`
	EntryRate float64 `json:"entries_per_second,omitzero"` // N² for the fill or for each pass
	FlopRate  float64 `json:"flops_per_second,omitzero"`   // of Case.Flops

	// So are these, which also need the device to be the CPU whose limits were measured.
	Floor float64 `json:"floor_seconds,omitzero"`
	Share float64 `json:"share_of_floor,omitzero"`

	columns []int // of each pass
}

// Measure times a case of Gram, Apply or Eig three times, or fewer if it is long.
func Measure(ctx context.Context, c Case, seed uint64, s gram.Settings, limits Limits) (Measurement, error) {
	const mostRuns, enoughSeconds = 3, 2
	w, err := Prepare(ctx, c, seed)
	if err != nil {
		return Measurement{}, err
	}
	m := Measurement{Case: c, Seconds: math.Inf(1), DeviceSeconds: math.Inf(1)}
	var last Outcome
	for spent := 0.0; m.Runs < mostRuns && spent < enoughSeconds; m.Runs++ {
		peak := watchMemory()
		if last, err = w.Run(ctx, s); err != nil {
			return Measurement{}, err
		}
		m.PeakBytes = max(m.PeakBytes, peak()-w.checkBytes())
		spent += last.Seconds
		m.Seconds, m.DeviceSeconds = min(m.Seconds, last.Seconds), min(m.DeviceSeconds, last.DeviceSeconds)
	}
	m.Device, m.Product, m.Passes = last.Device, last.Form.Product, len(last.Passes)
	if m.Product == gram.LowRank {
		m.Rank, m.EntryError = last.Form.Rank, &last.Form.EntryError
		return m, nil
	}
	computing := cmp.Or(m.DeviceSeconds, m.Seconds)
	m.EntryRate = float64(c.N) * float64(c.N) * float64(max(m.Passes, 1)) / computing
	m.FlopRate = c.Flops(last.Passes) / computing
	m.columns = last.Passes
	m.setAgainst(limits)
	return m, nil
}

func (m *Measurement) setAgainst(limits Limits) {
	if m.Product == gram.Direct && strings.HasPrefix(m.Device, "cpu") {
		m.Floor = limits.Floor(m.Case, m.columns)
		m.Share = m.Floor / m.Seconds
	}
}

// Reconcile mends limits that a measurement has beaten, as one can if the machine was busy
// while they were taken. It takes them again by measure, keeps the better of each, and sets all
// the floors by those. A measurement that is still below its floor is left with none, and is counted.
func Reconcile(all []Measurement, limits *Limits, measure func() (Limits, error)) (withoutFloor int, err error) {
	if !slices.ContainsFunc(all, func(m Measurement) bool { return m.Share > 1 }) {
		return 0, nil
	}
	again, err := measure()
	*limits = limits.Best(again)
	for i := range all {
		m := &all[i]
		if m.setAgainst(*limits); m.Share > 1 {
			m.Floor, m.Share = 0, 0
			withoutFloor++
		}
	}
	return withoutFloor, err
}
