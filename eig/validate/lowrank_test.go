package validate

import (
	"math"
	"testing"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
)

func TestAFactorPassesWithTheValuesOfTheDenseMatrix(t *testing.T) {
	s := Settings{Top: 4, Gram: gram.Settings{Product: gram.LowRank}}
	for _, spec := range []string{"exp:gamma=0.3", "poly:degree=2"} {
		r := spectrumOf[float64](t, spec, 200, 3, s)
		if wantVerdict(t, r, Pass); r.Form.Product != gram.LowRank {
			t.Errorf("%s: the form is %+v", spec, r.Form)
		}
		want := denseSpectrum(t, kernel.MustParse(spec), must(Sample[float64](Sphere, 200, 3, 1))(t))
		testkit.AllNear(t, spec, r.Values[:4], want[:4], 1e-12)
	}
	r := must(Quadrature[float64](t.Context(), kernel.MustParse("exp"), 520, &s))(t)
	wantVerdict(t, r, Pass)
	testkit.AllNear(t, "values by quadrature", r.Values[:4], []float64{math.Sinh(1), 1 / math.E, 1 / math.E, 1 / math.E}, 1e-13)
}

func TestALooseFactorNeverPassesAWrongTheory(t *testing.T) {
	k, latitudes := kernel.MustParse("exp"), latitudesFor(512)
	x, weights := productRule[float64](latitudes)
	for _, accuracy := range []float64{0, 1e-10, 1e-6, 1e-2} {
		for _, mistake := range []float64{0, 1e-11, -1e-11, 1e-8, -1e-5, 0.1} {
			s := &Settings{Top: 4, Gram: gram.Settings{Product: gram.LowRank, Accuracy: accuracy}}
			m := must(newModel(t.Context(), k, 3, x.Rows, s))(t)
			m.modes[1].mu, m.modes[1].a = m.modes[1].mu+mistake, m.modes[1].a+3*mistake
			p := must(m.quadratureExperiment(t.Context(), latitudes, entryError[float64](s), s))(t)
			r := must(run(t.Context(), p, k, x, weights, s))(t)
			if mistake == 0 && r.Verdict == Fail || mistake != 0 && r.Verdict == Pass || accuracy < 1e-3 && math.Abs(mistake) > 5*accuracy && r.Verdict != Fail {
				t.Errorf("at an accuracy of %g, a theory that is off by %g gives %v: %s", accuracy, mistake, r.Verdict, r.Reason)
			}
		}
	}
}
