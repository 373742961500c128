package main

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/internal/form"
)

// target is a bound on a ratio, for each of some rows or for their geometric mean.
type target struct {
	work, against string
	covers        func(row) bool
	ratio         func(played) float64
	each, mean    float64 // lower bounds; 0 for none
	atMost        float64 // an upper bound on each
}

// speedup is how many times as fast as the best of the others a contestant is.
func speedup(contestant string, others ...string) func(played) float64 {
	return func(p played) float64 { return p.best(others...) / p.best(contestant) }
}

func inGroup(group string) func(row) bool { return func(r row) bool { return r.group == group } }

func gramOf(lowD, highD int, kernels ...string) func(row) bool {
	return func(r row) bool {
		return r.group == "gram" && lowD <= r.D && r.D <= highD && slices.Contains(kernels, shortName(r.Kernel))
	}
}

func shareOfPeak(p played) float64 { return p.Flops(nil) / p.best(kgpu) / p.Limits.Peak(p.Precision) }

func costPerLayer(p played) float64 {
	def, _ := form.Kernel(p.Kernel).Def() // The rows' kernels are valid.
	return p.best(kgpu) / p.best(withExp) / float64(max(def.Depth, 1))
}

func memoryGrowth(p played) float64 {
	return float64(p.Times[alone].PeakBytes) / float64(p.Times[tenth].PeakBytes)
}

func gibibytes(p played) float64 { return float64(p.Times[alone].PeakBytes) / (1 << 30) }

var targets = []target{
	{work: "Gram, poly, exp and rbf, d ≤ 128", against: "the best tuned peer", covers: gramOf(1, 128, "poly", "exp", "rbf"), ratio: speedup(kgpu, numpy, torch), each: 1.5},
	{work: "Gram, rbf, d ≤ 128", against: "scikit-learn", covers: gramOf(1, 128, "rbf"), ratio: speedup(kgpu, sklearn), each: 6},
	{work: "Gram, ntk", against: "the best tuned peer", covers: gramOf(1, 32, "ntk"), ratio: speedup(kgpu, numpy, torch), each: 3},
	{work: "Gram, d = 784", against: "the best tuned peer", covers: gramOf(784, 784, "poly", "exp", "rbf"), ratio: speedup(kgpu, numpy, torch), each: 1.15},
	{work: "Gram, d = 784", against: "the FMA peak", covers: gramOf(784, 784, "poly", "exp", "rbf"), ratio: shareOfPeak, each: 0.8},
	{work: "Gram, exp, d = 32", against: "gonum and math.Exp", covers: func(r row) bool { return r.D == gonumD && slices.Contains(r.contestants, gonum) }, ratio: speedup(kgpu, gonum), each: 5},
	{work: "K·V", against: "tuned PyTorch", covers: inGroup("apply"), ratio: speedup(kgpu, torch), each: 1.9, mean: 2.4},
	{work: "Eigenpairs", against: "eigsh", covers: inGroup("eig"), ratio: speedup(kgpu, eigsh), mean: 4},
	{work: "Eigenpairs", against: "eigsh on dsymv", covers: inGroup("eig"), ratio: speedup(kgpu, dsymv), mean: 2},
	{work: "Eigenpairs, K not stored", against: "eigsh on a stored K", covers: inGroup("eig"), ratio: speedup(recomputed, eigsh), mean: 2},
	{work: "Ridge regression", against: "KernelRidge", covers: func(r row) bool { return r.Work == bench.Fit }, ratio: speedup(kgpu, sklearn), each: 1.8},
	{work: "Kernel PCA", against: "KernelPCA", covers: func(r row) bool { return r.Work == bench.PCA }, ratio: speedup(kgpu, sklearn), each: 4},
	{work: "Two ranks", against: "one rank", covers: inGroup("ranks"), ratio: speedup(twoRanks, oneRank), each: 1.7},
	{work: "Time of each kernel, per layer", against: "exp", covers: inGroup("kernels"), ratio: costPerLayer, atMost: 3},
	{work: "Time of expr:exp(t)", against: "exp", covers: inGroup("formula"), ratio: speedup(withExp, kgpu), atMost: 1.5},
	{work: "Time of a spectrum to degree 200", against: "one second", covers: inGroup("spectrum"), ratio: func(p played) float64 { return p.best(spectrum) }, atMost: 1},
	{work: "Time of one row", against: "reading the points", covers: inGroup("row"), ratio: speedup(reading, oneRow), atMost: 2},
	{work: "Time of a product", against: "the time at N/10", covers: inGroup("scale"), ratio: speedup(tenth, alone), atMost: 110},
	{work: "Memory of a product", against: "the memory at N/10", covers: inGroup("scale"), ratio: memoryGrowth, atMost: 10},
	{work: "Memory for 25 eigenpairs", against: "1 GiB", covers: inGroup("large"), ratio: gibibytes, atMost: 1},
}

func (t target) String() string {
	switch {
	case t.atMost > 0:
		return fmt.Sprintf("each ≤ %g", t.atMost)
	case t.each > 0 && t.mean > 0:
		return fmt.Sprintf("each ≥ %g, mean ≥ %g", t.each, t.mean)
	case t.mean > 0:
		return fmt.Sprintf("mean ≥ %g", t.mean)
	}
	return fmt.Sprintf("each ≥ %g", t.each)
}

// standing is how the rows of one precision fared against a target.
type standing struct {
	target
	precision string
	ratios    []float64
	expected  int // rows, measured or not
}

// standings leaves out the targets with no measured row.
func standings(all results) []standing {
	return slices.DeleteFunc(allStandings(all), func(s standing) bool { return len(s.ratios) == 0 })
}

func allStandings(all results) (list []standing) {
	for _, t := range targets {
		for _, precision := range []string{"f64", "f32"} {
			rows, expected := all.where(func(r row) bool { return r.Precision == precision && t.covers(r) })
			s := standing{target: t, precision: precision, expected: expected}
			for _, p := range rows {
				s.ratios = append(s.ratios, t.ratio(p))
			}
			if expected > 0 {
				list = append(list, s)
			}
		}
	}
	return list
}

func (t target) misses(ratio float64) bool {
	return !(ratio >= t.each) || math.IsInf(ratio, 0) || t.atMost > 0 && ratio > t.atMost
}

func (s standing) verdict() string {
	missed := 0
	for _, ratio := range s.ratios {
		if s.misses(ratio) {
			missed++
		}
	}
	switch {
	case missed > 0:
		return fmt.Sprintf("**missed** in %d of %d", missed, len(s.ratios))
	case len(s.ratios) < s.expected:
		return fmt.Sprintf("only %d of %d rows were run", len(s.ratios), s.expected)
	case stat.GeometricMean(s.ratios, nil) < s.mean:
		return "**missed**"
	}
	return "met"
}
