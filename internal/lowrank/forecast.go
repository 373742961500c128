package lowrank

import (
	"context"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
)

// trialSeconds is about how long a forecast sweeps, by the cost model. Work of
// under quickSeconds is done in full, which leaves no doubt whether the factor will do.
const trialSeconds, quickSeconds = 0.15, 0.5

// Forecast takes the place of Finish in a dry run. It sets the device, the rank and the error
// bound of stop, and adds the time and memory of Finish and of the Problem's products.
func (s *Search) Forecast(ctx context.Context, stop *dryrun.Stop) error {
	exact, points := s.features > 0, 8*float64(s.rows())*float64(s.Job.X.Cols)
	if !s.Job.LastingX || s.Y.Rows > 0 {
		stop.Bytes += points
	}
	if err := s.keepPoints(); err != nil {
		return err
	}
	var err error
	var speed float64 // the time that the work takes, over what the cost model says
	switch {
	case exact:
		stop.Device, stop.Rank = s.Host.Name(), s.features
		speed, err = s.tryFeatures(ctx)
	case s.withProducts(0, len(s.chosen.index)) < quickSeconds:
		speed, err = s.tryAll(ctx, stop)
	default:
		speed, err = s.trySome(ctx, stop)
	}
	if err != nil {
		return err
	}
	rank, once := stop.Rank, s.withProducts(0, stop.Rank)
	stop.Seconds += speed * once
	stop.Passes, stop.Pass = float64(s.Products.Calls), speed*(s.withProducts(1, rank)-once)
	if s.Square || !exact {
		stop.Bytes += sweep.Bytes(rank, s.host().Threads(rank))
	}
	if !exact { // the pivots are chosen again, and a product prepares all points
		stop.Bytes += 8*float64(rank)*float64(s.sample) + float64(min(1, s.Products.Calls))*(2*points+16*float64(s.rows()))
		stop.Garbage += stop.Bytes // of the sweeps, which end before a solver takes its own memory
	}
	return nil
}

// withProducts is seconds for a factor of that rank, and so many of the Problem's products.
func (s *Search) withProducts(calls, rank int) float64 {
	p := *s.Problem
	p.Products = backend.Work{Calls: calls, Columns: s.Products.Columns}
	return p.seconds(rank, s.features > 0)
}

// tryAll times Finish itself, and a product with one vector.
func (s *Search) tryAll(ctx context.Context, stop *dryrun.Stop) (speed float64, err error) {
	var c *Certified
	finish, err := dryrun.Time(func() (err error) { c, err = s.Finish(ctx); return err })
	if err != nil {
		return 0, err
	}
	defer c.Close()
	stop.Device, _ = c.Device()
	stop.Rank, stop.ErrorBound = c.Rank(), c.NormError
	product, err := dryrun.Time(func() error { return multiply(silent(ctx), c, s.rows(), 1) })
	once, narrow := s.withProducts(0, c.Rank()), *s.Problem
	narrow.Products = backend.Work{Calls: 1, Columns: 1}
	speed = product / (narrow.seconds(c.Rank(), false) - once)
	stop.Seconds += finish - speed*once // so that Finish counts as it was timed
	return speed, err
}

// multiply takes a product of L·Lᵀ, for an l of n rows, with so many columns of zeros.
func multiply(ctx context.Context, l Factor, n, columns int) error {
	v, c := dense.New(n, columns), dense.New(l.Rank(), columns)
	if err := l.Project(ctx, c, v); err != nil {
		return err
	}
	return l.Times(ctx, v, c)
}

// trySome times a sweep of a few rows, and chooses pivots again with the worst of them, as Finish does with all.
func (s *Search) trySome(ctx context.Context, stop *dryrun.Stop) (speed float64, err error) {
	f, err := s.factor(ctx, len(s.chosen.index))
	if err != nil {
		return 0, err
	}
	defer f.plans.close()
	whole := s.sweepSeconds(f.Rank(), s.Square)
	step := 1 + int(whole/trialSeconds)
	var tally *sweep.Tally
	seconds, err := dryrun.Time(func() (err error) { tally, _, err = f.sweep(silent(ctx), step, nil, s.Square); return err })
	if err != nil {
		return 0, err
	}
	rows, _ := tally.Worst(s.chosen.left)
	for _, row := range rows {
		s.worst = append(s.worst, row*step)
	}
	pivoting, err := dryrun.Time(func() error { return s.choosePivots(ctx) })
	stop.Seconds += 2 * pivoting
	stop.Device, _ = f.plans.device()
	stop.Rank, stop.ErrorBound = len(s.chosen.index), float64(s.rows())*s.chosen.left
	return seconds * float64(step) / whole, err
}

// tryFeatures times the work with an exact factor on a few rows.
func (s *Search) tryFeatures(ctx context.Context) (speed float64, err error) {
	p, few := *s.Problem, *s
	p.Job.X, few.Problem = every(1+int(s.withProducts(1, s.features)/trialSeconds), p.Job.X), &p
	l := few.exactFactor()
	seconds, err := dryrun.Time(func() error {
		if p.Square {
			if _, err := l.Square(ctx, nil); err != nil {
				return err
			}
		}
		return multiply(ctx, l, p.rows(), max(1, p.Products.Columns))
	})
	return seconds / few.withProducts(1, s.features), err
}
