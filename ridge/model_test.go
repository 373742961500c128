package ridge_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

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

func TestModelsWhoseFieldsDisagreeAreRefused(t *testing.T) {
	x := testkit.Wave(5, 2)
	good := fit(t, "rbf", x, x, ridge.Settings{}, 1).Model
	for name, spoil := range map[string]func(*ridge.Model[float64]){
		"zero":            func(m *ridge.Model[float64]) { *m = ridge.Model[float64]{} },
		"empty":           func(m *ridge.Model[float64]) { m.Coefficients = &mat.Dense{} },
		"empty weights":   func(m *ridge.Model[float64]) { m.Weights = &mat.Dense{} },
		"too few rows":    func(m *ridge.Model[float64]) { m.Coefficients = mat.NewDense(4, 2, nil) },
		"too few classes": func(m *ridge.Model[float64]) { m.Classes = []string{"oak"} },
		"short points":    func(m *ridge.Model[float64]) { m.Points.Data = nil },
		"no kernel":       func(m *ridge.Model[float64]) { m.Kernel = kernel.Kernel{} },
	} {
		m := *good
		spoil(&m)
		_, predictErr := m.Predict(t.Context(), gram.ViewOf(x), nil)
		_, varianceErr := m.Variance(t.Context(), gram.ViewOf(x), nil)
		for method, err := range map[string]error{"Predict": predictErr, "Variance": varianceErr, "Save": m.Save(io.Discard)} {
			if !errors.Is(err, ridge.ErrInput) {
				t.Errorf("%s: %s gave %v", name, method, err)
			}
		}
	}
}

func TestSavedModelKeepsTheNamesOfItsTargets(t *testing.T) {
	x, names := testkit.Wave(5, 2), []string{"high", "温度"}
	got, err := ridge.Fit(t.Context(), kernel.MustParse("rbf"), gram.ViewOf(x), ridge.Targets{Values: x, Names: names}, &ridge.Settings{Ridges: []float64{1}})
	var file bytes.Buffer
	if err != nil || got.Model.Save(&file) != nil {
		t.Fatal("the fit or the save failed", err)
	}
	loaded, err := ridge.Load[float32](bytes.NewReader(file.Bytes()), int64(file.Len()))
	if err != nil || !slices.Equal(loaded.Targets, names) {
		t.Errorf("loaded %+v, %v", loaded, err)
	}
}

func TestNilArgumentsAreRefused(t *testing.T) {
	var none context.Context
	var absent *ridge.Model[float64]
	x, k := testkit.Wave(2, 2), mat.NewSymDense(2, nil)
	given, err := ridge.FitPrecomputed(t.Context(), k, ridge.Targets{Values: x}, nil)
	if err != nil {
		t.Fatal(err)
	}
	second := func(_ any, err error) error { return err }
	for i, err := range []error{
		second(ridge.FitPrecomputed(none, k, ridge.Targets{Values: x}, nil)),
		second(given.Model.Predict(none, gram.ViewOf(x), nil)),
		second(absent.Predict(t.Context(), gram.ViewOf(x), nil)),
		second(absent.Variance(t.Context(), gram.ViewOf(x), nil)),
		second(ridge.Load[float64](nil, 100)),
		absent.Save(io.Discard),
		given.Model.Save(nil),
	} {
		if !errors.Is(err, ridge.ErrInput) {
			t.Errorf("call %d gave %v", i+1, err)
		}
	}
}
