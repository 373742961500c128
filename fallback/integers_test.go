package fallback

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/internal/testkit"
)

func jobOn[T num.Float](tb testing.TB, spec string, x num.View[T]) backend.Job[T] {
	job := sphereJob[T](tb, spec, 1, 1)
	job.X, job.Share.Hi = x, x.Rows
	return job
}

func needIntegerTiles[T num.Float](tb testing.TB) {
	if !slices.ContainsFunc(simd.Best[T]().Bytes(), func(b *simd.Bytes[T]) bool { return b.Gain > 1 }) {
		tb.Skip("this CPU or build has no integer tiles that are quicker")
	}
}

// integerPlans calls do with a plan for each of this CPU's routines for bytes, and not only the fastest.
func integerPlans[T num.Float](tb testing.TB, job backend.Job[T], offset int32, do func(name string, p *plan[T])) {
	for _, name := range simd.Names() {
		if ok, _ := simd.Supported(name); !ok {
			continue
		}
		set := simd.Named[T](name)
		for _, routines := range set.Bytes() {
			g := baseGeometry(job.Kernel, set, job.X.Cols).withBytes(routines, offset)
			x, err := g.prepare(tb.Context(), job.Threads, job.X, false)
			if err != nil {
				tb.Fatal(err)
			}
			p := planOf(tb, job)
			p.tileMaker = newTileMaker(g, x, x)
			do(name+","+routines.Name, p)
		}
	}
}

func TestQuantiseFindsEveryScale(t *testing.T) {
	t.Run("f64", testQuantise[float64])
	t.Run("f32", testQuantise[float32])
}

func testQuantise[T num.Float](t *testing.T) {
	set, random, u := simd.Best[T](), rand.New(rand.NewPCG(3, 4)), num.PrecisionOf[T]().Roundoff
	for trial := range 2000 {
		offset := int32(trial % 2 * 128)
		top, first, second := 1+trial/2%(255-int(offset)), T(math.Exp(9*random.NormFloat64()/4)), T(1+random.Float64())
		x, bytes := make([]T, 2+random.IntN(20)), make([]byte, 21)
		for k := range x {
			q := random.IntN(top + 1)
			x[k] = T(q-random.IntN(2)*int(offset)/64*q) / first / second
		}
		found, ok := quantise(set, bytes, x, offset)
		if !ok {
			t.Fatalf("%v is not recognised", x)
		}
		for k, v := range x {
			testkit.Near(t, "a coordinate", found.scale*float64(int32(bytes[k])-offset), float64(v), 9*u*math.Abs(float64(v)))
		}
		largest := T(set.Largest(x))
		x = slices.Insert(x, random.IntN(len(x)), largest*[]T{T(1 - 24*u), 1e-30, 1e20}[trial%3])
		if _, ok := quantise(set, make([]byte, len(x)), x, offset); ok && largest > 0 {
			t.Fatalf("%v is taken for bytes", x)
		}
	}
}

func TestBytesTakeIntegerTiles(t *testing.T) {
	t.Run("f64", testBytesTakeIntegerTiles[float64])
	t.Run("f32", testBytesTakeIntegerTiles[float32])
}

func testBytesTakeIntegerTiles[T num.Float](t *testing.T) {
	needIntegerTiles[T](t)
	const n, d = 2 * edge, 200
	for _, kind := range conformance.IntegerKinds() {
		for _, spec := range []string{"poly", "rbf:gamma=0.001", "ntk"} {
			x := conformance.IntegerPoints[T](kind, n, d, 1)
			p := planOf(t, jobOn(t, spec, x))
			if got := p.columns.bytes(); got > n*d+simd.ByteSlack {
				t.Fatalf("%s with %s are packed in %d bytes", kind.Name, spec, got)
			}
			expectVectorPath(t, p)
			expectOriginals(t, p, x, true)
			if p.general != nil {
				t.Errorf("%s with %s: some of X itself does not suit the tiles", kind.Name, spec)
			}
			x.Row(n - 2)[d-1] = 0.001
			if planOf(t, jobOn(t, spec, x)).bytes != nil {
				t.Errorf("%s with %s: a value that does not fit is passed over", kind.Name, spec)
			}
		}
	}
}

func expectOriginals[T num.Float](t *testing.T, p *plan[T], x num.View[T], unpacked bool) {
	t.Helper()
	back, err := p.Points()
	if err != nil || (p.columns.raw.Data == nil) != unpacked {
		t.Fatalf("error %v, with %d numbers kept", err, len(p.columns.raw.Data))
	}
	for i := range x.Rows {
		if !slices.Equal(back.Row(i), x.Row(i)) {
			t.Fatalf("point %d comes back as %v, want %v", i, back.Row(i), x.Row(i))
		}
	}
}

func TestPointsThatBytesDoNotGiveBackAreCopied(t *testing.T) {
	needIntegerTiles[float64](t)
	for _, spoil := range []func(x num.View[float64]){
		func(x num.View[float64]) { x.Row(4)[7] = math.Nextafter(1, 0) },
		func(x num.View[float64]) { // a coordinate that underflows when it is divided by the scale
			for k := range x.Row(4) {
				x.Row(4)[k] = 1e6 * float64(k+1)
			}
			x.Row(4)[7] = 1e-320
		},
	} {
		x := conformance.IntegerPoints[float64](conformance.IntegerKinds()[0], 9, 40, 1)
		spoil(x)
		p := planOf(t, jobOn(t, "linear", x))
		if p.bytes == nil {
			t.Fatal("the points do not take integer tiles, so this test shows nothing")
		}
		expectOriginals(t, p, x, false)
	}
}

// Each point of Y is about as far from all of X, in the tail of k, so that most pairs are repaired.
func TestFrequentRepairsRestoreThePoints(t *testing.T) {
	needIntegerTiles[float32](t)
	kind := conformance.IntegerKinds()[0]
	x := conformance.IntegerPoints[float32](kind, 200, 400, 1).Slice(5, 200)
	y := conformance.IntegerPoints[float32](kind, 50, 400, 2).Slice(5, 50)
	for gamma, want := range map[float64]bool{0.001: false, 0.2: true} {
		p := planOf(t, jobOn(t, fmt.Sprint("rbf:gamma=", gamma), x))
		first, second := num.NewView[float32](y.Rows, x.Rows), num.NewView[float32](y.Rows, x.Rows)
		if err := errors.Join(p.Cross(t.Context(), first, y), p.Cross(t.Context(), second, y)); err != nil || !slices.Equal(first.Data, second.Data) {
			t.Errorf("two calls differ, or fail: %v", err)
		}
		if got := p.columns.restored.points.Load() != nil; got != want {
			t.Errorf("with gamma %g, the points are restored: %v", gamma, got)
		}
		expectOriginals(t, p, x, true)
	}
}

// Whole numbers need no repair however close they lie. Scaled ones would, and then do better centred.
func TestIntegerTilesOnCloseAndDistantPoints(t *testing.T) {
	needIntegerTiles[float32](t)
	for divisor, want := range map[float32]bool{1: true, 255: false} {
		x := conformance.IntegerPoints[float32](conformance.IntegerKinds()[4], 200, 64, 1)
		for i := range x.Data {
			x.Data[i] = (x.Data[i] + 250) / divisor
		}
		p := planOf(t, jobOn(t, fmt.Sprint("rbf:gamma=", divisor*divisor/80), x))
		if (p.bytes != nil) != want || want && p.measured.sum != simd.Expansion {
			t.Errorf("over %v: integer tiles %v, summand %d", divisor, p.bytes != nil, p.measured.sum)
		}
	}
}

// In integer tiles they would be left to the plain definition, whereas the general path centres them.
func TestTinyScalesStayInFloatingPoint(t *testing.T) {
	needIntegerTiles[float32](t)
	x := conformance.IntegerPoints[float32](conformance.IntegerKinds()[2], 9, 40, 1)
	for k := range x.Row(7) {
		x.Row(7)[k] *= 1e-25
	}
	p := planOf(t, jobOn(t, "rbf:gamma=1e-6", x))
	if p.bytes != nil || p.all.extreme {
		t.Errorf("integer tiles: %v; extreme: %v", p.bytes != nil, p.all.extreme)
	}
}

// The sums of the runs are exact, but float32 cannot add thousands of them.
func TestVeryLongIntegerPoints(t *testing.T) {
	if testing.Short() {
		t.Skip("-short leaves out points of millions of coordinates")
	}
	const d = 4_000_000
	x := num.View[float32]{Rows: 2, Cols: d, Stride: d, Data: slices.Concat(slices.Repeat([]float32{51}, d), slices.Repeat([]float32{194}, d))}
	k := num.NewView[float32](2, 2)
	if err := planOf(t, jobOn(t, "expr:r", x)).Fill(t.Context(), k); err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "r", float64(k.Row(0)[1]), 143*2000, 1e-5*143*2000)
}

// Every routine sums the same integers, so all give the same bits, in tiles of any shape and over several slabs.
func TestEveryIntegerRoutineIsExact(t *testing.T) {
	needIntegerTiles[float64](t)
	const n, d = edge + 7, 2*slabBytes + 3
	for kind, offset := range map[int]int32{1: 128, 2: 0} {
		x := conformance.IntegerPoints[float64](conformance.IntegerKinds()[kind], n, d, 1)
		dots, distances := num.NewView[float64](n, n), num.NewView[float64](n, n)
		for at := range dots.Data {
			for k, v := range x.Row(at / n) {
				dots.Data[at] += v * x.Row(at % n)[k]
				distances.Data[at] += num.Square(v - x.Row(at % n)[k])
			}
		}
		for spec, want := range map[string]num.View[float64]{"linear": dots, "expr:r^2": distances} {
			job := jobOn(t, spec, x)
			job.Threads = 1
			integerPlans(t, job, offset, func(name string, p *plan[float64]) {
				testkit.AllNear(t, name+" "+spec, filled(t, p).Data, want.Data, 0)
				for _, index := range [][]int{{n - 1}, {3, 50, 0, 7, 1, 2, 9, 30, 11}} {
					expectRows(t, want, index, func(dst num.View[float64]) error { return p.Rows(t.Context(), dst, index) })
				}
			})
		}
	}
}

func TestPointsAlongLinesTakeChords(t *testing.T) {
	for _, shift := range []float64{0, 100} {
		x := sphereJob[float32](t, "ntk", 500, 20).X
		if planOf(t, jobOn(t, "ntk", x)).measure != angle {
			t.Fatal("points on the sphere take chords")
		}
		for i := range x.Rows {
			x.Row(i)[0] = (x.Row(i)[0] + float32(shift)) * 1e6
			form.Direction(x.Row(i), x.Row(i))
		}
		if p := planOf(t, jobOn(t, "ntk", x)); p.measure != chord || (p.pole == nil) != (shift > 0) {
			t.Errorf("with a shift of %v the measure is %d, and the pole %v", shift, p.measure, p.pole)
		}
	}
}

func TestFewLongPointsAreNotPadded(t *testing.T) {
	const d = 100_000
	if got := planOf(t, sphereJob[float64](t, "rbf", 2, d)).columns.bytes(); got > 8*(2*d+edge) {
		t.Errorf("two points are packed in %d bytes", got)
	}
}

// BenchmarkIntegers times a product on pixels with each routine for bytes, and in floating point.
func BenchmarkIntegers(b *testing.B) {
	const n, d = 6000, 784
	job := jobOn(b, "rbf:gamma=0.01", conformance.IntegerPoints[float64](conformance.IntegerKinds()[0], n, d, 1))
	job.Recompute, job.LastingX = true, true
	v, dst := sphereJob[float64](b, "rbf", n, 1).X, num.NewView[float64](n, 1)
	run := func(name string, p *plan[float64]) {
		b.Run(name, func(b *testing.B) { fastest(b, func() error { return p.Apply(b.Context(), dst, v) }) })
	}
	b.Run("packing", func(b *testing.B) { fastest(b, func() error { return planOf(b, job).Close() }) })
	integerPlans(b, job, 0, run)
	job.X.Data[0] = math.Pi
	b.Run("packing,general", func(b *testing.B) { fastest(b, func() error { return planOf(b, job).Close() }) })
	for _, name := range simd.Names()[1:] {
		if ok, _ := simd.Supported(name); ok {
			p, err := newPlan(b.Context(), cpu(name), job)
			if err != nil {
				b.Fatal(err)
			}
			run(name+",general", p.(*plan[float64]))
		}
	}
}
