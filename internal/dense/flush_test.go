package dense

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/internal/num"
)

// decaying returns scale·ρ^|i−j| with its rows and columns shuffled. Its entries go down through the subnormal numbers.
func decaying(n int, rho, scale float64) *mat.Dense {
	a, order := markov(n, rho), rand.New(rand.NewPCG(3, 4)).Perm(n)
	a.PermuteRows(order, false)
	a.PermuteCols(order, false)
	a.Scale(scale, a)
	return a
}

func atRisk[T num.Float](data []T) bool {
	return slices.ContainsFunc(data, func(x T) bool { return x != 0 && math.Abs(float64(x)) < riskOf[T]() })
}

func TestFactorsAndSolutionsHaveNothingAtRisk(t *testing.T) {
	const n, rho = panel + 20, 0.03
	a := decaying(n, rho, 1)
	narrow := num.Convert[float32](ViewOf(a))
	held := Hold(On("", 2), narrow)
	if _, err := held.Factor(t.Context(), n, 0, nil); err != nil {
		t.Fatal(err)
	}
	for i := range n {
		if atRisk(narrow.Row(i)[i:]) {
			t.Fatalf("row %d of the float32 factor is %v", i, narrow.Row(i)[i:])
		}
	}

	f, _ := solve(t, Hold(On("", 2), ViewOf(a)), decaying(n, rho, 1), n, 2, 0.1)
	x := New(n, 3)
	x.Set(0, 0, 1)
	if err := f.Beside(1).Solve(t.Context(), x); err != nil || atRisk(a.RawMatrix().Data) || atRisk(x.RawMatrix().Data) {
		t.Errorf("the factor or the solution has entries whose products are subnormal: %v", err)
	}
}

func TestTinyMatricesKeepTheirDigits(t *testing.T) {
	const n, rho = 70, 1e-3
	for _, scale := range []float64{1e-290, 1e-160, 1, 1e290} {
		a, b := decaying(n, rho, scale), New(n, 2)
		if err := On("", 1).Symm(t.Context(), b, Upper(ViewOf(a)).RawSymmetric(), random(n, 2)); err != nil {
			t.Fatal(err)
		}
		FlushColumns(b)
		f, err := Hold(On("", 1), ViewOf(a)).Factor(t.Context(), n, 0, nil)
		if err != nil {
			t.Fatal(err)
		}
		if err := f.Beside(scale).Solve(t.Context(), b); err != nil || !mat.EqualApprox(b, random(n, 2), 1e-14) {
			t.Errorf("scale %g: A⁻¹·A·v is not v: %v", scale, err)
		}
	}
}

func TestFlushColumnsJudgesEachColumnByItself(t *testing.T) {
	a := mat.NewDense(2, 2, []float64{1, 1e-200, 1e-200, 1e-210})
	if FlushColumns(a); !slices.Equal(a.RawMatrix().Data, []float64{1, 1e-200, 0, 1e-210}) {
		t.Errorf("got %v", a.RawMatrix().Data)
	}
}

func TestSymmSkipsOnlyWhatIsNegligible(t *testing.T) {
	const n = symmTile + 30
	a, identity := markov(n, 0.05), New(n, 2)
	identity.Set(0, 0, 1)
	identity.Set(n-1, 1, 1)
	var got mat.Dense
	if err := On("", 2).Symm(t.Context(), &got, Upper(ViewOf(a)).RawSymmetric(), identity); err != nil {
		t.Fatal(err)
	}
	for i, want := range a.RawRowView(0) {
		if want < risk64 {
			want = 0
		}
		if got.At(i, 0) != want || got.At(n-1-i, 1) != want {
			t.Fatalf("entry %d is %g and %g, want %g", i, got.At(i, 0), got.At(n-1-i, 1), want)
		}
	}
}
