package lowrank

import (
	"math"

	"github.com/kgpu/kgpu/internal/backend"
)

// This file expects times, in seconds. It counts multiply-adds and entries at the rates of a
// backend.Cost, and never reads a clock, so that a choice made by it is the same in every run.
// Its constants were measured on the machine of docs/performance.md.

// What one thread takes besides arithmetic: to prepare a point and its diagonal entry, and to make a monomial.
const perRow, perFeature = 150e-9, 3e-9

// rates returns the host's time for an entry of K, and for a multiply-add of a matrix product.
func (p *Problem) rates() (entry, multiplyAdd float64) {
	const pure = 0.65 // a product alone runs this much closer to the peak than one between the passes of k
	cost := p.Host.Cost(p.Job.Task())
	return cost.Entry, pure * cost.Multiply
}

// HostSeconds returns the time of so many multiply-adds in matrix products on the host.
func (p *Problem) HostSeconds(multiplyAdds float64) float64 {
	_, multiplyAdd := p.rates()
	return multiplyAdds * multiplyAdd
}

// pivotingSeconds is the time that so many pivots take on a sample of so many points. Blocks
// are thin, and some rows are drawn in vain, so that it runs at a fraction of the usual rates.
func (p *Problem) pivotingSeconds(points, rank int) float64 {
	const perPivot, perEntry, perCoordinate = 10e-6, 4e-9, 8e-9 // on one thread
	entry, multiplyAdd := p.rates()
	r := float64(rank)
	return r*perPivot + float64(points)*(perRow+float64(p.Job.X.Cols)*perCoordinate+r*(perEntry+3*entry+r*multiplyAdd))
}

// rowSeconds is the time to make a row of K(X,S), or of an exact factor.
func (p *Problem) rowSeconds(rank int, exact bool) float64 {
	entry, _ := p.rates()
	r, cores := float64(rank), float64(backend.Cores(p.Job.Threads))
	switch {
	case !exact:
		return perRow/cores + r*entry
	case p.Job.Kernel.Linear:
		return 8 * r * backend.HostByte(p.Job.Threads)
	}
	return (perRow + r*perFeature) / cores
}

// triangleSeconds is the time to solve for a row with U, or to add its square.
func (p *Problem) triangleSeconds(rank int) float64 {
	const padding = 32
	return p.HostSeconds(float64(rank) * float64(rank+padding) / 2)
}

// sweepSeconds is the time of a sweep with so many pivots, which a cluster's hosts share.
func (p *Problem) sweepSeconds(rank int, square bool) float64 {
	row := p.rowSeconds(rank, false) + p.triangleSeconds(rank)
	if square {
		row += p.triangleSeconds(rank)
	}
	return float64(p.rows()) * row / float64(max(1, p.Device.Traits().Hosts))
}

// seconds is the time of all work by a factor of that rank, once a sample has given its pivots.
func (p *Problem) seconds(rank int, exact bool) (seconds float64) {
	n, r := float64(p.rows()), float64(rank)
	if !exact { // screening takes about a third of the pivots
		seconds = p.sweepSeconds(rank, p.Square) + p.sweepSeconds(rank, false)/thinning + p.sweepSeconds(rank/3, false)
	} else if p.Square {
		seconds = n * (p.rowSeconds(rank, true) + p.triangleSeconds(rank))
	}
	if p.Square { // whatever the solver does with it
		seconds += p.HostSeconds(r * r * r)
	}
	half := n * (p.rowSeconds(rank, exact) + p.HostSeconds(r*float64(max(8, p.Products.Columns))))
	return seconds + 2*float64(p.Products.Calls)*half
}

// progress says what share of the digits wanted so many pivots have reached.
type progress struct {
	rank int
	way  float64
}

// predictRank returns the rank that the goal will take, after the given progress on one sample.
// In d dimensions, the digits of a smooth kernel grow as the d-th root of the rank, and those of
// a rough one as its logarithm. So it extends the power by which they have lately grown.
func predictRank(ways []progress) float64 {
	now, before := ways[len(ways)-1], ways[(len(ways)-1)/2]
	power := 0.5
	if before.rank < now.rank && before.way > 0 {
		power = min(1, math.Log(now.way/before.way)/math.Log(float64(now.rank)/float64(before.rank)))
	}
	if !(power > 0) {
		return math.Inf(1)
	}
	return float64(now.rank) * math.Pow(now.way, -1/power)
}

// isHopeless reports whether to stop pivoting, on a sample that may be full. A narrow Gaussian gains no
// digits until the pivots cover the points, so a search that looks hopeless goes on while it has cost little.
func (s *Search) isHopeless(ways []progress, most int, full bool) bool {
	const (
		little, much = 0.005, 0.5 // shares of the direct work
		patience     = 3.0        // seconds, if there is no choice
	)
	// An earlier sample has shown that the rank is low, or has come further than this one yet has.
	if len(s.chosen.index) > 0 || ways[len(ways)-1].rank < s.reached {
		return false
	}
	rank := int(min(predictRank(ways), float64(most+1)))
	if s.Direct == 0 {
		return rank > most && s.spent > patience
	}
	// What is left must take under half of the direct time, since predictions fall short.
	if rank <= most && 2*(s.seconds(rank, false)+2*s.pivotingSeconds(min(s.rows(), perPivot*rank), rank)) < s.Direct {
		return s.spent > much*s.Direct
	}
	// The next sample would have to come as far again before it showed anything new.
	again := s.pivotingSeconds(min(s.rows(), 4*s.sample), s.sample/perPivot)
	return s.spent > little*s.Direct || full && s.spent+again > 2*little*s.Direct
}
