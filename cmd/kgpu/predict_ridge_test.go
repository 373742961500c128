package main

import (
	"bytes"
	"math"
	"os"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// oneObservation saves a Gaussian process with mean 10 and that noise, which has seen 11 + noise at 0.
// At x its posterior has the mean 10 + k and the variance 1 − k²/(1 + noise), where k = exp(−x²).
func oneObservation(t *testing.T, noise float64) string {
	t.Helper()
	m := &ridge.Model[float64]{Kernel: kernel.RBF(1), Points: gram.ViewOf(testkit.Column(0)), Coefficients: testkit.Column(1),
		Mean: []float64{10}, Ridge: noise, GaussianProcess: true, Converged: true}
	var file bytes.Buffer
	if err := m.Save(&file); err != nil {
		t.Fatal(err)
	}
	return saveText(t, "gp.npz", file.String())
}

func TestPredictCalibratesInBlocks(t *testing.T) {
	const n, noise = 700, 0.25 // three blocks in this memory
	var x, y, ends []float64
	var nll, covered, squares float64
	for i := range n {
		at := float64(i) / 300
		k := math.Exp(-at * at)
		predicted := distuv.Normal{Mu: 10 + k, Sigma: math.Sqrt(1 - k*k/(1+noise) + noise)}
		truth := 10 + 3*math.Sin(float64(i*i))
		x, y, ends = append(x, at), append(y, truth), append(ends, predicted.Quantile(0.1), predicted.Quantile(0.9))
		nll, squares = nll-predicted.LogProb(truth)/n, squares+(truth-predicted.Mu)*(truth-predicted.Mu)/n
		if p := predicted.CDF(truth); 0.025 <= p && p <= 0.975 {
			covered++
		}
	}
	model, intervals := oneObservation(t, noise), tempPath(t, "intervals.csv")
	args := []string{"predict", model, saveMatrix(t, 1, x...), "--targets", saveMatrix(t, 1, y...), "--memory", "16KiB"}
	var got struct{ RMSE, NLL, Coverage float64 }
	kgpu(t, append(args, "--json", "--intervals", intervals, "--level", "0.8")...).exits(exitDone).decode(&got)
	testkit.AllNear(t, "rmse, nll and coverage", []float64{got.RMSE, got.NLL, got.Coverage}, []float64{math.Sqrt(squares), nll, covered / n}, 1e-12)
	testkit.AllNear(t, "intervals", readMatrix(t, intervals).Data, ends, 1e-12)

	if text := kgpu(t, args...).exits(exitDone).stdout; !strings.Contains(text, "\nnll ") || !strings.Contains(text, "\ncoverage ") {
		t.Errorf("printed %q", text)
	}
	if text := kgpu(t, append(args, "--rmse-only", "--json")...).exits(exitDone).stdout; strings.Contains(text, `"nll"`) || !strings.Contains(text, `"rmse"`) {
		t.Errorf("printed %q", text)
	}
	for solver, slow := range map[string]bool{"cg": true, "cholesky": false} {
		o := kgpu(t, append(args[:5:5], "--solver", solver, "--product", "direct")...).exits(exitDone)
		if strings.Contains(o.stderr, "--rmse-only") != slow {
			t.Errorf("by %s the notes are %q", solver, o.stderr)
		}
	}
	kgpu(t, append(args, "--level", "0.9")...).fails(exitBadInput, "--intervals")
	kgpu(t, append(args, "--intervals", intervals, "--level", "95")...).fails(exitBadInput, "between 0 and 1")
	_, plain := fitModel(t, "-k rbf --ridge 1", saveMatrix(t, 1, 0.0), saveMatrix(t, 1, 1.0))
	kgpu(t, "predict", plain, saveMatrix(t, 1, 0.0), "--intervals", intervals).fails(exitBadInput, "not from gp")
}

func TestPredictNamesRowsOfLaterBlocks(t *testing.T) {
	x := make([]float64, 600)
	for i := range x {
		x[i] = 1
	}
	x[520] = 1e-9 // where 1 − k² is mere rounding
	model, points, variance := oneObservation(t, 1e-30), saveMatrix(t, 1, x...), tempPath(t, "variance.npy")
	kgpu(t, "predict", model, points, "--variance", variance, "--memory", "16KiB").fails(exitUndecided, "at row 521,")
	if _, err := os.Stat(variance); err == nil {
		t.Error("the variances were written")
	}
	o := kgpu(t, "predict", model, points, "--targets", points, "--json", "--memory", "16KiB").exits(exitDone)
	var got struct{ RMSE, NLL *float64 }
	if o.decode(&got); got.RMSE == nil || got.NLL != nil || !strings.Contains(o.stderr, "at row 521,") {
		t.Errorf("printed %q and %q", o.stdout, o.stderr)
	}

	x[520] = 1e200
	for spec, phrase := range map[string]string{"poly:degree=2": "features overflow", "linear": "variance is too large"} {
		_, primal := fitModel(t, "--ridge 1 --solver primal -k "+spec, saveMatrix(t, 1, 0.0, 1, 2, 3), saveMatrix(t, 1, 0.0, 1, 2, 3))
		kgpu(t, "predict", primal, saveMatrix(t, 1, x...), "--variance", variance, "--memory", "16KiB").fails(exitBadInput, "at row 521,", phrase)
		if spec != "linear" {
			kgpu(t, "predict", primal, saveMatrix(t, 1, x...), "-o", variance, "--memory", "16KiB").fails(exitBadInput, "at row 521,", phrase)
		}
	}

	x[520] = 1e308
	_, model = fitModel(t, "-k rbf --ridge 1 --standardize", saveMatrix(t, 1, 0, 0.5), saveMatrix(t, 1, 0.0, 1))
	kgpu(t, "predict", model, saveMatrix(t, 1, x...), "-o", variance, "--memory", "16KiB").fails(exitBadInput, "at row 521,", "standard deviations")
}

func TestPredictScoresWithoutVariancesThatDoNotFitInMemory(t *testing.T) {
	args := []string{"predict", oneObservation(t, 1), saveMatrix(t, 1, 0.0), "--targets", saveMatrix(t, 1, 14.0), "--json", "--memory", "1"}
	o := kgpu(t, args...).exits(exitDone)
	var got struct{ RMSE, NLL *float64 }
	if o.decode(&got); got.RMSE == nil || *got.RMSE != 3 || got.NLL != nil || !strings.Contains(o.stderr, "memory") {
		t.Errorf("printed %q and %q", o.stdout, o.stderr)
	}
}

func TestPredictFromKeptModelsOfVersion2(t *testing.T) {
	path := func(name string) string { return "../../internal/model/testdata/version2-" + name + ".npz" }
	// The point is (0, 1) once standardised, and so has k = 4/e with both training points, which have 4/e² between them.
	k, intervals := 4/math.E, tempPath(t, "intervals.npy")
	mean, reach := 100+0.25*k, 1.959963984540054*math.Sqrt(4-2*k*k/(4.25+k/math.E)+0.25)
	testkit.AllNear(t, "mean", predictValues(t, path("gp"), saveText(t, "new.csv", "depth,year\n8,2000\n"), "--intervals", intervals), []float64{mean}, 1e-13)
	testkit.AllNear(t, "interval", readMatrix(t, intervals).Data, []float64{mean - reach, mean + reach}, 1e-13)
	// (3, 4) is (0.6, 0.8) once normalised, and then (0.2, 4.4).
	testkit.AllNear(t, "primal", predictValues(t, path("primal"), saveMatrix(t, 2, 3.0, 4)), []float64{10 + 0.2 + 3*4.4, -20 + 2*0.2 + 4*4.4}, 1e-13)
}

func TestFitStandardizesBeforeItRoundsOrMeasures(t *testing.T) {
	// Standardised, the times are ∓1 and the other column is 0. Their variance is then 1/2, and so gamma=scale is 1.
	train := saveText(t, "train.csv", "time,same,y\n1700000001,0.1,4\n1700000003,0.1,8\n")
	test := saveText(t, "test.csv", "time,same\n1700000003,0.1\n1700000002,0.1\n1700000003,1.1\n")
	gain := 2 * (1 - math.Exp(-4)) / (2 - math.Exp(-4))
	for precision, tolerance := range map[string]float64{"f64": 1e-13, "f32": 1e-6} {
		_, model := fitModel(t, "-k rbf:gamma=scale --ridge 1 --target y --mean --standardize --precision "+precision, train)
		testkit.AllNear(t, precision, predictValues(t, model, test), []float64{6 + gain, 6, 6 + gain/math.E}, tolerance)
	}
	refused := func(flags, x string, phrases ...string) {
		t.Helper()
		o, _ := fitRun(t, "--ridge 1 --standardize "+flags, saveText(t, "x.csv", x), saveMatrix(t, 1, 1.0, 2, 3))
		o.fails(exitBadInput, phrases...)
	}
	refused("-k precomputed", "1,0,0\n0,1,0\n0,0,1\n", "has none")
	refused("-k rbf", "1700000000000000001\n1700000000000000400\n1700000000000000900\n", "lose digits")
	refused("-k rbf", "1700000000000000001,0\n1700000000000000400,1\n1700000000000000900,3\n", "over 1% of its range")
	refused("-k rbf:lengthscale=1e-6 --precision f32", "0\n1\n3\n", "--precision f64")
}
