package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/ridge"
)

// This file times single predictions: from a prepared model, and by a plain Go program.

// queries is how many points are asked for in turn, each by a call of its own.
const queries = 50

const matern52 = "matern:nu=2.5"

// plainKernels are the rows' kernels as a Go programmer would write them.
var plainKernels = map[string]func(x, y []float64) float64{
	"rbf": func(x, y []float64) float64 { return math.Exp(-squaredDistance(x, y)) },
	matern52: func(x, y []float64) float64 {
		s := math.Sqrt(5 * squaredDistance(x, y))
		return (1 + s + s*s/3) * math.Exp(-s)
	},
}

func squaredDistance(x, y []float64) (sum float64) {
	for c, v := range y[:len(x)] {
		difference := x[c] - v
		sum += difference * difference
	}
	return sum
}

// plainProcess is a Gaussian process by gonum alone. It keeps its factor and its room for K(y,X).
type plainProcess struct {
	k             func(x, y []float64) float64
	x             num.View[float64]
	factor        blas64.Triangular // U, where UᵀU = K + R·I
	alpha, row    []float64
	logLikelihood float64
}

func newPlainProcess(k func(x, y []float64) float64, train regression, noise float64) (*plainProcess, error) {
	n := len(train.y)
	a := mat.NewSymDense(n, nil)
	for i := range n {
		for j := i; j < n; j++ {
			a.SetSym(i, j, k(train.x.Row(i), train.x.Row(j)))
		}
		a.SetSym(i, i, a.At(i, i)+noise)
	}
	var factor mat.Cholesky
	if !factor.Factorize(a) {
		return nil, errors.New("gonum cannot factor K + R·I")
	}
	p := &plainProcess{k: k, x: train.x, alpha: make([]float64, n), row: make([]float64, n)}
	var u mat.TriDense
	factor.UTo(&u)
	p.factor = u.RawTriangular()
	err := factor.SolveVecTo(mat.NewVecDense(n, p.alpha), mat.NewVecDense(n, train.y))
	p.logLikelihood = -(floats.Dot(p.alpha, train.y) + factor.LogDet() + float64(n)*math.Log(2*math.Pi)) / 2
	return p, err
}

// predict returns the mean at y, and sets variance[0] unless that slice is nil.
func (p *plainProcess) predict(variance, y []float64) (mean float64) {
	for i := range p.row {
		p.row[i] = p.k(y, p.x.Data[i*len(y):])
		mean += p.row[i] * p.alpha[i]
	}
	if variance != nil {
		blas64.Trsv(blas.Trans, p.factor, blas64.Vector{N: len(p.row), Data: p.row, Inc: 1})
		variance[0] = p.k(y, y) - floats.Dot(p.row, p.row)
	}
	return mean
}

// predictEach returns the mean time of a call for one row of y. The digest has every answer.
func predictEach(ctx context.Context, contestant string, c bench.Case, train regression, y num.View[float64], s *ridge.Settings) (t turn, err error) {
	mean, variance := mat.NewDense(1, 1, nil), []float64(nil)
	if c.Work == withVariance {
		variance = make([]float64, 1)
	}
	var predict func(point []float64) error
	if contestant == plainLoop {
		k := plainKernels["rbf"]
		if shortName(c.Kernel) != "rbf" {
			k = plainKernels[matern52]
		}
		p, err := newPlainProcess(k, train, c.Ridge)
		if err != nil {
			return t, err
		}
		predict = func(point []float64) error { mean.Set(0, 0, p.predict(variance, point)); return nil }
	} else {
		fit, err := ridge.Fit(ctx, c.Kernel, train.points(), ridge.Targets{Values: mat.NewDense(c.N, 1, train.y)}, s)
		if err != nil {
			return t, err
		}
		p, err := fit.Model.Prepare(ctx, s)
		if err != nil {
			return t, err
		}
		defer p.Close()
		t.Device = fit.Device
		predict = func(point []float64) error {
			return p.Predict(ctx, mean, variance, gram.View[float64]{Rows: 1, Cols: c.D, Data: point})
		}
	}
	all := func() error {
		t.Digest = t.Digest[:0]
		for i := range y.Rows {
			if err := predict(y.Row(i)); err != nil {
				return err
			}
			t.Digest = append(append(t.Digest, mean.At(0, 0)), variance...)
		}
		return nil
	}
	if t.Seconds, err = fastestCall(all); err != nil {
		return t, err
	}
	t.Seconds /= float64(y.Rows)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = all()
	runtime.ReadMemStats(&after)
	t.Variant = fmt.Sprintf("%d allocations", (after.Mallocs-before.Mallocs)/uint64(y.Rows))
	return t, err
}
