package main

import (
	"errors"

	"github.com/alecthomas/kong"

	"github.com/kgpu/kgpu/internal/dataset"
)

// inputFlags is embedded by the commands that read points.
type inputFlags struct {
	Normalize  bool       `group:"Input:" help:"Scale each point to unit length."`
	Limit      rowLimit   `group:"Input:" placeholder:"N" help:"Use the first N rows of X and of what is paired with them."`
	Target     columnList `group:"Input:" placeholder:"COLUMN" help:"A column of X, by name or number, that holds targets or labels and is no feature. May be repeated."`
	Drop       columnList `group:"Input:" placeholder:"COLUMN" help:"A column of X to ignore, by name or number. May be repeated."`
	Header     string     `group:"Input:" enum:"auto,yes,no" default:"auto" help:"Whether the first row of X holds column names: auto, yes or no."`
	Decimal    string     `group:"Input:" enum:"auto,point,comma" default:"auto" help:"The decimal mark of text files: auto, point or comma."`
	FirstIndex string     `group:"Input:" enum:"auto,0,1" default:"auto" help:"The first index of LIBSVM files: auto, 0 or 1."`
	LabelsAsIs bool       `group:"Input:" help:"Take each label as it is spelled, even NA, or oak beside Oak."`
}

func (f *inputFlags) options() dataset.Options {
	o := f.pairedOptions()
	o.Paired, o.Target, o.Drop, o.Header = false, f.Target, f.Drop, choices[f.Header]
	return o
}

func (f *inputFlags) pairedOptions() dataset.Options {
	return dataset.Options{Paired: true, Limit: int(f.Limit), DecimalComma: choices[f.Decimal], ZeroBased: choices[f.FirstIndex], LabelsAsIs: f.LabelsAsIs}
}

// choices gives the meaning of the values of --header, --decimal and --first-index.
var choices = map[string]dataset.Choice{
	"yes": dataset.Yes, "no": dataset.No,
	"comma": dataset.Yes, "point": dataset.No,
	"0": dataset.Yes, "1": dataset.No,
}

// columnList is a repeated flag whose values may be negative numbers, which
// kong takes for flags in a plain slice.
type columnList []string

// Decode implements kong.MapperValue.
func (l *columnList) Decode(ctx *kong.DecodeContext) error {
	*l = append(*l, "")
	return ctx.Scan.PopValueInto("column", &(*l)[len(*l)-1])
}

// rowLimit is a number of rows, or 0 for all.
type rowLimit int

// Validate is called by kong when the flag is given.
func (n rowLimit) Validate() error {
	if n < 1 {
		return errors.New("must be at least 1")
	}
	return nil
}
