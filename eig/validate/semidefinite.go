package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// SemidefiniteSettings adjusts Semidefinite. A nil pointer or a zero field means
// the default.
type SemidefiniteSettings struct {
	// Single says that the entries were at some time rounded to float32. It is
	// implied by an operator whose Roundoff or whose entries show that.
	Single  bool
	Seed    uint64
	Threads int
	Memory  int64 // bytes of working storage, without those of an operator that the caller made
	// Gram says where SemidefiniteGram evaluates the kernel, and hears of its progress.
	// Its Threads and Memory stand in for those above where they are zero.
	Gram *gram.Settings
}

// Definiteness says whether a matrix is positive semi-definite.
type Definiteness struct {
	// Verdict is Fail if an eigenvalue lies below −Tolerance, and Pass if none does.
	Verdict Verdict
	Reason  string // one line on how that is known
	// Smallest is the least eigenvalue found. Up to rounding, the true one is no larger.
	Smallest float64
	// Tolerance is as much as rounding in the entries can explain: 1e-12 of the
	// matrix's 2-norm, 1e-5 in single precision, and more for entries of few digits.
	// It is less if Smallest belongs to rows that are far smaller than the rest.
	Tolerance float64
	Passes    int // products with the matrix
	// Device names what evaluated the kernel in SemidefiniteGram, and Note has any
	// remark for the user, such as that K is numerically the identity.
	Device, Note string
}

const (
	searchPasses  = 40
	mostPasses    = 300
	mostFactoring = 20000 // rows
	leastVectors  = 128   // that Lanczos may keep beside a factor which takes all of Memory
)

// Semidefinite decides whether the symmetric matrix a is positive semi-definite
// to within rounding.
//
// Each row is judged at its own scale, so that large ones hide nothing. A gram.Operator,
// or a matrix from eig.FromSymmetric, is judged at the precision that its entries show.
// The verdict is Inconclusive where it would depend on how they were rounded, or on
// the error of an approximate product.
//
// Lanczos soon finds a negative eigenvalue that stands clear of the rest. But
// most eigenvalues of a Gram matrix crowd near zero, where it can miss a
// slightly negative one. So where it finds none, a plus its tolerances is factored
// by Cholesky, which settles the matter, provided that a has at most 20,000 rows
// and 8 bytes for each entry fit in Memory. Otherwise the verdict is Pass only
// if Lanczos converges at the bottom of the spectrum, and else Inconclusive.
func Semidefinite(ctx context.Context, a eig.Operator, s *SemidefiniteSettings) (*Definiteness, error) {
	if dense.IsNil(a) {
		return nil, fault.Input("the operator is nil")
	}
	s = cmp.Or(s, &SemidefiniteSettings{})
	g := s.resources()
	t := &search{single: s.Single, solver: eig.Settings{Seed: s.Seed, Threads: g.Threads, Memory: g.Memory,
		Instructions: (*backend.Handle)(g.Device).Traits().Instructions}}
	t.a, t.hasEntries = gram.AsOperator(a)
	return t.run(ctx, nil)
}

// SemidefiniteGram is Semidefinite for the Gram matrix of k at the points x. From them it
// knows the rounding of each row, which Semidefinite has to guess. Memory covers the
// matrix too, and room for factoring comes first. With kernel.Precomputed, x is K itself.
func SemidefiniteGram[T float32 | float64](ctx context.Context, k kernel.Kernel, x gram.View[T], s *SemidefiniteSettings) (*Definiteness, error) {
	s = cmp.Or(s, &SemidefiniteSettings{})
	formula, err := errorsOf(k, x)
	if err != nil {
		return nil, err
	}
	g := s.resources()
	g.Product = gram.Direct // a factor is semi-definite whatever K is
	total := memory.Budget(g.Memory, 0)
	use := gram.Use{Eigenpairs: 1, Eig: eig.Settings{Seed: s.Seed}, Bytes: factorBytes(x.Rows, total)}
	a, solver, err := gram.Open(ctx, k, x, use, g)
	if stop := dryrun.Stopped(err); stop != nil {
		return nil, forecastSearch(ctx, stop, k, x, s, use.Bytes > 0)
	}
	if err != nil {
		return nil, err
	}
	defer a.Close()
	solver.Memory = min(total, solver.Memory+use.Bytes)
	t := &search{single: s.Single, solver: solver, ofPoints: !k.IsPrecomputed()}
	t.a, t.hasEntries = gram.AsOperator(a)
	d, err := t.run(ctx, formula)
	if err != nil {
		return nil, err
	}
	device, notes, err := gram.Describe(ctx, a)
	if err != nil {
		return nil, err
	}
	d.Device, d.Note = device, strings.Join(notes, "; ")
	return d, nil
}

// resources returns the device, threads and memory of the whole test.
func (s *SemidefiniteSettings) resources() *gram.Settings {
	g := *cmp.Or(s.Gram, &gram.Settings{})
	g.Threads, g.Memory = cmp.Or(s.Threads, g.Threads), cmp.Or(s.Memory, g.Memory)
	return &g
}

// factorBytes returns what it takes to factor a matrix of order n, or 0 if that is
// beyond the limits.
func factorBytes(n int, bound int64) int64 {
	if bytes := 8 * int64(n) * int64(n); n <= mostFactoring && bytes <= bound {
		return bytes
	}
	return 0
}

// A search looks for a negative eigenvalue of a.
type search struct {
	a          gram.Operator[float64]
	hasEntries bool         // a gives them without products
	ofPoints   bool         // they are computed from a kernel, and so have all their digits
	single     bool         // as in SemidefiniteSettings
	solver     eig.Settings // the seed, threads and memory of the whole search

	*allowance
	factors bool       // the matrix is small enough to factor
	entries *mat.Dense // room for factoring, once that is needed
	passes  int
}

// run decides. formula may be nil.
func (s *search) run(ctx context.Context, formula entryErrors) (*Definiteness, error) {
	norm, err := s.norm(ctx, s.a, 1e-3) // which also refuses bad arguments
	if err != nil {
		return nil, err
	}
	cancelled, err := s.cancelledNorm(ctx, norm)
	if err != nil {
		return nil, err
	}
	norm = max(norm, cancelled) + s.a.ErrorBound()
	if norm == 0 {
		return &Definiteness{Verdict: Pass, Reason: "the matrix is zero", Passes: s.passes}, nil
	}
	s.solver.Memory = memory.Budget(s.solver.Memory, 0)
	s.factors = factorBytes(s.a.SymmetricDim(), s.solver.Memory) > 0 && (s.hasEntries || s.a.ErrorBound() == 0)
	if s.allowance, err = s.allow(ctx, norm, cancelled, formula); err != nil {
		return nil, err
	}
	d, err := s.decide(ctx)
	if err != nil {
		return nil, err
	}
	d.Passes = s.passes
	if d.Verdict == Pass && s.shortEntries {
		d.Reason += "; the tolerance allows for the few digits that the entries have"
	}
	return d, nil
}

// decide first gives every row the tolerance of the largest, so that what it finds
// is an eigenvalue of the matrix itself. Then it gives each row its own.
func (s *search) decide(ctx context.Context) (*Definiteness, error) {
	widest := evenly(len(s.sizes), s.most())
	if !s.factors && s.uniform() {
		d, _, err := s.byLanczos(ctx, widest, mostPasses)
		return d, err
	}
	first, converged, err := s.byLanczos(ctx, widest, searchPasses)
	switch {
	case err != nil || first.Verdict == Fail && (converged || !s.factors):
		return first, err
	case first.Verdict == Fail:
		return s.byFactoring(ctx, widest, first.Smallest)
	}

	likely, possible, err := s.byRow(ctx)
	if err != nil {
		return nil, err
	}
	settle := func(t tolerances) (*Definiteness, error) {
		if s.factors {
			return s.byFactoring(ctx, t, first.Smallest)
		}
		d, _, err := s.byLanczos(ctx, t, mostPasses)
		return d, err
	}
	d, err := settle(likely)
	if err != nil || d.Verdict != Fail || slices.Equal(likely, possible) {
		return d, err
	}
	if sure, err := settle(possible); err != nil || sure.Verdict == Fail {
		return sure, err
	}
	d.Verdict, d.Reason = Inconclusive, "an eigenvalue lies below −tolerance, but rounding could have put it there: "+s.whyUnsure()
	return d, nil
}

// extreme returns one Ritz pair, converged or not.
func (s *search) extreme(ctx context.Context, a eig.Operator, solver eig.Settings) (*eig.Result, error) {
	solver.Seed, solver.Threads, solver.Instructions = s.solver.Seed, s.solver.Threads, s.solver.Instructions
	solver.Memory, solver.MaxPasses = s.solver.Memory, cmp.Or(solver.MaxPasses, searchPasses)
	if s.entries != nil {
		n := int64(a.SymmetricDim())
		solver.Memory = max(solver.Memory-8*n*n, 8*n*leastVectors, 1<<20)
	}
	result, err := eig.Lanczos(ctx, a, 1, &solver)
	if errors.Is(err, ErrNotConverged) && result != nil && len(result.Values) == 1 {
		err = nil
	}
	return result, err
}

// norm returns the norm to which the rounding of a is proportional: its own, or that
// of what cancelled in making it.
func (s *search) norm(ctx context.Context, a eig.Operator, accuracy float64) (float64, error) {
	largest, err := s.extreme(ctx, a, eig.Settings{Which: eig.Magnitude, Tolerance: accuracy})
	if err != nil {
		return 0, err
	}
	s.passes += largest.Passes
	return max(math.Abs(largest.Values[0]), num.TraitsOf(a).CancelledNorm), nil
}

// byLanczos seeks the bottom of the spectrum of T^−½·A·T^−½, whose norm is at most
// about 1/s.relative.
func (s *search) byLanczos(ctx context.Context, t tolerances, passes int) (d *Definiteness, converged bool, err error) {
	balanced, err := s.balanced(t)
	if err != nil {
		return nil, false, err
	}
	lowest, err := s.extreme(ctx, balanced, eig.Settings{Which: eig.Smallest, MaxPasses: passes, Norm: 1 / s.relative})
	if err != nil {
		return nil, false, err
	}
	s.passes += lowest.Passes
	d = t.describe(lowest.Values[0], lowest.Vectors)
	// By Weyl's inequality, an approximate product moves each eigenvalue by at most its bound.
	value, bound := lowest.Values[0], balanced.ErrorBound()
	switch {
	case value+bound < -1:
		d.Verdict, d.Reason = Fail, "Lanczos found an eigenvalue below −tolerance"+t.remark()
	case value-bound < -1:
		d.Reason = fmt.Sprintf("the operator's products may be off by %.3g, which leaves the sign of its least eigenvalue open", s.a.ErrorBound())
	case lowest.Converged:
		d.Verdict, d.Tolerance = Pass, slices.Max(t)
		d.Reason = "Lanczos converged at the bottom of the spectrum, above −tolerance; the matrix is too large to confirm that by factoring it"
	default:
		d.Reason = fmt.Sprintf("Lanczos found no eigenvalue below −tolerance in %d passes, but could miss one close to zero; factoring would settle it, and takes 8·N² bytes and N ≤ %d", s.passes, mostFactoring)
	}
	return d, lowest.Converged, nil
}

// describe turns an eigenpair (value, u) of T^−½·A·T^−½ into the Rayleigh quotients
// of A and T at T^−½·u.
func (t tolerances) describe(value float64, u *mat.Dense) *Definiteness {
	v := inverseRoots(t)
	floats.Mul(v, mat.Col(nil, 0, u))
	tolerance := num.Square(1 / floats.Norm(v, 2))
	return &Definiteness{Smallest: value * tolerance, Tolerance: tolerance}
}

func (t tolerances) even() bool { return slices.Min(t) == slices.Max(t) }

// remark completes the reason for a Fail.
func (t tolerances) remark() string {
	if t.even() {
		return ""
	}
	return ", with each row judged at its own scale"
}
