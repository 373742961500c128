package ridge_test

import (
	"bytes"
	"io"
	"math"
	"testing"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/testkit"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

func TestSavedModelPredictsTheSameBits(t *testing.T) {
	x, y, at := onSphere(t, 30, 3, 1), testkit.Gaussian(30, 2, 2), testkit.Gaussian(5, 3, 3)
	for _, spec := range []string{"rbf:gamma=0.123456789012345", "poly", "expr:exp(t-r)"} {
		m := fit(t, spec, x, y, ridge.Settings{}, 0.1).Model
		want := predict(t, m, onSphere(t, 5, 3, 3))
		m.Normalize = true
		var file bytes.Buffer
		if err := m.Save(&file); err != nil {
			t.Fatal(err)
		}
		loaded, err := ridge.Load[float64](bytes.NewReader(file.Bytes()), int64(file.Len()))
		if err != nil {
			t.Fatal(err)
		}
		testkit.MatrixNear(t, spec, predict(t, loaded, at), want, 0)
		testkit.MatrixNear(t, "the caller's points", at, testkit.Gaussian(5, 3, 3), 0)
	}
}

func TestWhatNoFileCanHoldIsNotSaved(t *testing.T) {
	x := testkit.Column(1, 2)
	got, err := ridge.Fit(t.Context(), kernel.Dot("linear", math.Exp), gram.ViewOf(x), ridge.Targets{Values: x}, nil)
	if err != nil {
		t.Fatal(err)
	}
	wantError(t, got.Model.Save(io.Discard), ridge.ErrInput, "Go function")
	wantError(t, new(ridge.Model[float64]).Save(io.Discard), ridge.ErrInput, "not been fitted")
}
