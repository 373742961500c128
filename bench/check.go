package bench

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/parallel"
)

const probeCount = 12

// DigestStep is the distance between the columns of K that a digest samples.
const DigestStep = 37

// probe evaluates the probes' rows of K plainly.
func (w *Workload) probe(ctx context.Context) error {
	w.exact = mat.NewDense(probeCount, w.N, nil)
	def, err := form.Kernel(w.Kernel).Def()
	if err != nil {
		return err
	}
	strict := def.Radial() || def.Angular() // their promise allows no rounding of x·y
	var effects [probeCount]float64
	err = parallel.For(ctx, parallel.Threads(0), probeCount, func(_, p int) error {
		moved := make([]float64, w.D)
		for j := range w.N {
			x, y := w.X.Row(w.Probes[p]), w.X.Row(j)
			if strict {
				w.exact.Set(p, j, w.Kernel.Eval(x, y))
				continue
			}
			value, effect := w.evaluate(x, y, moved)
			w.exact.Set(p, j, value)
			effects[p] = max(effects[p], effect)
		}
		return nil
	})
	w.roundingEffect = floats.Max(effects[:])
	return err
}

// evaluate returns k(x, y), and how far the rounding of x·y can move it, which
// is far where k has an infinite slope. If rounding has put x·y outside k's
// domain, the value is one from just inside.
//
// A dot product of d terms is off by up to about d roundoffs. Moving x to x + t·y changes
// x·y by t·‖y‖², so k is evaluated again at t = ±step and ±4·step. moved is scratch space for x + t·y.
func (w *Workload) evaluate(x, y, moved []float64) (value, effect float64) {
	step := float64(w.D+2) * 0x1p-52
	if w.Precision == "f32" {
		step = float64(w.D+2) * 0x1p-23
	}
	value = w.Kernel.Eval(x, y)
	for _, steps := range [...]float64{-1, 1, -4, 4} {
		near := w.Kernel.Eval(floats.AddScaledTo(moved, x, steps*step, y), y)
		if math.IsNaN(value) {
			value = near
		} else if change := math.Abs(near - value); change < math.Inf(1) {
			effect = max(effect, change)
		}
	}
	return value, effect
}

// GramDigest samples a Gram matrix.
func (w *Workload) GramDigest(entry func(i, j int) float64) []float64 {
	var digest []float64
	for _, i := range w.Probes {
		for j := 0; j < w.N; j += DigestStep {
			digest = append(digest, entry(i, j))
		}
	}
	return digest
}

func (w *Workload) atProbes(m *mat.Dense) *mat.Dense {
	rows := mat.NewDense(probeCount, m.RawMatrix().Cols, nil)
	for p, i := range w.Probes {
		rows.SetRow(p, m.RawRowView(i))
	}
	return rows
}

// slack is the relative error that the checks allow. It is a hundred times the
// accuracy promise, which leaves room for steep kernels.
func (w *Workload) slack() float64 {
	if w.Precision == "f32" {
		return 1e-3
	}
	return 1e-10
}

func (w *Workload) largestEntry() float64 { return floats.Norm(w.exact.RawMatrix().Data, math.Inf(1)) }

// entryBound is the error that the checks allow in an entry of K.
func (w *Workload) entryBound() float64 { return max(w.slack()*w.largestEntry(), w.roundingEffect) }

func (w *Workload) compare(p int, got, want, bound float64) error {
	if math.Abs(got-want) <= bound {
		return nil
	}
	return fmt.Errorf("a wrong answer at row %d: %g in place of %g", w.Probes[p]+1, got, want)
}

// CheckRow checks that entry gives row Probes[p] of K.
func (w *Workload) CheckRow(p int, entry func(j int) float64) error {
	bound := w.entryBound()
	for j, want := range w.exact.RawRowView(p) {
		if err := w.compare(p, entry(j), want, bound); err != nil {
			return err
		}
	}
	return nil
}

// CheckGram checks that entry gives the probes' rows and columns of K.
func (w *Workload) CheckGram(entry func(i, j int) float64) error {
	for p, i := range w.Probes {
		row, column := func(j int) float64 { return entry(i, j) }, func(j int) float64 { return entry(j, i) }
		if err := cmp.Or(w.CheckRow(p, row), w.CheckRow(p, column)); err != nil {
			return err
		}
	}
	return nil
}

// factorError is the most by which a product of that form says that it moves a row of K·v.
func factorError(held gram.Form, v mat.Vector) float64 {
	return held.EntryError * held.Largest * mat.Norm(v, 1)
}

// checkProduct checks that got is the probed rows of K·v.
func (w *Workload) checkProduct(held gram.Form, v, got *mat.Dense) error {
	var want mat.Dense
	want.Mul(w.exact, v)
	for j := range v.RawMatrix().Cols {
		bound := w.entryBound()*mat.Norm(v.ColView(j), 2) + factorError(held, v.ColView(j))
		for p := range probeCount {
			if err := w.compare(p, got.At(p, j), want.At(p, j), bound); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkPairs checks the probed rows of K·u = λ·u. After centring, the two sides
// differ by a constant, and u has length √λ.
func (w *Workload) checkPairs(held gram.Form, values []float64, vectors *mat.Dense) error {
	var products mat.Dense
	products.Mul(w.exact, vectors)
	// √N·max|K| stands in for ‖K‖ where centring has removed the largest value.
	scale := max(floats.Norm(values, math.Inf(1)), math.Sqrt(float64(w.N))*w.largestEntry())
	for j, value := range values {
		length, wantLength := mat.Norm(vectors.ColView(j), 2), 1.0
		residual := mat.Col(nil, j, &products)
		floats.AddScaled(residual, -value, mat.Col(nil, j, w.atProbes(vectors)))
		if w.Work == PCA {
			floats.AddConst(-stat.Mean(residual, nil), residual)
			wantLength = math.Sqrt(max(value, 0))
		}
		if !(math.Abs(length-wantLength) <= 1e-6*wantLength) {
			return fmt.Errorf("a wrong answer: vector %d has length %g, not %g", j+1, length, wantLength)
		}
		bound := max(2*w.tolerance()*math.Abs(value), w.slack()/100*scale, w.roundingEffect) * length
		bound += 2 * factorError(held, vectors.ColView(j)) // once in the row, and once in the mean that centres it
		for p, r := range residual {
			if err := w.compare(p, r, 0, bound); err != nil {
				return err
			}
		}
	}
	return nil
}
