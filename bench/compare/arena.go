package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/device"
	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

const seed = 1

// secondsPerRow ends a row's turns early, once each contestant has had its fewest.
const secondsPerRow, secondsPerPairedRow = 3, 9

// arena is where contestants take turns.
type arena struct {
	settings gram.Settings
	limits   bench.Limits
	rounds   int
	python   python
	exact    map[int][]float64 // the reference of valuesError, by N
	twin     *bench.Workload   // of the row in play
}

// turn is one run by one contestant.
type turn struct {
	bench.Outcome         // with no Digest if the contestant answers another question
	Variant       string  // how a peer went about it
	PeakBytes     int64   // resident, in a process of its own
	Error         float64 // from valuesError or checkPairs
	Stopped       bool    // at its time limit, with no answer
}

// play gives every contestant the same number of turns, and keeps the best of each.
func (a *arena) play(ctx context.Context, r row) (*result, error) {
	if r.dense() {
		return a.playDense(ctx, r)
	}
	if r.model() {
		return a.playModel(ctx, r)
	}
	w, err := bench.Prepare(ctx, r.Case, seed)
	if err != nil {
		return nil, err
	}
	if r.twin.N > 0 {
		if a.twin, err = bench.Prepare(ctx, r.twin, seed); err != nil {
			return nil, err
		}
		defer func() { a.twin = nil }()
	}
	best := &result{Date: time.Now().Truncate(time.Second), N: r.N, Limits: a.limits, Times: map[string]timing{}}
	var first turn
	fewest, most := r.turns(r.contestants[0], a.rounds)
	order, enough := slices.Clone(r.contestants), float64(secondsPerRow)
	if r.paired() {
		enough = secondsPerPairedRow
	}
	for spent := 0.0; best.Rounds < fewest || best.Rounds < most && spent < enough; best.Rounds++ {
		if r.paired() && best.Rounds > 0 {
			slices.Reverse(order) // so that neither gains by going second
		}
		for _, name := range order {
			if _, most := r.turns(name, a.rounds); best.Rounds >= most {
				continue
			}
			recyclePages(r.numbersTouched())
			t, err := a.take(ctx, r, name, w, first.Form.Rank)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if name == r.contestants[0] {
				first, best.Device = t, t.Device
			}
			missed := 0
			if r.Work == bench.Laplacian && t.Digest != nil {
				if missed, err = missedValues(first.Digest, t.Digest); err != nil {
					return nil, fmt.Errorf("%s and %s %w", r.contestants[0], name, err)
				}
				t.Digest = nil
			}
			difference, err := disagreement(r.Precision, first.Digest, t.Digest)
			if err == nil && r.Work == bench.Eig {
				err = sameValues(first.Digest, t.Digest)
			}
			if err != nil {
				return nil, fmt.Errorf("%s and %s %w", r.contestants[0], name, err)
			}
			earlier, ok := best.Times[name]
			if !ok || t.Seconds < earlier.Seconds {
				earlier.Seconds, earlier.Passes, earlier.Variant = t.Seconds, len(t.Passes), t.Variant
			}
			if r.lowRank() {
				earlier.Rank, earlier.EntryError, earlier.Error = t.Form.Rank, t.Form.EntryError, max(earlier.Error, t.Error)
			}
			if r.paired() {
				earlier.Turns = append(earlier.Turns, t.Seconds)
			}
			earlier.Missed = max(earlier.Missed, missed)
			earlier.Difference, earlier.PeakBytes = max(earlier.Difference, difference), max(earlier.PeakBytes, t.PeakBytes)
			best.Times[name] = earlier
			spent += t.Seconds
		}
	}
	if hasFloor(r) {
		best.Floor = a.limits.Floor(r.Case, first.Passes)
	}
	best.Peers = a.python.versions
	return best, nil
}

// numbersTouched is more than any contestant holds in large arrays, or 0 if they are small or the turn is long.
func (r row) numbersTouched() int {
	switch {
	case r.group == "gram" || r.group == "eig" || r.group == "learn" || r.group == "formula":
		return 3 * r.N * r.N
	case (r.group == "auto" || r.group == "integers" || r.group == "cliffs") && r.Work != bench.Apply:
		return 2 * r.N * r.N
	case r.group == "nystroem" || r.group == "pca":
		return 3 * r.N * max(r.D, 256)
	case r.Work == bench.Laplacian:
		return 512 * r.N
	}
	return 0
}

// recyclePages uses and frees memory for count numbers. A virtual machine may hand
// free pages to its host, and whoever next touches them waits tens of times longer.
func recyclePages(count int) {
	const perPage = 512
	if count == 0 {
		return
	}
	numbers := memory.Make[float64](count)
	for i := 0; i < count; i += perPage {
		numbers[i] = 1
	}
	debug.FreeOSMemory()
}

func hasFloor(r row) bool { return r.group == "gram" || r.group == "apply" || r.group == "eig" }

// disagreement returns the largest difference between two digests, as a share of
// the largest value. The bounds allow for the peers, whose ntk keeps only half
// the digits on the diagonal.
func disagreement(precision string, ours, theirs []float64) (float64, error) {
	if theirs == nil {
		return 0, nil
	}
	if len(ours) != len(theirs) {
		return 0, fmt.Errorf("gave %d and %d numbers", len(ours), len(theirs))
	}
	bound := map[string]float64{"f64": 1e-7, "f32": 2e-3}[precision]
	difference := floats.Distance(ours, theirs, math.Inf(1)) / floats.Norm(ours, math.Inf(1))
	if floats.HasNaN(ours) || floats.HasNaN(theirs) || !(difference <= bound) {
		return 0, fmt.Errorf("differ by %.2g of the largest value, or by a NaN", difference)
	}
	return difference, nil
}

// sameValues compares each eigenvalue by its own size, since the last may be a
// billionth of the first. The absolute part allows for the peers' diagonal.
func sameValues(ours, theirs []float64) error {
	for i, value := range theirs {
		if !(math.Abs(value-ours[i]) <= 1e-7*(math.Abs(ours[i])+1)) {
			return fmt.Errorf("differ in eigenvalue %d: %g and %g", i+1, ours[i], value)
		}
	}
	return nil
}

// missedValues returns how many of our smallest eigenvalues a peer has passed over, as ARPACK does with copies.
// Both lists ascend, and come with small residuals. It is an error if the peer has one that we lack.
func missedValues(ours, theirs []float64) (missed int, err error) {
	const apart = 2 * bench.Tolerance
	if len(ours) != len(theirs) {
		return 0, fmt.Errorf("gave %d and %d numbers", len(ours), len(theirs))
	}
	for _, value := range ours {
		switch {
		case theirs[0] > value+apart:
			missed++
		case theirs[0] >= value-apart:
			theirs = theirs[1:]
		default:
			return 0, fmt.Errorf("differ in the eigenvalue %g", theirs[0])
		}
	}
	return missed, nil
}

// take gives a contestant a turn, on w or on its own variation of it. rank is that of the first contestant's factor.
func (a *arena) take(ctx context.Context, r row, name string, w *bench.Workload, rank int) (t turn, err error) {
	s, other, varied := a.settings, w.Case, true
	s.Product, s.Threads = r.product(name), r.threads
	if r.device != "" {
		if s.Device, err = device.Open(r.device); err != nil {
			return t, err
		}
		defer s.Device.Close()
	}
	switch name {
	case twin, general:
		t, err = a.run(ctx, kgpu, a.twin, s, 0)
		t.Digest = nil // It has had its own check.
		return t, err
	case recomputed:
		other.Recompute = true
	case withExp:
		other.Kernel = kernel.Exp(1)
	case withVectors:
		other.ValuesOnly = false
	case oneProduct:
		other.Work = bench.Apply
	case tenth:
		other.N = max(other.N/10, other.Top, 1)
	case hundredth:
		other.N, other.Recompute = max(other.N/100, other.Top), true
	default:
		varied = false
	}
	if varied {
		if w, err = bench.Prepare(ctx, other, seed); err != nil {
			return t, err
		}
	}
	if t, err = a.run(ctx, name, w, s, rank); err == nil && r.ValuesOnly && t.Digest != nil {
		t.Error, err = a.valuesError(ctx, name, w, t.Digest)
		t.Digest = nil
	}
	if varied && name != recomputed {
		t.Digest = nil
	}
	return t, err
}

func (a *arena) run(ctx context.Context, name string, w *bench.Workload, s gram.Settings, rank int) (turn, error) {
	switch name {
	case kgpu, recomputed, withExp, withVectors, oneProduct, hundredth, direct:
		outcome, err := w.Run(ctx, s)
		return turn{Outcome: outcome}, err
	case tenth:
		return launch(ctx, alone, w, s.Product)
	case alone, oneRank, twoRanks, twoThreads, exchange:
		return launch(ctx, name, w, s.Product)
	case command, dryRun:
		return runCommand(ctx, w, name == dryRun)
	case oneRow, reading:
		if w.Precision == "f32" {
			return smallCall[float32](ctx, name, w, s)
		}
		return smallCall[float64](ctx, name, w, s)
	case newAndFill, plainLoop:
		return smallGram(ctx, name, w, s)
	case spectrum:
		return timeSpectrum(ctx, w)
	case gonum:
		return gonumGram(ctx, w)
	case nystroemSVD, nystroemSquare:
		if rank == 0 {
			return turn{}, errors.New("kgpu took the direct product, so there is no rank to match")
		}
	}
	debug.FreeOSMemory()
	return a.python.ask(ctx, name, w, rank)
}

// valuesError returns the largest relative error in eigenvalues of exp on the sphere in three dimensions.
// kgpu must keep its tolerance. Nystroem has none, and need only be plainly the same question.
func (a *arena) valuesError(ctx context.Context, name string, w *bench.Workload, values []float64) (float64, error) {
	if a.exact[w.N] == nil {
		reference, err := a.python.ask(ctx, harmonics, w, 0)
		if err != nil {
			return 0, err
		}
		a.exact[w.N] = reference.Digest
	}
	bound := eig.DefaultTolerance
	if name == nystroemSVD || name == nystroemSquare {
		bound = 1e-6
	}
	if len(values) != w.Top {
		return 0, fmt.Errorf("gave %d eigenvalues, not %d", len(values), w.Top)
	}
	var worst float64
	for i, exact := range a.exact[w.N] {
		if worst = max(worst, math.Abs(values[i]-exact)/exact); !(worst <= bound) {
			return 0, fmt.Errorf("eigenvalue %d is %g, not %g", i+1, values[i], exact)
		}
	}
	return worst, nil
}

// gonumGram fills the matrix of exp with gonum and math.Exp, on all cores and on
// huge pages, computing half of it.
func gonumGram(ctx context.Context, w *bench.Workload) (turn, error) {
	debug.FreeOSMemory()
	start := time.Now()
	x, k := mat.NewDense(w.N, w.D, w.X.Data), mat.NewDense(w.N, w.N, memory.Make[float64](w.N*w.N))
	transposed := mat.DenseCopyOf(x.T())
	const strip = 64
	err := parallel.For(ctx, parallel.Threads(0), num.CeilDiv(w.N, strip), func(_, task int) error {
		lo, hi := task*strip, min(w.N, (task+1)*strip)
		upper := k.Slice(lo, hi, lo, w.N).(*mat.Dense)
		upper.Mul(x.Slice(lo, hi, 0, w.D), transposed.Slice(0, w.D, lo, w.N))
		for i := range hi - lo {
			row := upper.RawRowView(i)
			for j, t := range row {
				row[j] = math.Exp(t)
			}
		}
		for j := hi; j < w.N; j++ {
			mirror := k.RawRowView(j)[lo:hi]
			for i := range mirror {
				mirror[i] = upper.RawRowView(i)[j-lo]
			}
		}
		return nil
	})
	seconds := time.Since(start).Seconds()
	return turn{Outcome: bench.Outcome{Seconds: seconds, Digest: w.GramDigest(k.At)}, Variant: "symmetric strips, a thread each"}, err
}
