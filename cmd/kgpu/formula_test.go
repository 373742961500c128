package main

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kgpu/kgpu/internal/testkit"
)

func TestFormulaKeepsItsDigits(t *testing.T) {
	for _, c := range []struct {
		formula    string
		y, x, want float64 // k(y, x), by mpmath with 900 digits
	}{
		{"(1-cos(t))/t^2", 0.0001, 0.0001, 0.5},
		{"exp(t)-1", 1e-07, 5e-07, 5.0000000000001245e-14},
		{"log(1+t)", 1e-07, 3e-07, 2.9999999999999547e-14},
		{"(exp(t)-1)/t", 1e-05, 3e-05, 1.00000000015},
		{"sqrt(1+r^2)-1", 1e-09, 4e-09, 4.5000000000000006e-18},
		{"1-sin(r)/r", 0.001, 0.003, 6.6666653333334606e-7},
		{"(t-tanh(t))/t^3", 0.01, 0.02, 0.33333332800000009},
		{"acos(1-t^2)", 1e-05, 2e-05, 2.8284271247461906e-10},
		{"(1+1e-20*t)^1e20", 1, 2, 7.3890560989306494},
		{"log(1+exp(t))", 30, 40, 1200.0},
		{"exp(t)/sqrt(1+exp(2*t))", 20, 25, 1.0},
		{"exp(-r^2)^0.001", 0, 40, 0.2018965179946554},
		{"sqrt(t+1e16)-sqrt(1e16)", 1, 3, 1.4999999999999999e-8},
		{"t*(1-cos(1e-9))", 1, 2, 1.0000000000000001e-18},
		{"1e200*t*1e200/1e300/1e100", 1, 2, 1.9999999999999997},
	} {
		y, x := saveMatrix(t, 1, c.y), saveMatrix(t, 1, c.x)
		for precision, tolerance := range map[string]float64{"f64": 1e-12, "f32": 1e-5} {
			k := computed(t, "gram", y, x, "-k", "expr:"+c.formula, "--precision", precision)
			testkit.Near(t, c.formula+" in "+precision, k.At(0, 0), c.want, tolerance*c.want)
		}
	}
}

func TestCancellationDoesNotChangeAVerdict(t *testing.T) {
	for exponent := -9; exponent < 0; exponent++ {
		points := fmt.Sprintf("1e%d\n2e%[1]d\n3e%[1]d\n5e%[1]d\n", exponent)
		for _, precision := range []string{"f64", "f32"} {
			kgpuWithInput(t, points, "mercer", "-", "-k", "expr:exp(t)-1", "--precision", precision).exits(exitDone)
			kgpuWithInput(t, points, "mercer", "-", "-k", "expr:1-exp(t)", "--precision", precision).exits(exitVerdictNo)
		}
	}
}

func TestFormulaThatCannotBeComputedIsRefused(t *testing.T) {
	inTempDir(t)
	// Only the last entry is out of reach, so gram has written other rows by then.
	writeEarlier(t, "x.csv", "1\n2\n3\n100\n")
	writeEarlier(t, "y.csv", "1\n2\n3\n4\n")
	for _, line := range []string{
		"gram x.csv -o out.csv --memory 32", "gram x.csv x.csv -o out.csv --memory 32", "apply x.csv y.csv -o out.csv",
		"apply x.csv y.csv --at x.csv -o out.csv", "eig x.csv --top 1 -o out.csv", "pca x.csv --top 1 -o out.csv",
		"fit x.csv y.csv --ridge 1 -o out.npz", "mercer x.csv",
	} {
		kgpu(t, strings.Fields(line+" -k expr:(t+exp(t))-exp(t)")...).fails(exitUndecided, "row 4", "cancels or overflows on the way")
		if names, _ := filepath.Glob("out.*"); names != nil {
			t.Fatalf("%s wrote %s", line, names)
		}
	}
	kgpu(t, "gram", "x.csv", "-k", "expr:sin(r)/r", "-o", "-").fails(exitBadInput, "diagonal", "0/0")
}
