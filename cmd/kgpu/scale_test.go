package main

import (
	"math"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestScaleOfTwoSetsOfPointsMustAgree(t *testing.T) {
	test, train := saveMatrix(t, 1, 1.0, 1.5), saveMatrix(t, 1, 0.0, 1, 2, 3)
	kgpu(t, "gram", test, train, "-k", "RBF: gamma = Scale", "-o", "-").fails(exitBadInput, "rbf:gamma=16 on", "rbf:gamma=0.8 on")

	reordered := computed(t, "gram", saveMatrix(t, 1, 1.0, 3, 0, 2), train, "-k", "rbf:gamma=scale")
	testkit.Near(t, "K between two orders of the points", reordered.At(0, 0), math.Exp(-0.8), 1e-15)
	product := computed(t, "apply", train, saveMatrix(t, 1, 1.0, 0, 0, 0), "--at", test, "-k", "rbf:gamma=scale")
	testkit.Near(t, "a product at other points", product.At(0, 0), math.Exp(-0.8), 1e-15)
}

func TestScaleIgnoresTheWidthOfTheOtherPoints(t *testing.T) {
	// The entries 1 0 / 0 1 have variance 1/4, so γ = 2.
	train, wider := saveText(t, "train.svm", "1 1:1\n1 2:1\n"), saveText(t, "test.svm", "1 1:1 9:1\n")
	product := computed(t, "apply", train, saveMatrix(t, 1, 1.0, 0), "--at", wider, "-k", "rbf:gamma=scale")
	testkit.Near(t, "a product at wider points", product.At(0, 0), math.Exp(-2), 1e-15)
	kgpu(t, "gram", wider, train, "-k", "rbf:gamma=scale", "-o", "-").fails(exitBadInput, "rbf:gamma=2 on "+train)
	kgpu(t, "gram", train, wider, "-k", "rbf:gamma=scale", "-o", "-").fails(exitBadInput, "rbf:gamma=2 on "+train)
}

func TestScaleMakesAKernelFreeOfUnits(t *testing.T) {
	for name, want := range map[string]float64{
		"rbf": math.Exp(-4), "laplace": math.Exp(-2), "exp": math.Exp(-1), "tanh": 0, "poly": 0,
	} {
		for _, unit := range []float64{1, 255} {
			k := computed(t, "gram", saveMatrix(t, 1, -unit, unit), "-k", name+":gamma=scale")
			testkit.Near(t, name, k.At(0, 1), want, 1e-15)
		}
	}
}
