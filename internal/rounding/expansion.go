package rounding

import (
	"context"
	"errors"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
	"github.com/kgpu/kgpu/kernel"
)

// Expansion is the function f(y) = K(y, Points)·Coefficients + Offset. It is safe for concurrent use,
// and nothing of it may change between the first call and Close.
type Expansion struct {
	Kernel       kernel.Kernel
	Points       num.View[float64]
	Coefficients *mat.Dense
	Offset       []float64 // nil for none

	// Typical is a size that each output is known to reach, or 0. A value near zero
	// is judged against that, or against f at the Points.
	Typical []float64
	// Classes is nil except in a classifier. It then has what is added to each output
	// before the largest names the class.
	Classes []float64
	Float32 bool // allows float32 entries
	// Settings are those of every call. If their Expect has Rows, the calls share all that it counts.
	Settings gram.Settings

	kept kept
}

// fewRows is about as many rows as repay measuring the errors of float32: the plain
// definition costs some 500 times as much as float64, and float32 half as much.
const fewRows = 1024 * sampleRows

// At sets dst, or allocates an empty one, to f at the rows of y, within Sure of each value or of its output's usual
// size. Rows for which float32 is not enough are done in float64. Those for which
// that is not enough either are named by a *fault.RowsError, which comes with f.
func (e *Expansion) At(ctx context.Context, dst *mat.Dense, y num.View[float64]) error {
	if e.byLines(ctx, dst, y) {
		return nil
	}
	s := e.Settings
	if s.Expect.Rows > 0 {
		s.Expect.Calls = int(min(math.MaxInt32, math.Round(float64(s.Expect.Calls)*float64(s.Expect.Rows)/float64(y.Rows))))
	}
	f, err := e.byProducts(ctx, y, &s)
	switch {
	case f == nil:
	case dst.IsEmpty():
		*dst = *f
	default:
		dst.Copy(f)
	}
	return err
}

func (e *Expansion) byProducts(ctx context.Context, y num.View[float64], s *gram.Settings) (*mat.Dense, error) {
	if e.Float32 && y.Rows >= fewRows && s.Product != gram.LowRank {
		if f, err := e.inFloat32(ctx, y, s); !errors.Is(err, fault.ErrInput) { // as when float32 overflows
			return f, err
		}
	}
	f, err := e.inFloat64(ctx, y, s)
	if _, outside := errors.AsType[*fault.EntryError](err); outside && e.Float32 && y.Rows < fewRows && s.Product != gram.LowRank {
		// Points that were rounded to float32 may be within the kernel's domain only to that rounding.
		if f, err := e.inFloat32(ctx, y, s); err == nil {
			return f, nil
		}
	}
	return f, err
}

func (e *Expansion) inFloat32(ctx context.Context, y num.View[float64], s *gram.Settings) (*mat.Dense, error) {
	v, err := prepare[float32](ctx, e, y, s)
	if err != nil {
		return nil, err
	}
	defer v.close()
	level, err := v.measure(ctx, num.Range(0, y.Rows))
	if err != nil {
		return nil, err
	}
	// Rounding y and a point near it to float32 moves r by this much of ‖y‖.
	var shift float64
	if v.def.NeedsDistance() && (!isFloat32(y) || !isFloat32(e.Points)) {
		shift = v.matrix.Roundoff() * v.def.Scale
	}
	settled := func(f []float64, i int) bool {
		bound := (level + shift*floats.Norm(y.Row(i), 2)) * v.scale[i]
		return v.sure(f, bound, v.sizes) && !(e.Classes != nil && e.lead(f) <= 2*bound*slices.Max(v.sizes))
	}
	// Float32 saves half the time, so it is no use if a trial leaves a third of the rows unsettled.
	trial, left := spaced(num.Range(0, y.Rows), 3*sampleRows), 0
	if v.f, err = v.apply(ctx, y.Pick(trial)); err != nil {
		return nil, err
	}
	for r, i := range trial {
		if !settled(v.f.RawRowView(r), i) {
			left++
		}
	}
	if left > sampleRows {
		return e.inFloat64(ctx, y, s)
	}
	if err := v.applyToAll(ctx); err != nil {
		return nil, err
	}
	unsettled := slices.DeleteFunc(num.Range(0, y.Rows), func(i int) bool { return settled(v.f.RawRowView(i), i) })
	return v.again(ctx, unsettled, s)
}

// again returns f with the unsettled rows done in float64, with the settings s.
func (v *evaluation[T]) again(ctx context.Context, unsettled []int, s *gram.Settings) (*mat.Dense, error) {
	if len(unsettled) == 0 {
		return v.f, nil
	}
	again, err := v.inFloat64(ctx, v.y.Pick(unsettled), s)
	if rows, ok := errors.AsType[*fault.RowsError](err); ok {
		for k, i := range rows.Rows {
			rows.Rows[k] = unsettled[i]
		}
	} else if err != nil {
		return nil, err
	}
	for from, i := range unsettled {
		v.f.SetRow(i, again.RawRowView(from))
	}
	return v.f, err
}

// inFloat64 takes ever sharper and dearer bounds for the rows that are still unsettled.
func (e *Expansion) inFloat64(ctx context.Context, y num.View[float64], s *gram.Settings) (*mat.Dense, error) {
	v, err := prepare[float64](ctx, e, y, s)
	if err != nil {
		return nil, err
	}
	defer v.close()
	if err := v.applyToAll(ctx); err != nil {
		return nil, err
	}
	level := num.PrecisionOf[float64]().Tolerance
	settled := func(i int) bool { return v.sure(v.f.RawRowView(i), level*v.scale[i], v.sizes) }
	unsettled := slices.DeleteFunc(num.Range(0, y.Rows), settled)
	if len(unsettled) == 0 {
		return v.f, nil
	}
	measured, err := v.measure(ctx, unsettled)
	if err != nil {
		return nil, err
	}
	if v.form.Product == gram.LowRank { // Only the typical sizes that were measured apply to it.
		return v.closer(ctx, slices.DeleteFunc(unsettled, settled), *s)
	}
	level = measured
	var lost []int
	for batch := range slices.Chunk(slices.DeleteFunc(unsettled, settled), sampleRows) {
		k := mat.NewDense(len(batch), e.Points.Rows, nil)
		if err := v.matrix.Cross(ctx, gram.ViewOf(k), gram.View[float64](y.Pick(batch))); err != nil {
			return nil, err
		}
		for r, i := range batch {
			if !v.sure(v.f.RawRowView(i), level, WeightedNorms(k.RawRowView(r), e.Coefficients)) {
				lost = append(lost, i)
			}
		}
	}
	if lost != nil {
		return v.f, &fault.RowsError{Rows: lost, Reason: "the model's terms cancel, and rounding leaves fewer than three digits: " +
			"fit it again on centred and scaled points, or with a larger ridge if it has one"}
	}
	return v.f, nil
}

// closer returns f with the rows that a low-rank product has left unsettled done by
// one of the usual accuracy, or else by the direct product if that is allowed.
func (v *evaluation[T]) closer(ctx context.Context, unsettled []int, s gram.Settings) (*mat.Dense, error) {
	switch {
	case s.Accuracy > num.PrecisionOf[float64]().Tolerance:
		s.Accuracy = 0
	case s.Product == gram.Auto:
		s.Product = gram.Direct
	case len(unsettled) > 0:
		return v.f, &fault.RowsError{Rows: unsettled, Reason: "the model's terms cancel, and the error of the low-rank product leaves fewer than three sure digits: use the direct product"}
	}
	return v.again(ctx, unsettled, &s)
}

// evaluation is f at the rows of y, from entries of type T, with what bounds its errors.
type evaluation[T num.Float] struct {
	*Expansion
	*scaling
	settings gram.Settings
	matrix   *gram.Matrix[T] // the direct product, once some rows need it
	borrowed bool            // matrix is the one that the Expansion keeps
	threads  int
	y        num.View[float64]
	f        *mat.Dense
	form     gram.Form // of the product that gave f

	scale   []float64 // s of each row of y
	typical []float64
	hidden  []float64 // a bound on what a low-rank product's error adds to each output
}

// prepare returns an evaluation without f, which the caller closes.
func prepare[T num.Float](ctx context.Context, e *Expansion, y num.View[float64], s *gram.Settings) (v *evaluation[T], err error) {
	_, outputs := e.Coefficients.Dims()
	v = &evaluation[T]{Expansion: e, settings: *s, y: y, typical: slices.Clone(e.Typical), hidden: make([]float64, outputs), threads: parallel.Threads(s.Threads)}
	// The rows on which errors are measured must go to the same device as the rest.
	v.settings.Expect = gram.Work{Calls: max(1, s.Expect.Calls), Rows: y.Rows, Columns: outputs}
	if v.scaling, err = e.scaling(ctx); err != nil {
		return nil, err
	}
	if v.borrowed = !num.IsFloat32[T]() && y.Rows < manyRows && allowDirect(ctx, s); v.borrowed {
		packed, err := e.packedPoints(ctx, &v.settings)
		if err != nil {
			return nil, err
		}
		v.matrix = any(packed).(*gram.Matrix[T])
	}
	v.scale, err = v.ofRows(ctx, y, v.threads)
	return v, err
}

func (v *evaluation[T]) close() {
	if !v.borrowed {
		v.matrix.Close()
	}
}

// applyToAll sets f, by the product that the settings choose.
func (v *evaluation[T]) applyToAll(ctx context.Context) (err error) {
	if v.borrowed {
		v.form = gram.Form{Product: gram.Direct}
		if v.f, err = v.apply(ctx, v.y); err == nil {
			ReportForm(ctx, v.form)
		}
		return err
	}
	v.f = new(mat.Dense)
	done, err := gram.MultiplyAt(ctx, v.f, v.Kernel, gram.View[T](num.Convert[T](v.Points)), gram.View[T](num.Convert[T](v.y)), v.Coefficients, &v.settings)
	if err != nil {
		return err
	}
	v.addOffset(v.f)
	v.form = done.Form
	for c := range v.hidden { // |Σⱼ Eᵢⱼ·αⱼ| ≤ max|E|·‖α‖₁
		v.hidden[c] = v.form.EntryError * v.form.Largest * mat.Norm(v.Coefficients.ColView(c), 1)
	}
	ReportForm(ctx, v.form)
	return nil
}

type formKey struct{}

// WithFormReport returns a context that has report told the form of each product that gives
// values of f. It serves a caller who sees only a model.
func WithFormReport(ctx context.Context, report func(gram.Form)) context.Context {
	return context.WithValue(ctx, formKey{}, report)
}

// ReportForm calls the function given to WithFormReport, if there is one.
func ReportForm(ctx context.Context, form gram.Form) {
	if report, ok := ctx.Value(formKey{}).(func(gram.Form)); ok {
		report(form)
	}
}

// apply returns f at a few rows, by the direct product.
func (v *evaluation[T]) apply(ctx context.Context, y num.View[float64]) (f *mat.Dense, err error) {
	if v.matrix == nil {
		if v.matrix, err = openDirect(ctx, v.Kernel, num.Convert[T](v.Points), v.settings); err != nil {
			return nil, err
		}
	}
	f = new(mat.Dense)
	if err := v.matrix.ApplyAt(ctx, f, gram.View[T](num.Convert[T](y)), v.Coefficients); err != nil {
		return nil, err
	}
	v.addOffset(f)
	return f, nil
}

// openDirect returns the direct product, whatever s says, on points x that outlast it.
func openDirect[T num.Float](ctx context.Context, k kernel.Kernel, x num.View[T], s gram.Settings) (*gram.Matrix[T], error) {
	s.Product, s.Accuracy, s.Recompute = gram.Direct, 0, true
	a, _, err := gram.Open(dryrun.Live(ctx), k, gram.View[T](x), gram.Use{LastingX: true}, &s)
	if err != nil {
		return nil, err
	}
	return a.(*gram.Matrix[T]), nil
}

func (e *Expansion) addOffset(f *mat.Dense) {
	for i := 0; e.Offset != nil && i < f.RawMatrix().Rows; i++ {
		floats.Add(f.RawRowView(i), e.Offset)
	}
}

// sure reports whether a row of f can bear errors of factor·sizes.
func (v *evaluation[T]) sure(f []float64, factor float64, sizes []float64) bool {
	if v.Classes != nil && v.form.EntryError > 0 && v.lead(f) <= 2*slices.Max(v.hidden) {
		return false
	}
	for c, value := range f {
		if !(factor*sizes[c]+v.hidden[c] <= Sure*max(math.Abs(value), v.typical[c])) {
			return false
		}
	}
	return true
}

// measure returns a bound on the level, from the true errors of f at some of the
// given rows and some of the Points. It raises typical to f's size at the latter.
func (v *evaluation[T]) measure(ctx context.Context, rows []int) (float64, error) {
	at, own := v.y.Pick(spaced(rows, sampleRows/2)), v.Points.Pick(spaced(num.Range(0, v.Points.Rows), sampleRows/2))
	probes := num.View[float64]{Rows: at.Rows + own.Rows, Cols: at.Cols, Stride: at.Cols, Data: slices.Concat(at.Data, own.Data)}
	f, err := v.apply(ctx, probes)
	if err != nil {
		return 0, err
	}
	for c := range v.typical {
		v.typical[c] = max(v.typical[c], floats.Norm(mat.Col(nil, c, f)[at.Rows:], 2)/math.Sqrt(float64(own.Rows)))
	}
	if v.Classes != nil {
		v.typical = slices.Repeat([]float64{slices.Max(v.typical)}, len(v.typical))
	}
	computed := num.NewView[T](probes.Rows, v.Points.Rows)
	if err := v.matrix.Cross(ctx, gram.View[T](computed), gram.View[T](num.Convert[T](probes))); err != nil {
		return 0, err
	}
	k := mat.NewDense(probes.Rows, v.Points.Rows, num.Convert[float64](computed).Data)
	if err := Exact(ctx, v.Kernel, k, probes, v.Points, v.threads); err != nil {
		return 0, err
	}
	scale, err := v.ofRows(ctx, probes, v.threads)
	var mistakes, terms float64
	for r, s := range scale {
		for c, size := range WeightedNorms(k.RawRowView(r), v.Coefficients) {
			var sum exactSum
			if v.Offset != nil {
				sum.total = v.Offset[c]
			}
			for j, entry := range k.RawRowView(r) {
				sum.add(entry, v.Coefficients.At(j, c))
			}
			mistakes += num.Square(ratio(sum.from(f.At(r, c)), s*v.sizes[c]))
			terms += num.Square(ratio(size, s*v.sizes[c]))
		}
	}
	return Safety * (math.Sqrt(ratio(mistakes, terms)) + v.matrix.Roundoff()), err
}

// lead returns by how much a classifier's largest score differs from the next, and from zero, given a row of f.
func (e *Expansion) lead(f []float64) float64 {
	best, next := math.Inf(-1), math.Inf(-1)
	for c, value := range f {
		score := value + e.Classes[c]
		best, next = max(best, score), max(next, min(best, score))
	}
	return min(best-next, math.Abs(best))
}

func isFloat32(v num.View[float64]) bool {
	for i := range v.Rows {
		if slices.ContainsFunc(v.Row(i), func(x float64) bool { return float64(float32(x)) != x }) {
			return false
		}
	}
	return true
}

// spaced returns at most n of the rows, at even steps.
func spaced(rows []int, n int) []int {
	some := make([]int, min(n, len(rows)))
	for k := range some {
		some[k] = rows[(2*k+1)*len(rows)/(2*len(some))]
	}
	return some
}
