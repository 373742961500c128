package ridge

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/kgpu/kgpu/eig"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/checkpoint"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/lowrank"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/rounding"
	"github.com/kgpu/kgpu/kernel"
)

// Method is a way to solve the system.
type Method int

// The methods.
const (
	// Auto is Primal for a polynomial kernel with fewer features than points,
	// else CG if the product is of low rank, else Cholesky if K fits in Memory, else CG. With a Checkpoint it is CG, and
	// so it is on a cluster's device, except for Variance, whose many solves share a factor.
	Auto Method = iota
	// Cholesky factors K + R·I on the host, in 8N² bytes.
	Cholesky
	// CG is preconditioned block conjugate gradients. It needs only products
	// with K, so it is the one that spreads over GPUs and a cluster's ranks.
	// A low-rank product is its own preconditioner, and then it takes two or three steps.
	CG
	// Primal solves (ΦᵀΦ + R·I)·w = ΦᵀY for the weights of a polynomial kernel's
	// monomial features Φ, on the host.
	Primal
)

var methodNames = []string{"auto", "cholesky", "cg", "primal"}

// String returns auto, cholesky, cg or primal.
func (m Method) String() string {
	if m < Auto || m > Primal {
		return fmt.Sprintf("Method(%d)", int(m))
	}
	return methodNames[m]
}

// MarshalText returns the method's String.
func (m Method) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText is the inverse of MarshalText.
func (m *Method) UnmarshalText(text []byte) error {
	i := slices.Index(methodNames, string(text))
	if i < 0 {
		return fault.Input("unknown solver %q: use auto, cholesky, cg or primal", text)
	}
	*m = Method(i)
	return nil
}

// openSolver chooses the method for the Gram matrix of k at x, and for so many solves with
// right-hand sides of the given width, and prepares it. The caller closes p.
func openSolver[T num.Float](ctx context.Context, p *problem, k kernel.Kernel, x num.View[T], columns, solves int) (solver, error) {
	p.setRoundoff(num.PrecisionOf[T]().Roundoff)
	phi := lowrank.MonomialsOf(k, x, p.cpu.Threads)
	features, err := p.choosePrimal(ctx, phi, columns)
	if err != nil {
		return nil, err
	}
	if p.Method == Primal && features > 0 && dryrun.Active(ctx) {
		return nil, p.forecastPrimal(ctx, features, columns, solves)
	}
	if p.Method == Primal {
		p.form = gram.Form{Product: gram.LowRank, Rank: features}
		return newPrimal(p, phi, features)
	}
	p.space = spaceOf(k, x)
	if err := openOperator(ctx, p, k, x, columns, solves); err != nil {
		return nil, err
	}
	p.reference = rounding.ReferenceOf(k, x, *p.gramSettings())
	var key string
	if p.Checkpoint != "" {
		key = checkpoint.MatrixKey(form.Kernel(k), x)
	}
	return p.newDualSolver(ctx, columns, key)
}

// openOperator sets p.k, and turns Auto into the method that suits it.
func openOperator[T num.Float](ctx context.Context, p *problem, k kernel.Kernel, x num.View[T], columns, solves int) error {
	settings, least := p.gramSettings(), slices.Min(p.Ridges)
	settings.Product, settings.Accuracy = p.Product, p.Accuracy
	if p.Method == Cholesky || p.Product == gram.Auto && (least == 0 || p.Rank < 0) {
		settings.Product = gram.Direct
	}
	if p.Product == gram.LowRank && least == 0 {
		return errNoRidge
	}
	bytes, err := p.chooseDual(columns)
	if err != nil {
		return err
	}
	// A factor's error adds at most its norm times ‖α‖ ≤ ‖y‖/R to the residual. Beside an error of more
	// than mostError·R the ridge is lost, and the factor is not even a preconditioner.
	const mostError = 1e-3
	share := min(p.accept, mostError)
	switch {
	case p.Product == gram.Auto && p.Method == Cholesky: // whose figures a loose factor would not give
		share = min(share, defaultAccept(false))
	case p.Accuracy == 0 && p.Tolerance > defaultAccept(p.single()):
		settings.Accuracy = p.Tolerance
	}
	use := p.use(bytes, columns, solves, settings)
	use.ErrorBound = max(share*least/2, math.SmallestNonzeroFloat64)
	operator, _, err := gram.Open(ctx, k, gram.View[T](x), use, settings)
	lost := func(bound float64) bool { return p.Product == gram.Auto && bound > mostError*least }
	if stop := dryrun.Stopped(err); err == nil && lost(operator.ErrorBound()) || stop != nil && lost(stop.ErrorBound) {
		if err == nil {
			operator.Close()
		}
		settings.Product = gram.Direct
		operator, _, err = gram.Open(ctx, k, gram.View[T](x), use, settings)
	}
	if stop := dryrun.Stopped(err); stop != nil {
		return forecast(ctx, p, stop, k, x, columns, solves)
	}
	if err != nil {
		return err
	}
	p.instead = p.Method
	p.setOperator(operator)
	p.k32, _ = any(operator).(gram.Operator[float32])
	if p.certified != nil && p.Product == gram.Auto {
		p.openDirect = sync.OnceValues(func() (_ gram.Operator[float64], err error) {
			direct := p.gramSettings()
			direct.Product, direct.Recompute, direct.Progress = gram.Direct, true, p.productProgress("product with K")
			p.direct, _, err = gram.Open(ctx, k, gram.View[float64](num.Convert[float64](x)), gram.Use{Bytes: use.Bytes}, direct)
			return p.direct, err
		})
	}
	return nil
}

// usualSteps is what conjugate gradients are expected to take. The fit of Fashion-MNIST in docs/recipes.md takes 80.
const usualSteps = 100

// use describes the work of p.Method, which takes so many bytes, and of a low-rank product
// in its place. It sets what the settings expect of the direct product.
func (p *problem) use(bytes float64, columns, solves int, settings *gram.Settings) gram.Use {
	const fewSteps = 4 // with a low-rank product, each of which takes that and its inverse
	n, vectors := float64(p.n), min(bytes, iterativeBytes(p.n, 0, columns))
	use := gram.Use{
		Bytes: int64(vectors), DirectBytes: int64(bytes - vectors), Rank: max(0, p.Rank), LastingX: true,
		Preconditioned: gram.Work{Calls: 2 * fewSteps * solves, Columns: columns},
	}
	if p.Method == Cholesky {
		settings.Recompute, settings.Expect, settings.Progress = true, gram.Work{Calls: 1}, p.productProgress("kernel matrix")
		use.DirectMultiplyAdds = n * n * (n/6*float64(p.factorisations()) + float64(columns*solves))
		return use
	}
	settings.Expect, settings.Progress = gram.Work{Calls: min(usualSteps, p.MaxIterations) * solves, Columns: columns}, p.productProgress("product with K")
	settings.Recompute = p.recomputes(columns, solves)
	use.DirectMultiplyAdds = n * num.Square(float64(p.preconditionerRank(columns))) * float64(1+p.factorisations()) / 2
	return use
}

// factorisations returns how many systems a fit solves: one for each trial, and the last.
func (p *problem) factorisations() int {
	if p.held == nil {
		return 1
	}
	return len(p.Ridges) + 1
}

// productProgress reports the products of K under that name, and the stages of opening it under their own.
func (p *problem) productProgress(name string) func(gram.Progress) {
	return func(g gram.Progress) { p.reporter(cmp.Or(g.Stage, name))(g.Done, g.Total) }
}

// setOperator sets p.k. One that is held as a factor needs only conjugate gradients.
func (p *problem) setOperator(a eig.Operator) {
	p.k, _ = gram.AsOperator(a)
	p.form = gram.FormOf(a)
	if holder, ok := a.(lowrank.Holder); ok {
		p.certified, p.Method = holder.LowRank(), CG
	}
}

// choosePrimal turns Auto into Primal where that is best, and returns the number of
// features. It refuses a Primal that was asked for and cannot be used.
func (p *problem) choosePrimal(ctx context.Context, phi lowrank.Monomials, columns int) (features int, err error) {
	if p.Method != Auto && p.Method != Primal || p.Product == gram.Direct {
		return 0, nil
	}
	count, err := phi.Count(ctx)
	if err != nil {
		err = fmt.Errorf("the primal solver needs a polynomial kernel: %w", err)
	} else {
		err = p.afford(Primal, primalBytes(p.n, count, columns))
	}
	if p.Method == Primal {
		return int(count), err
	}
	// Only gram.Open can tell whether the features have more than the usual accuracy.
	usual := p.Accuracy == 0 || p.Accuracy >= num.PrecisionOf[float64]().Tolerance
	if err == nil && count > 0 && count < float64(p.n) && usual {
		p.Method = Primal
	}
	return int(count), nil
}

// chooseDual turns Auto into Cholesky or CG, and returns the memory that the method takes.
func (p *problem) chooseDual(columns int) (bytes float64, err error) {
	bytes = directBytes(p.n, columns)
	err = p.afford(Cholesky, bytes)
	if p.Method == Cholesky || p.Method == Auto && err == nil {
		p.Method = Cholesky
		return bytes, err
	}
	p.Method = CG
	_, bytes = p.neighborhood(columns)
	bytes += iterativeBytes(p.n, p.preconditionerRank(columns), columns)
	if p.Product == gram.LowRank || p.certified != nil {
		bytes = iterativeBytes(p.n, 0, columns)
	}
	return bytes, p.afford(CG, bytes)
}

func (p *problem) afford(m Method, bytes float64) error {
	return memory.RequireWithin(p.Memory, bytes, "for %d rows, the %v solver", p.n, m)
}

// newDualSolver prepares Cholesky or CG on p.k. key identifies K in a checkpoint.
func (p *problem) newDualSolver(ctx context.Context, columns int, key string) (solver, error) {
	p.setRoundoff(num.TraitsOf(p.k).Roundoff)
	p.diagonal = make([]float64, p.n)
	if err := p.k.Diag(ctx, p.diagonal); err != nil {
		return nil, err
	}
	if p.Method == Cholesky {
		return newDirect(ctx, p, columns)
	}
	return newIterative(ctx, p, columns, key)
}
