package testkit

import (
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
)

// A Cloud is a way to lay out points that a sample of them describes badly, or on which rounding is large.
type Cloud struct {
	Name string
	// move changes row i of x, which is drawn from a cube of side 2 as the later rows still are.
	move func(x *mat.Dense, i int, random *rand.Rand)
}

// Clouds are all of them.
var Clouds = []Cloud{
	{"cube", func(*mat.Dense, int, *rand.Rand) {}},
	{"last outliers", func(x *mat.Dense, i int, _ *rand.Rand) {
		if i >= x.RawMatrix().Rows-3 {
			floats.Scale(5, x.RawRowView(i))
		}
	}},
	{"many outliers", func(x *mat.Dense, i int, random *rand.Rand) {
		if random.IntN(40) == 0 {
			floats.Scale(8, x.RawRowView(i))
		}
	}},
	{"heavy tails", func(x *mat.Dense, i int, random *rand.Rand) {
		floats.Scale(0.3/math.Sqrt(1-random.Float64()), x.RawRowView(i))
	}},
	{"duplicates", func(x *mat.Dense, i int, random *rand.Rand) {
		if i > 0 && random.IntN(20) > 0 {
			x.SetRow(i, x.RawRowView(random.IntN(i)))
		}
	}},
	{"tight clusters", func(x *mat.Dense, i int, random *rand.Rand) {
		if centre := random.IntN(7); i >= 7 {
			floats.AddScaledTo(x.RawRowView(i), x.RawRowView(centre), math.Pow(10, -float64(1+centre)), x.RawRowView(i))
		}
	}},
	{"offset", func(x *mat.Dense, i int, _ *rand.Rand) { floats.AddConst(1e6, x.RawRowView(i)) }},
	{"distant clusters", func(x *mat.Dense, i int, random *rand.Rand) {
		floats.Scale(0.3, x.RawRowView(i))
		floats.AddConst([]float64{0, 0, 0, 0, 0, 3, -8, 1e3}[random.IntN(8)], x.RawRowView(i))
	}},
	{"a small distant cluster", func(x *mat.Dense, i int, random *rand.Rand) {
		if random.IntN(50) == 0 {
			floats.Scale(0.2, x.RawRowView(i))
			floats.AddConst(6, x.RawRowView(i))
		}
	}},
	{"sorted", func(x *mat.Dense, i int, _ *rand.Rand) {
		x.Set(i, 0, 4*math.Pow(float64(i+1)/float64(x.RawMatrix().Rows), 8)-1)
	}},
	{"all sizes", func(x *mat.Dense, i int, random *rand.Rand) {
		floats.Scale(math.Pow(10, 0.5-8*random.Float64()), x.RawRowView(i))
	}},
}

// Points returns n seeded points, which lie in a subspace of so many dimensions among d.
func (c Cloud) Points(n, dimensions, d int, seed uint64) *mat.Dense {
	random := rand.New(rand.NewPCG(seed, 1))
	x := Build(n, dimensions, func(int, int) float64 { return 2*random.Float64() - 1 })
	for i := range n {
		c.move(x, i, random)
	}
	if d == dimensions {
		return x
	}
	var embedded mat.Dense
	embedded.Mul(x, Build(dimensions, d, func(int, int) float64 { return random.NormFloat64() / math.Sqrt(float64(d)) }))
	return &embedded
}

// DistantCluster returns n points on a line in d dimensions, with the last few moved far off in a random direction.
func DistantCluster(n, d, few int, far float64, seed uint64) *mat.Dense {
	x, direction := Clouds[0].Points(n, 1, d, seed), Gaussian(1, d, seed).RawRowView(0)
	for i := n - few; i < n; i++ {
		floats.AddScaled(x.RawRowView(i), far/floats.Norm(direction, 2), direction)
	}
	return x
}

// Gram returns k at each row of y and each row of x.
func Gram(k func(x, y []float64) float64, y, x *mat.Dense) *mat.Dense {
	return Build(y.RawMatrix().Rows, x.RawMatrix().Rows, func(i, j int) float64 { return k(y.RawRowView(i), x.RawRowView(j)) })
}

// Product returns a·b, as if summed in twice the precision (Ogita, Rump and Oishi, "Accurate sum and dot product", 2005).
func Product(a *mat.Dense, b mat.Matrix) *mat.Dense {
	columns := mat.DenseCopyOf(b.T())
	return Build(a.RawMatrix().Rows, columns.RawMatrix().Rows, func(i, j int) float64 {
		var sum, lost float64
		column := columns.RawRowView(j)
		for k, entry := range a.RawRowView(i) {
			term := float64(entry * column[k])
			next := sum + term
			part := next - sum
			lost += (sum - (next - part)) + (term - part) + math.FMA(entry, column[k], -term)
			sum = next
		}
		return sum + lost
	})
}

// Eigenvalues returns those of the upper triangle of a, from the largest down.
func Eigenvalues(a *mat.Dense) []float64 {
	var reference mat.EigenSym
	reference.Factorize(mat.NewSymDense(a.RawMatrix().Rows, mat.DenseCopyOf(a).RawMatrix().Data), false)
	values := reference.Values(nil)
	slices.Reverse(values)
	return values
}
