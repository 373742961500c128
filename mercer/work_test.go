package mercer_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

func errorOf[T any](_ T, err error) error { return err }

func TestCostlyFormulasAreRefused(t *testing.T) {
	if testing.Short() {
		t.Skip("works up to the limit")
	}
	ctx := t.Context()
	repeated := func(part, between string, count int) kernel.Kernel {
		return kernel.MustParse("expr:" + strings.Repeat(part+between, count-1) + part)
	}
	nested := func(before, after string) kernel.Kernel {
		return kernel.MustParse("expr:" + strings.Repeat(before, 31) + "t" + strings.Repeat(after, 31))
	}
	powers := repeated("(1.37+t)^1999", "+", 60)
	for name, err := range map[string]error{
		"product":        errorOf(mercer.Sphere(ctx, repeated("(1.37+t)^999", "*", 60), 3, nil)),
		"nested tanh":    errorOf(mercer.Check(ctx, nested("tanh(", ")"), every, nil)),
		"many kinks":     errorOf(mercer.Sphere(ctx, nested("abs(2*", "-1)"), 3, &mercer.Settings{Degree: new(1000)})),
		"shared parts":   errorOf(mercer.Sphere(ctx, repeated("(pi^.1*.2^pi)", "^", 60), 3, nil)),
		"tower":          errorOf(mercer.Ball(ctx, repeated("(1.5+t)", "^", 100), 3, nil)),
		"sum, harmonics": errorOf(mercer.Features(ctx, powers, unitPoints(2, 3), nil)),
		"sum, monomials": errorOf(mercer.Columns(ctx, powers, 3, &mercer.Settings{Basis: mercer.Monomial})),
		"long, ball":     errorOf(mercer.Ball(ctx, repeated("r^1.3", "+", 160), 3, nil)),
		"deep and high":  errorOf(mercer.Sphere(ctx, kernel.NTK(1000), 784, &mercer.Settings{Degree: new(1000)})),
	} {
		t.Run(name, func(t *testing.T) { refused(t, err, mercer.ErrInput, "limit on work") })
	}
}

func TestNilAndEmptyArgumentsAreRefused(t *testing.T) {
	var noContext context.Context
	ctx, k, x := t.Context(), kernel.MustParse("expr:exp(t)"), unitPoints(2, 3)
	errs := map[string]error{
		"nil spectrum":   errorOf((*mercer.Spectrum)(nil).RegularizationNorm(nil)),
		"empty spectrum": errorOf(new(mercer.Spectrum).RegularizationNorm(nil)),
		"empty term":     errorOf((&mercer.Spectrum{Terms: make([]mercer.Term, 1)}).RegularizationNorm([][]float64{{1}})),
		"Harmonics":      errorOf(mercer.Harmonics(noContext, x, nil)),
	}
	for name, call := range map[string]func(context.Context, kernel.Kernel) error{
		"Sphere":   func(ctx context.Context, k kernel.Kernel) error { return errorOf(mercer.Sphere(ctx, k, 3, nil)) },
		"Ball":     func(ctx context.Context, k kernel.Kernel) error { return errorOf(mercer.Ball(ctx, k, 3, nil)) },
		"Check":    func(ctx context.Context, k kernel.Kernel) error { return errorOf(mercer.Check(ctx, k, 3, nil)) },
		"Features": func(ctx context.Context, k kernel.Kernel) error { return errorOf(mercer.Features(ctx, k, x, nil)) },
		"Columns":  func(ctx context.Context, k kernel.Kernel) error { return errorOf(mercer.Columns(ctx, k, 3, nil)) },
	} {
		errs[name+" without a context"], errs[name+" without a kernel"] = call(noContext, k), call(ctx, kernel.Kernel{})
	}
	for i, x := range []mat.Matrix{nil, (*mat.Dense)(nil), (*mat.VecDense)(nil), mat.Transpose{}, new(mat.Dense), new(mat.SymDense)} {
		errs[fmt.Sprint("Features of ", i)], errs[fmt.Sprint("Harmonics of ", i)] = errorOf(mercer.Features(ctx, k, x, nil)), errorOf(mercer.Harmonics(ctx, x, nil))
	}
	for name, err := range errs {
		if !errors.Is(err, mercer.ErrInput) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
