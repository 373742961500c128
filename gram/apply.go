package gram

import (
	"context"
	"math"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
)

// Apply sets dst = K(X,X)·v, where both are N×b, and so makes the Matrix an
// eig.Operator. An empty dst is allocated, and dst may be v.
//
// Once repeated use repays it, Apply stores as much of K's upper triangle as
// Memory allows, and it recomputes the rest. Long sums are kept in float64 for
// either T.
func (m *Matrix[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	return m.multiply(ctx, dst, m.n, v, m.plan.Apply)
}

// ApplyAt sets dst = K(Y,X)·v without storing K, where v is N×b and dst has one
// row for each row of y. An empty dst is allocated. It must not share memory
// with y.
func (m *Matrix[T]) ApplyAt(ctx context.Context, dst *mat.Dense, y View[T], v *mat.Dense) error {
	points, err := m.otherPoints(y)
	if err != nil {
		return err
	}
	return m.multiply(ctx, dst, y.Rows, v, func(ctx context.Context, dst, v backend.View[float64]) error {
		if same, ok := any(points).(backend.View[float64]); ok && overlap(dst, same) {
			return fault.Input("dst shares memory with Y")
		}
		return m.plan.ApplyAt(ctx, dst, points, v)
	})
}

// multiply runs product on columns scaled by powers of two, which is exact, so
// that neither the size of v nor the range of T can spoil it.
func (m *Matrix[T]) multiply(ctx context.Context, dst *mat.Dense, rows int, v *mat.Dense,
	product func(ctx context.Context, dst, v backend.View[float64]) error,
) error {
	if dst == nil || v == nil {
		return fault.Input("dst and V cannot be nil")
	}
	in, err := ViewOf(v).finite("V")
	if err != nil {
		return err
	}
	if in.Rows != m.n {
		return fault.Input("V has %d rows, but X has %d", in.Rows, m.n)
	}
	if dst.IsEmpty() {
		dst.ReuseAs(rows, in.Cols)
	}
	out, err := ViewOf(dst).shaped("dst", rows, in.Cols)
	if err != nil {
		return err
	}
	return m.use(ctx, func(ctx context.Context) error {
		buffer := m.spare.Swap(nil)
		if buffer == nil || len(*buffer) < in.Rows*in.Cols {
			buffer = new(make([]float64, in.Rows*in.Cols))
		}
		defer m.spare.Store(buffer)
		scaled := backend.View[float64]{Rows: in.Rows, Cols: in.Cols, Data: *buffer, Stride: in.Cols}
		scales := columnScales(in)
		for i := range in.Rows {
			row := scaled.Row(i)
			for j, x := range in.Row(i) {
				row[j] = x * scales[j]
			}
		}
		if err := product(ctx, out, scaled); err != nil {
			return err
		}
		return unscale[T](out, scales)
	})
}

// columnScales returns the powers of two that bring each column's largest
// magnitude into [1/2, 1), or as near as a float64 factor can.
func columnScales(v backend.View[float64]) []float64 {
	scales := make([]float64, v.Cols)
	for i := range v.Rows {
		for j, x := range v.Row(i) {
			if x = math.Abs(x); x > scales[j] {
				scales[j] = x
			}
		}
	}
	for j, largest := range scales {
		_, exponent := math.Frexp(largest)
		scales[j] = math.Ldexp(1, min(-exponent, 1023))
	}
	return scales
}

func unscale[T float32 | float64](product backend.View[float64], scales []float64) error {
	for i := range product.Rows {
		row := product.Row(i)
		for j := range row {
			if row[j] /= scales[j]; row[j]-row[j] != 0 {
				remedy := "scale the points or V down"
				if p := form.PrecisionOf[T](); p.Bytes == 4 {
					remedy = "use f64, or " + remedy
				}
				return fault.Input("row %d of the product overflows: %s", i+1, remedy)
			}
		}
	}
	return nil
}
