package kpca_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/kpca"
)

func TestTheErrorOfALooseFactorIsNotTakenForRounding(t *testing.T) {
	x, k := gram.ViewOf(testkit.Gaussian(400, 3, 1)), kernel.Exp(1)
	if err := gram.Normalize(x); err != nil {
		t.Fatal(err)
	}
	want, err := kpca.Fit(t.Context(), k, x, 3, &kpca.Settings{Gram: gram.Settings{Product: gram.Direct}})
	if err != nil {
		t.Fatal(err)
	}
	got, err := kpca.Fit(t.Context(), k, x, 3, &kpca.Settings{Gram: gram.Settings{Product: gram.LowRank}, Eig: eig.Settings{Tolerance: 0.3}})
	if err != nil || got.Residuals[0] < 0.005*got.Values[0] {
		t.Fatalf("got %+v and %v, from a factor that was to be loose", got, err)
	}
	testkit.AllNear(t, "values", got.Values, want.Values, got.Residuals[0])

	got, err = kpca.Fit(t.Context(), k, x, 20, &kpca.Settings{Gram: gram.Settings{Product: gram.LowRank, Accuracy: 0.1}})
	if !errors.Is(err, kpca.ErrNotConverged) || !strings.Contains(err.Error(), "low-rank product") || got.Notes != nil {
		t.Errorf("components below the factor's error gave %v, and the notes %q", err, got.Notes)
	}
}
