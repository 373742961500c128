package ridge

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
)

// A solver fits the rounding errors E of K as faithfully as it fits the kernel, so
// its own residual does not show them. This file follows them into the residual,
// the RKHS norm and the likelihood.

// factorError is the relative error that a Cholesky factor adds to an entry.
const factorError = 4 * num.Roundoff64

// allowForRounding adds E·α to the residual of s. In float32, unless E is plainly
// harmless, it takes K·α again in float64, which gives the true residual.
func (p *problem) allowForRounding(ctx context.Context, s *solution, ridge float64, held []bool) (err error) {
	if s.errors, err = rounding.Measure(ctx, p.reference.RowsOf(s.by), scales(p.diagonal, ridge), s.x, s.fitted); err != nil {
		return err
	}
	y := p.targets(held)
	norms, own := columnNorms(y), s.residual
	added := largestRatio(s.errors.Product, norms)
	if p.reference.Allowed > 0 {
		// The system is the one given, so the residual stands, unless α only fits K's rounding.
		if added <= p.reference.Allowed || s.obstacle != nil {
			return nil
		}
		s.obstacle = errFewDigits
	}
	s.residual = math.Hypot(own, added)

	if p.reference.Product == nil || s.obstacle != nil || own > p.accept {
		return nil
	}
	// A pass in float64 costs as much as two iterations, which the norm alone seldom repays.
	_, sure := s.rkhsNorm()
	forNorm := !sure && held == nil && (s.factor != nil || s.iterations > 60 || p.n < 10_000)
	if !forNorm && own+rounding.Safety*largestRatio(s.errors.Worst, norms) <= p.accept {
		s.allowForResidual(own*floats.Norm(norms, 2), ridge)
		return nil
	}
	fitted, err := p.reference.Product(ctx, s.x)
	if _, outside := errors.AsType[*gram.EntryError](err); outside {
		// Rounding the points took a pair over the edge of the kernel's domain, so
		// only the clamped K of the fit exists.
		return nil
	}
	if err != nil {
		return err
	}
	s.fitted = fitted
	p.measure(s, zerosLike(y), y, ridge, held)
	s.allowForResidual(s.residual*floats.Norm(norms, 2), ridge)
	s.errors.Form *= math.Sqrt(num.PrecisionOf[float64]().Tolerance / num.PrecisionOf[float32]().Tolerance)
	return nil
}

// errorBound returns the operator's, or for an exact factor what rounding adds to K.
func (p *problem) errorBound() float64 {
	if p.certified != nil && p.certified.NormError == 0 {
		return factorError * sumAbs(p.diagonal)
	}
	return p.k.ErrorBound()
}

// allowForErrorBound adds to s what an approximate product hides: with ‖E‖₂ at most
// the operator's bound, ‖E·α‖ ≤ bound·‖α‖ and |αᵀ·E·α| ≤ bound·‖α‖². Cholesky reads
// exact rows, and needs none of it.
func (p *problem) allowForErrorBound(s *solution, held []bool) {
	bound := s.errorBound
	if bound == 0 {
		return
	}
	hidden := bound * relativeNorm(s.x, columnNorms(p.targets(held)))
	s.residual += hidden
	s.errors.Form = math.Hypot(s.errors.Form, math.Sqrt(bound/rounding.Safety)*mat.Norm(s.x, 2)) // Safety makes it a bound again
	if s.obstacle == nil && s.residual > p.accept && hidden > p.accept/2 {
		s.obstacle = errApproximate
	}
}

// allowForResidual sets how far a residual r of that length moves the RKHS norm ‖f‖.
// That is at most ‖r‖·max √λ/(λ + R) ≤ ‖r‖/(2√R), and at most ‖r‖·‖α‖/‖f‖. Only r's
// part along one direction counts, which for rounding errors is near 1/√N of it.
func (s *solution) allowForResidual(length, ridge float64) {
	norm, _ := s.rkhsNorm()
	part := min(1, num.Square(rounding.Safety)/math.Sqrt(float64(s.x.RawMatrix().Rows)))
	s.normError = part * length * min(1/(2*math.Sqrt(ridge)), mat.Norm(s.x, 2)/norm)
}

// scales returns s, the roots of the diagonal of a + ridge·I. If that is positive
// definite, its entry (i,j) is at most sᵢ·sⱼ.
func scales(diagonal []float64, ridge float64) []float64 {
	s := make([]float64, len(diagonal))
	for i, entry := range diagonal {
		s[i] = math.Sqrt(math.Abs(entry) + ridge)
	}
	return s
}

// rkhsNorm returns √(αᵀKα), which is NaN if the kernel makes that negative, and
// whether rounding leaves it three digits. With a small ridge, α is huge along the
// directions that K maps to zero. Those cancel in αᵀKα, but not in αᵀEα.
func (s *solution) rkhsNorm() (norm float64, sure bool) {
	alphaNorm, fittedNorm := mat.Norm(s.x, 2), mat.Norm(s.fitted, 2)
	if fittedNorm == 0 {
		return 0, s.errors.Form == 0
	}
	// The sum is in units of ‖α‖·‖Kα‖, which may itself be out of range.
	var cosine float64
	for i := range s.x.RawMatrix().Rows {
		fitted := s.fitted.RawRowView(i)
		for j, alpha := range s.x.RawRowView(i) {
			cosine += (alpha / alphaNorm) * (fitted[j] / fittedNorm)
		}
	}
	norm = math.Sqrt(math.Abs(cosine)) * math.Sqrt(alphaNorm) * math.Sqrt(fittedNorm)
	sure = rounding.Safety*num.Square(s.errors.Form/norm)/2+s.normError/norm <= rounding.Sure
	if cosine < 0 {
		return math.NaN(), sure
	}
	return norm, sure
}

// A likelihood serves to compare models, so it is held to this share of its size or
// of the number of targets, whichever is more, and closer than other figures.
const likelihoodError = rounding.Sure / 10

// likelihoodOf returns the log marginal likelihood of s, and the error that it may have.
func (p *problem) likelihoodOf(s *solution) (value, allowed float64) {
	n, columns := p.y.Dims()
	value = -(s.dataFit + float64(columns)*(s.logDet+float64(n)*math.Log(2*math.Pi))) / 2
	return value, likelihoodError * max(math.Abs(value), float64(n*columns))
}

// likelihood returns the log marginal likelihood of a solution that came with a
// determinant, and a bound on its error. With A the factored matrix and W = A⁻¹,
//
//	log det(A + E) = log det A + tr WE − ½·tr (WE)² + …
//	yᵀ(A + E)⁻¹y   = yᵀα − αᵀEα + (Eα)ᵀW(Eα) − …
func (p *problem) likelihood(ctx context.Context, s *solution, ridge float64) (value, bound float64, sure bool, err error) {
	value, allowed := p.likelihoodOf(s)
	_, columns := p.y.Dims()
	level, mean := s.errors.Level+factorError, s.errors.Mean+factorError
	if s.factor == nil {
		bound = (float64(columns)*s.logDetError + rounding.Safety*num.Square(s.errors.Form) + s.dataFitError) / 2
		return value, bound, bound <= allowed, nil
	}
	judge := func(norm, trace float64) { // of W, with its rows and columns times s
		logDet := math.Sqrt2*level*norm + num.Square(mean*trace)/2
		dataFit := num.Square(s.errors.Form) + num.Square(mean*s.errors.Size)*trace
		bound = (rounding.Safety*(float64(columns)*logDet+dataFit) + s.dataFitError) / 2
		bound = math.Hypot(bound, float64(columns)*s.logDetError/2)
		sure = bound <= allowed
	}
	scale := scales(s.diagonal, ridge)
	squares := floats.MulTo(make([]float64, len(scale)), scale, scale)
	judge(floats.Norm(squares, 2)/ridge, floats.Sum(squares)/ridge) // since ‖W‖₂ ≤ 1/R
	if !sure {
		norm, trace, err := inverseSize(ctx, s.factor, scale)
		judge(norm, trace)
		return value, bound, sure, err
	}
	return value, bound, sure, nil
}

// inverseSize estimates the Frobenius norm and the trace of S·(UᵀU)⁻¹·S from its
// products with random vectors, by Hutchinson's method ("A stochastic estimator of the
// trace of the influence matrix for Laplacian smoothing splines", 1989).
func inverseSize(ctx context.Context, f triangle, scale []float64) (norm, trace float64, err error) {
	const probes = 8
	random, z := rand.New(rand.NewPCG(0, 3)), dense.New(len(scale), probes)
	z.Apply(func(i, _ int, _ float64) float64 { return random.NormFloat64() * scale[i] }, z)
	if err := f.Forward(ctx, z); err != nil {
		return 0, 0, err
	}
	trace = dot(z, z) / probes
	err = f.Backward(ctx, z)
	z.Apply(func(i, _ int, v float64) float64 { return v * scale[i] }, z)
	return mat.Norm(z, 2) / math.Sqrt(probes), trace, err
}

// figures sets the RKHS norm and the likelihood of r from the final solution s, or
// leaves them NaN with a note that says why.
func figures[T num.Float](ctx context.Context, p *problem, r *Result[T], s *solution, ridge float64) error {
	norm, sure := mat.Norm(s.x, 2), true
	if r.Method != Primal {
		norm, sure = s.rkhsNorm()
	}
	if !sure && s.errorBound > 0 && p.certified != nil {
		// The bound on a factor's αᵀEα is up to N times too large. Some rows measure it, as they do rounding.
		length, err := p.certified.SampleError(ctx, s.x, s.fitted)
		if err != nil {
			return err
		}
		sampled := *s
		sampled.errors.Form = math.Sqrt(length) * math.Sqrt(mat.Norm(s.x, 2))
		norm, sure = sampled.rkhsNorm()
	}
	r.RKHSNorm, r.LogMarginalLikelihood = math.NaN(), math.NaN()
	if sure {
		r.RKHSNorm = norm
	}
	if !r.Converged {
		return nil
	}
	if !sure {
		r.Notes = append(r.Notes, fmt.Sprintf("the RKHS norm is not given: at this ridge, %s leaves it fewer than three digits", s.causeOfErrors()))
	}
	if s.factor == nil && math.IsNaN(s.logDet) {
		return nil
	}
	value, bound, sure, err := p.likelihood(ctx, s, ridge)
	if sure {
		r.LogMarginalLikelihood = value
	} else if num.Finite(value) {
		cause, remedy := s.causeOfErrors(), "a larger ridge"+p.orFloat64()
		if s.factor == nil && p.accept > defaultAccept(false) {
			remedy = "a smaller tolerance"
		}
		r.Notes = append(r.Notes, fmt.Sprintf("the log marginal likelihood is not given: %s could move it by %.2g; use %s", cause, bound, remedy))
	}
	return err
}

func (s *solution) causeOfErrors() string {
	if s.errorBound > 0 {
		return "the error bound of the low-rank product"
	}
	return "rounding"
}

// orFloat64 ends a list of remedies with the wider precision, if there is one.
func (p *problem) orFloat64() string {
	if p.single() {
		return ", or precision f64"
	}
	return ""
}
