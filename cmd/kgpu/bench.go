package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/kernel"
)

func init() { register[benchCommand]("bench", "Measure this machine's limits, and kgpu against them.") }

type benchCommand struct {
	Work      []string `enum:"gram,apply,eig" default:"gram,apply,eig" help:"What to time: any of gram, apply and eig."`
	Kernel    []string `short:"k" sep:"none" default:"rbf" placeholder:"SPEC" help:"A kernel (default: rbf). May be repeated."`
	N         []int    `name:"n" placeholder:"N" help:"Numbers of points (default: 8192 for gram, 30000 for apply, 10000 for eig; with --plot, also a half and a quarter of that)."`
	Dim       []int    `placeholder:"D" help:"Dimensions (default: 3 and 32, also 128 for gram; 3 for eig, and with --product lowrank)."`
	Columns   []int    `default:"1,16" placeholder:"B" help:"Columns of V, for apply (default: 1 and 16)."`
	Top       []int    `placeholder:"M" help:"Numbers of eigenpairs, for eig (default: 25)."`
	Recompute bool     `help:"Never store K in eig."`
	Output    string   `short:"o" placeholder:"FILE" help:"Where to write the results as CSV, besides printing them; - is standard output."`
	Plot      string   `placeholder:"P" help:"Where to draw time against N, as SVG, PNG or PDF."`
	computeFlags
	productFlags `set:"product=direct"`
	dryRunFlag
	mpiFlag
}

func (*benchCommand) Help() string {
	return `The limits are the CPU's rate of fused multiply-adds and its memory bandwidth, and are left out with --device cuda. Each piece of work starts from points on the unit sphere, writes to fresh memory, and has its answer checked. The time is the best of up to three runs. If a piece fails, those before it are still printed and written.

The floor is the time that the limits allow for the dot products, the operations of the function k, the products with V and the memory traffic. GFLOP/s counts only the dot products and V. Only the CPU has a floor. A GPU's rates are by the time of its kernels, from device events.

Peak memory is that of the process while the piece runs, without what earlier pieces used. Pieces that differ only in N make a series, whose exponent is the fitted slope of log time against log N.

A low-rank product shows its rank and the bound on the error of its entries, and its time includes finding the factor. It does not form every entry, so it has no rates and no floor. gram is always direct.

Examples:

	kgpu bench
	kgpu bench --work apply -k ntk:depth=2 --n 100000,200000 --dim 64 --precision f32
	kgpu bench --n 4000,8000,16000 -o times.csv --plot times.svg
	kgpu bench --work gram --device cpu:go --json
	kgpu bench --work eig -k exp --n 1000000 --product lowrank`
}

func (c *benchCommand) run(e *env) error {
	cases, err := c.cases(e)
	if err != nil {
		return err
	}
	table, err := e.createTable(c.Output)
	if err != nil {
		return err
	}
	plot, err := e.createPlot(c.Plot)
	if err != nil {
		return err
	}
	if e.dry {
		return c.stopEach(e, cases)
	}
	result, failed := c.measure(e, cases)
	if len(result.Results) == 0 {
		return failed
	}
	result.Seconds = e.seconds()
	if e.ctx.Err() == nil { // As in any command, an interrupt writes no file.
		err = cmp.Or(result.writeTable(table), result.draw(plot))
	}
	if err = cmp.Or(e.report(result, result.print), err); err == nil && !hasResult(failed) && e.ctx.Err() == nil {
		err = e.commitOutputs() // The cases before the failure are a result, though its status says that there is none.
	}
	return cmp.Or(err, failed)
}

// measure times the cases, as far as the first that fails.
func (c *benchCommand) measure(e *env, cases []bench.Case) (result benchResult, failed error) {
	measureLimits := func() (bench.Limits, error) { return bench.MeasureLimits(e.ctx, c.Threads) }
	if !strings.HasPrefix(e.device.Name(), "cuda") { // The CPU's limits say nothing of a GPU.
		if result.Limits, failed = measureLimits(); failed != nil {
			return result, failed
		}
	}
	settings := *e.settings()
	settings.Progress = nil // Drawing a bar would be timed too.
	for i, each := range cases {
		e.progress("timing", int64(i), int64(len(cases)))
		m, err := bench.Measure(e.ctx, each, c.Seed, settings, result.Limits)
		if err != nil {
			failed = fmt.Errorf("%s with %s at N = %d, d = %d: %w", each.Work, each.Kernel, each.N, each.D, err)
			break
		}
		result.Device, result.Results = m.Device, append(result.Results, m)
	}
	bench.FitExponents(result.Results)
	withoutFloor, err := bench.Reconcile(result.Results, &result.Limits, measureLimits)
	if withoutFloor > 0 && err == nil {
		e.note("no floor is given for %d of the cases, which beat the limits: the machine's speed is not steady", withoutFloor)
	}
	return result, cmp.Or(failed, err)
}

// stopEach takes a dry run through one run of each case.
func (c *benchCommand) stopEach(e *env, cases []bench.Case) (stop error) {
	for _, each := range cases {
		if err := dryrun.Continue(e.ctx, stop); err != nil {
			return err
		}
		e.kernel = each.Kernel.String()
		_, stop = bench.Measure(e.ctx, each, c.Seed, *e.settings(), bench.Limits{})
	}
	return stop
}

// cases returns every combination of the flags, and refuses a bad one before
// anything is timed. A Gram matrix that is too large for memory, or cannot have
// the product, is left out if there is other work.
func (c *benchCommand) cases(e *env) ([]bench.Case, error) {
	var all, cases []bench.Case
	for _, work := range c.Work {
		for _, spec := range c.Kernel {
			k, err := kernel.Parse(spec)
			if err != nil {
				return nil, err
			}
			all = append(all, c.sizes(bench.Case{Work: bench.Work(work), Kernel: k, Precision: c.Precision})...)
		}
	}
	otherWork := slices.ContainsFunc(all, func(each bench.Case) bool { return each.Work != bench.Gram })
	for _, each := range all {
		noProduct := each.CheckProduct(c.Product)
		switch err := cmp.Or(noProduct, each.Check()); {
		case err == nil:
			cases = append(cases, each)
		case otherWork && each.Work == bench.Gram && (noProduct != nil || errors.Is(err, fault.ErrMemory)):
			e.note("left out at d = %d: %v", each.D, err)
		default:
			return nil, err
		}
	}
	if len(cases) == 0 {
		return nil, fault.Input("there is nothing to time: a list of work, kernels or sizes is empty")
	}
	return cases, nil
}

func (c *benchCommand) sizes(base bench.Case) (cases []bench.Case) {
	or := func(given []int, otherwise ...int) []int {
		if len(given) > 0 {
			return given
		}
		return otherwise
	}
	usual := map[bench.Work]int{bench.Gram: 8192, bench.Apply: 30000, bench.Eig: 10000}[base.Work]
	defaultN := []int{usual}
	if c.Plot != "" {
		defaultN = []int{usual / 4, usual / 2, usual}
	}
	defaultDims := map[bench.Work][]int{bench.Gram: {3, 32, 128}, bench.Apply: {3, 32}, bench.Eig: {3}}
	if c.Product == gram.LowRank {
		defaultDims[base.Work] = []int{3} // In many dimensions the rank is not low.
	}
	for _, n := range or(c.N, defaultN...) {
		for _, d := range or(c.Dim, defaultDims[base.Work]...) {
			one := base
			one.N, one.D = n, d
			switch base.Work {
			case bench.Apply:
				for _, columns := range c.Columns {
					one.Columns = columns
					cases = append(cases, one)
				}
			case bench.Eig:
				for _, top := range or(c.Top, min(25, n)) {
					one.Top, one.Recompute = top, c.Recompute
					cases = append(cases, one)
				}
			default:
				cases = append(cases, one)
			}
		}
	}
	return cases
}
