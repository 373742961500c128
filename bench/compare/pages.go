package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/internal/atomicfile"
)

// Each page has one stretch that is rewritten.
const (
	beginMarker = "<!-- begin: written by scripts/benchmark -->"
	endMarker   = "<!-- end: written by scripts/benchmark -->"
	plotFile    = "performance.svg"
)

// publish saves the results, and rewrites the plot and the pages from them.
func publish(directory string, all results) error {
	if len(all) == 0 {
		return nil
	}
	return errors.Join(
		atomicfile.Replace(filepath.Join(directory, resultsFile), func(w io.Writer) error {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", " ")
			return encoder.Encode(all)
		}),
		atomicfile.Replace(filepath.Join(directory, plotFile), func(w io.Writer) error { return drawPlot(w, all) }),
		rewrite(filepath.Join(directory, "performance.md"), performancePage(all)),
		rewrite(filepath.Join(directory, "cluster.md"), clusterPage(all)),
	)
}

func rewrite(path, text string) error {
	if text == "" {
		return nil
	}
	page, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	before, rest, _ := strings.Cut(string(page), beginMarker)
	_, after, found := strings.Cut(rest, endMarker)
	if !found {
		return fmt.Errorf("%s needs the lines %s and %s", path, beginMarker, endMarker)
	}
	return atomicfile.Replace(path, func(w io.Writer) error {
		_, err := io.WriteString(w, before+beginMarker+"\n\n"+text+endMarker+after)
		return err
	})
}

func performancePage(all results) string {
	rows, _ := all.where(func(row) bool { return true })
	page := conditions(rows) + "A cell has the least and the greatest ratio of its cases, and in brackets their geometric mean.\n\n" +
		summary(all) + "![kgpu's speed as a multiple of each peer's](" + plotFile + ")\n\n"
	section := func(heading string, own []played) string {
		return heading + "\n\n" + caption(own, rows) + details(own)
	}
	for _, group := range directGroups {
		if rows, _ := all.where(inGroup(group)); len(rows) > 0 {
			heading := headings[group]
			if group != "spectrum" && rows[0].title == "" {
				heading += fmt.Sprintf(", N = %d", rows[0].row.N)
			}
			page += section("### "+heading, rows)
		}
	}
	page += "### Low rank\n\nThe sections above are of the direct product. Here kgpu has its defaults, and [chooses the product](low-rank.md); a rank shows that it took a factor.\n\n"
	subsections := func(groups []string) (text string) {
		for _, group := range groups {
			if rows, _ := all.where(inGroup(group)); len(rows) > 0 {
				text += section("#### "+headings[group], rows)
			}
		}
		return text
	}
	return page + subsections(lowRankGroups) +
		"### Gaussian processes\n\n" + subsections(modelGroups) +
		"### Sparse matrices, neighbours and the SVD\n\nThe peer's fastest way is in brackets.\n\n" + subsections(matrixGroups) +
		"### Dense matrices\n\nEvery eigenvalue, by the [dense solver](dense.md), and [package linalg](linalg.md).\n\n" + subsections(denseGroups)
}

var headings = map[string]string{
	"gram": "Gram matrices", "apply": "K·V", "integers": "Points that are small integers", "cliffs": "Awkward data",
	"eig": "Eigenpairs", "learn": "Ridge regression and PCA",
	"kernels": "K·V with each kernel", "formula": "A formula beside the named kernel", "row": "One row of K",
	"spectrum": "Spectra on the sphere, to degree 200",
	"scale":    "K·V at ten times the points", "large": "Eigenpairs of a K that cannot be stored", "ranks": "K·V on single-threaded MPI ranks",

	"lowrank": "Eigenvalues at ten and a hundred times the points", "nystroem": "Eigenvalues beside scikit-learn's Nystroem",
	"ridge": "Ridge regression on the unit square", "pca": "Linear PCA", "auto": "The cost of choosing, where the rank is high",
	"estimate": "The time that a dry run expects",

	"gp": "Learning the parameters", "prepared": "One prediction from a prepared model", "spatial": "Conjugate gradients on spatial data",

	"laplacian": "The smallest eigenpairs of a Laplacian", "growth": "The Swiss roll at ten times the points", "neighbors": "Nearest neighbours",
	"embedding": "From points to a spectral embedding", "svd": "The largest singular triplets",

	"dsyevd": "Every eigenvalue, beside LAPACK", "footprint": "The memory of `kgpu eig --all`", "gonum": "A gonum program, with linalg and without",
	"dgemm": "Dgemm", "tiny": "The worst case of each routine, at sizes 2 to 64",
}

func table(lines [][]string) string {
	var text strings.Builder
	for i, cells := range lines {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(cells, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "|%s\n", strings.Repeat("---|", len(cells)))
		}
	}
	return text.String() + "\n"
}

// summary has a table of the comparisons of speed, and one of those of cost.
func summary(all results) string {
	var text string
	mixed := all.mixed()
	for _, cost := range []bool{false, true} {
		lines := [][]string{append([]string{"Work", comparison{cost: cost}.heading()}, precisions...)}
		if mixed {
			lines[0] = append(lines[0], "Machine")
		}
		for _, c := range comparisons {
			if c.cost != cost {
				continue
			}
			cells := []string{c.work, c.against}
			for _, precision := range precisions {
				cell := c.span(c.ratios(all, precision))
				if cut, _ := all.where(func(r row) bool { return r.Precision == precision && c.covers(r) }); slices.ContainsFunc(cut, played.stopped) {
					cell += ", or more"
				}
				cells = append(cells, cell)
			}
			if mixed {
				cells = append(cells, c.machine(all))
			}
			lines = append(lines, cells)
		}
		text += table(lines)
	}
	return text
}

// span sums up the ratios of some cases. It says so if any of those expected failed or was never run.
func (c comparison) span(ratios []float64, expected int) string {
	var text string
	switch {
	case expected == 0:
		return ""
	case len(ratios) == 0:
		return "not measured"
	case len(ratios) == 1:
		text = fmt.Sprintf("%.2f", ratios[0])
	case c.median:
		text = fmt.Sprintf("%.2f–%.2f (median %.2f)", slices.Min(ratios), slices.Max(ratios), median(slices.Sorted(slices.Values(ratios))))
	default:
		text = fmt.Sprintf("%.2f–%.2f (%.2f)", slices.Min(ratios), slices.Max(ratios), stat.GeometricMean(ratios, nil))
	}
	if len(ratios) < expected {
		text += fmt.Sprintf(", in %d of %d cases", len(ratios), expected)
	}
	return text
}

// details gives each contestant's time, and each ratio.
func details(rows []played) string {
	var contestants []string
	for _, p := range rows {
		for _, name := range p.contestants {
			if _, ran := p.Times[name]; ran && !slices.Contains(contestants, name) {
				contestants = append(contestants, name)
			}
		}
	}
	header := []string{"Case"}
	for _, name := range contestants {
		header = append(header, name+", ms")
	}
	if hasFloors(rows) {
		header = append(header, "Floor, ms")
	}
	var kinds []bool // of comparison: whether each is of cost
	for _, c := range comparisons {
		if !slices.Contains(kinds, c.cost) && slices.ContainsFunc(rows, c.has) {
			kinds, header = append(kinds, c.cost), append(header, c.heading())
		}
	}
	lines := [][]string{header}
	for _, p := range rows {
		cells := []string{strings.TrimPrefix(p.name(), p.group+" ")}
		for _, name := range contestants {
			cell := milliseconds(p.best(name))
			if passes := p.Times[name].Passes; passes > 1 {
				cell += " (" + strconv.Itoa(passes) + " passes)"
			}
			if bytes := p.Times[name].PeakBytes; bytes > 0 {
				cell += fmt.Sprintf(", in %d MiB", bytes>>20)
			}
			if p.lowRank() || p.model() || p.dense() || !p.Work.HasK() {
				cell += p.Times[name].remarks()
			}
			cells = append(cells, cell)
		}
		if hasFloors(rows) {
			cells = append(cells, milliseconds(p.Floor))
		}
		for _, cost := range kinds {
			cells = append(cells, ratiosOf(p, cost))
		}
		lines = append(lines, cells)
	}
	return table(lines)
}

// remarks give the factor's rank, the error, what was missed and a peer's way, if there are any.
func (t timing) remarks() (text string) {
	if t.Rank > 0 {
		text += fmt.Sprintf(", rank %d", t.Rank)
	}
	if t.Error > 0 {
		text += fmt.Sprintf(", error %.0e", t.Error)
	}
	if t.Stopped {
		text += ", and stopped"
	}
	if t.Missed > 0 {
		text += fmt.Sprintf(", misses %d", t.Missed)
	}
	if t.Variant != "" {
		text += " (" + t.Variant + ")"
	}
	return text
}

func ratiosOf(p played, cost bool) string {
	if p.paired() {
		middle, low, high := pairedRatio(p)
		return fmt.Sprintf("%s: %.2f (%.2f–%.2f, from %d turns each)", direct, middle, low, high, p.Rounds)
	}
	var parts []string
	for _, c := range comparisons {
		if c.cost == cost && c.has(p) {
			parts = append(parts, fmt.Sprintf("%s: %.2f", c.against, c.ratio(p)))
		}
	}
	if p.stopped() {
		return strings.Join(parts, "; ") + ", or more"
	}
	return strings.Join(parts, "; ")
}

// stopped reports that the peer ran out of time, so that the row's ratio is a lower bound.
func (p played) stopped() bool { return p.Times[gonum].Stopped }

// clusterPage checks the cost model of docs/cluster.md against the runs.
func clusterPage(all results) string {
	rows, _ := all.where(inGroup("ranks"))
	if len(rows) == 0 {
		return ""
	}
	lines := [][]string{{"Product", "One rank, ms", "Exchange, ms", "β, GB/s", "Two ranks by the model, ms", "Two ranks measured, ms", "Speed-up", "That of two threads"}}
	for _, p := range rows {
		one, two, moving := p.best(oneRank), p.best(twoRanks), p.best(exchange)
		byThreads := ""
		if _, ran := p.Times[twoThreads]; ran {
			byThreads = fmt.Sprintf("%.2f", one/p.best(twoThreads))
		}
		lines = append(lines, []string{
			fmt.Sprintf("%s, N = %d, d = %d, %s", shortName(p.Kernel), p.row.N, p.D, p.Detail()),
			milliseconds(one), milliseconds(moving), fmt.Sprintf("%.1f", 3*8*float64(p.row.N*p.Columns)/moving/1e9),
			milliseconds(one/2 + moving), milliseconds(two), fmt.Sprintf("%.2f", one/two), byThreads,
		})
	}
	return fmt.Sprintf("Measured on %s with MPICH over shared memory, on %s, one thread to a rank:\n\n%s",
		rows[0].Date.Format(time.DateOnly), rows[0].Limits.CPU, table(lines))
}
