package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/alecthomas/kong"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/memory"
)

// dryRunFlag is embedded by the commands that multiply by K.
type dryRunFlag struct {
	DryRun dryRunSwitch `group:"Computing:" help:"Print the device, the product, the memory and the expected time, and stop. Nothing is written."`
}

func (f *dryRunFlag) isDry() bool { return bool(f.DryRun) }

type dryRunSwitch bool

// BeforeApply is kong's hook for a flag that is given. A dry run needs no -o.
func (dryRunSwitch) BeforeApply(parsed *kong.Context, own *kong.Path) error {
	for _, flag := range parsed.Flags() {
		if flag.Name == "output" && parsed.FlagValue(own.Flag) == dryRunSwitch(true) {
			flag.Required = false
		}
	}
	return nil
}

type forecastReport struct {
	Kernel          string       `json:"kernel"`
	Device          string       `json:"device"`
	Precision       string       `json:"precision"`
	Product         gram.Product `json:"product"`
	Rank            int          `json:"rank,omitzero"`
	MemoryBytes     int64        `json:"memory_bytes"`
	ExpectedSeconds float64      `json:"expected_seconds"`
}

// forecast runs c as far as its work on K, and reports what that would take.
func (e *env) forecast(c command) error {
	f, err := gram.DryRun(e.ctx, func(ctx context.Context) error {
		e.ctx = ctx
		return c.run(e)
	})
	if err != nil {
		return err
	}
	e.discardOutputs()
	e.outputs = nil
	report := forecastReport{e.kernel, f.Device, e.compute.Precision, f.Product, f.Rank, f.Memory, f.Seconds}
	return e.report(report, report.print)
}

func (r forecastReport) print(w io.Writer) {
	product, expected := r.Product.String(), fmt.Sprintf("%.2g s", r.ExpectedSeconds)
	if r.Rank > 0 {
		product += fmt.Sprintf(", of rank about %d", r.Rank)
	}
	if r.ExpectedSeconds >= 10 {
		expected = wordDuration(time.Duration(min(r.ExpectedSeconds, 9e9) * float64(time.Second)))
	}
	t := newTable(w)
	t.row("kernel", r.Kernel+" in "+r.Precision)
	t.row("device", r.Device)
	t.row("product", product)
	t.row("memory", memory.Size(float64(r.MemoryBytes)))
	t.row("expected time", expected)
	t.flush()
}
