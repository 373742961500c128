package ridge

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
)

// primal solves (ΦᵀΦ + R·I)·w = ΦᵀY, which gives the same f as the dual. It
// never holds more than a block of Φ's rows.
type primal struct {
	*problem
	phi      lowrank.Monomials
	features int
	matrix   *dense.Symmetric[float64] // ΦᵀΦ
	partial  bool                      // matrix leaves out the held rows
	storage  *mat.Dense
}

func primalBytes(n int, features float64, columns int) float64 {
	return dense.CholeskyBytes(features) + 8*(features*float64(min(n, sweep.BatchRows)+3*columns)+2*float64(n)*float64(columns))
}

func newPrimal(p *problem, phi lowrank.Monomials, features int) (*primal, error) {
	if features == 0 {
		return nil, fault.Input("the primal solver needs features, but the kernel is zero")
	}
	return &primal{problem: p, phi: phi, features: features, storage: dense.New(features, features)}, nil
}

// factorGram factors ΦᵀΦ + ridge·I for the rows that are not held. A distortion
// above the limit is an obstacle.
func (s *primal) factorGram(ctx context.Context, ridge float64, held []bool, limit float64) (f *dense.Cholesky[float64], obstacle, err error) {
	if s.matrix == nil || s.partial != (held != nil) {
		s.storage.Zero()
		err := s.phi.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
			s.reporter("features")(int64(hi), int64(s.n))
			if held != nil {
				clearRows(phi, held[lo:hi])
			}
			return s.cpu.AddSquare(ctx, s.storage, phi)
		})
		if err != nil {
			return nil, nil, err
		}
		if !num.Finite(mat.Trace(s.storage)) {
			return nil, nil, fault.Input("the kernel overflows on these points: scale them down")
		}
		dense.Mirror(dense.ViewOf(s.storage))
		s.matrix, s.partial = dense.Hold(s.cpu, dense.ViewOf(s.storage)), held != nil
	}
	if f, obstacle, err = s.factor(ctx, s.matrix, s.features, ridge); err != nil {
		return nil, nil, err
	}
	if obstacle != nil {
		return f, errCollinear, nil // a matrix of this form is indefinite only by rounding
	}
	distortion, err := s.distortion(ctx, f, ridge, held)
	if !(distortion <= limit) {
		obstacle = errCollinear
	}
	return f, obstacle, err
}

// distortion returns the largest |‖Φz‖² + ridge·‖z‖² − 1| with ‖Uz‖ = 1, among the
// directions z in which U is weakest. Where the features are dependent to working
// precision, rounding alone may leave a positive pivot. U is then far too large
// along z, and hides an error there from both the refinement and the residual.
func (s *primal) distortion(ctx context.Context, f *dense.Cholesky[float64], ridge float64, held []bool) (float64, error) {
	const (
		probes = 8
		safe   = 1e24 // λ⁻³ for a least eigenvalue λ of 1e-8, which rounding barely moves
		faint  = 1e-6 // the least share of the weakest direction that one needs to be measured
	)
	// Inverse iteration on the matrix scaled to a unit diagonal gives Z, and W = U·Z.
	diagonal, random := s.matrix.Diagonal(), rand.New(rand.NewPCG(0, 4))
	z := dense.New(s.features, probes)
	z.Apply(func(i, _ int, _ float64) float64 { return random.NormFloat64() * math.Sqrt(diagonal[i]+ridge) }, z)
	if err := f.Solve(ctx, z); err != nil {
		return 0, err
	}
	z.Apply(func(i, _ int, v float64) float64 { return v * (diagonal[i] + ridge) }, z)
	w := mat.DenseCopyOf(z)
	if err := cmp.Or(f.Forward(ctx, w), f.Solve(ctx, z)); err != nil {
		return 0, err
	}
	mix, largest := whitening(s.cpu, s.cpu.Product(w.T(), w), faint)
	if mix == nil {
		return math.Inf(1), nil
	}
	if largest < safe {
		return 0, nil
	}
	z = s.cpu.Product(z, mix)
	shrunk := zerosLike(z)
	shrunk.Scale(math.Sqrt(ridge), z)
	form := s.cpu.Product(shrunk.T(), shrunk)
	err := s.phi.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		image := s.cpu.Product(phi, z)
		if held != nil {
			clearRows(image, held[lo:hi])
		}
		s.cpu.Gemm(form, 1, image.T(), image, 1)
		return nil
	})
	values, _ := eigen(s.cpu, form)
	if values == nil {
		return math.Inf(1), err
	}
	return max(1-values[0], values[len(values)-1]-1), err
}

// solve starts from w = 0 and adds (UᵀU)⁻¹·g, where g = Φᵀ(Y − Φw) − R·w, while
// that helps. Taking g from Φ itself wins back the digits that forming ΦᵀΦ
// lost: these are Björck's corrected seminormal equations ("Stability analysis of the
// method of seminormal equations for linear least squares problems", 1987).
// ‖U⁻ᵀg‖ bounds the error of Φw, so it serves as the residual.
func (s *primal) solve(ctx context.Context, ridge float64, held []bool) (*solution, error) {
	const mostSteps = 30
	factor, obstacle, err := s.factorGram(ctx, ridge, held, 0.5) // so that each step halves the error
	if err != nil {
		return nil, err
	}
	y := s.targets(held)
	n, columns := y.Dims()
	norms, misfit := columnNorms(y), zerosLike(y)
	out := &solution{x: dense.New(s.features, columns), fitted: zerosLike(y), residual: math.Inf(1), obstacle: obstacle}
	for step := 0; ; step++ {
		g, err := s.gradient(ctx, out, misfit, y, ridge, held)
		if err != nil {
			return nil, err
		}
		scaled := mat.DenseCopyOf(g)
		if obstacle != nil { // there is no sound U, so the diagonal stands in
			diagonal := s.matrix.Diagonal()
			scaled.Apply(func(i, _ int, v float64) float64 { return v / math.Sqrt(max(diagonal[i]+ridge, 1e-300)) }, g)
		} else if err := factor.Forward(ctx, scaled); err != nil {
			return nil, err
		}
		before := out.residual
		out.residual, out.iterations = relativeNorm(scaled, norms), max(0, step-1)
		if out.residual <= s.aim || step == mostSteps || step > 0 && !(out.residual <= before/2) {
			break
		}
		if err := solveLeading(ctx, factor, g); err != nil {
			return nil, err
		}
		if !num.Finite(mat.Norm(g, 2)) {
			out.obstacle = errCollinear
			break
		}
		out.x.Add(out.x, g)
	}
	switch unfitted := relativeNorm(misfit, norms); {
	case ridge == 0 && (unfitted > s.accept || out.obstacle != nil):
		// Least squares has an answer even where K·α = Y has none.
		out.residual, out.obstacle = unfitted, errSingular
	case out.obstacle != nil:
		if out.residual, err = s.dualResidual(ctx, out, y, ridge, held); err != nil {
			return nil, err
		}
	}
	// With α = (Y − Φw)/R, and by Sylvester's determinant identity:
	out.dataFit = dot(misfit, misfit)/ridge + dot(out.x, out.x)
	out.logDet = factor.LogDet() + float64(n-s.features)*math.Log(ridge)
	out.factor, out.diagonal = factor, s.matrix.Diagonal()
	unsure := (out.residual + factorError) * floats.Norm(norms, 2) // the error of Φw
	out.dataFitError = unsure * (2*mat.Norm(misfit, 2) + unsure) / ridge
	return out, nil
}

// dualResidual returns the relative residual of α = (Y − Φw)/R, which is −Φg/R.
// It bounds the error of Φw with no help from U.
func (s *primal) dualResidual(ctx context.Context, at *solution, y *mat.Dense, ridge float64, held []bool) (float64, error) {
	r := zerosLike(y)
	g, err := s.gradient(ctx, at, r, y, ridge, held)
	if err != nil {
		return 0, err
	}
	err = s.phi.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		s.cpu.Gemm(dense.Rows(r, lo, hi), 1, phi, g, 0)
		return nil
	})
	clearRows(r, held)
	return relativeNorm(r, columnNorms(y)) / ridge, err
}

// gradient sets at.fitted = Φw and misfit = Y − Φw, with zeros in the held
// rows, and returns g.
func (s *primal) gradient(ctx context.Context, at *solution, misfit, y *mat.Dense, ridge float64, held []bool) (*mat.Dense, error) {
	g := zerosLike(at.x)
	g.Scale(-ridge, at.x)
	return g, s.phi.EachBlock(ctx, func(phi *mat.Dense, lo, hi int) error {
		fitted, r := dense.Rows(at.fitted, lo, hi), dense.Rows(misfit, lo, hi)
		s.cpu.Gemm(fitted, 1, phi, at.x, 0)
		r.Sub(dense.Rows(y, lo, hi), fitted)
		if held != nil {
			clearRows(r, held[lo:hi])
		}
		s.cpu.Gemm(g, 1, phi.T(), r, 1)
		return nil
	})
}
