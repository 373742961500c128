package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/kernel"
)

// A command is a struct of arguments and flags with kong's tags.
type command interface {
	// Help returns the text below the summary in the command's help, with
	// examples on indented lines.
	Help() string
	run(e *env) error
}

// A computer is a command that embeds computeFlags.
type computer interface{ compute() *computeFlags }

type registration struct {
	name, summary string
	new           func() command
}

// commandOrder is the order of the commands in the help.
var commandOrder = []string{
	"devices", "sample", "gram", "apply", "eig", "density", "neighbors", "svd", "spectrum", "mercer", "validate", "curve", "features", "fit", "gp", "predict", "pca", "bench",
}

var registered []registration

// register adds the command C. Each command's file calls it from init.
func register[C any, P interface {
	*C
	command
}](name, summary string) {
	registered = append(registered, registration{name, summary, func() command { return P(new(C)) }})
	slices.SortFunc(registered, func(a, b registration) int {
		return cmp.Compare(slices.Index(commandOrder, a.name), slices.Index(commandOrder, b.name))
	})
}

// globalFlags belong to every command.
type globalFlags struct {
	JSON    bool             `help:"Print the result as JSON."`
	Quiet   bool             `short:"q" help:"Print no notes and no progress."`
	Version kong.VersionFlag `help:"Print the version."`
}

// Help gives the examples of "kgpu --help".
func (*globalFlags) Help() string {
	return `Examples:

	kgpu validate
	kgpu sample --dim 3 --n 2000 -o x.npy
	kgpu eig x.npy -k rbf:gamma=2 --top 9`
}

// run runs one command line and returns its exit status. Only the streams of e
// and ownsProcess need be set.
func run(ctx context.Context, args []string, e *env) int {
	e.ctx = ctx
	e.printed.writer, e.stdout = e.stdout, &e.printed
	e.shareStandardError()
	e.watch(ctx, func() string { return "interrupted" })
	err := guard(func() error {
		c, err := parseArguments(e, args)
		if err != nil {
			return shareMistake(ctx, args, err)
		}
		if c == nil {
			return nil
		}
		return e.execute(c)
	})
	status := exitStatus(err)
	switch {
	case err == nil, errors.Is(err, errVerdictNo), errors.Is(err, errNoVerdict), errors.Is(err, syscall.EPIPE):
	case status == exitInterrupted:
		e.farewell.message.Do(func() { e.sayInterrupted(interruption(err), false) })
	case status == exitBug:
		fmt.Fprintf(e.stderr, "kgpu: %s; this is a bug in kgpu %s\n", oneLine(err.Error()), version())
	default:
		fmt.Fprintln(e.stderr, "kgpu:", oneLine(err.Error()))
	}
	return status
}

// parseArguments returns the chosen command, or nil once it has printed the
// help or the version.
func parseArguments(e *env, args []string) (command, error) {
	answered := false
	options := []kong.Option{
		kong.Name("kgpu"),
		kong.Description("Kernel Gram matrices and their eigenpairs, on CUDA GPUs and vector CPUs."),
		kong.Writers(e.stdout, e.stderr),
		kong.Exit(func(int) { answered = true }),
		kong.WithHyphenPrefixedParameters(true),
		kong.KindMapper(reflect.Int, kong.MapperFunc(decodeDecimal)),
		kong.KindMapper(reflect.Uint64, kong.MapperFunc(decodeDecimal)),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 110}),
		kong.Vars{"kernels": strings.Join(kernel.Names(), ", ")},
		kong.Vars{"version": fmt.Sprintf("kgpu %s %s %s/%s", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH)},
	}
	commands := map[string]command{}
	for _, r := range registered {
		commands[r.name] = r.new()
		options = append(options, kong.DynamicCommand(r.name, r.summary, "", commands[r.name]))
	}
	parser, err := kong.New(&e.flags, options...)
	if err != nil {
		return nil, err
	}
	if len(args) == 0 || args[0] == "help" {
		args = append(slices.Clone(args[min(1, len(args)):]), "--help")
	}
	parsed, err := parser.Parse(args)
	switch {
	case answered, e.printed.err != nil:
		return nil, e.printed.failure()
	case err != nil:
		help := "kgpu --help"
		if failed, ok := errors.AsType[*kong.ParseError](err); ok && failed.Context != nil && failed.Context.Selected() != nil {
			help = "kgpu " + failed.Context.Selected().Name + " --help"
		}
		return nil, fault.Input("%v (see %q)", err, help)
	}
	if err := checkValues(parsed); err != nil {
		return nil, err
	}
	c := commands[parsed.Selected().Name]
	if err := checkRepeats(e, parsed, c); err != nil {
		return nil, err
	}
	if multiplying, ok := c.(multiplier); ok {
		e.product = *multiplying.product()
		if err := e.product.checkProduct(); err != nil {
			return nil, err
		}
	}
	if computing, ok := c.(computer); ok {
		if err := computing.compute().check(); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// checkValues refuses what an unset shell variable leaves: an empty argument,
// which would pass for one not given, or the next flag in place of a value.
func checkValues(parsed *kong.Context) error {
	for _, step := range parsed.Path {
		value := step.Positional
		if step.Flag != nil {
			value = step.Flag.Value
		}
		if value != nil && isEmptyList(value.Target) {
			return fault.Input("%s needs a number", value.ShortSummary())
		}
		if value == nil || value.Target.Kind() != reflect.String {
			continue
		}
		if text := value.Target.String(); text == "" || step.Flag != nil && strings.HasPrefix(text, "--") {
			return fault.Input("%s needs a value, not %q", value.ShortSummary(), text)
		}
	}
	return nil
}

// isEmptyList reports whether v is a list of numbers that has none.
func isEmptyList(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Len() == 0 && (v.Type().Elem().Kind() == reflect.Int || v.Type().Elem().Kind() == reflect.Float64)
}

// checkRepeats looks for a flag that takes one value and is given several. A second kernel is refused, since
// other commands take a list of them. Otherwise the last value counts, so that a script can override its defaults.
func checkRepeats(e *env, parsed *kong.Context, c command) error {
	times := map[*kong.Flag]int{}
	for _, step := range parsed.Path {
		flag := step.Flag
		if flag == nil || slices.Contains([]reflect.Kind{reflect.Bool, reflect.Slice, reflect.Map}, flag.Target.Kind()) {
			continue
		}
		if times[flag]++; times[flag] != 2 {
			continue
		}
		if flag.Name == "kernel" {
			return fault.Input("%s takes one kernel, but -k is given more than once; run it once for each", parsed.Selected().Name)
		}
		if rankUnderMPI(c) == 0 {
			e.note("--%s is given more than once, and only the last counts", flag.Name)
		}
	}
	return nil
}

// execute runs c on its device, if it has one, and settles its outputs.
func (e *env) execute(c command) error {
	s := &stakes{follower: rankUnderMPI(c), quiet: e.flags.Quiet}
	if k, ok := c.(keeper); ok {
		s.keeping = k.keeping()
	}
	e.farewell.stakes.Store(s)
	body := func(ctx context.Context, d *device.Device) error {
		e.ctx, e.device = ctx, d
		defer e.discardOutputs()
		if !e.flags.Quiet {
			defer e.bar.start()()
		}
		e.claimStandardOutput()
		e.startClock()
		if flag, ok := c.(interface{ isDry() bool }); ok && flag.isDry() {
			e.dry = true
			return cmp.Or(guard(func() error { return e.forecast(c) }), e.printed.failure())
		}
		err := guard(func() error { return c.run(e) })
		if ctx.Err() != nil && hasResult(err) {
			return ctx.Err()
		}
		if !hasResult(err) {
			return err
		}
		if failure := e.printed.failure(); failure != nil {
			return failure
		}
		return cmp.Or(e.commitOutputs(), err)
	}
	computing, ok := c.(computer)
	if !ok {
		return body(e.ctx, nil)
	}
	e.compute = *computing.compute()
	e.limitHeap()
	computing.compute().Memory = e.compute.Memory
	return withDevice(e, c, body)
}

// withLocalDevice calls body with the device of that name.
func withLocalDevice(ctx context.Context, name string, body func(context.Context, *device.Device) error) error {
	d, err := device.Open(name)
	if err != nil {
		return err
	}
	defer d.Close()
	return body(ctx, d)
}

// guard turns a panic in f into an error, which exitStatus takes for a bug.
func guard(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
	}()
	return f()
}

// releaseVersion is set by the release build, with -ldflags "-X main.releaseVersion=v1.2.3".
var releaseVersion string

func version() string {
	info, ok := debug.ReadBuildInfo()
	if releaseVersion != "" || !ok {
		return releaseVersion
	}
	return info.Main.Version
}
