package validate

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
)

// byFactoring factors A + T, which settles the matter. Where that fails, it finds a
// shift at which A + T + shift·I can be factored, to measure the eigenvalue. lowest
// is the least eigenvalue of A found so far.
func (s *search) byFactoring(ctx context.Context, t tolerances, lowest float64) (*Definiteness, error) {
	n := len(t)
	if s.entries == nil {
		s.entries = dense.New(n, n)
	}
	if err := s.fill(ctx); err != nil {
		return nil, err
	}
	for i, tolerance := range t {
		s.entries.RawRowView(i)[i] += tolerance
	}
	d := &Definiteness{Verdict: Pass, Reason: "K + tolerance·I has a Cholesky factor, so no eigenvalue lies below −tolerance"}
	held, shift := dense.Hold(s.cpu(), dense.ViewOf(s.entries)), 0.0
	factor, err := held.Factor(ctx, n, shift, nil)
	indefinite := func() bool { return errors.As(err, new(*dense.PivotError)) }
	if indefinite() && !t.even() { // lowest may be the rounding of the largest rows
		scaled, _, err := s.byLanczos(ctx, t, searchPasses)
		if err != nil {
			return nil, err
		}
		lowest = scaled.Smallest
	}
	for indefinite() && shift < math.Inf(1) {
		d.Verdict, d.Reason = Fail, "K + tolerance·I has no Cholesky factor, so an eigenvalue lies below −tolerance"
		shift = max(8*shift, 8*slices.Min(t), -2*lowest)
		factor, err = held.Factor(ctx, n, shift, nil)
	}
	if err != nil {
		return nil, err
	}
	d.Smallest, d.Tolerance, err = s.bottom(ctx, inverse{factor}, t, shift)
	if d.Verdict == Pass {
		d.Tolerance = slices.Max(t)
	}
	d.Reason += t.remark()
	return d, err
}

// fill sets s.entries to the matrix. A caller's operator is defined by its products,
// and a type that embeds another may have changed those and not its rows. So the rows
// are tried on a random vector, and give way to products if they differ.
func (s *search) fill(ctx context.Context) error {
	if err := gram.Fill(ctx, gram.ViewOf(s.entries), s.a); err != nil || !s.hasEntries || s.ofPoints {
		return err
	}
	n, random := s.a.SymmetricDim(), rand.New(rand.NewPCG(s.solver.Seed, 1))
	v, difference := mat.NewDense(n, 1, nil), mat.NewDense(n, 1, nil)
	v.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, v)
	if err := s.a.Apply(ctx, difference, v); err != nil {
		return err
	}
	s.passes++
	s.cpu().Gemm(difference, -1, s.entries, v, 1)
	if mat.Norm(difference, 2) <= s.likely+s.a.ErrorBound()*mat.Norm(v, 2) {
		return nil
	}
	if s.a.ErrorBound() > 0 {
		return fault.Input("the operator's Rows and Apply differ by more than its error bound")
	}
	byProducts, _ := gram.AsOperator(struct{ eig.Operator }{s.a})
	return gram.Fill(ctx, gram.ViewOf(s.entries), byProducts)
}

func (s *search) cpu() dense.CPU { return dense.On(s.solver.Instructions, s.solver.Threads) }

// bottom finds the lowest eigenvector of A + T + shift·I by Lanczos on its inverse,
// which spreads out the crowd near zero. It returns the Rayleigh quotients of A and T.
func (s *search) bottom(ctx context.Context, a inverse, t tolerances, shift float64) (smallest, tolerance float64, err error) {
	for _, accuracy := range []float64{1e-2, 1e-8} {
		largest, err := s.extreme(ctx, a, eig.Settings{Tolerance: accuracy})
		if err != nil {
			return 0, 0, err
		}
		// One more solve clears the vector of noise in the large rows, which T would magnify.
		solved := mat.NewDense(len(t), 1, nil)
		if err := a.Apply(ctx, solved, largest.Vectors); err != nil {
			return 0, 0, err
		}
		v := solved.RawMatrix().Data
		length := floats.Norm(v, 2)
		floats.Scale(1/length, v)
		tolerance = floats.Dot(v, floats.MulTo(make([]float64, len(v)), t, v))
		smallest = floats.Dot(v, mat.Col(nil, 0, largest.Vectors))/length - shift - tolerance
		if shift == 0 && math.Abs(smallest) < tolerance { // further digits would be rounding
			break
		}
	}
	return smallest, tolerance, nil
}

// inverse is the operator that solves with a factor.
type inverse struct{ factor *dense.Cholesky[float64] }

func (a inverse) SymmetricDim() int { return a.factor.Order() }

func (a inverse) Apply(ctx context.Context, dst, v *mat.Dense) error {
	dst.Copy(v)
	return a.factor.Solve(ctx, dst)
}
