package mercer_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/mercer"
)

const every = mercer.EveryDim

func check(t *testing.T, k kernel.Kernel, d int) *mercer.Condition {
	t.Helper()
	c, err := mercer.Check(t.Context(), k, d, nil)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestCheckMatchesReference(t *testing.T) {
	for _, want := range reference[struct {
		Kernel        string
		D             any
		Mercer        bool
		FirstNegative *int `json:"first_negative_n"`
		Coefficient   float64
	}](t, "mercer.json") {
		t.Run(fmt.Sprint(want.Kernel, "/", want.D), func(t *testing.T) {
			d, verdict, first := every, mercer.Fails, -1
			if finite, ok := want.D.(float64); ok {
				d = int(finite)
			}
			if want.Mercer {
				verdict = mercer.Holds
			}
			if want.FirstNegative != nil {
				first = *want.FirstNegative
			}
			got := check(t, kernel.MustParse(want.Kernel), d)
			if got.Verdict != verdict || got.FirstNegative != first || strings.Contains(got.Reason, "unbounded") != (want.Kernel == "vovkinf:gamma=1") {
				t.Errorf("got %+v, want %v at degree %d", got, verdict, first)
			}
			near(t, "coefficient", got.Coefficient, want.Coefficient, 1e-13)
		})
	}
}

func TestCheckFormulas(t *testing.T) {
	const holds, fails, undecided = mercer.Holds, mercer.Fails, mercer.Undecided
	for _, c := range []struct {
		formula string
		d       int
		want    mercer.Verdict
		first   int
	}{
		{"0", every, holds, -1},
		{"exp(t)-1-t", every, holds, -1},
		{"exp(exp(t))*(1+t)^2", every, holds, -1},
		{"-log(1-t/2)", every, holds, -1},
		{"1/(1+r^2)", every, holds, -1},
		{"(1+r^2)^-0.3", every, holds, -1},
		{"2-r", every, holds, -1},
		{"exp(-r^1.5)", every, holds, -1},
		{"(1+r+r^2/3)*exp(-r)", every, holds, -1},
		{"1-acos(t)/pi", every, holds, -1},
		{"asin(t/2)", every, holds, -1},
		{"(exp(t)+exp(-t))/2", every, holds, -1},
		{"exp(2*t)-exp(t)", every, holds, -1},
		{"abs(1+t)*max(t,-2)", every, holds, -1},
		{"t^2-1/3", 3, holds, -1},
		{"exp(2*t^2-1)", 2, holds, -1},
		{"1.4-r", 3, holds, -1}, // the mean of r is 4/3 there, and √2 in the limit
		{"1.4-r", every, fails, 0},
		{"-1", 3, fails, 0},
		{"t^2-0.33333333333333337", 3, fails, 0},
		{"(1+t)^300-2*t^300", 5, fails, 300},
		{"exp(t)-1e-40*t^40", every, fails, 40},
		{"exp(-r^3)", every, fails, 5},
		{"(1+2*r)*exp(-r)", 3, fails, 3},
		{"exp(t)-exp(2*t)/1000", every, fails, 10},
		{"cos(t)", 3, fails, 2},
		{"max(t,0)", every, fails, -1},
		{"max(1+t,0.5)", every, fails, -1}, // its Taylor series is 1 + t
		{"1/(1+t)", every, fails, 1},
		{"exp(t)-1e-300*t^200", every, undecided, -1}, // fails past the degree checked
		{"sin(t)/cos(t)", every, undecided, -1},       // holds
	} {
		got := check(t, kernel.MustParse("expr:"+c.formula), c.d)
		if got.Verdict != c.want || got.FirstNegative != c.first || c.want == undecided && got.CheckedDegree != 100 {
			t.Errorf("%s in dimension %d: got %+v, want %v at degree %d", c.formula, c.d, got, c.want, c.first)
		}
	}
}

func TestCheckCanOnlyRefuteAGoFunction(t *testing.T) {
	for _, d := range []int{3, every} {
		if got := check(t, kernel.Dot("exp", math.Exp), d); got.Verdict != mercer.Undecided {
			t.Errorf("exp: %+v", got)
		}
		if got := check(t, kernel.Dot("tanh", math.Tanh), d); got.Verdict != mercer.Fails {
			t.Errorf("tanh: %+v", got)
		}
	}
}

func TestCheckRefuses(t *testing.T) {
	for _, c := range []struct {
		spec   string
		d      int
		phrase string
	}{
		{"poly:degree=1.5,coef0=0", every, "not real"},
		{"poly:degree=1.5,coef0=0", 3, "not real"},
		{"vovkinf:gamma=2", every, "t = 0.5"},
		{"vovkinf:gamma=2", 5, "pole"},
		{"vovkinf:gamma=1", 3, "not integrable"},
		{"expr:1/(1-2*t)^2", every, "t = 0.5"},
		{"expr:max(5,sqrt(t+0.5))", every, "not real"},
		{"exp", 1, "dimension"},
	} {
		_, err := mercer.Check(t.Context(), kernel.MustParse(c.spec), c.d, nil)
		refused(t, err, mercer.ErrInput, c.phrase)
	}
}
