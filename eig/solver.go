package eig

import (
	"context"
	"errors"

	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/num"
)

// solver is one call of Lanczos. This file holds what surrounds the iteration:
// setting up, and what to do when it stops. The iteration is in lanczos.go.
type solver struct {
	// The problem, which is fixed once the iteration begins.
	k        int
	settings Settings
	space    space
	storage  storage
	file     *checkpoint.File // nil if nothing is to be saved

	// The state, which a checkpoint holds.
	operator *scaledOperator
	krylov   *krylov
	round    round
	complete bool // the locked pairs are the k most wanted

	converged int // for Progress
}

func newSolver(a Operator, traits num.Traits, k int, settings Settings, storage storage) *solver {
	space := space{n: a.SymmetricDim(), cpu: dense.On(settings.Instructions, settings.Threads)}
	s := &solver{k: k, settings: settings, space: space, storage: storage}
	s.operator = &scaledOperator{a: a, traits: traits, space: space, norm: settings.Norm, onPass: s.reportProgress}
	s.operator.reserve(storage.width)
	s.krylov = &krylov{space: space, block: storage.block, seed: settings.Seed}
	return s
}

func (s *solver) reportProgress() {
	if s.settings.Progress != nil {
		s.settings.Progress(Progress{Passes: s.operator.passes, Converged: s.converged, Wanted: s.k})
	}
}

func (s *solver) solve(ctx context.Context) (*Result, error) {
	if err := s.resume(); err != nil {
		return nil, err
	}
	if dryrun.Active(ctx) {
		return nil, s.storage.describe(s.space.n, s.k, s.complete)
	}
	if !s.complete {
		if err := s.findPairs(ctx); err != nil {
			return nil, err
		}
	}
	return s.result(ctx)
}

// findPairs leaves k pairs locked. They are complete unless the passes ran out.
func (s *solver) findPairs(ctx context.Context) error {
	if s.storage.denseOnly() {
		return s.solveDense(ctx)
	}
	if s.krylov.basis == nil { // nothing was resumed
		s.krylov.reserve(s.storage.basis)
		s.beginRound()
	}
	err := s.iterate(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return errors.Join(err, s.save())
	case err != nil:
		return err
	case s.complete:
		return s.save()
	case s.denseIsCheaper():
		return s.solveDense(ctx)
	}
	// The passes ran out. The save comes first, because locking ends the round.
	if err := s.save(); err != nil {
		return err
	}
	return s.lockUnconverged(ctx)
}

// lockUnconverged locks the wanted Ritz pairs as they are, to be returned with an error.
func (s *solver) lockUnconverged(ctx context.Context) error {
	if s.krylov.size == 0 {
		return nil
	}
	pairs, err := s.rayleighRitz(ctx, 0) // no spectral bound is tested, so any block may stand for P
	if err != nil {
		return err
	}
	wanted := s.criterion().countWanted(pairs.values, s.krylov.locked)
	return s.krylov.lock(ctx, pairs.leading(wanted), s.settings.Which, s.k)
}

// criterion returns the thresholds for the present estimate of ‖A‖.
func (s *solver) criterion() criterion {
	return criterion{k: s.k, which: s.settings.Which, tolerance: s.settings.Tolerance, accuracy: s.operator.accuracy()}
}
