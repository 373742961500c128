package main

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gp"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/kernel"
	"github.com/kgpu/kgpu/ridge"
)

// This file has the rows on Gaussian processes: learning one, asking it for one prediction, and fitting one to spatial data.

var modelGroups = []string{"gp", "prepared", "spatial"}

// The work of the first two groups.
const (
	learning     bench.Work = "gp"
	oneMean      bench.Work = "mean"
	withVariance bench.Work = "mean and variance"
)

// testRows is how many of a table's last rows score a learned process.
const testRows = 2000

// spatialMemory keeps a large machine from storing K, and so from showing another peak than a small one.
const spatialMemory = 1536 << 20

func modelRows() (rows []row) {
	add := func(group, spec string, c bench.Case, contestants ...string) {
		c.Kernel, c.Precision = kernel.MustParse(spec), "f64"
		title := fmt.Sprintf("%s N=%d d=%d", c.Source, c.N, c.D)
		switch group {
		case "prepared":
			title = fmt.Sprintf("%s N=%d d=%d %s", spec, c.N, c.D, c.Work)
		case "spatial":
			title += fmt.Sprintf(" %s ridge=%g", spec, c.Ridge)
		}
		rows = append(rows, row{group: group, Case: c, contestants: contestants, title: title})
	}
	add("gp", matern52, bench.Case{Work: learning, Source: kin40k, N: 2000, D: 8}, kgpu, sklearn)
	add("gp", matern52, bench.Case{Work: learning, Source: pol, N: 1000, D: 26}, kgpu, sklearn)
	add("gp", matern52, bench.Case{Work: learning, Source: bench.Cube, N: 1500, D: 2}, kgpu, sklearn)
	for _, spec := range []string{"rbf", matern52} {
		for _, work := range []bench.Work{oneMean, withVariance} {
			add("prepared", spec, bench.Case{Work: work, Source: bench.Cube, N: 2000, D: 12, Ridge: bench.Ridge}, kgpu, plainLoop)
		}
	}
	add("spatial", "matern:nu=0.5,lengthscale=1.3", bench.Case{Work: bench.Fit, Source: satellite, N: 105569, D: 2, Ridge: 0.003}, alone, oneProduct)
	add("spatial", "matern:lengthscale=0.05", bench.Case{Work: bench.Fit, Source: bench.Cube, N: 50000, D: 2, Ridge: 1e-4}, alone, oneProduct)
	return rows
}

func (r row) model() bool { return slices.Contains(modelGroups, r.group) }

// playModel is play for these rows. A contestant goes on taking turns until it has had secondsPerRow.
func (a *arena) playModel(ctx context.Context, r row) (*result, error) {
	table, err := tableOf(r.Case, map[string]int{"gp": testRows, "prepared": queries}[r.group])
	if err != nil {
		return nil, err
	}
	best := &result{Date: time.Now().Truncate(time.Second), N: r.N, Limits: a.limits, Times: map[string]timing{}}
	var first []float64
	spent := map[string]float64{}
	for round := range a.rounds {
		for _, name := range r.contestants {
			if spent[name] > secondsPerRow && (name != kgpu || round > 1) {
				continue
			}
			t, err := a.takeModel(ctx, r, name, table)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			if name == r.contestants[0] {
				first, best.Device = t.Digest, t.Device
			}
			if r.group == "gp" {
				err = asLikely(first[0], t.Digest[0])
			} else {
				_, err = disagreement(r.Precision, first, t.Digest)
			}
			if err != nil {
				return nil, fmt.Errorf("%s and %s %w", r.contestants[0], name, err)
			}
			if t.Seconds < best.best(name) {
				best.Times[name] = timing{Seconds: t.Seconds, PeakBytes: t.PeakBytes, Variant: t.Variant}
			}
			best.Rounds, spent[name] = round+1, spent[name]+t.Seconds
		}
	}
	best.Peers = a.python.versions
	return best, nil
}

// asLikely refuses a time that kgpu got by stopping short of the peer's maximum.
func asLikely(ours, theirs float64) error {
	if !(ours >= theirs-2) {
		return fmt.Errorf("reach log likelihoods of %g and %g", ours, theirs)
	}
	return nil
}

func (a *arena) takeModel(ctx context.Context, r row, name string, table *mat.Dense) (t turn, err error) {
	rows, _ := table.Dims()
	train, s := split(table, 0, r.N), &ridge.Settings{Ridges: []float64{r.Ridge}, Device: a.settings.Device}
	switch {
	case name == sklearn:
		var both mat.Dense
		both.Stack(table.Slice(0, r.N, 0, r.D+1), table.Slice(rows-testRows, rows, 0, r.D+1))
		c := bench.Case{Work: learning, Kernel: r.Kernel, Precision: r.Precision, N: r.N + testRows, D: r.D + 1, Top: testRows}
		t, err = a.python.ask(ctx, name, &bench.Workload{Case: c, X: dense.ViewOf(&both)}, 0)
	case r.group == "gp":
		t, err = learn(ctx, train, split(table, rows-testRows, rows), s)
	case r.group == "prepared":
		return predictEach(ctx, name, r.Case, train, split(table, r.N, rows).x, s)
	case name == oneProduct:
		c, direct := r.Case, a.settings
		c.Work, c.Source, c.Columns, direct.Product = bench.Apply, bench.Cube, 1, gram.Direct
		w, err := bench.Prepare(ctx, c, seed)
		if err == nil {
			t.Outcome, err = w.Run(ctx, direct)
		}
		t.Digest = nil
		return t, err
	default:
		return order{Contestant: name, Case: r.Case, Spatial: true}.launch(ctx, nil)
	}
	if err != nil {
		return t, err
	}
	t.Variant = fmt.Sprintf("log likelihood %.1f, coverage %.3f, %.0f evaluations", t.Digest[0], t.Digest[1], t.Digest[2])
	return t, nil
}

// learn times gp.Fit with its defaults. The digest is the log likelihood, the coverage on the test rows, and the evaluations.
func learn(ctx context.Context, train, test regression, s *ridge.Settings) (t turn, err error) {
	start := time.Now()
	found, err := gp.Fit(ctx, kernel.Kernel{}, train.points(), train.y, &gp.Settings{Device: s.Device})
	if err != nil {
		return t, err
	}
	t.Seconds, t.Device = time.Since(start).Seconds(), found.Device

	m := found.Model
	centred := regression{train.x, slices.Clone(train.y)}
	floats.AddConst(-m.Mean[0], centred.y)
	plain, err := newPlainProcess(m.Kernel.Eval, centred, m.Ridge)
	if err != nil {
		return t, err
	}
	if !(math.Abs(plain.logLikelihood-found.LogMarginalLikelihood) <= 0.01) {
		return t, fmt.Errorf("the log likelihood is %g, not %g", found.LogMarginalLikelihood, plain.logLikelihood)
	}
	p, err := m.Prepare(ctx, s)
	if err != nil {
		return t, err
	}
	defer p.Close()
	mean, variance := new(mat.Dense), make([]float64, len(test.y))
	if err := p.Predict(ctx, mean, variance, test.points()); err != nil {
		return t, err
	}
	score, err := m.Calibration(mat.NewVecDense(len(test.y), test.y), mean, variance)
	t.Digest = []float64{found.LogMarginalLikelihood, score.Coverage, float64(found.Evaluations)}
	return t, err
}

// fitSpatial times a fit by conjugate gradients, as the only work of a process, and checks some rows of (K + R·I)·α = y.
func (o order) fitSpatial(ctx context.Context, s gram.Settings) (t turn, err error) {
	c := o.Case
	table, err := tableOf(c, 0)
	if err != nil {
		return t, err
	}
	train, start := split(table, 0, c.N), time.Now()
	fit, err := ridge.Fit(ctx, c.Kernel, train.points(), ridge.Targets{Values: mat.NewDense(c.N, 1, train.y)},
		&ridge.Settings{Ridges: []float64{c.Ridge}, Method: ridge.CG, Memory: spatialMemory, Device: s.Device})
	if err != nil {
		return t, err
	}
	t.Seconds, t.Device = time.Since(start).Seconds(), fit.Device
	t.Variant = fmt.Sprintf("%d iterations, to a residual of %.0e", fit.Iterations, fit.Residual)
	alpha := fit.Model.Coefficients
	for _, i := range []int{0, c.N / 2, c.N - 1} {
		got := c.Ridge * alpha.At(i, 0)
		for j := range c.N {
			got += c.Kernel.Eval(train.x.Row(i), train.x.Row(j)) * alpha.At(j, 0)
		}
		if !(math.Abs(got-train.y[i]) <= 1e-6*floats.Norm(train.y, math.Inf(1))) {
			return t, fmt.Errorf("row %d of (K + R·I)·α is %g, not %g", i+1, got, train.y[i])
		}
	}
	t.PeakBytes, err = bench.PeakResident()
	return t, err
}
