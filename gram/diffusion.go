package gram

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// Diffusion returns the symmetric form of the random walk on a graph with weights K
// (Coifman and Lafon, "Diffusion maps", 2006):
//
//	S = E^−½·W·E^−½,   W = D^−α·K·D^−α,
//
// where D and E are the row sums of K and of W. With α = 0, I − S is the normalised
// Laplacian, and α = 1 removes the effect of the points' density. If K has no negative
// entry, the largest eigenvalue of S is 1.
//
// It takes one product with K for α = 0, and otherwise two. Those are direct ones, in time N², even if
// k is of low rank. A row whose sum is not clearly positive is an ErrInput, and so is a row of an
// expr: formula that is far smaller than the others. Closing the result closes k.
func Diffusion[T float32 | float64](ctx context.Context, k Operator[T], alpha float64) (Operator[T], error) {
	if err := cmp.Or(checkOperator(ctx, k), checkAlpha(alpha)); err != nil {
		return nil, err
	}
	s, err := diffusion(ctx, k, alpha, func(ctx context.Context, dst, v *mat.Dense) error { return exactProduct(ctx, dst, k, v) }, 0)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// diffusionOfProducts is Diffusion for a caller who wants no entries. A low-rank product then
// gives its own row sums, if it is sure enough of them or was asked for by name.
func diffusionOfProducts[T num.Float](ctx context.Context, k Operator[T], alpha float64, byName bool) (Operator[T], error) {
	const sure, usable = 1e-9, 0.1 // relative errors of the sums
	low, ok := k.(*factored[T])
	if !ok || low.ErrorBound() == 0 || checkAlpha(alpha) != nil || !byName && !low.def.Positive() {
		return Diffusion(ctx, k, alpha)
	}
	if !low.def.Positive() {
		return nil, fault.Input("a diffusion by a low-rank product needs a kernel whose entries are all positive, as those of rbf and exp are")
	}
	s, err := diffusion(ctx, k, alpha, k.Apply, low.of.EntryError*low.of.Largest)
	switch {
	case err == nil && (s.scaleError <= sure || byName && s.scaleError <= usable):
		return s, nil
	case !byName || ctx.Err() != nil:
		return Diffusion(ctx, k, alpha)
	}
	return nil, fault.New(ErrNotConverged, "the low-rank product leaves a row's sum without a sure digit: ask for more accuracy, or use the direct product")
}

// A productFunc sets dst = K·v.
type productFunc func(ctx context.Context, dst, v *mat.Dense) error

// diffusion takes the sums from a product whose entries are off by at most entryError. If that
// is not 0, K has no negative entry.
func diffusion[T num.Float](ctx context.Context, k Operator[T], alpha float64, product productFunc, entryError float64) (*scaled[T], error) {
	// With w = D^−α, the row sums of W are wᵢ·(K·w)ᵢ. So S is K scaled by √(wᵢ/(K·w)ᵢ).
	w := slices.Repeat([]float64{1}, k.SymmetricDim())
	sums, roundoff, err := weightedSums(ctx, product, k.Roundoff(), w, "K")
	if err != nil {
		return nil, err
	}
	largestMean := floats.Max(sums) / float64(len(sums))
	unsure := entryError * floats.Sum(w) / floats.Min(sums) // the relative error of wᵢ/(K·w)ᵢ
	if alpha > 0 {
		least := floats.Min(sums) // a common factor of w cancels in S, and this one keeps w in range
		for i, sum := range sums {
			w[i] = math.Pow(least/sum, alpha)
		}
		var more float64
		if sums, more, err = weightedSums(ctx, product, k.Roundoff(), w, "W"); err != nil {
			return nil, err
		}
		roundoff, unsure = max(roundoff, more), 2*alpha*unsure+entryError*floats.Sum(w)/floats.Min(sums)
	}
	for i, sum := range sums {
		w[i] = math.Sqrt(w[i]) / math.Sqrt(sum)
	}
	if err := checkSmallRows(ctx, k, w, largestMean); err != nil {
		return nil, err
	}
	s := newScaled(k, w, roundoff)
	s.scaleError = unsure // each of two scales is off by half of that, and ‖S‖ = 1
	return s, nil
}

// checkSmallRows refuses scales d that would magnify the errors of a formula. A formula may
// cancel, as exp(t) − 1 does near 0, so its entries are sure only to τ·max|K|, however
// small they are. Those of S are then sure to τ·max|K|·max dᵢ², beside a norm of 1.
// A constant diagonal is never refused, since Kᵢᵢ·dᵢ² ≤ 1 if no entry is negative.
func checkSmallRows[T num.Float](ctx context.Context, k Operator[T], d []float64, largestMean float64) error {
	const mostGrowth = 100 // two digits of τ
	if matrix, ok := matrixOf(k); !ok || !matrix.ofFormula() {
		return nil
	}
	diagonal := make([]T, len(d))
	if err := k.Diag(ctx, diagonal); err != nil {
		return err
	}
	largest := max(largestMean, float64(slices.Max(diagonal))) // stands in for max|K|
	if i := floats.MaxIdx(d); d[i]*largest*d[i] > mostGrowth {
		return fault.Input("row %d of K is so small beside the largest entry that a formula may have lost its digits, and a diffusion would magnify that: use a named kernel, or points of like lengths", i+1)
	}
	return nil
}

func checkAlpha(alpha float64) error {
	if !(alpha >= 0 && alpha <= 1) {
		return fault.Input("the diffusion's α is %g, and must be from 0 to 1", alpha)
	}
	return nil
}

// weightedSums returns K·w for a positive w, and the relative error of those sums.
//
// That error is the unit roundoff if a row has no negative entry. Otherwise its terms
// cancel, and the same terms with random signs show by how much.
func weightedSums(ctx context.Context, multiply productFunc, unit float64, w []float64, name string) (sums []float64, roundoff float64, err error) {
	const (
		columns   = 16   // w, and 15 copies with random signs, at about the cost of one
		mostError = 1e-3 // of a sum that can be divided by
	)
	random := rand.New(rand.NewPCG(0, 0))
	v, product := dense.New(len(w), columns), dense.New(len(w), columns)
	for i, weight := range w {
		row, signs := v.RawRowView(i), random.Uint64()<<1
		for j := range row {
			row[j] = weight * float64(1-2*int(signs>>j&1))
		}
	}
	if err := multiply(ctx, product, v); err != nil {
		return nil, 0, err
	}
	sums = mat.Col(nil, 0, product)
	unit = max(num.Roundoff64, unit)
	for i, sum := range sums {
		relative := unit * (floats.Norm(product.RawRowView(i), math.Inf(1)) / sum)
		if !(sum > 0 && w[i] > 0 && relative <= mostError) {
			return nil, 0, fault.Input("the sum of row %d of %s is %.3g, and a diffusion needs each to be clearly above 0: use a kernel with positive entries, and drop points that have no neighbour", i+1, name, sum)
		}
		roundoff = max(roundoff, relative)
	}
	return sums, roundoff, nil
}

// exactProduct sets dst = K·v with no error but rounding. Sums of rows become part of every
// entry of a diffusion or a centred matrix, and an Operator's entries must be exact.
func exactProduct[T num.Float](ctx context.Context, dst *mat.Dense, k Operator[T], v *mat.Dense) error {
	if low, ok := k.(*factored[T]); ok && low.ErrorBound() > 0 {
		return low.multiply(ctx, dst, low.n, v, false, func(ctx context.Context, dst, v num.View[float64]) error {
			return low.of.directly(ctx, func(on backend.Plan[T]) error { return on.Apply(ctx, dst, v) })
		})
	}
	wide, _ := AsOperator(k)
	if wide.ErrorBound() == 0 {
		return k.Apply(ctx, dst, v)
	}
	const band = 64
	n := k.SymmetricDim()
	buffer := dense.New(min(band, n), n)
	for lo := 0; lo < n; lo += band {
		hi := min(n, lo+band)
		rows := dense.Rows(buffer, 0, hi-lo)
		if err := wide.Rows(ctx, ViewOf(rows), num.Range(lo, hi)); err != nil {
			return err
		}
		dense.On("", 1).Gemm(dense.Rows(dst, lo, hi), 1, rows, v, 0)
	}
	return nil
}
