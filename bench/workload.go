// Package bench times kgpu on standard workloads, checks their answers, and
// sets each time against the least that this machine allows. It serves
// "kgpu bench" and bench/compare, and is not part of the stable API.
package bench

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// Work is a kind of computation, timed from the points to a result in fresh memory.
type Work string

// The kinds of work.
const (
	Gram  Work = "gram"  // all of K
	Apply Work = "apply" // K·V, storing no K
	Eig   Work = "eig"   // the largest eigenpairs
	Fit   Work = "fit"   // kernel ridge regression
	PCA   Work = "pca"   // kernel PCA

	Variance Work = "variance" // of a fitted model at its own points; the fit is not timed

	// These make no product with K, and are in f64.
	Laplacian Work = "laplacian" // the smallest eigenpairs of a graph's Laplacian, from its CSR arrays
	Neighbors Work = "neighbors" // the Top nearest other points to each
	Embedding Work = "embedding" // the largest eigenpairs of the diffusion on the points' neighbour graph
	SVD       Work = "svd"       // the largest singular triplets of the points, or of Documents from their CSR arrays
)

// HasK reports whether the work forms K or multiplies by it.
func (w Work) HasK() bool { return !slices.Contains([]Work{Laplacian, Neighbors, Embedding, SVD}, w) }

// The settings of the solvers, for kgpu and its peers alike. See Case.Strict too.
const (
	Tolerance = 1e-8
	Ridge     = 0.1
)

// Case is a piece of work on N points in D dimensions.
type Case struct {
	Work      Work          `json:"work"`
	Kernel    kernel.Kernel `json:"kernel"`
	Precision string        `json:"precision"` // f64 or f32
	N         int           `json:"n"`
	D         int           `json:"d"`
	Columns   int           `json:"columns,omitzero"`   // of V or of the targets
	Top       int           `json:"top,omitzero"`       // eigenpairs or components
	Recompute bool          `json:"recompute,omitzero"` // an eigensolver never stores K

	Ridge     float64 `json:"ridge,omitzero"`     // in place of the constant Ridge
	Classes   bool    `json:"classes,omitzero"`   // the targets have a single 1 in each row, as labels give
	Iterative bool    `json:"iterative,omitzero"` // a fit is by conjugate gradients

	Source Source `json:"source,omitzero"`
	Noisy  bool   `json:"noisy,omitzero"`  // a little noise makes general numbers of the points
	Strict bool   `json:"strict,omitzero"` // an eigensolver has its own default in place of Tolerance
	// ValuesOnly asks Eig for no vectors. Run then has nothing to check, so the caller must check the Digest.
	ValuesOnly bool `json:"values_only,omitzero"`
}

func (c Case) tolerance() float64 {
	if c.Strict {
		return eig.DefaultTolerance
	}
	return Tolerance
}

// Detail describes what sets c apart from others of its work, kernel and size.
func (c Case) Detail() string {
	switch {
	case c.Top > 0 && c.Recompute:
		return fmt.Sprintf("top %d, K not stored", c.Top)
	case c.Top > 0:
		return fmt.Sprintf("top %d", c.Top)
	case c.Columns == 1:
		return "1 column"
	case c.Columns > 1:
		return fmt.Sprintf("%d columns", c.Columns)
	}
	return ""
}

func (c Case) entryBytes() float64 {
	if c.Precision == "f32" {
		return 4
	}
	return 8
}

// Check refuses a case that makes no sense, or whose inputs and result do not
// fit in memory.
func (c Case) Check() error {
	hasColumns, hasTop := c.Work == Apply || c.Work == Fit, c.Work == Eig || c.Work == PCA || !c.Work.HasK()
	switch {
	case c.Work != Gram && c.Work != Variance && !hasColumns && !hasTop:
		return fault.Input("there is no work %q", c.Work)
	case c.Precision != "f64" && c.Precision != "f32":
		return fault.Input("the precision must be f64 or f32, not %q", c.Precision)
	case c.N < 1 || c.D < 1:
		return fault.Input("the number of points and their dimension must be at least 1, not %d and %d", c.N, c.D)
	case hasColumns && c.Columns < 1:
		return fault.Input("the number of columns must be at least 1, not %d", c.Columns)
	case hasTop && (c.Top < 1 || c.Top > c.N):
		return fault.Input("cannot find %d eigenpairs of %d points", c.Top, c.N)
	}
	n, d := float64(c.N), float64(c.D)
	if c.Source == Documents {
		d = 200 // about twice the words of one
	}
	bytes := 8 * n * (2*d + 2*float64(c.Columns) + float64(c.Top) + probeCount)
	if c.Work == Gram {
		bytes += c.entryBytes() * n * n
	}
	if err := memory.Require(bytes, "%s at N = %d", c.Work, c.N); err != nil {
		return err
	}
	return c.Kernel.Err()
}

// CheckProduct refuses a product that the work does not have.
func (c Case) CheckProduct(p gram.Product) error {
	if c.Work == Gram && p == gram.LowRank {
		return fault.Input("gram forms every entry of K, so it has no low-rank product")
	}
	return nil
}

// Workload is a case with its inputs, and what is needed to check an answer.
type Workload struct {
	Case
	X      num.View[float64] // rounded to the case's precision
	A      *CSR              // the Laplacian, or the Documents; otherwise nil
	V      *mat.Dense        // N×Columns standard normal numbers or Classes, or nil
	Probes []int             // the rows at which answers are checked

	seed           uint64
	exact          *mat.Dense // those rows of K, by the kernel's plain definition
	roundingEffect float64    // the most that the rounding of x·y moves one of their entries
}

// Prepare draws the inputs of c.
func Prepare(ctx context.Context, c Case, seed uint64) (*Workload, error) {
	if err := c.Check(); err != nil {
		return nil, err
	}
	w := &Workload{Case: c, seed: seed}
	for i := range probeCount { // from the first row to the last
		w.Probes = append(w.Probes, i*(c.N-1)/(probeCount-1))
	}
	var err error
	switch {
	case c.Work == Laplacian && c.Source == Grid:
		w.A, err = gridLaplacian(c.N)
		return w, err
	case c.Work == SVD && c.Source == Documents:
		w.A, err = documents(c.N, c.D, seed)
		return w, err
	}
	w.X = num.NewView[float64](c.N, c.D)
	if err := c.Source.fill(w.X, seed); err != nil {
		return nil, err
	}
	if c.Noisy {
		addNoise(w.X, seed)
	}
	if c.Work == Laplacian || c.Work == Embedding {
		w.A, err = neighborLaplacian(ctx, c.Kernel, Points[float64](w))
		return w, err
	}
	if c.Precision == "f32" {
		for i, x := range w.X.Data {
			w.X.Data[i] = float64(float32(x))
		}
	}
	if c.Columns > 0 {
		random := rand.New(rand.NewPCG(seed, 1))
		w.V = mat.NewDense(c.N, c.Columns, nil)
		if c.Classes {
			for i := range c.N {
				w.V.Set(i, i%c.Columns, 1)
			}
		} else {
			w.V.Apply(func(int, int, float64) float64 { return random.NormFloat64() }, w.V)
		}
	}
	if c.ValuesOnly || !c.Work.HasK() {
		return w, nil
	}
	return w, w.probe(ctx)
}

// OfLaplacian returns the workload of a Laplacian that Prepare has made in another process.
func OfLaplacian(c Case, a *CSR, seed uint64) *Workload { return &Workload{Case: c, A: a, seed: seed} }

// Points returns X in the precision T. In float64 it is not a copy.
func Points[T num.Float](w *Workload) gram.View[T] { return gram.View[T](num.Convert[T](w.X)) }
