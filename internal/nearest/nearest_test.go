package nearest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/simd"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernels_cuda/cudatest"
)

func value[V any](v V, err error) V {
	if err != nil {
		panic(err)
	}
	return v
}

// foreign is a CPU that the search must use as it does a GPU, through a Plan.
type foreign struct{ backend.Backend }

func (foreign) Traits() backend.Traits { return backend.Traits{} }

func problem[T num.Float](x *mat.Dense, m int) Problem[T] {
	points := num.Convert[T](num.View[float64](x.RawMatrix()))
	return Problem[T]{X: points, Y: points, Others: true, M: m, Device: value(fallback.Open("")), Threads: 3, Memory: 1 << 30}
}

// bySorting measures every pair.
func bySorting[T num.Float](p Problem[T]) (want Answer) {
	m, distances := newMetric(p.X, []int32{0}, p.Weights), make([]float64, p.X.Rows)
	for i := range p.Y.Rows {
		for j := range distances {
			distances[j] = m.distance(p.Y.Row(i), p.X.Row(j))
		}
		order := slices.DeleteFunc(num.Range(0, p.X.Rows), func(j int) bool { return p.Others && j == i })
		slices.SortFunc(order, func(a, b int) int { return cmp.Or(cmp.Compare(distances[a], distances[b]), a-b) })
		for _, j := range order[:p.M] {
			want.Index, want.Distances = append(want.Index, j), append(want.Distances, distances[j])
		}
	}
	return want
}

func check[T num.Float](t *testing.T, what string, p Problem[T], want Answer) {
	t.Helper()
	var done, total int64
	p.Progress = func(d, t int64) { done, total = d, t }
	got, err := Find(t.Context(), p)
	if err != nil || done != total || done == 0 {
		t.Fatalf("%s: got %v, with %d of %d done", what, err, done, total)
	}
	for at, j := range want.Index {
		if got.Index[at] != j || got.Distances[at] != want.Distances[at] {
			t.Fatalf("%s, by %s on %s: neighbour %d of %d of row %d is %d at %g, want %d at %g",
				what, got.Method, got.Device, at%p.M, p.M, at/p.M, got.Index[at], got.Distances[at], j, want.Distances[at])
		}
	}
}

func checkEveryWay[T num.Float](t *testing.T, what string, p Problem[T]) {
	t.Helper()
	want := bySorting(p)
	for _, p.Method = range []Method{"", Tree, Tiles} {
		check(t, what, p, want)
	}
	for _, name := range simd.Names() {
		if cpu, err := fallback.Open(name); err == nil {
			p.Device = cpu
			check(t, what, p, want)
		}
	}
	p.Memory = max(edge*shortlistBytes(p.M), 8*(edge+7)*int64(p.X.Cols), 20*int64(p.X.Rows+edge))
	check(t, what+" in little memory", p, want)
	p.Device = foreign{p.Device}
	check(t, what+" through a plan", p, want)
}

// layouts gives coordinate k of point i, for those on which a bound or a tie is hard.
var layouts = map[string]func(i, k int, r *rand.Rand) float64{
	"lattice":         func(_, _ int, r *rand.Rand) float64 { return float64(r.IntN(4)) },
	"inexact lattice": func(_, _ int, r *rand.Rand) float64 { return 0.1 * float64(r.IntN(5)) },
	"near ties":       func(_, _ int, r *rand.Rand) float64 { return float64(r.IntN(3)) + 1e-7*r.Float64() },
	"all equal":       func(int, int, *rand.Rand) float64 { return 3 },
	"signed zeros":    func(_, _ int, r *rand.Rand) float64 { return math.Copysign(0, r.NormFloat64()) },
	"one-hot":         func(i, k int, _ *rand.Rand) float64 { return float64(1 - min(1, (i+k)%37)) },
	"far and tight":   func(i, _ int, r *rand.Rand) float64 { return 1e9*float64(i%3) + 1e-3*r.Float64() },
	"barely resolved": func(i, _ int, r *rand.Rand) float64 { return 300*float64(i%2) + r.Float64() },
	"tiny":            func(_, _ int, r *rand.Rand) float64 { return 1e-300 * r.Float64() },
	"subnormal":       func(_, _ int, r *rand.Rand) float64 { return 5e-324 * float64(r.IntN(30)) },
	"huge":            func(_, _ int, r *rand.Rand) float64 { return 1e306 * r.Float64() },
	"both ends":       func(i, _ int, r *rand.Rand) float64 { return float64(i%2*2-1) * (1.7e308 - 1e300*r.Float64()) },
	"every scale":     func(i, _ int, r *rand.Rand) float64 { return math.Ldexp(r.NormFloat64(), i%21*100-1000) },
	"nested scales":   func(i, _ int, r *rand.Rand) float64 { return math.Ldexp(r.NormFloat64(), i%9*20-80) },
}

func hardPoints(n, d int, seed uint64) map[string]*mat.Dense {
	all := map[string]*mat.Dense{}
	for _, cloud := range testkit.Clouds {
		all[cloud.Name] = cloud.Points(n, d, d, seed)
	}
	for name, at := range layouts {
		random := rand.New(rand.NewPCG(seed, 7))
		all[name] = testkit.Build(n, d, func(i, k int) float64 { return at(i, k, random) })
	}
	return all
}

func checkHardPoints(t *testing.T, n, d, m int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 8))
	weights := make([]float64, d)
	for k := range weights {
		weights[k] = []float64{1, 0.3, 1e-9, 1e-200}[min(k, random.IntN(4))]
	}
	for name, x := range hardPoints(n, d, seed) {
		what := fmt.Sprintf("%s, %d×%d, seed %d", name, n, d, seed)
		p := problem[float64](x, m)
		checkEveryWay(t, what, p)
		if narrow := problem[float32](x, m); seed%3 == 0 && !slices.ContainsFunc(narrow.X.Data, func(v float32) bool { return !num.Finite(v) }) {
			checkEveryWay(t, what+", float32", narrow)
		}
		p.X, p.Y, p.Others = p.X.Slice(0, n*2/3), p.X.Slice(n/2, n), false
		if seed%2 == 0 {
			p.Weights = weights
		}
		checkEveryWay(t, what+", at Y", p)
	}
}

func TestEveryMethodAgreesWithASort(t *testing.T) {
	checkHardPoints(t, 150, 3, 4, 0)
	checkHardPoints(t, 60, run+3, 2, 1)
}

func TestEveryMethodOnManySizes(t *testing.T) {
	testkit.Long(t)
	for seed := range uint64(16) {
		random := rand.New(rand.NewPCG(seed, 9))
		n := 30 + random.IntN(900)
		checkHardPoints(t, n, []int{1, 2, 3, 5, 8, 17, 50, 140}[seed%8], 1+random.IntN(min(n/4, 30)), seed)
	}
}

func TestAllThePointsInOrder(t *testing.T) {
	for _, n := range []int{2, leafSize + 1, edge, edge + 1, short + 1, 2*edge + 1} {
		p := problem[float64](testkit.Gaussian(n, 2, 1), n-1)
		checkEveryWay(t, "others", p)
		p.M, p.Others = n, false
		checkEveryWay(t, "all", p)
	}
}

func TestDistanceKeepsItsDigits(t *testing.T) {
	const d = 300
	for name, x := range hardPoints(24, d, 1) {
		p := problem[float64](x, 1)
		m := newMetric(p.X, []int32{0}, nil)
		for i := range 22 {
			sum := new(big.Float).SetPrec(200)
			for k := range d {
				difference := new(big.Float).SetPrec(200).Sub(big.NewFloat(x.At(i, k)), big.NewFloat(x.At(i+2, k)))
				sum.Add(sum, difference.Mul(difference, difference))
			}
			want, _ := sum.Sqrt(sum).Float64()
			testkit.Near(t, name, m.distance(p.X.Row(i), p.X.Row(i+2)), want, 2e-15*want+5e-324)
		}
	}
}

func TestOnAnInterpretedGPU(t *testing.T) {
	gpu := value(cudatest.New(t, cudatest.H100).Cards[0].Open())
	defer gpu.Close()
	p := problem[float64](hardPoints(70, 5, 1)["near ties"], 3)
	p.Device, p.Method, p.Memory = gpu, Tiles, 1<<15
	check(t, "near ties", p, bySorting(p))
	if got := value(Find(t.Context(), p)).Device; got != "cuda:0" {
		t.Errorf("the device is %s", got)
	}
}

// ranks is a CPU that passes for a cluster.
type ranks struct{ backend.Backend }

func (ranks) Traits() backend.Traits { return backend.Traits{Instructions: "go", Hosts: 2} }

func TestAClusterIsToldThatItIsIdle(t *testing.T) {
	p := problem[float64](testkit.Circle(9), 2)
	p.Device = ranks{p.Device}
	if note := value(Find(t.Context(), p)).Note; !strings.HasSuffix(note, "not spread over the ranks") {
		t.Errorf("the note is %q", note)
	}
}

func TestTheMethodFollowsTheDimension(t *testing.T) {
	for _, c := range []struct {
		filled, d int
		want      Method
	}{{2, 2, Tree}, {1, 6, Tree}, {20, 20, Tiles}} {
		p := problem[float64](testkit.Clouds[0].Points(12000, c.filled, c.d, 1), 5)
		if got := value(Find(t.Context(), p)).Method; got != c.want {
			t.Errorf("points that fill %d of %d dimensions go by %s, want %s", c.filled, c.d, got, c.want)
		}
	}
}

// The work of tiles is counted in pairs, and a query that is given up counts twice.
func TestWorkIsNotWasted(t *testing.T) {
	const n, m = 2000, 5
	points := hardPoints(n, 4, 1)
	for name, most := range map[string]int64{"all equal": (m + 1) * (m + 1), "offset": n * n, "tiny": n * n, "huge": n * n, "sorted": n * n, "many outliers": n * n} {
		p, work := problem[float64](points[name], m), int64(0)
		p.Method, p.Progress = Tiles, func(_, total int64) { work = total }
		if value(Find(t.Context(), p)); work > most {
			t.Errorf("%s took %d pairs, want at most %d", name, work, most)
		}
	}
}

func TestSearchStops(t *testing.T) {
	p := problem[float64](testkit.Gaussian(2000, 3, 1), 5)
	for _, p.Method = range []Method{Tree, Tiles} {
		ctx, cancel := context.WithCancel(t.Context())
		p.Progress = func(int64, int64) { cancel() }
		if _, err := Find(ctx, p); !errors.Is(err, context.Canceled) {
			t.Errorf("by %s: got %v", p.Method, err)
		}
	}
	p.Memory = 100
	if _, err := Find(t.Context(), p); !errors.Is(err, fault.ErrMemory) {
		t.Errorf("in 100 bytes: got %v", err)
	}
}

func BenchmarkFind(b *testing.B) {
	for _, c := range []struct {
		n, d   int
		method Method
	}{{1e6, 3, Tree}, {50000, 8, Tree}, {50000, 8, Tiles}, {50000, 50, Tiles}, {20000, 784, Tiles}} {
		b.Run(fmt.Sprintf("%dx%d/%s", c.n, c.d, c.method), func(b *testing.B) {
			p := problem[float64](testkit.Gaussian(c.n, c.d, 1), 10)
			p.Method, p.Threads = c.method, 1
			for b.Loop() {
				value(Find(b.Context(), p))
			}
		})
	}
}
