package eig

import (
	"cmp"
	"context"
	"errors"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// errIterate sends a factored operator to the ordinary iteration after all.
var errIterate = errors.New("the factor has not given pairs that meet the tolerance")

// byFactor returns the k largest pairs of a = L·Lᵀ. The small matrix LᵀL has the same
// eigenvalues θ, but for zeros, and its eigenvector v gives u = L·v/√θ.
func byFactor(ctx context.Context, a Operator, l dense.Factor, traits num.Traits, k int, s Settings) (*Result, error) {
	n := a.SymmetricDim()
	if err := dense.RequireVectors(s.Memory, n, k); err != nil && !s.ValuesOnly {
		return nil, err
	}
	width := min(k, widestPass, int((s.Memory/8/int64(n)-int64(k))/3))
	square, err := l.Square(ctx)
	if err != nil {
		return nil, err
	}
	cpu, rank := dense.On(s.Instructions, s.Threads), square.RawMatrix().Rows
	pairs, err := Lanczos(ctx, newSmall(cpu, square), min(k, rank),
		&Settings{Tolerance: math.SmallestNonzeroFloat64, Norm: s.Norm, Seed: s.Seed, Threads: s.Threads, Instructions: s.Instructions, Memory: s.Memory})
	if errors.Is(err, ErrNotConverged) {
		return nil, errIterate
	} else if err != nil {
		return nil, err
	}

	c := criterion{tolerance: s.Tolerance, absolute: s.AbsTolerance, accuracy: accuracy{traits.Roundoff, pairs.Norm, traits.ErrorBound}}
	summing := dense.SquareRounding(n) * pairs.Norm // in LᵀL, whose own residuals do not show it
	r := &Result{
		Values: make([]float64, k), Residuals: make([]float64, k), Converged: true, Passes: 1,
		Norm: pairs.Norm, Floor: max(c.accuracy.rounding(), 1.25*summing) + 2*traits.ErrorBound,
	}
	floats.AddConst(summing, r.Residuals)
	for i, value := range pairs.Values {
		r.Values[i], r.Residuals[i] = max(0, value), r.Residuals[i]+pairs.Residuals[i]
	}
	if !s.ValuesOnly {
		v := longVectors{space{n, cpu}, dense.New(n, k)}
		if err := v.fill(ctx, l, pairs, max(summing, 256*num.Roundoff64*pairs.Norm), s.Seed); err != nil {
			return nil, err
		}
		products := dense.New(n, width)
		for lo := 0; lo < k; lo += width {
			hi := min(k, lo+width)
			if err := v.measure(ctx, r.Residuals[lo:hi], products, a, r.Values[lo:hi], lo, cmp.Or(r.Norm, 1)); err != nil {
				return nil, err
			}
			r.Passes++
		}
		for i, residual := range r.Residuals {
			if !c.accepts(r.Values[i], residual) {
				return nil, errIterate
			}
		}
		r.Vectors = v.columns
	}
	floats.AddConst(traits.ErrorBound, r.Residuals)
	return r, nil
}

// longVectors are eigenvectors, held as columns.
type longVectors struct {
	space
	columns *mat.Dense
}

// fill makes them from the pairs of LᵀL.
//
// The rounding of v grows in u by √(θ₁/θ), but along the earlier vectors, so making them
// orthonormal in order removes it. Once θ is down to the given noise, any vectors that are
// orthogonal to the earlier ones will do, and those begin at random.
func (v longVectors) fill(ctx context.Context, l dense.Factor, pairs *Result, noise float64, seed uint64) error {
	_, k := v.columns.Dims()
	distinct := floats.Count(func(value float64) bool { return value > noise }, pairs.Values)
	if distinct > 0 {
		c := dense.New(pairs.Vectors.RawMatrix().Rows, distinct)
		c.Apply(func(i, j int, _ float64) float64 { return pairs.Vectors.At(i, j) / math.Sqrt(pairs.Values[j]) }, c)
		if err := l.Times(ctx, dense.Block(v.columns, 0, v.n, 0, distinct), c); err != nil {
			return err
		}
	}
	random := rand.New(rand.NewPCG(seed, 7))
	for i := 0; distinct < k && i < v.n; i++ {
		for j := distinct; j < k; j++ {
			v.columns.Set(i, j, random.NormFloat64()/math.Sqrt(float64(v.n)))
		}
	}
	if err := v.orthonormalize(ctx); err != nil {
		return err
	}
	v.fixSigns()
	return nil
}

// orthonormalize is Gram–Schmidt by Cholesky: with UᵀU = RᵀR, U becomes U·R⁻¹. A second
// time removes the rounding of the first (Yamamoto, Nakatsukasa, Yanagisawa and Fukaya 2015).
func (v longVectors) orthonormalize(ctx context.Context) error {
	const mostTimes, orthonormal = 4, 64 * num.Roundoff64
	_, k := v.columns.Dims()
	for range mostTimes {
		products := v.cpu.Product(v.columns.T(), v.columns)
		var furthest float64 // from the identity
		for i := range k {
			for j, product := range products.RawRowView(i) {
				if i == j {
					product--
				}
				furthest = max(furthest, math.Abs(product))
			}
		}
		if furthest <= orthonormal {
			return nil
		}
		r, err := dense.Hold(v.cpu, dense.ViewOf(products)).Factor(ctx, k, 0, nil)
		if err != nil {
			return cmp.Or(ctx.Err(), errIterate)
		}
		inverse := identity(k)
		if err := r.Backward(ctx, inverse); err != nil {
			return err
		}
		v.byChunks(func(_, lo, hi int) {
			rows := dense.Rows(v.columns, lo, hi)
			rows.Copy(v.cpu.Serial().Product(rows, inverse))
		})
		if furthest*float64(k) < 0.5 { // R was so near the identity that it added no rounding
			return nil
		}
	}
	return errIterate
}

// fixSigns is fixSign for each column.
func (v longVectors) fixSigns() {
	_, k := v.columns.Dims()
	largest, signs := make([]float64, k), make([]float64, k)
	// A task takes a strip of columns.
	const strip = 512
	_ = parallel.For(context.Background(), v.cpu.Threads, num.CeilDiv(k, strip), func(_, task int) error { // no task fails
		lo, hi := task*strip, min(k, (task+1)*strip)
		largest, signs := largest[lo:hi], signs[lo:hi]
		for i := range v.n {
			for j, entry := range v.columns.RawRowView(i)[lo:hi] {
				if size := math.Abs(entry); size > largest[j] {
					largest[j] = size
				}
			}
		}
		for i := v.n - 1; i >= 0; i-- {
			for j, entry := range v.columns.RawRowView(i)[lo:hi] {
				if math.Abs(entry) >= (1-signTie)*largest[j] {
					signs[j] = math.Copysign(1, entry)
				}
			}
		}
		return nil
	})
	v.byChunks(func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			floats.Mul(v.columns.RawRowView(i), signs)
		}
	})
}

// measure sets dst[j] = ‖A·u − values[j]·u‖, for column first+j as u, in one pass, for which room has the columns.
// The squares are summed in the given unit, so that they stay in range.
func (v longVectors) measure(ctx context.Context, dst []float64, room *mat.Dense, a Operator, values []float64, first int, unit float64) error {
	u, products := dense.Block(v.columns, 0, v.n, first, first+len(values)), mat.NewDense(v.n, len(values), room.RawMatrix().Data[:v.n*len(values)])
	if err := a.Apply(ctx, products, u); err != nil {
		return err
	}
	squares := v.sum(len(values), func(terms []float64, lo, hi int) {
		for i := lo; i < hi; i++ {
			entries := u.RawRowView(i)
			for j, product := range products.RawRowView(i) {
				terms[j] += num.Square((product - values[j]*entries[j]) / unit)
			}
		}
	})
	for j, square := range squares {
		dst[j] = math.Sqrt(square) * unit
	}
	return nil
}
