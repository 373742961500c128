package lowrank

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

// This file chooses pivots on a sample, which grows until it has several points for each.

const (
	firstSample = 384
	perPivot    = 4 // the least points for each pivot
	// margin is how much smaller than the goal the errors on the sample must be, to leave room for the other rows.
	margin = 16
)

// rule keeps each pivot within a factor of 8 of the largest remainder, and stops near rounding.
// Errors of a relative size δ have a norm of about 2δ times the length of a row of K(S,S).
func (s *Search) rule() Rule {
	return Rule{Block: 32, Greed: 0.25, Noise: 12 * num.Roundoff64, Shift: 2 * max(1.25*num.Roundoff64, s.level-arithmetic)}
}

// A choice is some pivots, and what they leave of the sample.
type choice struct {
	index     []int      // among all points
	u         *mat.Dense // K(S,S) = UᵀU
	left      float64    // the largest error on the sample
	exhausted bool       // that is only rounding
}

// choosePivots sets s.chosen.
func (s *Search) choosePivots(ctx context.Context) error {
	for {
		rows := s.sampleRows()
		done, err := s.pivotOn(ctx, rows)
		if entry, ok := errors.AsType[*fault.EntryError](err); ok {
			entry.Row, entry.Col = rows[entry.Row], rows[entry.Col]
		}
		if done || err != nil {
			return err
		}
	}
}

// sampleRows returns the rows among which pivots are chosen. They are the same in every run.
func (s *Search) sampleRows() []int {
	n := s.rows()
	if 2*s.sample >= n {
		s.sample = n
		return num.Range(0, n)
	}
	rows, random := slices.Clone(s.worst), rand.New(rand.NewPCG(0, 6))
	for range s.sample {
		rows = append(rows, random.IntN(n))
	}
	slices.Sort(rows)
	return slices.Compact(rows)
}

// pivotOn chooses pivots among the given rows. It is not done if they prove too few.
func (s *Search) pivotOn(ctx context.Context, rows []int) (done bool, err error) {
	report, quiet := backend.ProgressOf(s.stage(ctx, "choosing pivots")), silent(ctx)
	plan, err := s.plan(quiet, s.Host, s.pick(rows), backend.Work{})
	if err != nil {
		return false, err
	}
	defer plan.Close()
	diagonal := slices.Repeat([]float64{s.Job.Kernel.Variance}, len(rows))
	if !s.Job.Kernel.Radial() {
		if err := plan.Diag(quiet, diagonal); err != nil {
			return false, err
		}
	}
	if len(rows) < s.rows() && floats.Max(diagonal) == 0 { // the sample may have missed all that is not zero
		s.sample *= 4
		return false, nil
	}
	if err := checkRange(floats.Max(diagonal)); err != nil {
		return false, err
	}

	most, limit := s.mostRank(len(rows))
	enough := len(rows)
	if len(rows) < s.rows() {
		enough = s.sample/perPivot + min(len(s.worst)/2, 2*s.sample)
	}
	p := NewPivoting(s.host().CPU, diagonal, func(_ context.Context, dst *mat.Dense, index []int) error {
		return plan.Rows(quiet, dense.ViewOf(dst), index)
	}, max(1, min(most, enough)), s.rule())
	var values []float64 // of K, roughly
	var ways []progress
	s.spent += s.pivotingSeconds(len(rows), 0)
	for {
		rank := len(p.Pivots)
		added, err := p.Step(ctx)
		if err != nil {
			return false, err
		}
		s.spent += s.pivotingSeconds(len(rows), len(p.Pivots)) - s.pivotingSeconds(len(rows), rank)
		for i := rank; i < len(p.Pivots); i++ {
			column := p.F().RawRowView(i)
			values = append(values, floats.Dot(column, column)*float64(s.rows())/float64(len(rows)))
		}
		if len(p.Pivots) == 0 {
			return false, unreachable("its first pivots leave an error that is not semi-definite")
		}
		way, limited := s.wayToGoal(p, values)
		ways = append(ways, progress{len(p.Pivots), way})
		report(int64(1000*min(1, way*way)), 1000)
		if exhausted := !added && p.Room() > 0; way >= 1 || exhausted || len(p.Pivots) == s.rows() {
			s.chosen = choice{u: columnsAt(p.F(), p.Pivots), left: floats.Norm(p.Rest, math.Inf(1)), exhausted: exhausted || limited}
			for _, i := range p.Pivots {
				s.chosen.index = append(s.chosen.index, rows[i])
			}
			return true, nil
		}
		if len(p.Pivots) >= most || s.isHopeless(ways, most, p.Room() == 0) {
			return false, unreachable("at rank %d an entry is still off by %.1e of the largest, and %s", len(p.Pivots), floats.Max(p.Rest)/floats.Max(diagonal), limit)
		}
		if p.Room() == 0 {
			const spare = 1.25
			s.reached = len(p.Pivots)
			s.sample = int(min(max(spare*perPivot*predictRank(ways), 2*float64(s.sample)), 4*float64(s.sample)))
			return false, nil
		}
	}
}

// wayToGoal returns the share of the digits wanted that the pivots have reached on the
// sample, and whether rounding keeps those digits from being enough.
func (s *Search) wayToGoal(p *Pivoting, values []float64) (way float64, limited bool) {
	digits := func(reached, wanted, first, least float64) float64 {
		limited, wanted = limited || wanted < least, max(wanted, least)
		if reached <= wanted {
			return 1
		}
		return max(0, math.Log(reached/first)/math.Log(min(wanted/first, 0.5)))
	}
	values = slices.Sorted(slices.Values(values))
	slices.Reverse(values)
	largest, trace, share := floats.Max(p.diagonal), floats.Sum(p.diagonal), float64(len(p.Rest))/float64(s.rows())
	way = min(
		digits(floats.Max(p.Rest), s.tighter*s.Accuracy*cmp.Or(s.largest, largest)/margin, largest, p.Noise*largest),
		digits(floats.Norm(p.Rest, 1), s.tighter*s.Norm.allowed(values)*share/(margin/4), trace, p.Noise*trace/4))
	return way, limited
}

// mostRank returns the highest rank that will do, for a sample of so many points, and what sets it.
func (s *Search) mostRank(points int) (most int, limit string) {
	const alwaysLow = 1024
	n := s.rows()
	most, limit = min(n, max(alwaysLow, n/4*3)), "the rank that it needs is not low"
	lower := func(tooHigh func(rank int) bool, why string) {
		if rank := sort.Search(most, func(rank int) bool { return tooHigh(rank + 1) }); rank < most {
			most, limit = rank, why
		}
	}
	lower(func(rank int) bool { return s.MostRank > 0 && rank > s.MostRank }, fmt.Sprintf("the rank may be only %d", s.MostRank))
	lower(func(rank int) bool {
		return max(sweep.Bytes(rank, 1), 8*float64(rank)*float64(points+2*rank)) > float64(s.Job.Memory)
	}, "the rank that it needs does not fit in "+memory.Size(float64(s.Job.Memory)))
	lower(func(rank int) bool { return s.spent+s.seconds(rank, false) > unlimited(s.Direct) }, "the rank that it needs is slower than the direct product")
	return most, limit
}
