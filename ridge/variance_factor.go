package ridge

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
)

// byFactor sets variance, as a varianceFunc does, from a low-rank factor of the training points and the new ones
// together. With L its rows for the first and φ that of a new point, the variance is about
//
//	v = R·φ·(LᵀL + R·I)⁻¹·φᵀ.
//
// The true one is the least value of a quadratic form in (1, −z), and the factor's error E only adds to
// that form. At the factor's own z, whose square is at most v/R, it adds at most (√E(y,y) + √(tr E·v/R))².
func (q *process) byFactor(ctx context.Context, p *problem, variance []float64, y num.View[float64]) error {
	n, m := q.x.Rows, y.Rows
	if q.ridge == 0 {
		return errNoRidge
	}
	a, err := q.openTogether(ctx, p, y)
	if stop := dryrun.Stopped(err); stop != nil {
		stop.Seconds *= 2 // for the sweep of the training rows alone
		stop.Repeat(max(1, float64(p.Rows)/float64(m)))
	}
	if err != nil {
		return err
	}
	defer a.Close()
	l, ctx := a.(lowrank.Holder).LowRank(), backend.WithProgress(ctx, p.reporter("variance"))
	rank := l.Rank()
	square, err := l.Square(ctx, slices.Concat(slices.Repeat([]float64{1}, n), make([]float64, m)))
	if err != nil {
		return err
	}
	small := mat.DenseCopyOf(dense.Block(square, 0, rank, 0, rank))
	trace := l.NormError + dense.SquareRounding(n)*mat.Trace(small)
	core, err := dense.Hold(p.cpu.Serial(), dense.ViewOf(small)).Factor(ctx, rank, q.ridge, nil)
	if _, ok := errors.AsType[*dense.PivotError](err); ok {
		return noVariance(q.ridge, errSingular)
	} else if err != nil {
		return err
	}

	// Cholesky mostly leaves many more digits than are promised, so a factor that is only quicker must leave three.
	allowed := varianceError
	if p.Product == gram.Auto && p.Method == Cholesky {
		allowed = rounding.Sure
	}
	err = l.EachBand(ctx, n, func(phi *mat.Dense, first int) {
		b := dense.New(rank, phi.RawMatrix().Rows)
		dense.Transpose(b, phi)
		_ = core.Forward(context.WithoutCancel(ctx), b) // only a context can fail it
		for i, square := range columnDots(b, b) {
			v, row := q.ridge*square, phi.RawRowView(i)
			own := l.EntryError * floats.Dot(row, row) / (1 - l.EntryError) // since k(y,y) is ‖φ‖² and that
			if !(num.Square(math.Sqrt(own)+math.Sqrt(trace*square)) <= allowed*v) {
				v = math.NaN()
			}
			variance[first-n+i] = v
		}
	})
	if err != nil {
		return err
	}
	if lost := slices.DeleteFunc(num.Range(0, m), func(i int) bool { return !math.IsNaN(variance[i]) }); len(lost) > 0 {
		return &fault.RowsError{Rows: lost, Reason: "the error of the low-rank product leaves the variance no sure digit: use the direct product"}
	}
	rounding.ReportForm(ctx, gram.FormOf(a))
	return nil
}

var errNoRidge = fault.New(ErrNotConverged, "a low-rank product is singular, so K + R·I needs a ridge above 0: use one, or the direct product")

// openTogether returns the Gram matrix of the training points and then the new ones as a factor, or an error.
func (q *process) openTogether(ctx context.Context, p *problem, y num.View[float64]) (gram.Operator[float64], error) {
	n, d := q.x.Rows+y.Rows, q.x.Cols
	bytes, _ := p.chooseDual(p.batch()) // If that does not fit, a factor still may.
	settings := p.gramSettings()
	batch := min(p.batch(), y.Rows)
	use := p.use(bytes, batch, num.CeilDiv(y.Rows, batch), settings)
	if p.Method == Cholesky && p.Rows != y.Rows { // Its factor would be kept, so these rows bear only their share of the cost.
		order, share := float64(p.n), 0.0
		if p.Rows > 0 {
			share = min(1, float64(y.Rows)/float64(p.Rows))
		}
		use.DirectMultiplyAdds = order * order * (share*order/6 + float64(y.Rows))
	}
	// The ridge is the noise's variance, and an error of a millionth of it moves the posterior's about as little.
	use.Bytes, use.Preconditioned, use.ErrorBound, use.OnlyLowRank = 8*int64(n), gram.Work{Calls: 1, Columns: 1}, 1e-6*q.ridge, true
	settings.Product, settings.Accuracy = p.Product, p.Accuracy
	if err := memory.Require(8*float64(n)*float64(d), "a copy of %d points", n); err != nil {
		return nil, err
	}
	all := dense.New(n, d)
	all.Copy(dense.Of(q.x))
	dense.Rows(all, q.x.Rows, n).Copy(dense.Of(y))
	a, _, err := gram.Open(ctx, q.kernel, gram.ViewOf(all), use, settings)
	return a, err
}
