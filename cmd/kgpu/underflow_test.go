package main

import (
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestResultBelowTheRangeOfF32IsRefused(t *testing.T) {
	inTempDir(t)
	writeEarlier(t, "tiny.csv", "0\n1e-25\n2e-25\n")
	writeEarlier(t, "small.csv", "0.01\n0.02\n0.03\n")
	writeEarlier(t, "v.csv", "1e-60\n0\n0\n")
	for _, line := range []string{
		"gram tiny.csv -k linear -o -", "gram tiny.csv -k ntk -o - --memory 16", "gram small.csv -k abspoly:degree=20 -o -",
		"apply tiny.csv small.csv -k expr:sin(t) -o -", "eig tiny.csv -k linear --top 1", "apply small.csv v.csv -k rbf -o -",
		"gram tiny.csv tiny.csv -k linear -o -", "apply tiny.csv small.csv --at tiny.csv -k linear -o -",
	} {
		kgpu(t, strings.Fields(line+" --precision f32")...).fails(exitBadInput, "f32", "f64")
		kgpu(t, strings.Fields(line)...).exits(exitDone)
	}

	zero := computed(t, "gram", saveMatrix(t, 1, 0.0, 0), "-k", "linear", "--precision", "f32")
	testkit.Near(t, "a K that is truly zero", zero.At(1, 1), 0, 0)
	cross := computed(t, "gram", "small.csv", "tiny.csv", "-k", "linear", "--precision", "f32")
	testkit.Near(t, "a K(Y,X) that is in range", cross.At(2, 2), 6e-27, 1e-32)
}
