package lowrank

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/stat/combin"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/lowrank/sweep"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// chooseFeatures chooses the monomial features of a polynomial kernel, if it has fewer than
// there are points, and they suit the problem.
func (s *Search) chooseFeatures(ctx context.Context) bool {
	def, x := s.Job.Kernel, s.Job.X
	degree, most := def.Formula.PolynomialDegree(), float64(min(s.rows()-1, cmp.Or(s.MostRank, math.MaxInt)))
	// The top degree alone has this many, which spares the exact arithmetic of counting them.
	if math.IsInf(degree, 1) || combin.LogGeneralizedBinomial(degree+float64(x.Cols-1), degree) > math.Log(most+0.5) {
		return false
	}
	count := float64(x.Cols)
	if !def.Linear {
		count, _ = s.monomials(s.Job.X).Count(ctx) // which is 0 if a coefficient is negative
	}
	features := int(min(count, most))
	if count == 0 || count > most || s.Square && sweep.Bytes(features, 1) > float64(s.Job.Memory) || s.seconds(features, true) > unlimited(s.Direct) {
		return false
	}
	// The products of features that make k(y,x) add up to at most √(k(x,x)·k(y,y)), and round in proportion.
	const roundings = 16
	ofX := def.Formula.At(s.reach(x), 0)
	ofY, largest := ofX, ofX
	if s.Y.Rows > 0 {
		ofY, largest = def.Formula.At(s.reach(s.Y), 0), s.largest
	}
	if checkRange(ofX) != nil || checkRange(ofY) != nil || roundings*num.Roundoff64*math.Sqrt(ofX*ofY) > s.Accuracy*largest {
		return false
	}
	s.features, s.largest = features, largest
	return true
}

func (p *Problem) monomials(x num.View[float64]) Monomials {
	return MonomialsOf(kernel.Kernel(form.Wrap(p.Job.Kernel)), x, p.Job.Threads)
}

// exactFactor returns the features. Those of the linear kernel are the points themselves.
func (s *Search) exactFactor() *Certified {
	c := &Certified{Factor: polynomial{s.monomials(s.Job.X), s.host(), s.features}, Largest: s.largest, plans: &plans{host: s.Host.Name()}, of: s.Problem}
	if def := s.Job.Kernel; def.Linear {
		c.Factor = Stored(s.host(), dense.Of(s.Job.X), math.Sqrt(def.Variance))
	}
	return c
}
