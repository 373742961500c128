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

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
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
	coarse    int        // how many of them have a remainder above that share of their diagonal entry
	left      float64    // the largest such share that they leave on the sample
	exhausted bool       // that is only rounding
	// trace is that of K, and allowedNorm the goal for ‖E‖₂, both roughly.
	trace, allowedNorm float64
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
	report := backend.ProgressOf(s.stage(ctx, "choosing pivots"))
	b, err := s.balance(silent(ctx), rows)
	if err != nil {
		return false, err
	}
	defer b.plan.Close()
	if len(rows) < s.rows() && b.largest == 0 { // the sample may have missed all that is not zero
		s.sample *= 4
		return false, nil
	}
	if err := checkRange(b.largest); err != nil {
		return false, err
	}

	most, limit := s.mostRank(len(rows))
	enough := len(rows)
	if len(rows) < s.rows() {
		enough = s.sample/perPivot + min(len(s.worst)/2, 2*s.sample)
	}
	p := NewPivoting(s.host().CPU, b.diagonal, b.rows, max(1, min(most, enough)), s.rule())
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
			values = append(values, b.square(p.F().RawRowView(i))*float64(s.rows())/float64(len(rows)))
		}
		slices.SortFunc(values, func(a, b float64) int { return cmp.Compare(b, a) })
		if len(p.Pivots) == 0 {
			return false, unreachable("its first pivots leave an error that is not semi-definite")
		}
		way, limited := s.wayToGoal(p, b, values)
		ways = append(ways, progress{len(p.Pivots), way})
		report(int64(1000*min(1, way*way)), 1000)
		if exhausted := !added && p.Room() > 0; way >= 1 || exhausted || len(p.Pivots) == s.rows() {
			s.chosen = b.choice(p, rows, s.rows())
			s.chosen.exhausted, s.chosen.allowedNorm = exhausted || limited, s.Norm.allowed(values)
			return true, nil
		}
		if len(p.Pivots) >= most || s.isHopeless(ways, most, p.Room() == 0) {
			return false, unreachable("at rank %d an entry is still off by %.1e of its size, and %s", len(p.Pivots), b.worst(p.Rest), limit)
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
func (s *Search) wayToGoal(p *Pivoting, b *balanced, values []float64) (way float64, limited bool) {
	digits := func(reached, wanted, first, least float64) float64 {
		limited, wanted = limited || wanted < least, max(wanted, least)
		if reached <= wanted {
			return 1
		}
		return max(0, math.Log(reached/first)/math.Log(min(wanted/first, 0.5)))
	}
	trace, share := b.trace(b.diagonal), float64(len(p.Rest))/float64(s.rows())
	way = min(
		digits(b.worst(p.Rest), s.tighter*s.Accuracy*min(1, cmp.Or(s.largest, b.largest)/b.largest)/margin, 1, p.Noise),
		digits(b.trace(p.Rest), s.tighter*s.Norm.allowed(values)*share/(margin/4), trace, p.Noise*trace/4))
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
