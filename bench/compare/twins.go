package main

import (
	"context"
	"math"
	"time"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// In the groups integers and cliffs, kgpu is timed against itself: on some kind of data, and on a twin of the same size.

const avx2 = "cpu:avx2"

func caseOf(work bench.Work, spec, precision string, source bench.Source, n, d, columns int) bench.Case {
	return bench.Case{Work: work, Kernel: kernel.MustParse(spec), Precision: precision, Source: source, N: n, D: d, Columns: columns}
}

// integerRows have the same points with a little noise as their twins.
func integerRows() (rows []row) {
	const pixels, scaled = bench.FashionPixels, "rbf:gamma=0.01" // about what gamma=scale gives
	add := func(title, device string, c bench.Case) {
		noisy := c
		noisy.Noisy = true
		rows = append(rows, row{group: "integers", title: title, Case: c, twin: noisy, device: device, contestants: []string{kgpu, general}})
	}
	for _, device := range []string{"", avx2} {
		on := map[string]string{avx2: ", on AVX2"}[device]
		add("Fashion-MNIST, rbf f64, Gram, N=8192"+on, device, caseOf(bench.Gram, scaled, "f64", bench.Fashion, 8192, pixels, 0))
		for _, columns := range []int{1, 16} {
			c := caseOf(bench.Apply, scaled, "f64", bench.Fashion, 20000, pixels, columns)
			add("Fashion-MNIST, rbf f64, K·V of "+c.Detail()+", N=20000"+on, device, c)
		}
	}
	add("Fashion-MNIST, rbf f32, Gram, N=8192", "", caseOf(bench.Gram, scaled, "f32", bench.Fashion, 8192, pixels, 0))
	add("images of unit length, ntk f64, Gram, N=8192", "", caseOf(bench.Gram, "ntk", "f64", bench.UnitImages, 8192, pixels, 0))
	add("genotypes, d=1000, rbf f64, Gram, N=8192", "", caseOf(bench.Gram, "rbf:gamma=0.002", "f64", bench.Genotypes, 8192, 1000, 0))
	return rows
}

// cliffRows are ordinary jobs on which a fast path is easily lost.
func cliffRows() (rows []row) {
	add := func(title string, c bench.Case, ordinary func(*bench.Case)) {
		r := row{group: "cliffs", title: title, Case: c, twin: c, contestants: []string{kgpu, twin}}
		ordinary(&r.twin)
		rows = append(rows, r)
	}
	with := func(spec string) func(*bench.Case) { return func(c *bench.Case) { c.Kernel = kernel.MustParse(spec) } }
	onSphere := func(c *bench.Case) { c.Source, c.D = bench.Sphere, max(c.D, 3) }

	times := caseOf(bench.Fit, "laplace:gamma=0.5", "f64", bench.Times, 2500, 1, 1)
	times.Ridge = 0.01
	add("fit of 2,500 shuffled times, laplace:gamma=0.5; twin: gamma=0.001", times, with("laplace:gamma=0.001"))
	times.Work, times.Columns = bench.Variance, 0
	add("the variance of that model at its points; twin: gamma=0.001", times, with("laplace:gamma=0.001"))

	add("K·V on 8,000 rows of three 0/1 columns, expr:exp(-r^2); twin: the sphere", caseOf(bench.Apply, "expr:exp(-r^2)", "f64", bench.Bits, 8000, 3, 1), onSphere)
	for _, spec := range []string{"ntk", "arccos"} {
		add("K·V on 8,000 rows of one positive column, "+spec+"; twin: the sphere, d=3", caseOf(bench.Apply, spec, "f64", bench.Cube, 8000, 1, 1), onSphere)
	}
	add("K·V on 5,000 normal points around 10, d=64, ntk:depth=2 f32; twin: the sphere", caseOf(bench.Apply, "ntk:depth=2", "f32", bench.Shifted, 5000, 64, 1), onSphere)
	add("K·V of 16 columns on 12,000 points, d=3, rbf:gamma=30 f32; twin: gamma=1", caseOf(bench.Apply, "rbf:gamma=30", "f32", bench.Sphere, 12000, 3, 16), with("rbf"))
	add("Gram of 2 points with 4,194,304 coordinates, rbf; twin: 128 points in the same bytes", caseOf(bench.Gram, "rbf", "f64", bench.OneHot, 2, 1<<22, 0),
		func(c *bench.Case) { c.N, c.D = 128, 1<<16 })

	classes := caseOf(bench.Fit, "rbf", "f64", bench.Sphere, 2000, 3, 1000)
	classes.Classes, classes.Iterative = true, true
	add("fit of 1,000 classes by conjugate gradients, N=2000, d=3, rbf; twin: 100 classes", classes, func(c *bench.Case) { c.Columns = 100 })

	few := caseOf(bench.Gram, "rbf", "f64", bench.Sphere, 20, 3, 0)
	for threads, words := range []string{"", ", on one thread"} {
		rows = append(rows, row{group: "cliffs", title: "gram.New and Fill of 20 points, d=3, rbf" + words, Case: few, threads: threads, contestants: []string{newAndFill, plainLoop}})
	}
	return rows
}

// timeForWork is kgpu's time as a multiple of its twin's, for each column of V or of the targets.
func timeForWork(p played) float64 {
	return p.best(kgpu) / p.best(twin) * float64(max(p.twin.Columns, 1)) / float64(max(p.Columns, 1))
}

// smallGram times a whole matrix of a few points, as the mean of many calls, which includes collecting their garbage.
func smallGram(ctx context.Context, contestant string, w *bench.Workload, s gram.Settings) (t turn, err error) {
	const calls = 500
	x, k := bench.Points[float64](w), num.NewView[float64](w.N, w.N)
	fill := func() error {
		m, err := gram.New(ctx, w.Kernel, x, &s)
		if err != nil {
			return err
		}
		defer m.Close()
		return m.Fill(ctx, gram.View[float64](k))
	}
	if contestant == plainLoop {
		fill = func() error { plainRBF(k, w.X); return nil }
	}
	start := time.Now()
	for range calls {
		if err := fill(); err != nil {
			return t, err
		}
	}
	t.Seconds = time.Since(start).Seconds() / calls
	return t, w.CheckGram(func(i, j int) float64 { return k.Row(i)[j] })
}

// plainRBF is what a Go programmer would write for exp(−r²), on one triangle.
func plainRBF(k, x num.View[float64]) {
	for i := range x.Rows {
		for j := range i + 1 {
			squared, y := 0.0, x.Row(j)
			for c, v := range x.Row(i) {
				squared += (v - y[c]) * (v - y[c])
			}
			entry := math.Exp(-squared)
			k.Data[i*k.Stride+j], k.Data[j*k.Stride+i] = entry, entry
		}
	}
}
