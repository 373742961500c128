package gram_test

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

// This file looks for results of a low-rank product that lie outside their reported bounds.

// A trial is a seeded choice of a kernel, points and settings.
type trial struct {
	name     string
	k        kernel.Kernel
	x        *mat.Dense
	diagonal []float64 // of K
	single   bool
	settings gram.Settings
	random   *rand.Rand
}

func pick[V any](random *rand.Rand, among ...V) V { return among[random.IntN(len(among))] }

func newTrial(seed int, sizes ...int) *trial {
	random, cloud := rand.New(rand.NewPCG(uint64(seed), 0)), testkit.Clouds[seed%len(testkit.Clouds)]
	n, dimensions := pick(random, sizes...), pick(random, 1, 1, 2)
	d := pick(random, dimensions, dimensions, 3, 6, 40)
	c := &trial{x: cloud.Points(n, dimensions, d, uint64(seed)), single: random.IntN(6) == 0, random: random}
	specs := []string{
		"rbf:gamma=0.05", "rbf:gamma=0.5", "rbf:gamma=3,variance=1e7", "rq:alpha=2,lengthscale=3", "matern:nu=2.5,lengthscale=300",
		"rbf:lengthscale=[" + strings.Repeat("9,", d-1) + "1]", "expr:2*exp(-r^2/4)+1/(9+r^2)",
	}
	if reach := floats.Norm(c.x.RawMatrix().Data, math.Inf(1)); reach < 100 {
		specs = append(specs, "exp:gamma=0.5", "linear", "poly:degree=3", "poly:degree=7,coef0=0", "expr:t*exp(-r^2/8)",
			fmt.Sprint("vovkinf:gamma=", 0.5/(reach*reach*float64(d))))
	}
	c.k = kernel.MustParse(pick(random, specs...))
	c.settings = gram.Settings{Product: gram.LowRank, Accuracy: pick(random, 0, 0, 0, 1e-9, 1e-5, 0.01), Memory: 64 << 20}
	if c.single {
		c.x = dense.Of(num.Convert[float32](dense.ViewOf(c.x)))
	}
	for i := range n {
		c.diagonal = append(c.diagonal, c.k.Eval(c.x.RawRowView(i), c.x.RawRowView(i)))
	}
	c.name = fmt.Sprintf("seed %d (%.40s, %s, %d×%d, f32 %v, accuracy %g)", seed, c.k, cloud.Name, n, d, c.single, c.settings.Accuracy)
	return c
}

func single(x *mat.Dense) gram.View[float32] {
	return gram.View[float32](num.Convert[float32](dense.ViewOf(x)))
}

// open returns nil if no factor will do.
func (c *trial) open(t *testing.T, use gram.Use) (a gram.Operator[float64]) {
	t.Helper()
	var err error
	if c.single {
		var narrow gram.Operator[float32]
		if narrow, _, err = gram.Open(t.Context(), c.k, single(c.x), use, &c.settings); err == nil {
			a, _ = gram.AsOperator(narrow)
		}
	} else {
		a, _, err = gram.Open(t.Context(), c.k, gram.ViewOf(c.x), use, &c.settings)
	}
	if c.isRefused(t, err) {
		return nil
	}
	return a
}

func (c *trial) isRefused(t *testing.T, err error) bool {
	t.Helper()
	says := func(kind error, words string) bool {
		return errors.Is(err, kind) && strings.Contains(err.Error(), words)
	}
	if says(gram.ErrNotConverged, "no low-rank factor") || says(gram.ErrInput, "overflow") || says(gram.ErrInput, "underflow") {
		t.Logf("%s: %v", c.name, err)
	} else if err != nil {
		t.Errorf("%s: %v", c.name, err)
	}
	return err != nil
}

// entryBound returns the form's bound, which for exact features is that of rounding, and checks it against the accuracy.
func (c *trial) entryBound(t *testing.T, form gram.Form, largest float64) (kind string, bound float64) {
	t.Helper()
	tau := map[bool]float64{false: 1e-12, true: 1e-5}[c.single]
	accuracy := cmp.Or(c.settings.Accuracy, tau)
	if form.Product != gram.LowRank || !(form.EntryError <= accuracy && form.Largest <= largest*(1+1e-12)) {
		t.Errorf("%s: the form is %+v, and max|K| is %g", c.name, form, largest)
	}
	if form.EntryError == 0 {
		return "an exact entry", accuracy * largest
	}
	return "an entry", form.EntryError * form.Largest
}

// suspects returns so many rows of x: the last, those furthest from the first, and some at random.
func (c *trial) suspects(count int) []int {
	n, _ := c.x.Dims()
	if n <= count {
		return num.Range(0, n)
	}
	distances, order := make([]float64, n), make([]int, n)
	for i := range n {
		distances[i] = -floats.Distance(c.x.RawRowView(0), c.x.RawRowView(i), 2)
	}
	floats.Argsort(distances, order)
	return slices.Concat(num.Range(n-3, n), order[:count/2], c.random.Perm(n)[:count/2-3])
}

// unitColumns returns those columns of the identity of order n.
func unitColumns(n int, index []int) *mat.Dense {
	v := mat.NewDense(n, len(index), nil)
	for j, i := range index {
		v.Set(i, j, 1)
	}
	return v
}

// furthest returns the largest difference of two entries, or NaN.
func furthest(a, b *mat.Dense) (most float64) {
	for i := range a.RawMatrix().Rows {
		for j, entry := range a.RawRowView(i) {
			most = max(most, math.Abs(entry-b.At(i, j)))
		}
	}
	return most
}

// balanced returns some columns of K, with each entry divided by √(k(x,x)·k(y,y)).
func (c *trial) balanced(columns *mat.Dense, index []int) *mat.Dense {
	return testkit.Build(len(c.diagonal), len(index), func(i, j int) float64 {
		return columns.At(i, j) / math.Sqrt(c.diagonal[i]) / math.Sqrt(c.diagonal[index[j]])
	})
}

func checkEntries(t *testing.T, trials, columns int, sizes ...int) {
	b := testkit.NewBounds(t)
	for seed := range trials {
		c := newTrial(seed, sizes...)
		// With no error too small, pivots are taken until all that is left is rounding.
		use := gram.Use{ErrorBound: pick(c.random, 0, math.SmallestNonzeroFloat64)}
		a := c.open(t, use)
		if a == nil {
			continue
		}
		b.Case = fmt.Sprint(c.name, " to rounding ", use.ErrorBound > 0)
		n, index, got := a.SymmetricDim(), c.suspects(columns), new(mat.Dense)
		if c.isRefused(t, a.Apply(t.Context(), got, unitColumns(n, index))) {
			a.Close()
			continue
		}
		want := testkit.Gram(c.k.Eval, c.x, dense.Of(dense.ViewOf(c.x).Pick(index)))
		kind, bound := c.entryBound(t, gram.FormOf(a), slices.Max(c.diagonal))
		if use.ErrorBound > 0 {
			kind += " at the level of rounding"
		}
		b.Check(kind, furthest(got, want), bound)
		if a.ErrorBound() > 0 {
			checkProducts(t, b, a, want, index)
			b.Check("an entry beside its own row and column", furthest(c.balanced(got, index), c.balanced(want, index)), gram.FormOf(a).EntryError)
		}
		a.Close()
	}
	b.Require("an entry", trials/4)
}

// checkProducts compares some rows of K·v, given those columns of K. The first v is
// constant, and each later one is the error that the last has left, as in the power method.
// An ErrorBound leaves out the rounding of the sums, which the floor puts at 32 units.
func checkProducts(t *testing.T, b *testkit.Bounds, a gram.Operator[float64], columns *mat.Dense, index []int) {
	n, rows := a.SymmetricDim(), mat.DenseCopyOf(columns.T())
	v := testkit.Column(slices.Repeat([]float64{1}, n)...)
	for range 3 {
		var got mat.Dense
		if err := a.Apply(t.Context(), &got, v); err != nil {
			t.Fatalf("%s: %v", b.Case, err)
		}
		want, length := testkit.Product(rows, v), mat.Norm(v, 2)
		v.Zero()
		for r, i := range index {
			v.Set(i, 0, got.At(i, 0)-want.At(r, 0))
		}
		b.Check("a product", mat.Norm(v, 2), a.ErrorBound()*length+32*num.Roundoff64*mat.Norm(want, 2))
	}
}

func TestLowRankEntriesAreWithinTheirBounds(t *testing.T) {
	checkEntries(t, 66, 60, 1, 2, 3, 5, 17, 60)
	if !testing.Short() {
		checkEntries(t, 33, 12, 900, 2000)
	}
}

func TestLongAllLowRankEntriesAreWithinTheirBounds(t *testing.T) {
	testkit.Long(t)
	t.Run("small", func(t *testing.T) { checkEntries(t, 2000, 200, 1, 2, 3, 5, 17, 60, 200) })
	t.Run("all", func(t *testing.T) { checkEntries(t, 66, 1000, 1000) })
	t.Run("large", func(t *testing.T) { checkEntries(t, 66, 60, 5000, 20000) })
}

// checkFarRows checks the block of K at the last rows of x, with a factor that is taken down to rounding.
func checkFarRows(t *testing.T, b *testkit.Bounds, k kernel.Kernel, plain func(x, y []float64) float64, x *mat.Dense) {
	n, _ := x.Dims()
	a, _, err := gram.Open(t.Context(), k, gram.ViewOf(x), gram.Use{ErrorBound: math.SmallestNonzeroFloat64}, &gram.Settings{Product: gram.LowRank})
	if err != nil {
		t.Errorf("%s: %v", b.Case, err)
		return
	}
	defer a.Close()
	var got mat.Dense
	if err := a.Apply(t.Context(), &got, unitColumns(n, num.Range(n-20, n))); err != nil {
		t.Fatal(err)
	}
	want, form := testkit.Gram(plain, x, dense.Rows(x, n-20, n)), gram.FormOf(a)
	b.Check("an entry", furthest(&got, want), form.EntryError*form.Largest)
	got.Sub(&got, want)
	b.Check("the norm", math.Sqrt(testkit.Eigenvalues(testkit.Product(mat.DenseCopyOf(got.T()), &got))[0]), a.ErrorBound())
}

// Distances from dot products lose digits far from the centre, where few rows lie.
func TestADistantClusterIsNoLessAccurate(t *testing.T) {
	b := testkit.NewBounds(t)
	for seed := range uint64(24) {
		random := rand.New(rand.NewPCG(seed, 0))
		d, far := pick(random, 5, 8, 40), pick(random, 6.0, 15, 40)
		b.Case = fmt.Sprintf("seed %d, d = %d", seed, d)
		checkFarRows(t, b, kernel.RBF(0.5), kernel.RBF(0.5).Eval, testkit.DistantCluster(400, d, pick(random, 3, 20), far, seed))
	}
}

// The rounding of t moves exp(t) by t times as much, and moves the plain definition alike.
func TestTheBoundsOfASteepKernelCoverTheRoundingOfItsArgument(t *testing.T) {
	exp := func(x, y []float64) float64 {
		t := floats.Dot(x, y)
		lost := testkit.Product(testkit.Points(append(slices.Clone(x), t)), testkit.Column(append(slices.Clone(y), -1)...)).At(0, 0)
		return math.Exp(t) + math.Exp(t)*lost
	}
	b := testkit.NewBounds(t)
	for seed := range uint64(24) {
		b.Case = fmt.Sprint("seed ", seed)
		checkFarRows(t, b, kernel.Exp(1), exp, testkit.DistantCluster(30, 1+int(seed%3), 1, 10, seed))
	}
}

func checkCross(t *testing.T, trials int, sizes ...int) {
	b := testkit.NewBounds(t)
	for seed := range trials {
		c := newTrial(seed, sizes...)
		n, d := c.x.Dims()
		rows, shift := pick(c.random, 1, 30, 300), pick(c.random, 0, 0.125, 1, 4, 32)
		y := testkit.Build(rows, d, func(i, j int) float64 {
			return float64(float32(c.x.At(i%n, j)/2 + c.x.At(i/3%n, j)/2 + shift/math.Sqrt(float64(d))))
		})
		index, got := c.suspects(16), new(mat.Dense)
		var done *gram.Multiplied
		var err error
		if c.single {
			done, err = gram.MultiplyAt(t.Context(), got, c.k, single(c.x), single(y), unitColumns(n, index), &c.settings)
		} else {
			done, err = gram.MultiplyAt(t.Context(), got, c.k, gram.ViewOf(c.x), gram.ViewOf(y), unitColumns(n, index), &c.settings)
		}
		c.name += fmt.Sprintf(" at %d points moved by %g", rows, shift)
		if errors.Is(err, gram.ErrInput) && strings.HasPrefix(c.k.String(), "vovkinf") || c.isRefused(t, err) { // Y may lie beyond the pole
			continue
		}
		b.Case = c.name
		all := testkit.Gram(c.k.Eval, y, c.x)
		kind, bound := c.entryBound(t, done.Form, floats.Norm(all.RawMatrix().Data, math.Inf(1)))
		b.Check(kind, furthest(got, testkit.Build(rows, len(index), func(i, j int) float64 { return all.At(i, index[j]) })), bound)
	}
	b.Require("an entry", trials/3)
}

func TestLowRankCrossEntriesAreWithinTheirBounds(t *testing.T) {
	if testing.Short() {
		t.Skip("the plain definition is too slow for -short")
	}
	checkCross(t, 44, 1, 7, 100, 900)
}

func TestLongLowRankCrossEntriesAreWithinTheirBounds(t *testing.T) {
	testkit.Long(t)
	checkCross(t, 600, 1, 7, 100, 900, 3000)
}

// checkPairs compares r with the eigenpairs of want, whose entries and dense solver have errors of their
// own. If some entries behind r were rounded to float32, only its floor covers that, as for the direct product.
func checkPairs(b *testkit.Bounds, r *eig.Result, want *mat.Dense, rounded bool) {
	values := testkit.Eigenvalues(want)
	own := (16 + math.Sqrt(float64(len(values)))) * num.Roundoff64 * r.Norm
	if rounded {
		own = r.Floor
	}
	for i, value := range r.Values {
		b.Check("an eigenvalue", value-values[i], r.Residuals[i]+own)
		b.Check("a residual beside the tolerance and the floor", r.Residuals[i], eig.DefaultTolerance*math.Abs(value)+r.Floor)
	}
	if r.Vectors == nil {
		return
	}
	products, k := testkit.Product(want, r.Vectors), len(r.Values)
	for j, value := range r.Values {
		var residual mat.VecDense
		residual.AddScaledVec(products.ColView(j), -value, r.Vectors.ColView(j))
		b.Check("a residual", residual.Norm(2), r.Residuals[j]+own)
	}
	b.Check("orthogonality", furthest(testkit.Product(mat.DenseCopyOf(r.Vectors.T()), r.Vectors), unitColumns(k, num.Range(0, k))), 1e-13)
}

func checkEigenpairs(t *testing.T, trials int, sizes ...int) {
	ctx, b := t.Context(), testkit.NewBounds(t)
	for seed := range trials {
		c := newTrial(seed, sizes...)
		n, _ := c.x.Dims()
		count, s := min(n, pick(c.random, 1, 5, 40)), eig.Settings{ValuesOnly: c.random.IntN(2) == 0}
		a := c.open(t, gram.Use{Eigenpairs: count, Eig: s})
		if a == nil {
			continue
		}
		want, steps := testkit.Gram(c.k.Eval, c.x, c.x), pick(c.random, "", "", "s", "c", "sc", "ss", "cs", "d", "dc")
		b.Case = fmt.Sprintf("%s, %d pairs after %q, values only %v", c.name, count, steps, s.ValuesOnly)
		op, err := a, error(nil)
		for _, step := range steps {
			if err != nil {
				break
			}
			switch step {
			case 's':
				d := testkit.Build(1, n, func(int, int) float64 { return c.random.NormFloat64() * 30 }).RawRowView(0)
				op, want = value(gram.Scaled(op, d)), scaledOf(want, d)
			case 'c':
				op, _, err = gram.Centred(ctx, op)
				want = centredExactly(want)
			case 'd':
				alpha := pick(c.random, 0, 0.5, 1)
				if diffusion, err := gram.Diffusion(ctx, op, alpha); err == nil {
					op, want = diffusion, diffusionOf(want, alpha)
				} else if !errors.Is(err, gram.ErrInput) {
					t.Errorf("%s: %v", b.Case, err)
				}
			}
		}
		var r *eig.Result
		if err == nil {
			r, err = eig.Lanczos(ctx, op, count, &s)
		}
		if !c.isRefused(t, err) {
			checkPairs(b, r, want, c.single && strings.Contains(steps, "d"))
		}
		a.Close()
	}
	b.Require("a residual", trials)
}

// centredExactly is centredOf with no more error than the rounding of k.
func centredExactly(k *mat.Dense) *mat.Dense {
	n, _ := k.Dims()
	ones := testkit.Column(slices.Repeat([]float64{1}, n)...)
	for range 4 { // The second time on each side removes what rounding has left of the means.
		sums, before := testkit.Product(k, ones), k
		k = testkit.Build(n, n, func(i, j int) float64 { return before.At(j, i) - sums.At(j, 0)/float64(n) })
	}
	return k
}

func TestLowRankEigenpairsAreWithinTheirBounds(t *testing.T) {
	checkEigenpairs(t, 66, 1, 2, 5, 40, 130)
}

func TestLongLowRankEigenpairsAreWithinTheirBounds(t *testing.T) {
	testkit.Long(t)
	t.Run("small", func(t *testing.T) { checkEigenpairs(t, 1500, 1, 2, 5, 40, 130) })
	t.Run("sampled", func(t *testing.T) { checkEigenpairs(t, 22, 800) })
}
