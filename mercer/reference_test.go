package mercer_test

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

type referenceSpectrum struct {
	Kernel string
	D      int
	Terms  []struct {
		N, J         int
		Multiplicity string
		A, Mu        float64
		Lambda       *float64
		Log10Lambda  float64 `json:"log10_lambda"`
	}
}

func reference[T any](t *testing.T, name string) (cases []T) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("..", "testdata", "reference", name))
	if err == nil {
		err = json.Unmarshal(data, &cases)
	}
	if err != nil || len(cases) == 0 {
		t.Fatalf("%s holds %d cases: %v", name, len(cases), err)
	}
	return cases
}

// near fails on NaN, and wants a zero exactly.
func near(t *testing.T, what string, got, want, relative float64) {
	t.Helper()
	if !(math.Abs(got-want) <= relative*math.Abs(want)) {
		t.Errorf("%s = %.17g, want %.17g to a relative %g", what, got, want, relative)
	}
}

func sphere(t *testing.T, spec string, d, degree int) *mercer.Spectrum {
	t.Helper()
	spectrum, err := mercer.Sphere(t.Context(), kernel.MustParse(spec), d, &mercer.Settings{Degree: &degree})
	if err != nil {
		t.Fatal(err)
	}
	return spectrum
}

func TestSphereMatchesReference(t *testing.T) {
	for _, c := range reference[referenceSpectrum](t, "sphere.json") {
		if testing.Short() && (strings.HasPrefix(c.Kernel, "ntk") || len(c.Terms) > 21) {
			continue
		}
		t.Run(fmt.Sprint(c.Kernel, "/", c.D), func(t *testing.T) {
			spectrum := sphere(t, c.Kernel, c.D, len(c.Terms)-1)
			for n, want := range c.Terms {
				got, name := spectrum.Terms[n], fmt.Sprint("n=", n)
				near(t, name+" mu", got.Mu, want.Mu, 1e-13)
				near(t, name+" a", got.A, want.A, 1e-13)
				if want.Lambda != nil {
					near(t, name+" lambda", got.Lambda, *want.Lambda, 1e-13)
				} else {
					near(t, name+" log10 lambda", got.Log10Lambda, want.Log10Lambda, 1e-14)
				}
				if got.Multiplicity.String() != want.Multiplicity || !got.Resolved {
					t.Errorf("%s: multiplicity %v, resolved %v; want %s", name, got.Multiplicity, got.Resolved, want.Multiplicity)
				}
				if !(math.Abs(got.Mu-want.Mu) <= got.Error && got.Error <= 1e-12*math.Abs(want.Mu)) {
					t.Errorf("%s: error bound %g for %g, off by %g", name, got.Error, want.Mu, got.Mu-want.Mu)
				}
			}
		})
	}
}
