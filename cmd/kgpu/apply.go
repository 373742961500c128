package main

import (
	"fmt"
	"io"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/memory"
	"github.com/kgpu/kgpu/internal/num"
)

func init() {
	register[applyCommand]("apply", "Multiply vectors by K(X,X) or K(Y,X), never storing K.")
}

type applyCommand struct {
	X  string `arg:"" help:"The points; - is standard input."`
	V  string `arg:"" help:"The vectors, as columns, with one row for each point of X."`
	At string `placeholder:"Y" help:"Compute K(Y,X)·V, with one row for each point of Y."`
	kernelFlag
	Output string `short:"o" required:"" placeholder:"OUT" help:"Where to write the product; - is standard output."`
	formatFlag
	inputFlags
	computeFlags
	productFlags
	dryRunFlag
	mpiFlag
}

func (*applyCommand) Help() string {
	return `With --at, gamma=scale and median are still those of X, so that V means the same for any Y.

Examples:

	kgpu apply x.npy v.npy -k rbf:gamma=2 -o kv.npy
	kgpu apply x.csv weights.csv --at y.csv -k laplace -o -`
}

func (c *applyCommand) run(e *env) error {
	if err := checkKernel(c.Kernel); err != nil {
		return err
	}
	return inPrecision(e, c, runApply[float32], runApply[float64])
}

func runApply[T num.Float](e *env, c *applyCommand) error {
	out, err := e.createArray(c.Output, c.Format)
	if err != nil {
		return err
	}
	x, err := loadPoints[T](e, c.X, &c.inputFlags)
	if err != nil {
		return err
	}
	v, err := loadPaired(e, c.V, &c.inputFlags, x)
	if err != nil {
		return err
	}
	// A wider LIBSVM file Y adds columns of zeros to X, which would change gamma=scale.
	k, err := kernelFor(e, c.Kernel, x)
	if err != nil {
		return err
	}
	y := x
	if c.At != "" {
		if y, err = loadOtherPoints(e, c.At, &c.inputFlags, 0, x); err != nil {
			return err
		}
		if err := checkDigits(k, y, x); err != nil {
			return err
		}
	}
	// The product is held whole, as is a scaled copy of V.
	need := int64(y.Rows+v.Rows) * int64(v.Cols) * 8
	if err := memory.RequireWithin(memory.Usable(e.inputBytes), float64(need), "beside the inputs, the %d×%d product", y.Rows, v.Cols); err != nil {
		return err
	}
	e.inputBytes += need
	e.limitHeap()

	var done *gram.Multiplied
	product, vectors := mat.NewDense(y.Rows, v.Cols, nil), mat.NewDense(v.Rows, v.Cols, v.Data)
	if y != x {
		done, err = gram.MultiplyAt(e.ctx, product, k, x.view(), y.view(), vectors, e.settings())
		err = nameRows(err, y.name, 0, x.name)
	} else {
		done, err = gram.Multiply(e.ctx, product, k, x.view(), vectors, e.settings())
	}
	if err != nil {
		return err
	}
	result := struct {
		provenance
		Rows    int `json:"rows"`
		Columns int `json:"columns"`
		D       int `json:"d"`
	}{e.provenance(k.String(), done.Device, done.Notes...).by(done.Form), y.Rows, v.Cols, x.Cols}

	shape := []int{y.Rows, v.Cols}
	if v.Vector {
		shape = shape[:1]
	}
	if err := writeRounded[T](out, gram.ViewOf(product), shape...); err != nil {
		return err
	}
	return e.report(result, func(w io.Writer) { fmt.Fprintf(w, "%d×%d product: %s\n", y.Rows, v.Cols, result.provenance) })
}
