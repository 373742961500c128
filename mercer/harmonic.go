package mercer

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/big"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/interval"
	"github.com/kgpu/kgpu/internal/sphere"
	"github.com/kgpu/kgpu/internal/symbolic"
)

// Harmonics returns the real spherical harmonics Yₙⱼ at the rows of x, which must
// be within 1e-6 of unit length, for n up to Settings.Degree. They are orthonormal
// for the uniform probability measure, and in the order that Features uses. The
// default degree is that of Features for a kernel that is no polynomial.
func Harmonics(ctx context.Context, x mat.Matrix, s *Settings) (*FeatureMap, error) {
	settings, bad := s.complete()
	d, err := width(x)
	if err = cmp.Or(err, bad, checkDim(d)); err != nil {
		return nil, err
	}
	degree := settings.degreeOr(affordableDegree(d))
	e := expansion{family: harmonics{d}, weights: slices.Repeat([]interval.Real{interval.One}, degree+1)}
	return e.evaluate(ctx, x, &settings)
}

func affordableDegree(d int) int {
	mostColumns, degree := big.NewInt(10_000), defaultDegree
	// The harmonics up to degree n number N(d+1, n).
	for degree > 1 && sphere.Multiplicity(d+1, degree).Cmp(mostColumns) > 0 {
		degree--
	}
	return degree
}

func (p problem) inHarmonics(ctx context.Context, s *Settings) (*expansion, error) {
	if err := cmp.Or(checkDim(p.d), p.checkBounded()); err != nil {
		return nil, err
	}
	degree := max(0, min(p.degree(), maxDegree))
	if p.degree() == symbolic.Endless {
		degree = affordableDegree(p.d)
	}
	degree = s.degreeOr(degree)
	mu, err := p.solve(ctx, degree)
	if err != nil {
		return nil, err
	}
	e := &expansion{family: harmonics{p.d}, weights: mu.values}
	if p.degree() <= degree {
		return e, nil
	}
	e.truncation = func(float64) (float64, error) {
		k, a, legendre := sphere.Profile(p.def), make([]float64, len(e.weights)), make([]float64, len(e.weights))
		for n, w := range e.weights {
			a[n] = working.Mul(w, interval.Scaled(e.count(n), 0)).Float64()
		}
		largest, at := largestOverAngles(degree, func(theta float64) float64 {
			sphere.Gegenbauer(legendre, p.d, math.Cos(theta))
			return k(theta) - floats.Dot(a, legendre)
		})
		if math.IsInf(largest, 0) {
			return 0, p.undefined(math.Cos(at))
		}
		return largest, nil
	}
	return e, nil
}

// harmonics is the family of spherical harmonics in R^d. As homogeneous
// polynomials, those of degree n in k variables are, for each m ≤ n,
//
//	c(k,m) · ρ^(n−m)·q(x_k/ρ) · (those of degree m in k−1 variables),
//
// where ρ² = x₁²+…+x_k², q is the orthonormal Gegenbauer polynomial of degree n−m
// in dimension k+2m, and c(k,m)² = Π (k+2i)/(k+2i−1) over i < m. Keeping them
// divided by C(k,m) = c(2,m)·…·c(k,m) leaves those with m = n as they are, so a
// new variable only appends.
type harmonics struct{ d int }

func (h harmonics) count(n int) *big.Int { return sphere.Multiplicity(h.d, n) }

func (h harmonics) scale(n int) float64 {
	scale := 1.0
	for i := range n {
		scale *= harmonicGrowth(h.d, i)
	}
	return scale
}

// harmonicGrowth returns C(k,i+1)/C(k,i).
func harmonicGrowth(k, i int) float64 { return math.Sqrt(float64(k+2*i) / float64(1+2*i)) }

func (h harmonics) evaluate(blocks [][]float64, x, growth []float64) error {
	length := floats.Norm(x, 2)
	if !(math.Abs(length-1) <= 1e-6) {
		return fmt.Errorf("has length %.7g, but harmonics need points on the unit sphere: normalize them (--normalize)", length)
	}
	floats.Scale(1/length, x)
	top := len(blocks) - 1
	blocks[0] = append(blocks[0], 1)
	if top > 0 {
		blocks[1] = append(blocks[1], x[0])
	}
	square := x[0] * x[0]
	for k := 2; k <= h.d; k++ {
		last := x[k-1]
		square += last * last
		for i := range top {
			growth[i] = harmonicGrowth(k, i)
		}
		// Falling m reads each block before anything is appended to it.
		for m := top - 1; m >= 0; m-- {
			q, below, ratio := 1.0, 0.0, 1.0
			for n := m + 1; n <= top && len(blocks[m]) > 0; n++ {
				off := gegenbauerOff(k+2*m, n-m-1)
				q, below = (last*q-square*below)/off, off*q
				ratio /= growth[n-1]
				blocks[n] = appendScaled(blocks[n], q*ratio, blocks[m])
			}
		}
	}
	return nil
}

// RegularizationNorm returns ‖Pf‖² = Σ c²/μ, where P is the kernel's regularization
// operator: the squared norm of f in the kernel's Hilbert space.
//
// coefficients[i] holds those of f on the eigenfunctions of Terms[i], orthonormal
// for the uniform probability measure; on the sphere, on the Harmonics of degree i.
// Missing ones are zero. The norm is +Inf if f has a part on which μ is zero, and
// it is an error if f has one on which μ is negative or not Resolved.
func (s *Spectrum) RegularizationNorm(coefficients [][]float64) (float64, error) {
	if len(coefficients) > len(s.Terms) {
		return 0, fault.Input("there are coefficients for %d terms, but the spectrum has %d", len(coefficients), len(s.Terms))
	}
	sum := 0.0
	for i, c := range coefficients {
		term, norm := s.Terms[i], floats.Norm(c, 2)
		switch {
		case !finite(c):
			return 0, fault.Input("a coefficient of degree %d is not finite", term.N)
		case term.Multiplicity.Cmp(big.NewInt(int64(len(c)))) < 0:
			return 0, fault.Input("there are %d coefficients of degree %d, but %v harmonics", len(c), term.N, term.Multiplicity)
		case norm == 0:
		case !term.Resolved:
			return 0, fault.Input("the eigenvalue of degree %d cannot be told from zero", term.N)
		case term.Sign < 0:
			return 0, fault.Input("the eigenvalue of degree %d is negative, so the kernel has no regularization operator", term.N)
		case term.Mu == 0 || math.IsInf(term.Mu, 0):
			sum += math.Pow(10, 2*math.Log10(norm)-term.Log10Mu)
		default:
			sum += norm / term.Mu * norm
		}
	}
	return sum, nil
}
