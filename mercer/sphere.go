package mercer

import (
	"cmp"
	"context"

	"github.com/kgpu/kgpu/internal/sphere"
	"github.com/kgpu/kgpu/kernel"
)

// Sphere returns the spectrum of k on the unit sphere in R^d.
func Sphere(ctx context.Context, k kernel.Kernel, d int, s *Settings) (*Spectrum, error) {
	settings, bad := s.complete()
	def, err := definition(k)
	if err = cmp.Or(err, bad, checkDim(d)); err != nil {
		return nil, err
	}
	mu, err := sampled(ctx, def, d, settings.degreeOr(defaultDegree))
	if err != nil {
		return nil, err
	}
	spectrum, measure := &Spectrum{Dim: d, Method: "quadrature in float64"}, area(d)
	for n := range mu {
		spectrum.Terms = append(spectrum.Terms, newTerm(n, sphere.Multiplicity(d, n), mu[n], measure))
	}
	return spectrum, nil
}
