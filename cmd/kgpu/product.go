package main

import (
	"fmt"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
)

// productFlags is embedded by the commands that choose how to multiply by K.
type productFlags struct {
	Product  gram.Product `group:"Computing:" default:"${product=auto}" placeholder:"FORM" help:"How to multiply by K: direct, in time N²; lowrank, by a factor that is checked on every row, in time N; or auto, whichever is quicker at the same accuracy (default: ${product=auto})."`
	Accuracy *float64     `group:"Computing:" placeholder:"E" help:"The most error of an entry in a low-rank product, relative to the largest (default: 1e-12, or 1e-5 in f32)."`
}

// A multiplier is a command that embeds productFlags.
type multiplier interface{ product() *productFlags }

func (f *productFlags) product() *productFlags { return f }

func (f *productFlags) checkProduct() error {
	if f.Accuracy != nil && !(*f.Accuracy > 0 && *f.Accuracy < 1) {
		return fault.Input("--accuracy must be above 0 and below 1, not %g", *f.Accuracy)
	}
	return nil
}

// accuracy returns the setting, which is 0 for the default.
func (f *productFlags) accuracy() float64 {
	if f.Accuracy == nil {
		return 0
	}
	return *f.Accuracy
}

// formReport is the part of a provenance that says how K was multiplied, if it was.
type formReport struct {
	Product    gram.Product `json:"product,omitzero"`
	Rank       int          `json:"rank,omitzero"`
	EntryError *float64     `json:"entry_error,omitempty"`
}

// by returns p for work whose products had that form.
func (p provenance) by(form gram.Form) provenance {
	p.formReport = formReport{Product: form.Product}
	if form.Product == gram.LowRank {
		p.Rank, p.EntryError = form.Rank, &form.EntryError
	}
	return p
}

// describe completes a line of text. It says nothing of the direct product.
func (r formReport) describe() string {
	switch {
	case r.EntryError == nil:
		return ""
	case *r.EntryError == 0:
		return fmt.Sprintf(" by an exact factor of rank %d", r.Rank)
	}
	return fmt.Sprintf(" by a factor of rank %d (entries within %.1e)", r.Rank, *r.EntryError)
}
