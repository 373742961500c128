package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/kernel"
)

// groups are the sets of rows that -groups selects, in the order of the page.
var groups = slices.Concat(directGroups, lowRankGroups, modelGroups, matrixGroups, denseGroups)

// In the first of these kgpu has the direct product, and in the second its defaults. The third has no product with K.
var (
	directGroups  = []string{"gram", "apply", "integers", "cliffs", "eig", "learn", "kernels", "formula", "spectrum", "row", "scale", "large", "ranks"}
	lowRankGroups = []string{"lowrank", "nystroem", "ridge", "pca", "auto", "estimate"}
	matrixGroups  = []string{"laplacian", "growth", "neighbors", "embedding", "svd"}
)

// The contestants. The first few are kgpu itself.
const (
	kgpu       = "kgpu"
	recomputed = "kgpu, K not stored"
	withExp    = "kgpu with exp"
	alone      = "kgpu in its own process"
	tenth      = "the same at N/10"
	spectrum   = "spectrum"
	oneRow     = "one row"
	reading    = "reading the points"
	oneRank    = "one rank"
	twoRanks   = "two ranks"
	twoThreads = "two threads"
	exchange   = "exchange alone"
	general    = "with a little noise"
	twin       = "its twin"
	newAndFill = "New and Fill"
	plainLoop  = "a plain loop"

	hundredth   = "direct at N/100"
	withVectors = "kgpu with eigenvectors"
	oneProduct  = "one direct product"
	direct      = "direct"
	command     = "the command"
	dryRun      = "expected by --dry-run"
	onLinalg    = "gonum on linalg"

	numpy   = "numpy"
	torch   = "torch"
	sklearn = "scikit-learn"
	gonum   = "gonum"
	eigsh   = "eigsh"
	dsymv   = "eigsh-dsymv"
	svds    = "svds"
	dsyevd  = "dsyevd"
	dgemm   = "dgemm"

	reordered = "eigsh after reverse Cuthill–McKee"

	nystroemSVD    = "Nystroem and an SVD"
	nystroemSquare = "Nystroem and FᵀF"
	harmonics      = "harmonics" // no contestant, but the reference for eigenvalues without vectors
)

// gonumD is the dimension at which kgpu is compared with gonum.
const gonumD = 32

// row is one input and those who take turns on it. The first is checked against
// the kernel's definition, and the peers against the first.
type row struct {
	group string
	bench.Case
	contestants []string
	job         denseJob // in the denseGroups

	title string // in place of a name made from the case

	// In the groups integers and cliffs:
	twin    bench.Case
	device  string // in place of -device
	threads int
}

// name is the row's key among the saved results.
func (r row) name() string {
	if r.title != "" {
		return r.group + " " + r.title
	}
	if r.dense() {
		return r.group + " " + r.denseLabel()
	}
	if !r.Work.HasK() {
		return fmt.Sprintf("%s %s N=%d d=%d %s", r.group, cmp.Or(r.Source, "sphere"), r.N, r.D, r.Detail())
	}
	return strings.TrimSpace(fmt.Sprintf("%s %s %s d=%d %s", r.group, shortName(r.Kernel), r.Precision, r.D, r.label()))
}

func (r row) label() string {
	if r.lowRank() {
		return strings.Join(strings.Fields(fmt.Sprintf("%s N=%d %s %s", r.Source, r.N, r.Work, r.Detail())), " ")
	}
	switch r.group {
	case "learn", "formula":
		return strings.TrimSpace(string(r.Work) + " " + r.Detail())
	case "row":
		return ""
	}
	return r.Detail()
}

func (r row) lowRank() bool { return slices.Contains(lowRankGroups, r.group) }

// product is the one that a contestant of kgpu's is given.
func (r row) product(contestant string) gram.Product {
	if !r.lowRank() || contestant == direct || contestant == hundredth || contestant == oneProduct {
		return gram.Direct
	}
	return gram.Auto
}

// paired says that the contestants differ by less than the noise, so that their times are compared turn by turn.
func (r row) paired() bool { return r.group == "auto" }

// turns returns the fewest and the most turns that a contestant takes.
func (r row) turns(contestant string, rounds int) (fewest, most int) {
	if r.group == "large" || r.group == "growth" || contestant == gonum && r.D != gonumD {
		return 1, 1 // These take long, and no ratio is taken of their times.
	}
	switch {
	case r.group == "ridge" || r.group == "estimate":
		return 1, 1 // These take long too, and a ratio need not be close.
	case r.paired():
		return 4 * rounds, 8 * rounds
	case r.group == "ranks":
		return rounds, rounds // Two cores must be undisturbed at once.
	case r.group == "laplacian":
		return rounds, rounds // The speed of memory bounds these, and on a shared machine it varies twofold.
	case r.group == "nystroem" || r.group == "pca":
		return min(3, rounds), rounds
	}
	return min(2, rounds), rounds
}

// shortName leaves out parameters that are all at their defaults.
func shortName(k kernel.Kernel) string {
	family, _, _ := strings.Cut(k.String(), ":")
	if plain, err := kernel.Parse(family); err == nil && plain.String() == k.String() {
		return family
	}
	return k.String()
}

func allRows() []row { return slices.Clone(listed()) }

var listed = sync.OnceValue(listRows)

func listRows() []row {
	var rows []row
	add := func(group, spec, precision string, c bench.Case, contestants ...string) {
		c.Kernel, c.Precision = kernel.MustParse(spec), precision
		rows = append(rows, row{group: group, Case: c, contestants: contestants})
	}
	for _, precision := range []string{"f64", "f32"} {
		for _, spec := range []string{"poly", "exp", "rbf", "ntk"} {
			for _, d := range []int{3, 32, 128, 784} {
				contestants := []string{kgpu, numpy, torch}
				switch {
				case spec == "ntk" && d > 32:
					continue
				case spec == "rbf":
					contestants = append(contestants, sklearn)
				case spec == "exp" && precision == "f64":
					contestants = append(contestants, gonum)
				}
				add("gram", spec, precision, bench.Case{Work: bench.Gram, N: 8192, D: d}, contestants...)
			}
		}
		for _, d := range []int{3, 32} {
			for _, columns := range []int{1, 8, 16} {
				add("apply", "rbf", precision, bench.Case{Work: bench.Apply, N: 30000, D: d, Columns: columns}, kgpu, torch)
			}
		}
		for _, spec := range []string{
			"linear", "poly", "poly:degree=2.5", "abspoly", "abspoly:degree=2.5", "vovk", "vovkinf", "tanh", "rbf", "laplace",
			"matern", "matern:nu=2.5", "arccos:order=0", "arccos", "arccos:order=2", "ntk", "ntk:depth=3",
		} {
			add("kernels", spec, precision, bench.Case{Work: bench.Apply, N: 12000, D: 3, Columns: 1}, kgpu, withExp)
		}
		add("formula", "expr:exp(t)", precision, bench.Case{Work: bench.Gram, N: 8192, D: 3}, kgpu, withExp)
		add("formula", "expr:exp(t)", precision, bench.Case{Work: bench.Apply, N: 8192, D: 3, Columns: 1}, kgpu, withExp)
		for _, d := range []int{3, 32, 784} {
			add("row", "rbf", precision, bench.Case{Work: bench.Apply, N: 60000, D: d, Columns: 1}, oneRow, reading)
		}
	}
	for _, spec := range []string{"exp", "ntk"} {
		// Each number of pairs ends a block of equal eigenvalues of exp on that sphere.
		for _, size := range []struct{ d, top int }{{3, 25}, {3, 100}, {10, 65}} {
			add("eig", spec, "f64", bench.Case{Work: bench.Eig, N: 10000, D: size.d, Top: size.top}, kgpu, recomputed, eigsh, dsymv)
		}
	}
	for _, precision := range []string{"f64", "f32"} {
		add("learn", "rbf", precision, bench.Case{Work: bench.Fit, N: 10000, D: 32, Columns: 1}, kgpu, sklearn)
		add("learn", "rbf", precision, bench.Case{Work: bench.PCA, N: 10000, D: 10, Top: 10}, kgpu, sklearn)
	}
	for _, spec := range []string{"rbf", "laplace", "ntk:depth=2", "expr:1/(2-t)"} {
		for _, d := range []int{2, 784, 10000} {
			add("spectrum", spec, "f64", bench.Case{Work: bench.Gram, N: 1, D: d}, spectrum) // The one point gives k(1).
		}
	}
	add("scale", "rbf", "f64", bench.Case{Work: bench.Apply, N: 100000, D: 3, Columns: 1}, alone, tenth)
	add("large", "exp", "f64", bench.Case{Work: bench.Eig, N: 200000, D: 3, Top: 25}, alone)
	for _, size := range []struct{ d, columns int }{{3, 1}, {3, 16}, {32, 16}} {
		add("ranks", "rbf", "f64", bench.Case{Work: bench.Apply, N: 30000, D: size.d, Columns: size.columns}, oneRank, twoRanks, twoThreads, exchange)
	}
	addLowRank(func(group, spec string, c bench.Case, contestants ...string) {
		c.Strict = true
		add(group, spec, "f64", c, contestants...)
	})
	addMatrices(func(group, spec string, c bench.Case, contestants ...string) {
		add(group, spec, "f64", c, contestants...)
	})
	rows = slices.Concat(rows, integerRows(), cliffRows(), modelRows(), denseRows())
	slices.SortStableFunc(rows, func(a, b row) int { return slices.Index(groups, a.group) - slices.Index(groups, b.group) })
	return rows
}

func addMatrices(add func(group, spec string, c bench.Case, contestants ...string)) {
	const one, pixels = "expr:1", bench.FashionPixels // the weight of a Laplacian's edges; other work reads no kernel
	of := func(work bench.Work, source bench.Source, n, d, top int) bench.Case {
		return bench.Case{Work: work, Source: source, N: n, D: d, Top: top}
	}
	add("laplacian", one, of(bench.Laplacian, bench.SwissRoll, 50000, 3, 10), kgpu, alone, eigsh, reordered)
	add("laplacian", one, of(bench.Laplacian, bench.Fashion, 50000, pixels, 10), kgpu, alone, eigsh, reordered)
	add("laplacian", one, of(bench.Laplacian, bench.Grid, 37*37*37, 3, 10), kgpu, alone, eigsh, reordered)
	add("growth", one, of(bench.Laplacian, bench.SwissRoll, 500000, 3, 10), alone, tenth)
	add("neighbors", one, of(bench.Neighbors, bench.Sphere, 50000, 50, 10), kgpu, sklearn)
	add("neighbors", one, of(bench.Neighbors, bench.Fashion, 20000, pixels, 10), kgpu, sklearn)
	add("neighbors", one, of(bench.Neighbors, bench.Cube, 1e6, 3, 10), kgpu, sklearn)
	add("embedding", "rbf:gamma=0.01", of(bench.Embedding, bench.Clusters, 20000, 50, 10), kgpu, sklearn)
	add("embedding", "rbf", of(bench.Embedding, bench.Sphere, 20000, 50, 10), kgpu, sklearn)
	add("svd", one, of(bench.SVD, bench.Fashion, 50000, pixels, 20), kgpu, svds)
	add("svd", one, of(bench.SVD, bench.Documents, 100000, 30000, 20), kgpu, svds)
}

func addLowRank(add func(group, spec string, c bench.Case, contestants ...string)) {
	values := func(n int) bench.Case { return bench.Case{Work: bench.Eig, N: n, D: 3, Top: 25, ValuesOnly: true} }
	square := func(n int) bench.Case { return bench.Case{Work: bench.Fit, Source: bench.Cube, N: n, D: 2, Columns: 1} }
	add("lowrank", "exp", values(1e7), alone, tenth, hundredth)
	for _, n := range []int{1e5, 1e6} {
		add("nystroem", "exp", values(n), kgpu, withVectors, nystroemSVD, nystroemSquare)
	}
	add("ridge", "rbf:gamma=50", square(1e6), kgpu, oneProduct)
	add("pca", "linear", bench.Case{Work: bench.PCA, Source: bench.Fashion, N: bench.FashionImages, D: bench.FashionPixels, Top: 20}, kgpu, sklearn)
	for _, k := range []struct {
		spec string
		d    int
	}{{"laplace", 3}, {"ntk", 3}, {"laplace", 50}, {"ntk", 50}, {"rbf", 50}} {
		add("auto", k.spec, bench.Case{Work: bench.Apply, N: 20000, D: k.d, Columns: 1}, kgpu, direct)
		add("auto", k.spec, bench.Case{Work: bench.Eig, N: 4000, D: k.d, Top: 25}, kgpu, direct)
		add("auto", k.spec, bench.Case{Work: bench.Fit, N: 3500, D: k.d, Columns: 1}, kgpu, direct)
	}
	// The estimate goes first, so that no time is spent if it fails.
	for _, job := range []struct {
		spec string
		bench.Case
	}{
		{"rbf", bench.Case{Work: bench.Apply, N: 180000, D: 32, Columns: 1}},
		{"rbf", bench.Case{Work: bench.Apply, N: 3e6, D: 3, Columns: 1}},
		{"ntk", bench.Case{Work: bench.Eig, N: 40000, D: 3, Top: 25}},
		{"exp", values(6e6)},
		{"rbf", bench.Case{Work: bench.PCA, N: 40000, D: 10, Top: 10}},
		{"rbf", bench.Case{Work: bench.Fit, N: 15000, D: 32, Columns: 1}},
		{"rbf:gamma=50", square(4e5)},
	} {
		add("estimate", job.spec, job.Case, dryRun, command)
	}
}
