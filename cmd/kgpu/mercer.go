package main

import (
	"cmp"
	"fmt"
	"io"
	"strconv"

	"github.com/kgpu/kgpu/eig/validate"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/mercer"
)

func init() {
	register[mercerCommand]("mercer", "Decide Mercer's condition, on the unit sphere or for given points.")
}

type mercerCommand struct {
	X string `arg:"" optional:"" help:"Points, or with -k precomputed a matrix, to test in place of the sphere; - is standard input."`
	kernelFlag
	Dim    string `placeholder:"D|inf" help:"The sphere's number of coordinates, or inf for all at once (default: inf)."`
	Degree *int   `placeholder:"L" help:"Where there is no proof, look for a negative coefficient up to this degree (default: 100)."`
	inputFlags
	computeFlags
	dryRunFlag
}

func (*mercerCommand) Help() string {
	return `The exit status is 0 if the condition holds, 1 if it fails, and 3 if neither could be shown.

Examples:

	kgpu mercer -k ntk:depth=2
	kgpu mercer -k 'expr:1.5*t^2-0.5' --dim 3
	kgpu mercer x.npy -k rbf`
}

// mercerVerdict is what both forms of the command print.
type mercerVerdict struct {
	Mercer        *bool    `json:"mercer"`
	FirstNegative *int     `json:"first_negative_n"`
	Coefficient   *float64 `json:"coefficient"`
	Reason        string   `json:"reason"`
	CheckedDegree *int     `json:"checked_degree"`
}

func newMercerVerdict(holds, fails bool, reason string) mercerVerdict {
	v := mercerVerdict{Reason: reason}
	if holds || fails {
		v.Mercer = &holds
	}
	return v
}

// outcome returns the verdict in words, and the error that sets the exit status.
func (v *mercerVerdict) outcome() (string, error) {
	switch {
	case v.Mercer == nil:
		return "undecided", errNoVerdict
	case *v.Mercer:
		return "Mercer", nil
	}
	return "not Mercer", errVerdictNo
}

func (c *mercerCommand) run(e *env) error {
	switch {
	case c.X == "" && c.precomputed():
		return fault.Input("-k precomputed needs the matrix X")
	case c.X == "" && c.isDry():
		return fault.Input("--dry-run needs the points X: on the sphere there is no K to multiply by")
	case c.X == "":
		return c.onSphere(e)
	case c.Dim != "" || c.Degree != nil:
		return fault.Input("--dim and --degree describe the sphere, and do not apply to the points X")
	}
	return inPrecision(e, c, mercerOfInput[float32], mercerOfInput[float64])
}

func (c *mercerCommand) onSphere(e *env) error {
	d, shown, where := mercer.EveryDim, any("inf"), "in every dimension"
	if c.Dim != "" && c.Dim != "inf" {
		var err error
		if d, err = strconv.Atoi(c.Dim); err != nil || d < 2 {
			return fault.Input("--dim must be inf or a whole number from 2, not %q", c.Dim)
		}
		shown, where = d, fmt.Sprintf("d = %d", d)
	}
	k, err := kernelWithoutPoints(c.Kernel)
	if err != nil {
		return err
	}
	found, err := mercer.Check(e.ctx, k, d, &mercer.Settings{Degree: c.Degree, Threads: c.Threads})
	if err != nil {
		return err
	}
	v := newMercerVerdict(found.Verdict == mercer.Holds, found.Verdict == mercer.Fails, found.Reason)
	if found.FirstNegative >= 0 {
		v.FirstNegative = &found.FirstNegative
	}
	if !beyondFloat(found.Coefficient, -1) {
		v.Coefficient = &found.Coefficient
	}
	if found.CheckedDegree >= 0 {
		v.CheckedDegree = &found.CheckedDegree
	}
	result := struct {
		Kernel string `json:"kernel"`
		D      any    `json:"d"`
		mercerVerdict
		Seconds float64 `json:"seconds"`
	}{k.String(), shown, v, e.seconds()}
	words, status := v.outcome()
	return cmp.Or(e.report(result, func(w io.Writer) {
		fmt.Fprintf(w, "%s on the unit sphere, %s: %s\n%s\n", oneLine(result.Kernel), where, words, v.Reason)
		if v.Coefficient != nil {
			fmt.Fprintf(w, "first negative coefficient: %.12g at degree %d\n", found.Coefficient, found.FirstNegative)
		}
	}), status)
}

func mercerOfInput[T num.Float](e *env, c *mercerCommand) error {
	x, k, err := loadKernelInput[T](e, c.X, c.Kernel, &c.inputFlags)
	if err != nil {
		return err
	}
	s := e.settings()
	found, err := validate.SemidefiniteGram(e.ctx, k, x.view(), &validate.SemidefiniteSettings{
		Single: c.Precision == "f32", Seed: c.Seed, Gram: s,
	})
	if err != nil {
		return x.nameIn(err)
	}
	return reportDefiniteness(e, e.provenance(k.String(), found.Device, found.Note), x.Rows, found)
}

func reportDefiniteness(e *env, source provenance, n int, found *validate.Definiteness) error {
	result := struct {
		provenance
		N int `json:"n"`
		mercerVerdict
		Smallest  float64 `json:"smallest"`
		Tolerance float64 `json:"tolerance"`
	}{
		provenance: source, N: n, Smallest: found.Smallest, Tolerance: found.Tolerance,
		mercerVerdict: newMercerVerdict(found.Verdict == validate.Pass, found.Verdict == validate.Fail, found.Reason),
	}
	words, status := result.outcome()
	return cmp.Or(e.report(result, func(w io.Writer) {
		fmt.Fprintf(w, "%s on these %d points: %s\n%s\nsmallest eigenvalue found %.12g, tolerance %.3g\n",
			oneLine(result.Kernel), result.N, words, found.Reason, found.Smallest, found.Tolerance)
	}), status)
}
