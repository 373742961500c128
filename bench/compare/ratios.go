package main

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/internal/form"
)

// comparison is a ratio that is reported for some rows.
type comparison struct {
	work, against string
	covers        func(row) bool
	ratio         func(played) float64
	cost          bool // the ratio is one of time or memory, so that less is better; otherwise it is one of speed
	median        bool // the cases are summed up by their median
}

// speedup is how many times as fast as the best of the others a contestant is.
func speedup(contestant string, others ...string) func(played) float64 {
	return func(p played) float64 { return p.best(others...) / p.best(contestant) }
}

func inGroup(group string) func(row) bool { return func(r row) bool { return r.group == group } }

func workIn(group string, works ...bench.Work) func(row) bool {
	return func(r row) bool { return r.group == group && slices.Contains(works, r.Work) }
}

func gramOf(lowD, highD int, kernels ...string) func(row) bool {
	return func(r row) bool {
		return r.group == "gram" && lowD <= r.D && r.D <= highD && slices.Contains(kernels, shortName(r.Kernel))
	}
}

func shareOfPeak(p played) float64 { return p.Flops(nil) / p.best(kgpu) / p.Limits.Peak(p.Precision) }

func overFloor(p played) float64 { return p.best(kgpu) / p.Floor }

func integersOf(device string, sources ...bench.Source) func(row) bool {
	return func(r row) bool {
		return r.group == "integers" && r.device == device && slices.Contains(sources, r.Source)
	}
}

// cliffsOf covers the cliffs that have that contestant, and Classes or not.
func cliffsOf(contestant string, classes bool) func(row) bool {
	return func(r row) bool {
		return r.group == "cliffs" && r.Classes == classes && slices.Contains(r.contestants, contestant)
	}
}

func costPerLayer(p played) float64 {
	def, _ := form.Kernel(p.Kernel).Def() // The rows' kernels are valid.
	return p.best(kgpu) / p.best(withExp) / float64(max(def.Depth, 1))
}

func memoryGrowth(p played) float64 {
	return float64(p.Times[alone].PeakBytes) / float64(p.Times[tenth].PeakBytes)
}

// pairedRatio returns the median of kgpu's time over the direct product's in the same round, and
// an interval that holds the true median with about 95% confidence, by the sign test.
func pairedRatio(p played) (middle, low, high float64) {
	ours, theirs := p.Times[kgpu].Turns, p.Times[direct].Turns
	n := len(ours)
	ratios := floats.DivTo(make([]float64, n), ours, theirs)
	slices.Sort(ratios)
	outside := max(0, int((float64(n)-1.96*math.Sqrt(float64(n))-1)/2))
	return median(ratios), ratios[outside], ratios[n-1-outside]
}

func medianRatio(p played) float64 {
	middle, _, _ := pairedRatio(p)
	return middle
}

func median(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }

func neighborsIn(lowD, highD int) func(row) bool {
	return func(r row) bool { return r.group == "neighbors" && lowD <= r.D && r.D <= highD }
}

var comparisons = []comparison{
	{work: "Gram, poly, exp and rbf, d ≤ 128", against: "the best tuned peer", covers: gramOf(1, 128, "poly", "exp", "rbf"), ratio: speedup(kgpu, numpy, torch)},
	{work: "Gram, rbf, d ≤ 128", against: "scikit-learn", covers: gramOf(1, 128, "rbf"), ratio: speedup(kgpu, sklearn)},
	{work: "Gram, ntk", against: "the best tuned peer", covers: gramOf(1, 32, "ntk"), ratio: speedup(kgpu, numpy, torch)},
	{work: "Gram, d = 784", against: "the best tuned peer", covers: gramOf(784, 784, "poly", "exp", "rbf"), ratio: speedup(kgpu, numpy, torch)},
	{work: "Gram, d = 784", against: "the FMA peak", covers: gramOf(784, 784, "poly", "exp", "rbf"), ratio: shareOfPeak},
	{work: "Gram, exp, d = 32", against: "gonum and math.Exp", covers: func(r row) bool { return r.D == gonumD && slices.Contains(r.contestants, gonum) }, ratio: speedup(kgpu, gonum)},
	{work: "K·V", against: "tuned PyTorch", covers: inGroup("apply"), ratio: speedup(kgpu, torch)},
	{work: "Gram and K·V on Fashion-MNIST", against: generalNumbers, covers: integersOf("", bench.Fashion), ratio: speedup(kgpu, general)},
	{work: "Gram and K·V on Fashion-MNIST, on AVX2", against: generalNumbers, covers: integersOf(avx2, bench.Fashion), ratio: speedup(kgpu, general)},
	{work: "Gram on unit images and on genotypes", against: generalNumbers, covers: integersOf("", bench.UnitImages, bench.Genotypes), ratio: speedup(kgpu, general)},
	{work: "Eigenpairs", against: "eigsh", covers: inGroup("eig"), ratio: speedup(kgpu, eigsh)},
	{work: "Eigenpairs", against: "eigsh on dsymv", covers: inGroup("eig"), ratio: speedup(kgpu, dsymv)},
	{work: "Eigenpairs, K not stored", against: "eigsh on a stored K", covers: inGroup("eig"), ratio: speedup(recomputed, eigsh)},
	{work: "Ridge regression", against: "KernelRidge", covers: workIn("learn", bench.Fit), ratio: speedup(kgpu, sklearn)},
	{work: "Kernel PCA", against: "KernelPCA", covers: workIn("learn", bench.PCA), ratio: speedup(kgpu, sklearn)},
	{work: "Two ranks", against: "one rank", covers: inGroup("ranks"), ratio: speedup(twoRanks, oneRank), median: true},
	{work: "Two threads", against: "one thread", covers: inGroup("ranks"), ratio: speedup(twoThreads, oneRank), median: true},
	{work: "Eigenvalues by a factor", against: nystroemSVD, covers: inGroup("nystroem"), ratio: speedup(kgpu, nystroemSVD)},
	{work: "Eigenvalues by a factor", against: nystroemSquare, covers: inGroup("nystroem"), ratio: speedup(kgpu, nystroemSquare)},
	{work: "Linear PCA", against: "scikit-learn's PCA", covers: inGroup("pca"), ratio: speedup(kgpu, sklearn)},
	{work: "Learning a Gaussian process", against: "GaussianProcessRegressor", covers: inGroup("gp"), ratio: speedup(kgpu, sklearn)},
	{work: "One prediction", against: plainLoop, covers: workIn("prepared", oneMean), ratio: speedup(kgpu, plainLoop)},
	{work: "One prediction, with its variance", against: plainLoop, covers: workIn("prepared", withVariance), ratio: speedup(kgpu, plainLoop)},
	{work: "Smallest eigenpairs of a Laplacian", against: "eigsh", covers: inGroup("laplacian"), ratio: speedup(kgpu, eigsh)},
	{work: "Smallest eigenpairs of a Laplacian", against: "eigsh, reordered if that helps", covers: inGroup("laplacian"), ratio: speedup(kgpu, eigsh, reordered)},
	{work: "Neighbours, d = 50 and 784", against: "NearestNeighbors", covers: neighborsIn(50, 784), ratio: speedup(kgpu, sklearn)},
	{work: "Neighbours, d = 3", against: "NearestNeighbors", covers: neighborsIn(3, 3), ratio: speedup(kgpu, sklearn)},
	{work: "Spectral embedding", against: "SpectralEmbedding", covers: inGroup("embedding"), ratio: speedup(kgpu, sklearn)},
	{work: "Singular triplets", against: svds, covers: inGroup("svd"), ratio: speedup(kgpu, svds)},
	{work: "Every eigenvalue", against: dsyevd, covers: calling("dsyevd", allValues), ratio: speedup(kgpu, dsyevd)},
	{work: "Every eigenvalue, with vectors", against: dsyevd, covers: calling("dsyevd", allPairs), ratio: speedup(kgpu, dsyevd)},
	{work: "mat.Dense.Mul on linalg", against: gonumsOwn, covers: calling("gonum", mul), ratio: speedup(onLinalg, gonum)},
	{work: "mat.Cholesky on linalg", against: gonumsOwn, covers: calling("gonum", cholesky), ratio: speedup(onLinalg, gonum)},
	{work: "mat.EigenSym on linalg", against: gonumsOwn, covers: calling("gonum", "EigenSym"), ratio: speedup(onLinalg, gonum)},
	{work: "Dgemm", against: "the peers' dgemm", covers: inGroup("dgemm"), ratio: speedup(kgpu, dgemm)},
	{work: "Time of K·V", against: "the floor with k", covers: inGroup("apply"), ratio: overFloor, cost: true},
	{work: "Time on awkward data", against: "its ordinary twin", covers: cliffsOf(twin, false), ratio: timeForWork, cost: true},
	{work: "Time for each of 1,000 classes", against: "each of 100", covers: cliffsOf(twin, true), ratio: timeForWork, cost: true},
	{work: "Time of a matrix of 20 points", against: plainLoop, covers: cliffsOf(plainLoop, false), ratio: speedup(plainLoop, newAndFill), cost: true},
	{work: "Time of each kernel, per layer", against: "exp", covers: inGroup("kernels"), ratio: costPerLayer, cost: true},
	{work: "Time of expr:exp(t)", against: "exp", covers: inGroup("formula"), ratio: speedup(withExp, kgpu), cost: true},
	{work: "Time of one row", against: "reading the points", covers: inGroup("row"), ratio: speedup(reading, oneRow), cost: true},
	{work: "Time of a product", against: "the time at N/10", covers: inGroup("scale"), ratio: speedup(tenth, alone), cost: true},
	{work: "Memory of a product", against: "the memory at N/10", covers: inGroup("scale"), ratio: memoryGrowth, cost: true},
	{work: "Time of eigenvalues by a factor", against: "the time at N/10", covers: inGroup("lowrank"), ratio: speedup(tenth, alone), cost: true},
	{work: "Time of eigenvalues by a factor", against: "the direct solve at N/100", covers: inGroup("lowrank"), ratio: speedup(hundredth, alone), cost: true},
	{work: "Time of ridge regression by a factor", against: oneProduct, covers: inGroup("ridge"), ratio: speedup(oneProduct, kgpu), cost: true},
	{work: "Time of ridge regression on spatial data", against: oneProduct, covers: inGroup("spatial"), ratio: speedup(oneProduct, alone), cost: true},
	{work: "Time of auto where the rank is high", against: direct, covers: inGroup("auto"), ratio: medianRatio, cost: true},
	{work: "Time of a Laplacian's eigenpairs", against: "the time at N/10", covers: inGroup("growth"), ratio: speedup(tenth, alone), cost: true},
	{work: "Memory of a Laplacian's eigenpairs", against: "the memory at N/10", covers: inGroup("growth"), ratio: memoryGrowth, cost: true},
	{work: "Expected time of apply", against: "the real time", covers: workIn("estimate", bench.Apply), ratio: speedup(command, dryRun), cost: true},
	{work: "Expected time of a solver", against: "the real time", covers: workIn("estimate", bench.Eig, bench.PCA, bench.Fit), ratio: speedup(command, dryRun), cost: true},
	{work: "Memory of every eigenvalue", against: "8N² bytes", covers: calling("footprint", allValues), ratio: overMatrix, cost: true},
	{work: "Memory of every eigenvalue, with vectors", against: "8N² bytes", covers: calling("footprint", allPairs), ratio: overMatrix, cost: true},
	{work: "Time of each routine of linalg, at its worst size from 2 to 64", against: gonumsOwn, covers: inGroup("tiny"), ratio: speedup(gonum, onLinalg), cost: true},
}

const gonumsOwn, generalNumbers = "gonum's own", "general numbers"

var precisions = []string{"f64", "f32"}

// ratios returns the ratio of each measured row of one precision, and how many rows there are in all.
func (c comparison) ratios(all results, precision string) (ratios []float64, expected int) {
	rows, expected := all.where(func(r row) bool { return r.Precision == precision && c.covers(r) })
	for _, p := range rows {
		if c.has(p) {
			ratios = append(ratios, c.ratio(p))
		}
	}
	return ratios, expected
}

// has reports whether p has this ratio. A saved result may lack the contestant or the floor.
func (c comparison) has(p played) bool {
	return c.covers(p.row) && c.ratio(p) > 0 && !math.IsInf(c.ratio(p), 1)
}

// machine names the one on which the ratios were measured.
func (c comparison) machine(all results) string {
	rows, _ := all.where(c.covers)
	return distinct(rows, machineOf)
}

// heading says how to read the ratio.
func (c comparison) heading() string {
	if c.cost {
		return "As a multiple of"
	}
	return "Times as fast as"
}
