package bench

import (
	"cmp"
	"context"
	"math"
	"strings"

	"github.com/kgpu/kgpu/gram"
)

// Measurement is the fastest of a few checked runs.
type Measurement struct {
	Case
	Device  string  `json:"device"`
	Runs    int     `json:"runs"`
	Seconds float64 `json:"seconds"`
	Passes  int     `json:"passes,omitzero"`

	// On a GPU, the rates are by this time, which leaves out the host and the copies.
	DeviceSeconds float64 `json:"device_seconds,omitzero"`

	EntryRate float64 `json:"entries_per_second"` // N² for the fill or for each pass
	FlopRate  float64 `json:"flops_per_second"`   // of Case.Flops

	// These are 0 unless the device is the CPU whose limits were measured.
	Floor float64 `json:"floor_seconds,omitzero"`
	Share float64 `json:"share_of_floor,omitzero"`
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
		if last, err = w.Run(ctx, s); err != nil {
			return Measurement{}, err
		}
		spent += last.Seconds
		m.Seconds, m.DeviceSeconds = min(m.Seconds, last.Seconds), min(m.DeviceSeconds, last.DeviceSeconds)
	}
	m.Device, m.Passes = last.Device, len(last.Passes)
	computing := cmp.Or(m.DeviceSeconds, m.Seconds)
	m.EntryRate = float64(c.N) * float64(c.N) * float64(max(m.Passes, 1)) / computing
	m.FlopRate = c.Flops(last.Passes) / computing
	if strings.HasPrefix(m.Device, "cpu") {
		m.Floor = limits.Floor(c, last.Passes)
		m.Share = m.Floor / m.Seconds
	}
	return m, nil
}
