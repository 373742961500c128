package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

type gpJSON struct {
	Kernel            string
	Noise, Mean       float64
	Likelihood        float64 `json:"log_marginal_likelihood"`
	Rows, Evaluations int
	Converged         bool
	OnBound           []string `json:"on_bound"`
}

func gpTable(t *testing.T) string {
	text, random := "depth,width,yield\n", rand.New(rand.NewPCG(1, 2))
	for range 80 {
		depth, width := 100*random.Float64(), random.Float64()
		text += fmt.Sprintln(depth, ",", width, ",", 50+10*math.Sin(depth/15)+5*width+random.NormFloat64())
	}
	return saveText(t, "table.csv", text)
}

func TestGPSpellingReadsBackToTheSameLikelihood(t *testing.T) {
	table, model := gpTable(t), tempPath(t, "model.npz")
	for _, flags := range []string{"", "-k rbf", "-k laplace", "-k rq --ard", "-k poly", "-k nngp:bias=1", "-k expr:exp(-r/30)"} {
		common := []string{table, "--target", "yield", "-o", model, "--json"}
		var learned, fixed gpJSON
		var fitted struct {
			Likelihood float64 `json:"log_marginal_likelihood"`
		}
		kgpu(t, append(append([]string{"gp"}, common...), strings.Fields(flags)...)...).exits(0).decode(&learned)
		if !learned.Converged || learned.Rows != 80 || learned.Evaluations < 2 || !(math.Abs(learned.Mean-52) < 3) || learned.OnBound == nil {
			t.Errorf("%q: %+v", flags, learned)
		}
		common, noise := append(common, "-k", learned.Kernel), fmt.Sprint(learned.Noise)
		kgpu(t, append([]string{"gp", "--fix", "all", "--noise", noise}, common...)...).exits(0).decode(&fixed)
		kgpu(t, append([]string{"fit", "--mean", "--ridge", noise}, common...)...).exits(0).decode(&fitted)
		testkit.AllNear(t, learned.Kernel, []float64{fixed.Likelihood, fitted.Likelihood}, []float64{learned.Likelihood, learned.Likelihood}, 1e-6)
		if fixed.Kernel != learned.Kernel || fixed.Noise != learned.Noise {
			t.Errorf("--fix all turns %+v into %+v", learned, fixed)
		}
	}
}

func TestGPPlots(t *testing.T) {
	table := gpTable(t)
	inTempDir(t)
	for flags, phrases := range map[string][]string{
		"--drop width": {"95% band", "depth", "yield"},
		"--rows 50":    {"Leave-one-out predictions of the 50 rows", "true yield", "95% interval"},
	} {
		kgpu(t, append([]string{"gp", table, "--target", "yield", "-o", "m.npz", "--plot", "p.svg"}, strings.Fields(flags)...)...).exits(0)
		svg, err := os.ReadFile("p.svg")
		for _, phrase := range phrases {
			if !strings.Contains(string(svg), phrase) {
				t.Errorf("%s: the plot lacks %q (%v)", flags, phrase, err)
			}
		}
	}
}

func TestGPWritesNothingUnlessItSucceeds(t *testing.T) {
	table := gpTable(t)
	inTempDir(t)
	gp := func(flags string) outcome {
		return kgpu(t, append([]string{"gp", table, "-o", "m.npz", "--plot", "p.svg", "--json"}, strings.Fields(flags)...)...)
	}
	gp("").fails(exitBadInput, "no targets")
	gp("--target yield,width").fails(exitBadInput, "2 targets")
	gp("--target yield --noise 0").fails(exitBadInput, "--noise must be positive")
	gp("--target yield -k precomputed").fails(exitBadInput, "precomputed")
	stopped, report := gp("--target yield --max-evaluations 2"), gpJSON{Converged: true}
	stopped.fails(exitUndecided, "2 evaluations")
	if stopped.decode(&report); report.Converged {
		t.Error("a search that was cut short has converged")
	}
	var forecast forecastReport
	if gp("--target yield --dry-run").exits(0).decode(&forecast); !(forecast.ExpectedSeconds > 0 && forecast.MemoryBytes > 0) {
		t.Errorf("the forecast is %+v", forecast)
	}
	if files, _ := os.ReadDir("."); len(files) > 0 {
		t.Errorf("%v are written", files)
	}
}
