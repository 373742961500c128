package gram

import (
	"context"
	"math"
	"sync"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/parallel"
)

// Apply sets dst = K(X,X)·v, where both are N×b, and so makes the Matrix an
// eig.Operator. An empty dst is allocated, and dst may be v or overlap it.
//
// Once repeated use repays it, Apply stores as much of K's upper triangle as
// Memory allows, and it recomputes the rest. Long sums are kept in float64 for
// either T.
func (m *Matrix[T]) Apply(ctx context.Context, dst, v *mat.Dense) error {
	if m.SymmetricDim() == 0 {
		return errNotMade
	}
	if m.underflow != nil {
		return m.underflow
	}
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
		if same, ok := any(points).(backend.View[float64]); ok && dst.Overlaps(same) {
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
	in, err := ViewOf(v).checked("V")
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
		down, up, err := m.columnScales(ctx, in)
		if err != nil {
			return err
		}
		err = m.scale(ctx, scaled, in, down, func(row, column int) error {
			return fault.Input("row %d, column %d of V is %v", row+1, column+1, in.Row(row)[column])
		})
		if err == nil {
			err = product(ctx, out, scaled)
		}
		if err != nil {
			return err
		}
		return m.scale(ctx, out, out, up, overflow[T])
	})
}

func overflow[T float32 | float64](row, _ int) error {
	remedy := "scale the points or V down"
	if form.PrecisionOf[T]().Bytes == 4 {
		remedy = "use f64, or " + remedy
	}
	return fault.Input("row %d of the product overflows: %s", row+1, remedy)
}

// inBands calls do in parallel for bands of v's rows, from lo to hi−1.
func (m *Matrix[T]) inBands(ctx context.Context, v backend.View[float64], do func(lo, hi int) error) error {
	height := 1<<15/v.Cols + 1
	return parallel.For(ctx, m.threads, (v.Rows+height-1)/height, func(_, band int) error {
		return do(band*height, min((band+1)*height, v.Rows))
	})
}

// columnScales returns the powers of two that bring each column's largest
// finite magnitude into [1/2, 1), or as near as a float64 can, and back.
func (m *Matrix[T]) columnScales(ctx context.Context, v backend.View[float64]) (down, up []float64, err error) {
	var merging sync.Mutex
	down, up = make([]float64, v.Cols), make([]float64, v.Cols)
	err = m.inBands(ctx, v, func(lo, hi int) error {
		largest := make([]float64, v.Cols)
		for i := lo; i < hi; i++ {
			for j, x := range v.Row(i) {
				if x = math.Abs(x); x > largest[j] && x <= math.MaxFloat64 {
					largest[j] = x
				}
			}
		}
		merging.Lock()
		defer merging.Unlock()
		for j, x := range largest {
			up[j] = max(up[j], x)
		}
		return nil
	})
	for j, largest := range up {
		_, exponent := math.Frexp(largest)
		exponent = max(-1023, min(exponent, 1023))
		down[j], up[j] = math.Ldexp(1, -exponent), math.Ldexp(1, exponent)
	}
	return down, up, err
}

// scale sets dst to src with each column multiplied by its factor. It returns
// the error of notFinite for the first such result.
func (m *Matrix[T]) scale(ctx context.Context, dst, src backend.View[float64], factors []float64, notFinite func(row, column int) error) error {
	return m.inBands(ctx, src, func(lo, hi int) error {
		for i := lo; i < hi; i++ {
			row := dst.Row(i)
			for j, x := range src.Row(i) {
				if row[j] = x * factors[j]; !(math.Abs(row[j]) <= math.MaxFloat64) {
					return notFinite(i, j)
				}
			}
		}
		return nil
	})
}
