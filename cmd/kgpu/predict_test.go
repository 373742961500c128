package main

import (
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

// predictResult is the JSON of predict.
type predictResult struct {
	Device         string
	N, Correct     int
	Accuracy, RMSE float64
}

func predictScore(t *testing.T, args ...string) (result predictResult) {
	t.Helper()
	kgpu(t, append([]string{"predict", "--json"}, args...)...).exits(exitDone).decode(&result)
	return result
}

func TestPredictSeveralTargetsWithVariance(t *testing.T) {
	// The two training points are too far apart to interact.
	train := saveText(t, "train.csv", "id,u,x,v\na,5,0,10\nb,-5,100,0\n")
	test := saveText(t, "test.csv", "id,u,x,v\nc,4,0,8\nd,0,50,2\n")
	for _, flags := range [][]string{nil, {"--solver", "cg"}, {"--precision", "f32"}} {
		_, model := fitModel(t, "-k rbf --ridge 0.25 --target u,v --drop id "+strings.Join(flags, " "), train)
		f, variance := tempPath(t, "f.csv"), tempPath(t, "variance.npy")
		got := predictScore(t, append(flags, model, test, "--target", "u,v", "--drop", "id", "-o", f, "--variance", variance)...)
		testkit.AllNear(t, "f", readMatrix(t, f).Data, []float64{4, 8, 0, 0}, 1e-6)
		testkit.AllNear(t, "variance", readMatrix(t, variance).Data, []float64{0.2, 1}, 1e-6)
		testkit.Near(t, "rmse", got.RMSE, 1, 1e-6)
		if got.N != 2 || !strings.HasPrefix(got.Device, "cpu:") {
			t.Errorf("%+v", got)
		}
		kgpu(t, "predict", model, test, "--target", "u", "--drop", "id,v").fails(exitBadInput, "predicts 2")
	}
}

func TestPredictClasses(t *testing.T) {
	train := saveText(t, "train.csv", "x,y,side\n1,0,east\n0,2,=north\n-3,0,west\n")
	fit, model := fitModel(t, "-k rbf:gamma=100 --ridge 1 --normalize --classify --target side", train)
	if !slices.Equal(fit.Classes, []string{"=north", "east", "west"}) {
		t.Errorf("classes %q", fit.Classes)
	}
	// Only a model that remembers --normalize sees these points near its own.
	if got := kgpu(t, "predict", model, saveText(t, "new.csv", "-70,0\n0,50\n9,0\n")).exits(exitDone).stdout; got != "west\n'=north\neast\n" {
		t.Errorf("printed %q", got)
	}
	test, scores := saveText(t, "test.csv", "x,y,side\n-70,0,west\n0,50,east\n9,0,east\n9,0,south\n"), tempPath(t, "scores.npy")
	o := kgpu(t, "predict", model, test, "--target", "side", "--scores", scores).exits(exitDone)
	if !strings.Contains(o.stdout, "accuracy 0.5 (2 of 4)") || !strings.Contains(o.stderr, `"south"`) {
		t.Errorf("printed %q and %q", o.stdout, o.stderr)
	}
	testkit.AllNear(t, "scores", readMatrix(t, scores).Data[:6], []float64{0, 0, 0.5, 0.5, 0, 0}, 1e-15)

	kgpu(t, "predict", model, saveText(t, "new.csv", "1,0,3\n")).fails(exitBadInput, "has 3 features", "--drop")
	kgpu(t, "predict", model, saveText(t, "new.csv", "1,0\n0,0\n")).fails(exitBadInput, "row 2 is zero")
}

func TestPredictMatchesLabelsThatAreSpelledDifferently(t *testing.T) {
	x := saveText(t, "x.csv", "0\n10\n20\n")
	_, model := fitModel(t, "-k rbf --ridge 1 --classify", x, saveText(t, "y.csv", "1.0\n+2\nother\n"))
	if got := predictScore(t, model, x, "--limit", "2", "--targets", saveMatrix(t, 1, 1.0, 2, 3)); got.Correct != 2 || got.Accuracy != 1 {
		t.Errorf("%+v", got)
	}
}

func TestPredictLinesUpLIBSVMFeatures(t *testing.T) {
	for _, c := range []struct{ train, test, denseTrain, denseTest string }{
		{"1 0:1 1:2\n2 1:1 2:1\n", "0 1:3\n", "1,2,0\n0,1,1\n", "0,3,0\n"},           // only the fit shows that indices start at 0
		{"1 1:1\n2 1:2 2:1\n", "0 1:1 4:0.5\n", "1,0,0,0\n2,1,0,0\n", "1,0,0,0.5\n"}, // a new feature
	} {
		for _, flags := range []string{"-k rbf:gamma=0.1", "-k poly --solver primal --normalize", "-k rbf:gamma=0.1 --standardize", "-k poly --solver primal --normalize --standardize --mean"} {
			_, sparse := fitModel(t, "--ridge 1 "+flags, saveText(t, "train.svm", c.train))
			_, dense := fitModel(t, "--ridge 1 "+flags, saveText(t, "x.csv", c.denseTrain), saveText(t, "y.csv", "1\n2\n"))
			got, want := tempPath(t, "got.npy"), tempPath(t, "want.npy")
			testkit.AllNear(t, flags, predictValues(t, sparse, saveText(t, "test.svm", c.test), "--variance", got),
				predictValues(t, dense, saveText(t, "test.csv", c.denseTest), "--variance", want), 1e-12)
			testkit.AllNear(t, flags+" variance", readMatrix(t, got).Data, readMatrix(t, want).Data, 1e-12)
		}
	}
	_, model := fitModel(t, "--ridge 1 -k rbf", saveText(t, "train.svm", "1 1:1\n2 2:1\n"))
	kgpu(t, "predict", model, saveText(t, "test.svm", "1 0:1 1:1\n")).fails(exitBadInput, "index")
}

// The models of format version 1 must give these outputs for good.
func TestPredictFromKeptModels(t *testing.T) {
	path := func(name string) string { return "../../internal/model/testdata/version1-" + name + ".npz" }
	scores := tempPath(t, "scores.npy")
	if got := kgpu(t, "predict", path("classifier"), saveMatrix(t, 2, 0.0, 7), "--scores", scores, "-o", "-").exits(exitDone).stdout; got != "chat noir\n" {
		t.Errorf("printed %q", got)
	}
	far, near := math.Exp(-4), math.Exp(-0.8)
	testkit.AllNear(t, "scores", readMatrix(t, scores).Data, []float64{far + 3 - 5*near, -2*far + 4 + 6*near}, 1e-14)
	// The features of (x, y) are 1, √2·x, √2·y, x², √2·xy and y².
	testkit.Near(t, "primal", predictAt(t, path("primal"), 10, 100), 1+4*100+6*10000+math.Sqrt2*(2*10+3*100+5*1000), 1e-9)
	testkit.Near(t, "projection", predictAt(t, path("kpca"), 10, 2), 7, 0)
	kgpu(t, "predict", path("kpca"), scores, "--variance", "-").fails(exitBadInput, "from pca")
}

func TestPredictReadsOnlyWholeModels(t *testing.T) {
	x := saveMatrix(t, 1, 2.0)
	_, model := fitModel(t, "-k linear --ridge 4", x, x)
	content, err := os.ReadFile(model)
	if err != nil {
		t.Fatal(err)
	}
	testkit.Near(t, "from standard input", readMatrix(t, saveText(t, "f.csv", kgpuWithInput(t, string(content), "predict", "-", x).exits(exitDone).stdout)).Data[0], 1, 1e-15)
	kgpu(t, "predict", saveText(t, "cut.npz", string(content[:len(content)/2])), x).fails(exitBadInput, "cut.npz", "damaged")
	kgpu(t, "predict", x, model).fails(exitBadInput, "cannot read the model")
	kgpu(t, "predict", tempPath(t, "absent.npz"), x).fails(exitBadInput, "absent.npz")
	kgpu(t, "predict", t.TempDir(), x).fails(exitBadInput, "cannot read the model")
}

func TestPredictSaysWhyThereIsNoVariance(t *testing.T) {
	_, model := fitModel(t, "-k tanh:coef0=-1 --ridge 2", saveMatrix(t, 1, 1.0, 2), saveMatrix(t, 1, 1.0, 2))
	kgpu(t, "predict", model, saveMatrix(t, 1, 0.1), "--variance", tempPath(t, "variance.npy")).fails(exitUndecided, "row 1", "indefinite")
}

func TestPredictNamesTheDeviceThatDidTheWork(t *testing.T) {
	const failure = "the CPU took over: cuda:0 is full"
	job := &predictJob{device: "cpu"}
	for _, c := range []struct{ name, note, want string }{
		{"cpu:avx2", "", "cpu:avx2"},
		{"cuda:0", "", "cuda:0"},
		{"cpu:avx2", "", "cuda:0"}, // a few rows again, in float64
		{"cpu:avx2", failure, "cpu:avx2"},
		{"cpu:avx2", failure, "cpu:avx2"},
	} {
		job.noteDevice(c.name, c.note)
		if job.device != c.want {
			t.Errorf("after %s the device is %s, want %s", c.name, job.device, c.want)
		}
	}
	if notes := strings.Join(job.notes, ""); notes != failure {
		t.Errorf("the notes are %q", notes)
	}
}
