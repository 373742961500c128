package validate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/cholesky"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/parallel"
)

// SemidefiniteSettings adjusts Semidefinite. A nil pointer or a zero field means
// the default.
type SemidefiniteSettings struct {
	// Single says that the entries were at some time rounded to float32. It is
	// implied by a *gram.Matrix[float32].
	Single  bool
	Seed    uint64
	Threads int
	Memory  int64 // bytes of working storage, without the operator's own
}

// Definiteness says whether a matrix is positive semi-definite.
type Definiteness struct {
	// Verdict is Fail if an eigenvalue lies below −Tolerance, and Pass if none does.
	Verdict Verdict
	Reason  string // one line on how that is known
	// Smallest is the least eigenvalue found. Up to rounding, the true one is no larger.
	Smallest float64
	// Tolerance is as much as rounding in the entries can explain: 1e-12 of the
	// matrix's 2-norm, or 1e-5 in single precision.
	Tolerance float64
	Passes    int // products with the matrix
}

const (
	searchPasses  = 40
	mostPasses    = 300
	mostFactoring = 20000 // rows
)

// Semidefinite decides whether the symmetric matrix a is positive semi-definite
// to within rounding.
//
// Lanczos soon finds a negative eigenvalue that stands clear of the rest. But
// most eigenvalues of a Gram matrix crowd near zero, where it can miss a
// slightly negative one. So where it finds none, a + Tolerance·I is factored by
// Cholesky, which settles the matter, provided that a has at most 20,000 rows
// and 8 bytes for each entry fit in Memory. Otherwise the verdict is Pass only
// if Lanczos converges at the bottom of the spectrum, and else Inconclusive.
func Semidefinite(ctx context.Context, a eig.Operator, s *SemidefiniteSettings) (*Definiteness, error) {
	if s == nil {
		s = new(SemidefiniteSettings)
	}
	solver := eig.Settings{Which: eig.Magnitude, Tolerance: 1e-3, MaxPasses: searchPasses, Seed: s.Seed, Threads: s.Threads, Memory: s.Memory}
	norm, err := extreme(ctx, a, solver)
	if err != nil {
		return nil, err
	}
	d := &Definiteness{Tolerance: 1e-12 * math.Abs(norm.Values[0]), Passes: norm.Passes}
	if _, single := a.(*gram.Matrix[float32]); single || s.Single {
		d.Tolerance = 1e-5 * math.Abs(norm.Values[0])
	}
	if norm.Values[0] == 0 {
		d.Verdict, d.Reason = Pass, "the matrix is zero"
		return d, nil
	}

	n := int64(a.SymmetricDim())
	canFactor := n <= mostFactoring && 8*n*n <= cmp.Or(s.Memory, memory.Default())
	solver.Which, solver.Tolerance, solver.Norm = eig.Smallest, 0, math.Abs(norm.Values[0])
	if !canFactor {
		solver.MaxPasses = mostPasses
	}
	lowest, err := extreme(ctx, a, solver)
	if err != nil {
		return nil, err
	}
	d.Smallest, d.Passes = lowest.Values[0], d.Passes+lowest.Passes
	switch negative := d.Smallest < -d.Tolerance; {
	case negative && (lowest.Converged || !canFactor):
		d.Verdict, d.Reason = Fail, "Lanczos found an eigenvalue below −tolerance"
	case canFactor:
		return d.byFactoring(ctx, a, s)
	case lowest.Converged:
		d.Verdict, d.Reason = Pass, "Lanczos converged at the bottom of the spectrum, above −tolerance; the matrix is too large to confirm that by factoring it"
	default:
		d.Reason = fmt.Sprintf("Lanczos found no eigenvalue below −tolerance in %d passes, but could miss one close to zero; factoring would settle it, and takes 8·N² bytes and N ≤ %d", d.Passes, mostFactoring)
	}
	return d, nil
}

// extreme returns one Ritz pair, converged or not.
func extreme(ctx context.Context, a eig.Operator, s eig.Settings) (*eig.Result, error) {
	result, err := eig.Lanczos(ctx, a, 1, &s)
	if errors.Is(err, ErrNotConverged) && result != nil && len(result.Values) == 1 {
		err = nil
	}
	return result, err
}

// byFactoring finds a shift that makes a positive definite, starting from the
// tolerance, and then the smallest eigenvalue by Lanczos on the inverse, which
// spreads out the crowd near zero.
func (d *Definiteness) byFactoring(ctx context.Context, a eig.Operator, s *SemidefiniteSettings) (*Definiteness, error) {
	entries, err := entriesOf(ctx, a)
	if err != nil {
		return nil, err
	}
	held, shift := cholesky.Hold(entries, parallel.Threads(s.Threads)), d.Tolerance
	d.Verdict, d.Reason = Pass, "K + tolerance·I has a Cholesky factor, so no eigenvalue lies below −tolerance"
	factor, err := held.Factor(ctx, a.SymmetricDim(), shift, nil)
	for pivot := new(*cholesky.PivotError); errors.As(err, pivot) && shift > 0 && !math.IsInf(shift, 0); {
		d.Verdict, d.Reason = Fail, "K + tolerance·I has no Cholesky factor, so an eigenvalue lies below −tolerance"
		shift = max(8*shift, -2*d.Smallest)
		factor, err = held.Factor(ctx, a.SymmetricDim(), shift, nil)
	}
	if err != nil {
		return nil, err
	}
	solver := eig.Settings{MaxPasses: searchPasses, Seed: s.Seed, Threads: s.Threads}
	for _, solver.Tolerance = range []float64{1e-2, 1e-8} {
		largest, err := extreme(ctx, inverse{factor}, solver)
		if err != nil {
			return nil, err
		}
		d.Smallest = min(d.Smallest, 1/largest.Values[0]-shift)
		if math.Abs(d.Smallest) < d.Tolerance { // where further digits are rounding
			break
		}
	}
	return d, nil
}

// inverse is the operator that solves with a factor.
type inverse struct{ factor *cholesky.Factor }

func (a inverse) SymmetricDim() int { return a.factor.Order() }

func (a inverse) Apply(ctx context.Context, dst, v *mat.Dense) error {
	dst.Copy(v)
	return a.factor.Solve(ctx, dst)
}

// entriesOf returns the matrix of an operator, by the quickest way it offers.
func entriesOf(ctx context.Context, a eig.Operator) (*mat.Dense, error) {
	const band = 128
	n := a.SymmetricDim()
	entries := mat.NewDense(n, n, memory.Make[float64](n*n))
	copyBand := func(first, count int) error {
		unit := mat.NewDense(n, count, nil)
		for j := range count {
			unit.Set(first+j, j, 1)
		}
		return a.Apply(ctx, entries.Slice(0, n, first, first+count).(*mat.Dense), unit)
	}
	switch a := a.(type) {
	case *gram.Matrix[float64]:
		return entries, a.Fill(ctx, gram.ViewOf(entries))
	case mat.Matrix:
		entries.Copy(a)
		return entries, nil
	case *gram.Matrix[float32]:
		copyBand = func(first, count int) error {
			rows, index := backend.NewView[float32](count, n), make([]int, count)
			for i := range index {
				index[i] = first + i
			}
			err := a.Rows(ctx, gram.View[float32](rows), index)
			for i, entry := range rows.Data {
				entries.RawMatrix().Data[first*n+i] = float64(entry)
			}
			return err
		}
	}
	for first := 0; first < n; first += band {
		if err := copyBand(first, min(band, n-first)); err != nil {
			return nil, err
		}
	}
	return entries, nil
}
