package gram

import (
	"cmp"
	"context"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Multiplied says how Multiply or MultiplyAt did its work.
type Multiplied struct {
	Form Form
	// Device names what evaluated the kernel, and Notes holds remarks for the
	// user, such as that K is numerically the identity.
	Device string
	Notes  []string
}

// Multiply sets dst = K(X,X)·v, by the Product of s, without storing K. An empty dst is allocated.
func Multiply[T float32 | float64](ctx context.Context, dst *mat.Dense, k kernel.Kernel, x View[T], v *mat.Dense, s *Settings) (*Multiplied, error) {
	if err := dense.CheckProduct(dst, x.Rows, x.Rows, v); err != nil {
		return nil, err
	}
	points, err := num.View[T](x).Checked("X")
	if err != nil {
		return nil, err
	}
	a, _, err := Open(ctx, k, x, Use{LastingX: !overlaps(dst, points)}, s.forOneProduct(0, v))
	if err != nil {
		return nil, err
	}
	defer a.Close()
	if err := a.Apply(ctx, dst, v); err != nil {
		return nil, err
	}
	done := &Multiplied{Form: FormOf(a)}
	done.Device, done.Notes, err = Describe(ctx, a)
	return done, err
}

// MultiplyAt is Multiply for dst = K(Y,X)·v, with one row for each row of y. The two must not share memory.
// If all of K(Y,X) may be too small for float32, the product is made again in float64.
func MultiplyAt[T float32 | float64](ctx context.Context, dst *mat.Dense, k kernel.Kernel, x, y View[T], v *mat.Dense, s *Settings) (*Multiplied, error) {
	r, err := newRequest(ctx, k, x, s.forOneProduct(y.Rows, v))
	if err != nil {
		return nil, err
	}
	others, err := checkOtherPoints(y, x.Cols)
	if err != nil {
		return nil, err
	}
	if err := dense.CheckProduct(dst, y.Rows, x.Rows, v); err != nil {
		return nil, err
	}
	if overlaps(dst, others) {
		return nil, fault.Input("dst shares memory with Y")
	}
	low, err := r.lowRank(ctx, others, Use{}, memory.Budget(r.Memory, 0))
	if stop := dryrun.Stopped(err); stop != nil {
		stop.Passes = 1
		stop.Bytes += 8 * float64(x.Rows+y.Rows) * float64(r.Expect.Columns) // for applyAtRest
	}
	if err != nil {
		return nil, err
	}
	if low != nil {
		defer low.Close()
		if err := low.applyAtRest(ctx, dst, v); err != nil {
			return nil, err
		}
		return multipliedBy(low), nil
	}
	r.job.LastingX = !overlaps(dst, r.job.X)
	m, err := r.direct(ctx)
	if err != nil {
		return nil, err
	}
	defer m.Close()
	if dryrun.Active(ctx) {
		r.Expect.Calls = 1 // the others have their own forecasts
		return nil, r.trial(k, others).stopDirect(ctx, m, Use{}, eig.Settings{})
	}
	if num.IsFloat32[T]() && dense.ViewOf(dst).Overlaps(dense.ViewOf(v)) {
		v = mat.DenseCopyOf(v)
	}
	if err := m.ApplyAt(ctx, dst, y, v); err != nil {
		return nil, err
	}
	if num.IsFloat32[T]() && mayHaveUnderflowed32(dst, v, r.job.Kernel.Variance) {
		m.Close()
		return MultiplyAt(ctx, dst, k, View[float64](num.Convert[float64](r.job.X)), View[float64](num.Convert[float64](others)), v, s)
	}
	return multipliedBy(m), nil
}

func overlaps[T num.Float](dst *mat.Dense, points num.View[T]) bool {
	same, ok := any(points).(num.View[float64])
	return ok && dense.ViewOf(dst).Overlaps(same)
}

// applyAtRest sets dst = K(Y,X)·v, for a factor of the rows of X and then those of Y.
func (f *factored[T]) applyAtRest(ctx context.Context, dst, v *mat.Dense) error {
	n, columns := v.Dims()
	all := dense.New(f.n, columns)
	all.Copy(v)
	err := f.multiply(ctx, all, f.n, all, false, func(ctx context.Context, out, in num.View[float64]) error {
		err := f.plan.Apply(ctx, out, in)
		clear(out.Data[:n*columns]) // K(X,X)·v is not wanted, and so may not overflow
		return err
	})
	dst.Copy(dense.Rows(all, n, f.n))
	return err
}

// multipliedBy describes a product with K(Y,X), which may be sound whatever K(X,X) is like.
func multipliedBy[T num.Float](a Operator[T]) *Multiplied {
	device, note := DeviceOf(a)
	done := &Multiplied{Form: FormOf(a), Device: device}
	if note != "" {
		done.Notes = []string{note}
	}
	return done
}

// forOneProduct returns a copy of s, which may be nil, for a product of so many rows of Y, or 0 for K(X,X), with v.
func (s *Settings) forOneProduct(rows int, v *mat.Dense) *Settings {
	one := *cmp.Or(s, &Settings{})
	one.Recompute, one.Expect = true, Work{Calls: max(1, one.Expect.Calls), Rows: max(0, rows)}
	if v != nil {
		one.Expect.Columns = v.RawMatrix().Cols
	}
	return &one
}
