package lowrank

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// Search is a factor in the making. [Begin] finds out cheaply whether there is one, and
// [Search.Finish] does the work on all rows.
//
// Their errors are of kind ErrInput if the kernel can have no factor, and of kind
// ErrNotConverged if none is accurate, small or quick enough.
type Search struct {
	*Problem
	features int     // of an exact factor, or 0
	largest  float64 // max|K|, if that is known before a sweep

	sample  int     // how many rows are drawn at random
	reached int     // the rank for which the last sample proved too small
	worst   []int   // and the rows that sweeps have found to be the worst
	tighter float64 // a factor of at most 1 on the errors at which pivoting stops
	level   float64 // of the entries' errors, once a factor has measured it
	spent   float64 // seconds
	chosen  choice
}

// Begin chooses an exact factor, or pivots for a sample of the points.
func Begin(ctx context.Context, p Problem) (s *Search, err error) {
	s = &Search{Problem: &p, sample: firstSample, tighter: 1}
	def, little := p.Job.Kernel, 0 < p.Direct && p.Direct < leastSeconds
	if p.Y.Rows > 0 && little {
		return nil, errSlower
	}
	if p.Y.Rows > 0 {
		if s.largest, err = p.largestOfCross(ctx); err != nil {
			return nil, err
		}
	}
	switch {
	case s.chooseFeatures(ctx):
		return s, nil
	case little:
		return nil, errSlower
	// Most proofs hold on any points, and then those need not be read.
	case !def.Semidefinite(math.Inf(1)) && !def.Semidefinite(max(p.reach(p.Job.X), p.reach(p.Y))):
		return nil, fault.Input("a low-rank product needs a kernel that is proved positive semi-definite on the points, and %s is not", def.Spec)
	}
	return s, s.choosePivots(ctx)
}

// leastSeconds is the direct work below which no pivots are sought, since there is nothing worth saving.
const leastSeconds = 0.03

var errSlower = unreachable("it would be slower than the direct product")

func unreachable(format string, args ...any) error {
	return fault.New(fault.ErrNotConverged, "no low-rank factor of K will do: "+format, args...)
}

const mostRounds = 8 // of screening, and of sweeps

// Finish returns the factor, which the caller closes.
func (s *Search) Finish(ctx context.Context) (*Certified, error) {
	if err := s.keepPoints(); err != nil {
		return nil, err
	}
	if s.features > 0 {
		return s.exactFactor(), nil
	}
	if err := s.screen(ctx); err != nil {
		return nil, err
	}
	before, rankBefore := math.Inf(1), 0
	for round := 1; ; round++ {
		c, tally, err := s.certify(ctx)
		if err != nil {
			return nil, err
		}
		allowed, err := s.allowedNorm(ctx, c)
		if err != nil {
			return nil, cmp.Or(err, c.Close())
		}
		miss := max(c.EntryError/s.Accuracy, c.NormError/allowed)
		if miss <= 1 {
			return c, nil
		}
		// More pivots are no use if the errors are down to rounding, or if the last ones gained little.
		rounding := s.chosen.exhausted && c.EntryError <= s.Accuracy && c.NormError <= 2*s.chosen.trace*s.chosen.left
		failure := s.explain(c, allowed)
		if !rounding && round < mostRounds && (miss < before/2 || c.Rank() > rankBefore+rankBefore/64) {
			failure = s.addWorstRows(ctx, tally, c.NormError > allowed || miss > before/margin)
		}
		if failure != nil && ctx.Err() == nil && c.EntryError <= s.Accuracy && !s.Norm.Binding {
			return c, nil
		}
		if err := cmp.Or(failure, c.Close()); err != nil {
			return nil, err
		}
		before, rankBefore = miss, c.Rank()
	}
}

// addWorstRows chooses pivots again, after a sweep that has missed the goal, and aims lower if asked.
func (s *Search) addWorstRows(ctx context.Context, tally *sweep.Tally, lower bool) error {
	rows, _ := tally.Worst(s.chosen.left)
	s.worst = append(s.worst, rows...)
	if lower {
		s.tighter /= 4
	}
	return s.choosePivots(ctx)
}

// explain says what a factor that more pivots do not improve has missed.
func (s *Search) explain(c *Certified, allowed float64) error {
	if c.EntryError >= 1 && s.largest > 0 {
		return unreachable("the entries of K(Y,X) are too small beside k(x,x) to keep a digit")
	}
	if c.EntryError > s.Accuracy {
		return unreachable("at rank %d its entries are sure only to %.1e of the largest, and the accuracy is %.1e", c.Rank(), c.EntryError, s.Accuracy)
	}
	return unreachable("at rank %d its error has a norm of %.1e, and the tolerance allows %.1e", c.Rank(), c.NormError, allowed)
}

// A sweep that finds a row which the sample has missed must be repeated. Two cheaper ones first
// find most such rows: all pivots on one row in thinning find the edges of the data, and
// the pivots down to a coarse share of the diagonal on all rows find the outliers.
const (
	thinning = 16
	coarse   = 1e-4
)

// screen chooses pivots again with the worst rows of those two sweeps, if any is much worse than the sample.
func (s *Search) screen(ctx context.Context) error {
	const (
		worse = margin / 4
		far   = 0.01 // the error of a row that is near no pivot, over its diagonal entry
	)
	if s.sample == s.rows() {
		return nil
	}
	ctx = s.stage(ctx, "looking for outliers")
	thin, err := s.findWorst(ctx, len(s.chosen.index), thinning, s.chosen.left)
	if err != nil {
		return err
	}
	suffices := thin.EntryError <= worse*s.chosen.left && thinning*thin.NormError <= s.chosen.allowedNorm/2
	for range mostRounds {
		all, err := s.findWorst(ctx, max(1, s.chosen.coarse), 1, max(coarse, s.chosen.left))
		if err != nil || suffices && all.EntryError <= worse*max(coarse, s.chosen.left) {
			return err
		}
		if err := s.choosePivots(ctx); err != nil {
			return err
		}
		if _, crowded := all.Worst(max(far, margin*s.Accuracy)); !crowded { // or else there may be more such rows
			return nil
		}
	}
	return nil
}

// findWorst sweeps every step-th row with the first so many pivots, and notes the worst rows whose error is above the least.
func (s *Search) findWorst(ctx context.Context, rank, step int, least float64) (*sweep.Tally, error) {
	f, err := s.factor(ctx, rank)
	if err != nil {
		return nil, err
	}
	defer f.plans.close()
	f.options.Least = least
	tally, _, err := f.sweep(ctx, step, nil, false)
	if err != nil {
		return nil, err
	}
	s.spent += s.sweepSeconds(rank, false) / float64(step)
	rows, _ := tally.Worst(least)
	for _, row := range rows {
		s.worst = append(s.worst, row*step)
	}
	return tally, nil
}

// certify sweeps all rows with all pivots.
func (s *Search) certify(ctx context.Context) (*Certified, *sweep.Tally, error) {
	f, err := s.factor(ctx, len(s.chosen.index))
	if err != nil {
		return nil, nil, err
	}
	tally, square, err := f.sweep(s.stage(ctx, "checking the factor"), 1, nil, s.Square)
	if err == nil {
		err = checkRange(tally.Largest)
	}
	if err != nil {
		return nil, nil, cmp.Or(err, f.plans.close())
	}
	s.spent += s.sweepSeconds(f.Rank(), s.Square)
	largest := cmp.Or(s.largest, tally.Largest)
	return &Certified{f, tally.EntryError * max(1, tally.Largest/largest), tally.NormError, largest, square, f.plans, s.Problem}, tally, nil
}

// factor returns that of the first so many pivots. The caller closes its plans.
func (s *Search) factor(ctx context.Context, rank int) (f *pivoted, err error) {
	f = &pivoted{Problem: s.Problem, plans: &plans{}, index: s.chosen.index[:rank], u: dense.Block(s.chosen.u, 0, rank, 0, rank)}
	// As many of the worst rows are kept as can join the sample at a few per cent of a sweep's cost.
	all := len(s.chosen.index)
	f.pivots, f.options.Worst = s.pick(f.index), max(2*all+firstSample, min(s.rows()/128, 64*all))
	f.options.Least = s.chosen.left
	batches := backend.Work{Calls: num.CeilDiv(s.rows(), sweep.BatchRows), Rows: sweep.BatchRows}
	if f.plans.onPivots, err = s.plan(ctx, s.Device, f.pivots, batches); err != nil {
		return nil, err
	}
	if f.options.Level, err = f.level(ctx); err == nil && !num.Finite(f.options.Level) {
		err = unreachable("the rounding of its entries cannot be measured, since x·y leaves the range of float64: scale the points")
	}
	if err != nil {
		return nil, cmp.Or(err, f.plans.close())
	}
	s.level = f.options.Level
	return f, nil
}

// allowedNorm returns the bound on the error of c that the goal sets, or a lower one if c meets that.
func (s *Search) allowedNorm(ctx context.Context, c *Certified) (float64, error) {
	if c.square == nil {
		return unlimited(s.Norm.Absolute), nil
	}
	rank := c.Rank()
	diagonal := make([]float64, rank)
	for i := range diagonal {
		diagonal[i] = c.square.At(i, i)
	}
	if least := s.Norm.allowed([]float64{slices.Max(diagonal)}); c.NormError <= least || s.Norm.Value == 0 {
		return least, nil
	}
	pairs, err := eig.Lanczos(ctx, s.host().CPU.Small(dense.Block(c.square, 0, rank, 0, rank)), min(rank, s.Norm.Value),
		&eig.Settings{Tolerance: 0.01, Threads: s.Job.Threads, Instructions: s.Host.Traits().Instructions})
	if err != nil {
		return 0, err
	}
	return s.Norm.allowed(pairs.Values), nil
}

// checkRange refuses a K whose largest entry is so far from 1 that the squares of its eigenvalues,
// or of its errors, might leave the range of float64.
func checkRange(largest float64) error {
	const furthest = 1e120
	if !(1/furthest <= largest && largest <= furthest) {
		return unreachable("its largest entry is %.3g, and must lie between %.0e and %.0e: scale the kernel or the points", largest, 1/furthest, furthest)
	}
	return nil
}
