package ridge

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"sync/atomic"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/internal/rounding"
)

// If K's entries are float32, a factor U in float32 takes half the time and memory. Its solution is refined
// with residuals in float64 (Langou and others, "Exploiting the performance of 32 bit floating point
// arithmetic in obtaining 64 bit accuracy", 2006). With A = K + R·I, how good U is shows in its defect
//
//	F = U⁻ᵀ·A·U⁻¹ − I.
//
// A is positive definite if ‖F‖ < 1, each step of refinement leaves ‖F‖₂ of the error, and
//
//	log det A = log det UᵀU + tr F − ½·tr F² + …
//
// A few random vectors, which go through the solves beside the targets, measure both traces.

const (
	// leastProbes is the fewest of those vectors. With one column of targets they fill a vector register.
	leastProbes = 7
	// definite is a size of F, or of a power of it, that shows A to be positive definite. For a singular A
	// each has a Frobenius norm of 1 or more, which the probes take for less than this once in 10¹⁰ times.
	definite = 0.03
	// leastPivot is the least share of its entry on the diagonal that a pivot must have, to be more than rounding.
	leastPivot = 64 * num.Roundoff32
	// likelihoodShare is how much of the likelihood's allowance U may take. It adds in squares, so by a twentieth.
	likelihoodShare = 1.0 / 3
)

// repaysFloat32 reports whether a float32 factor can save time, and refinement has room. It saves N³/12 multiply-adds,
// and refinement adds between 1 and 2.5 times N² for each column. A small matrix takes a millisecond either way.
func (p *problem) repaysFloat32(columns int) bool {
	return p.n >= 600 && 20*columns <= p.n && directBytes(p.n, columns)+refinementBytes(p.n, columns) <= float64(p.Memory)
}

// refinementBytes is the memory of a refinement's three blocks, and of the copy that a solve makes in float32.
func refinementBytes(n, columns int) float64 { return (3*8 + 4) * float64(n) * float64(columns) }

// pilotOrder returns the order of the block that shows how a float32 factor of order n will do.
// Its factor takes at most a 200th of the work.
func pilotOrder(n int) int { return min(n/6, 1200) }

// suitsFloat32 reports whether a float32 factor of order n is likely to do. It needs only the leading block of a,
// of pilotOrder, and spoils any factor of a.
func suitsFloat32(ctx context.Context, a *dense.Symmetric[float32], n int, ridge float64) (bool, error) {
	diagonal := a.Diagonal()
	if !dense.FitsFloat32(diagonal, ridge) {
		return false, nil
	}
	// The largest ‖F‖ that leaves the likelihood sure whatever its size.
	limit := likelihoodShare * 2 * likelihoodError * float64(n) / logDetError(1, leastProbes)
	// If the errors of UᵀU are independent, ‖F‖ is their relative size times tr A⁻¹, for A scaled to a
	// unit diagonal. That size is up to two roundings, and no entry on the diagonal of A⁻¹ is above 1/R.
	mostInverse := sumAbs(diagonal)/float64(len(diagonal))/ridge + 1
	if 2*num.Roundoff32*float64(n)*mostInverse <= limit {
		return true, nil
	}
	m := pilotOrder(n)
	f, err := soundFactor(ctx, a, m, ridge, nil)
	if f == nil {
		return false, err
	}
	r := newRefinement(a, f, dense.New(m, 1), ridge)
	if err := r.start(ctx); err != nil {
		return false, err
	}
	inverse := func(end int) (mean float64) { // about that of the diagonal of A⁻¹, for the rows before end
		for i := end / 2; i < end; i++ {
			mean += (diagonal[i] + ridge) / num.Square(f.Root(i)) / float64(end-end/2)
		}
		return mean
	}
	// The inverse grows as a power of the order, until the ridge stops it.
	times := float64(n) / float64(m)
	growth := min(math.Pow(inverse(m)/inverse(m/2), math.Log2(times)), mostInverse/inverse(m))
	return r.defect*times*max(1, growth) <= limit, nil
}

// hasTwins reports whether two rows of k are so nearly the same that the second would have a pivot of
// mere rounding. A pilot would miss them. Only a tiny ridge makes it look.
func hasTwins(k num.View[float32], diagonal []float64, ridge float64, threads int) bool {
	if _, most := dense.Extremes(diagonal, 0); ridge >= leastPivot*most {
		return false
	}
	scale := scales(diagonal, ridge)
	var found atomic.Bool
	parallel.Bands(threads, k.Rows, k.Rows, func(_, lo, hi int) {
		for i := lo; i < hi && !found.Load(); i++ {
			own := (1 - leastPivot) * scale[i]
			for j, entry := range k.Row(i)[:i] {
				if math.Abs(float64(entry)) > own*scale[j] {
					found.Store(true)
				}
			}
		}
	})
	return found.Load()
}

// soundFactor returns the factor of the leading n×n block of a + ridge·I, or nil if a pivot is too small.
func soundFactor(ctx context.Context, a *dense.Symmetric[float32], n int, ridge float64, progress func(done, total int64)) (*dense.Cholesky[float32], error) {
	f, err := a.Factor(ctx, n, ridge, progress)
	if _, failed := errors.AsType[*dense.PivotError](err); failed {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	for i, entry := range a.Diagonal()[:n] {
		if num.Square(f.Root(i)) < leastPivot*(entry+ridge) {
			return nil, nil
		}
	}
	return f, nil
}

// refinement solves A·α = y with a float32 factor. Rows of y beyond the factor's are zero, and stay so in α.
type refinement struct {
	a     *dense.Symmetric[float32]
	f     *dense.Cholesky[float32]
	y     *mat.Dense
	ridge float64

	// These have a column for each of y, and then one for each probe.
	x, fitted, work *mat.Dense
	residual        float64

	z             *mat.Dense // the probes: normal at first, and multiplied by F at each step
	trace, defect float64    // tr F, and ‖F‖ in Frobenius' norm
}

func newRefinement(a *dense.Symmetric[float32], f *dense.Cholesky[float32], y *mat.Dense, ridge float64) *refinement {
	n, columns := y.Dims()
	width := num.CeilDiv(columns+leastProbes, 8) * 8
	random, z := rand.New(rand.NewPCG(0, 5)), dense.New(f.Order(), width-columns)
	z.Apply(func(int, int, float64) float64 { return float64(float32(random.NormFloat64())) }, z)
	return &refinement{a: a, f: f, y: y, ridge: ridge, x: dense.New(n, width), fitted: dense.New(n, width), work: dense.New(f.Order(), width), z: z}
}

// split returns the factor's rows of m, in the columns of y and in those of the probes.
func (r *refinement) split(m *mat.Dense) (own, ofProbes *mat.Dense) {
	n, columns := r.f.Order(), r.y.RawMatrix().Cols
	return dense.Block(m, 0, n, 0, columns), dense.Block(m, 0, n, columns, m.RawMatrix().Cols)
}

// start finds a first α, and measures F by Hutchinson's method: with w = U⁻¹·z, the means of
// wᵀ·A·w − zᵀz and of ‖U⁻ᵀ·A·w − z‖² are tr F and ‖F‖².
func (r *refinement) start(ctx context.Context) (err error) {
	own, aw := r.split(r.work)
	own.Copy(r.y)
	if err := r.f.Forward(ctx, own); err != nil {
		return err
	}
	if err := r.correct(ctx); err != nil {
		return err
	}
	_, w := r.split(r.x)
	r.trace = (dot(w, aw) - dot(r.z, r.z)) / float64(r.probes())
	r.defect, err = r.forward(ctx)
	return err
}

func (r *refinement) probes() int { return r.z.RawMatrix().Cols }

// correct is the second half of a step, which finds U⁻ᵀ times the residual in work. It leaves
// there the new residual and A·w, where w = U⁻¹·z.
func (r *refinement) correct(ctx context.Context) error {
	own, ofProbes := r.split(r.work)
	ofProbes.Copy(r.z)
	if err := r.f.Backward(ctx, r.work); err != nil {
		return err
	}
	alpha, w := r.split(r.x)
	addScaled(alpha, 1, own)
	w.Copy(ofProbes)
	if err := r.a.Apply(ctx, r.fitted, r.x); err != nil {
		return err
	}
	r.work.Copy(r.fitted)
	addScaled(r.work, r.ridge, r.x)
	own.Sub(dense.Rows(r.y, 0, r.f.Order()), own)
	r.residual = relativeNorm(own, columnNorms(r.y))
	return nil
}

// forward is the first half of the next step. It returns the norm of the power of F that the probes have now met.
func (r *refinement) forward(ctx context.Context) (float64, error) {
	err := r.f.Forward(ctx, r.work)
	_, ofProbes := r.split(r.work)
	r.z.Sub(ofProbes, r.z)
	return mat.Norm(r.z, 2) / math.Sqrt(float64(r.probes())), err
}

// converge goes on from start while each step gains enough. It reports whether A is definite, and the residual has come
// down to aim and to a thousandth of the first. The first is a few times what the rounding of K adds anyway.
func (r *refinement) converge(ctx context.Context, aim float64) (solved bool, err error) {
	const leastGain, exact = 8, 1e-12
	aim = min(aim, max(r.residual/1000, exact))
	for power := r.defect; ; {
		residualBefore, powerBefore := r.residual, power
		if err := r.correct(ctx); err != nil {
			return false, err
		}
		if !(r.residual <= aim && power <= definite) {
			if power, err = r.forward(ctx); err != nil {
				return false, err
			}
		}
		if r.residual <= aim && power <= definite {
			return true, nil
		}
		if !(r.residual <= max(aim, residualBefore/leastGain) && power <= max(definite, powerBefore/leastGain)) || math.IsInf(r.residual+power, 0) {
			return false, nil
		}
	}
}

// logDetError returns a bound on the error of log det A from so many probes, given ‖F‖. The variance of zᵀFz is 2‖F‖².
func logDetError(defect float64, probes int) float64 {
	return rounding.Safety * defect * math.Sqrt(2/float64(probes))
}

// solveMixed is solveWide with a float32 factor. It returns nil if that is not good enough.
func (d *direct) solveMixed(ctx context.Context, y *mat.Dense, n int, ridge float64) (*solution, error) {
	f, err := soundFactor(ctx, d.narrow, n, ridge, d.reporter("Cholesky"))
	if f == nil {
		return nil, err
	}
	r := newRefinement(d.narrow, f, y, ridge)
	if err := r.start(ctx); err != nil {
		return nil, err
	}
	if solved, err := r.converge(ctx, d.aim); !solved {
		return nil, err
	}
	s := &solution{
		x: zerosLike(y), fitted: zerosLike(y), factor: f, diagonal: d.narrow.Diagonal(),
		logDet: f.LogDet() + r.trace - num.Square(r.defect)/2, logDetError: logDetError(r.defect, r.probes()),
	}
	s.x.Copy(r.x)
	s.fitted.Copy(r.fitted)
	s.dataFit = dot(y, s.x)
	if _, allowed := d.likelihoodOf(s); n == d.n && float64(y.RawMatrix().Cols)*s.logDetError/2 > likelihoodShare*allowed {
		return nil, nil
	}
	return s, nil
}
