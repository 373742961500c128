package main

import (
	"bytes"
	"context"
	"encoding/gob"
	"encoding/json"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/cluster"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// aloneMemory is the working memory of a direct run whose peak is measured.
const aloneMemory = 640 << 20

// order tells a launched copy of this program what to time.
type order struct {
	Contestant string
	Case       bench.Case
	Product    gram.Product
	Job        denseJob
	Spatial    bool    // the case is of that group
	Seconds    float64 // the time limit of a gonumProgram, or 0
}

// launch runs a case in a new process, or on single-threaded ranks of this host.
func launch(ctx context.Context, contestant string, w *bench.Workload, product gram.Product) (turn, error) {
	var matrix bytes.Buffer
	if w.Work == bench.Laplacian { // The points that it was made from must not count in the peak.
		if err := gob.NewEncoder(&matrix).Encode(w.A); err != nil {
			return turn{}, err
		}
	}
	return order{Contestant: contestant, Case: w.Case, Product: product}.launch(ctx, &matrix)
}

func (o order) launch(ctx context.Context, input io.Reader) (t turn, err error) {
	self, err := os.Executable()
	if err != nil {
		return t, err
	}
	encoded, err := json.Marshal(o)
	if err != nil {
		return t, err
	}
	words := []string{self, "-device", *deviceFlag, "-data", *dataFlag, "-order", string(encoded)}
	two := []string{"-n", "2", "-bind-to", "core"} // or the system may run both on one core for a while
	if ranks, ok := map[string][]string{oneRank: {"-n", "1"}, twoRanks: two, exchange: two}[o.Contestant]; ok {
		words = slices.Concat([]string{*mpiexecFlag, "-launcher", "fork", "-hosts", "127.0.0.1", "-iface", "lo"}, ranks, words)
	}
	job := exec.CommandContext(ctx, words[0], words[1:]...)
	job.Env, job.Stdin, job.Stderr = append(os.Environ(), "UCX_TLS=sm,self"), input, os.Stderr
	job.Cancel = func() error { return job.Process.Signal(os.Interrupt) } // which a launcher passes on
	reply, err := job.Output()
	if err == nil {
		err = json.Unmarshal(reply, &t)
	}
	return t, err
}

// obey is the whole life of a launched copy.
func obey(encoded string) {
	var o order
	err := json.Unmarshal([]byte(encoded), &o)
	if err == nil && o.Job.Call != "" {
		err = o.replyDense(context.Background())
	} else if err == nil && o.Contestant != alone && o.Contestant != twoThreads {
		err = cluster.RunOn(context.Background(), *deviceFlag, o.reply)
	} else if err == nil {
		var d *device.Device
		if d, err = device.Open(*deviceFlag); err == nil {
			err = o.reply(context.Background(), d)
		}
	}
	if err != nil {
		log.Print(err)
		cluster.Exit(1)
	}
	cluster.Exit(0)
}

func (o order) workload(ctx context.Context) (*bench.Workload, error) {
	if o.Case.Work != bench.Laplacian {
		return bench.Prepare(ctx, o.Case, seed)
	}
	w := bench.OfLaplacian(o.Case, new(bench.CSR), seed)
	return w, gob.NewDecoder(os.Stdin).Decode(w.A)
}

func (o order) reply(ctx context.Context, d *device.Device) error {
	if o.Spatial {
		t, err := o.fitSpatial(ctx, gram.Settings{Device: d})
		if err != nil {
			return err
		}
		return json.NewEncoder(os.Stdout).Encode(t)
	}
	w, err := o.workload(ctx)
	if err != nil {
		return err
	}
	var t turn
	s := gram.Settings{Device: d, Product: o.Product}
	switch o.Contestant {
	case exchange:
		t.Seconds, err = timeExchange(ctx, d, w)
	case alone:
		if o.Product == gram.Direct {
			s.Memory = aloneMemory
		}
		if t.Outcome, err = w.Run(ctx, s); err == nil {
			t.PeakBytes, err = bench.PeakResident()
		}
	case twoThreads:
		s.Threads = 2
		t.Outcome, err = w.Run(ctx, s)
	default:
		s.Threads = 1
		t.Outcome, err = w.Run(ctx, s)
	}
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(t)
}

func (o order) replyDense(ctx context.Context) error {
	run := o.gonumProgram
	if o.Contestant == command {
		run = o.footprint
	}
	t, err := run(ctx)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(t)
}

// timeExchange times a product over no tiles, which leaves the sending of V and the sum.
func timeExchange(ctx context.Context, all *device.Device, w *bench.Workload) (float64, error) {
	def, err := form.Kernel(w.Kernel).Def()
	if err != nil {
		return 0, err
	}
	job := backend.Job[float64]{Kernel: def, X: w.X, Threads: 1, Memory: memory.Default(), Recompute: true}
	plan, err := (*backend.Handle)(all).Backend().Plan64(ctx, job)
	if err != nil {
		return 0, err
	}
	defer plan.Close()
	dst, v := num.NewView[float64](w.N, w.Columns), num.NewView[float64](w.N, w.Columns)
	return fastestCall(func() error { return plan.Apply(ctx, dst, v) })
}
