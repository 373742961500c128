package main

import (
	"os"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/testkit"
)

// A multiplication is a command that multiplies by K, and leaves numbers in its JSON's values or in a file.
type multiplication struct {
	args   []string
	output string
}

// multiplications returns one of each command, with the kernel of that spelling on 300 points of a circle.
func multiplications(t *testing.T, spec string) []multiplication {
	x, y, out, model := spherePoints(t, 300, 2), spherePoints(t, 20, 2), tempPath(t, "out.npy"), tempPath(t, "model.npz")
	kgpu(t, "fit", x, x, "-k", spec, "--ridge", "100", "--solver", "cholesky", "-o", model).exits(0)
	return []multiplication{
		{[]string{"apply", x, x, "-k", spec, "-o", out}, out},
		{[]string{"apply", x, x, "--at", y, "-k", spec, "-o", out}, out},
		{[]string{"eig", x, "-k", spec, "--top", "2"}, ""},
		{[]string{"pca", x, "-k", spec, "--top", "2", "-o", out}, ""},
		{[]string{"validate", x, "-k", spec, "--top", "3"}, ""},
		{[]string{"fit", x, x, "-k", spec, "--ridge", "100", "-o", tempPath(t, "other.npz")}, ""},
		{[]string{"predict", model, y, "-o", out}, out},
	}
}

func (m multiplication) with(t *testing.T, flags ...string) outcome {
	t.Helper()
	return kgpu(t, slices.Concat(m.args, flags)...)
}

type multiplied struct {
	Product    string
	Rank       *int
	EntryError *float64 `json:"entry_error"`
	Values     []float64
	Likelihood *float64 `json:"log_marginal_likelihood"`
}

func (m multiplication) result(t *testing.T, flags ...string) (r multiplied) {
	t.Helper()
	m.with(t, append(flags, "--json")...).exits(0).decode(&r)
	if r.Likelihood != nil {
		r.Values = []float64{*r.Likelihood}
	} else if m.output != "" {
		r.Values = readMatrix(t, m.output).Data
	}
	return r
}

func TestEachCommandNamesItsProduct(t *testing.T) {
	for spec, exact := range map[string]bool{"exp": false, "poly:degree=2": true} {
		for _, m := range multiplications(t, spec) {
			what := spec + ": " + m.args[0]
			direct, low := m.result(t, "--product", "direct"), m.result(t, "--product", "lowrank")
			if direct.Product != "direct" || direct.Rank != nil || direct.EntryError != nil || len(direct.Values) == 0 {
				t.Errorf("%s gave %+v", what, direct)
			}
			if low.Product != "lowrank" || low.Rank == nil || low.EntryError == nil || *low.EntryError > 1e-12 || (*low.EntryError == 0) != exact {
				t.Fatalf("%s gave %+v", what, low)
			}
			testkit.AllNear(t, what, low.Values, direct.Values, 1e-9*floats.Norm(direct.Values, 2))
			words := map[bool]string{false: "by a factor of rank", true: "by an exact factor of rank 6"}[exact]
			if o := m.with(t, "--product", "lowrank").exits(0); !strings.Contains(o.stdout+o.stderr, words) {
				t.Errorf("%s does not say %q:\n%s%s", what, words, o.stdout, o.stderr)
			}
		}
	}
}

func TestAccuracyLoosensTheFactor(t *testing.T) {
	for _, m := range multiplications(t, "exp") {
		usual, loose := m.result(t, "--product", "lowrank"), m.result(t, "--product", "lowrank", "--accuracy", "1e-6")
		if *loose.Rank >= *usual.Rank || *loose.EntryError > 1e-6 {
			t.Errorf("%s has rank %d and an error of %g, and by default rank %d", m.args[0], *loose.Rank, *loose.EntryError, *usual.Rank)
		}
		testkit.AllNear(t, m.args[0], loose.Values, usual.Values, 1e-4*floats.Norm(usual.Values, 2))
	}
}

func TestAProductThatCannotBeHadIsRefused(t *testing.T) {
	for _, m := range multiplications(t, "tanh") {
		m.with(t, "--product", "lowrank").fails(exitBadInput, "proved positive semi-definite")
		if m.output != "" {
			if _, err := os.Stat(m.output); err == nil {
				t.Errorf("%s left its output", m.args[0])
			}
		}
	}
	for _, m := range multiplications(t, "exp") {
		m.with(t, "--product", "lowrank", "--accuracy", "1e-17").fails(exitUndecided, "no low-rank factor")
		m.with(t, "--product", "direct", "--accuracy", "1e-13").fails(exitUndecided, "cannot promise")
		m.with(t, "--accuracy", "1e-17").fails(exitUndecided, "cannot promise")
		m.with(t, "--product", "sparse").fails(exitBadInput, "auto, direct or lowrank")
		for _, accuracy := range []string{"0", "1", "NaN"} {
			m.with(t, "--accuracy", accuracy).fails(exitBadInput, "--accuracy")
		}
	}
	x := spherePoints(t, 1500, 4)
	kgpu(t, "eig", x, "-k", "exp", "--top", "1", "--product", "lowrank", "--memory", "1MiB").fails(exitUndecided, "does not fit")
}

func TestAutoIsTheDefaultProduct(t *testing.T) {
	x := spherePoints(t, 2000, 2)
	for spec, want := range map[string]string{"exp": "lowrank", "tanh": "direct"} {
		m := multiplication{args: []string{"eig", x, "-k", spec, "--top", "1", "--device", "cpu:go", "--threads", "1"}}
		if got := m.result(t).Product; got != want {
			t.Errorf("%s has the %s product, want %s", spec, got, want)
		}
	}
}
