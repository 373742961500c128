package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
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
	N         []int    `name:"n" placeholder:"N" help:"Numbers of points (default: 8192 for gram, 30000 for apply, 10000 for eig)."`
	Dim       []int    `placeholder:"D" help:"Dimensions (default: 3 and 32, also 128 for gram; 3 for eig, and with --product lowrank)."`
	Columns   []int    `default:"1,16" placeholder:"B" help:"Columns of V, for apply (default: 1 and 16)."`
	Top       []int    `placeholder:"M" help:"Numbers of eigenpairs, for eig (default: 25)."`
	Recompute bool     `help:"Never store K in eig."`
	computeFlags
	productFlags `set:"product=direct"`
	dryRunFlag
	mpiFlag
}

func (*benchCommand) Help() string {
	return `The limits are the CPU's rate of fused multiply-adds and its memory bandwidth, and are left out with --device cuda. Each piece of work starts from points on the unit sphere, writes to fresh memory, and has its answer checked. The time is the best of up to three runs. If a piece fails, those before it are still printed.

The floor is the time that the limits allow for the dot products, the products with V and the memory traffic. It leaves out the function k, so no kernel comes near it in few dimensions. Only the CPU has a floor. A GPU's rates are by the time of its kernels, from device events.

A low-rank product shows its rank and the bound on the error of its entries, and its time includes finding the factor. It does not form every entry, so it has no rates and no floor. gram is always direct.

Examples:

	kgpu bench
	kgpu bench --work apply -k ntk:depth=2 --n 100000,200000 --dim 64 --precision f32
	kgpu bench --work gram --device cpu:go --json
	kgpu bench --work eig -k exp --n 1000000 --product lowrank`
}

type benchResult struct {
	Device  string              `json:"device"`
	Seconds float64             `json:"seconds"`
	Limits  bench.Limits        `json:"limits,omitzero"`
	Results []bench.Measurement `json:"results"`
}

func (c *benchCommand) run(e *env) error {
	cases, err := c.cases(e)
	if err != nil {
		return err
	}
	if e.dry {
		return c.stopEach(e, cases)
	}
	var result benchResult
	if !strings.HasPrefix(e.device.Name(), "cuda") { // The CPU's limits say nothing of a GPU.
		if result.Limits, err = bench.MeasureLimits(e.ctx, c.Threads); err != nil {
			return err
		}
	}
	settings := *e.settings()
	settings.Progress = nil // Drawing a bar would be timed too.
	var failed error
	for i, each := range cases {
		e.progress("timing", int64(i), int64(len(cases)))
		m, err := bench.Measure(e.ctx, each, c.Seed, settings, result.Limits)
		if err != nil {
			failed = fmt.Errorf("%s with %s at N = %d, d = %d: %w", each.Work, each.Kernel, each.N, each.D, err)
			break
		}
		result.Device, result.Results = m.Device, append(result.Results, m)
	}
	if len(result.Results) == 0 {
		return failed
	}
	result.Seconds = e.seconds()
	return errors.Join(failed, e.report(result, result.print))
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
	defaultN := map[bench.Work]int{bench.Gram: 8192, bench.Apply: 30000, bench.Eig: 10000}
	defaultDims := map[bench.Work][]int{bench.Gram: {3, 32, 128}, bench.Apply: {3, 32}, bench.Eig: {3}}
	if c.Product == gram.LowRank {
		defaultDims[base.Work] = []int{3} // In many dimensions the rank is not low.
	}
	for _, n := range or(c.N, defaultN[base.Work]) {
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

func (r benchResult) print(w io.Writer) {
	if l := r.Limits; l != (bench.Limits{}) {
		fmt.Fprintf(w, "CPU       %s, threads: %d\n", oneLine(l.CPU), l.Threads)
		fmt.Fprintf(w, "FMA peak  %.0f GFLOP/s in f64, %.0f in f32\n", l.Flops64/1e9, l.Flops32/1e9)
		fmt.Fprintf(w, "Memory    %.1f GB/s read, %.1f write, %.1f fresh\n\n", l.Read/1e9, l.Write/1e9, l.Fresh/1e9)
	}
	onGPU := slices.ContainsFunc(r.Results, func(m bench.Measurement) bool { return m.DeviceSeconds > 0 })
	header := []any{"work", "kernel", "N", "d", "detail", "product", "device", "ms", "Gentries/s", "GFLOP/s", "floor ms", "share"}
	if onGPU {
		header = append(header, "GPU ms")
	}
	t := newTable(w, header...)
	for _, m := range r.Results {
		detail := m.Detail()
		if m.Work == bench.Eig && m.Passes > 0 {
			detail += fmt.Sprintf(", %d passes", m.Passes)
		}
		product := m.Product.String()
		if m.EntryError != nil {
			product += fmt.Sprintf(", rank %d, entry error %.2g", m.Rank, *m.EntryError)
		}
		cells := []any{m.Work, m.Kernel, m.N, m.D, detail, product, m.Device + " " + m.Precision, benchFigure(1e3*m.Seconds, ""),
			benchFigure(m.EntryRate/1e9, ""), benchFigure(m.FlopRate/1e9, ""), benchFigure(1e3*m.Floor, ""),
			benchFigure(100*m.Share, "%"), benchFigure(1e3*m.DeviceSeconds, "")}
		t.row(cells[:len(header)]...)
	}
	t.flush()
}

// benchFigure gives at least three digits, with no exponent, and a dash for 0.
func benchFigure(value float64, unit string) string {
	if value == 0 {
		return "-"
	}
	return fmt.Sprintf("%.*f%s", max(0, 2-int(math.Floor(math.Log10(value)))), value, unit)
}
