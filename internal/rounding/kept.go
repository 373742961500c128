package rounding

import (
	"context"
	"math"
	"strings"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/backend"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// This file has what an Expansion keeps from call to call, and the calls that are so short that they need it.

// kept is made piece by piece, as calls need it.
type kept struct {
	scaling parallel.Lazy[scaling]
	lines   parallel.Lazy[fallback.Lines]
	columns parallel.Lazy[mat.Dense] // the transpose of the Coefficients
	packed  parallel.Lazy[gram.Matrix[float64]]
}

const (
	// Up to lineRows rows are taken one by one, if that is at most lineWork multiply-adds: a fraction
	// of a millisecond, which would not repay a schedule of tiles and threads.
	lineRows, lineWork = 16, 1 << 21
	// From manyRows on, packing the points again is a small share of a call. Such a call may then choose
	// its own device, and a low-rank product, which takes the new points and the old together.
	manyRows = 256
)

// Close frees the packed points. No call may be in progress.
func (e *Expansion) Close() error { return e.kept.packed.Made().Close() }

// allowDirect reports whether a call may take the direct product in float64 without asking package gram to choose.
func allowDirect(ctx context.Context, s *gram.Settings) bool {
	return s.Product != gram.LowRank && (s.Accuracy == 0 || s.Accuracy >= num.PrecisionOf[float64]().Tolerance) && !dryrun.Active(ctx)
}

// packedPoints returns the direct product, on the device that suits the first call's work.
func (e *Expansion) packedPoints(ctx context.Context, s *gram.Settings) (*gram.Matrix[float64], error) {
	return e.kept.packed.Get(ctx, func() (*gram.Matrix[float64], error) { return openDirect(ctx, e.Kernel, e.Points, *s) })
}

// linesFor returns the Lines of the Points, or nil unless so many rows, with so many outputs, are best taken that way.
func (e *Expansion) linesFor(ctx context.Context, rows, outputs int) *fallback.Lines {
	const ofKernel = 16 // multiply-adds that an exponential is worth
	if rows > lineRows || float64(rows)*float64(e.Points.Rows)*float64(e.Points.Cols+outputs+ofKernel) > lineWork || !allowDirect(ctx, &e.Settings) {
		return nil
	}
	lines, _ := e.kept.lines.Get(ctx, func() (*fallback.Lines, error) { // whatever fails here, the long way reports
		device := (*backend.Handle)(e.Settings.Device)
		def, err := form.Kernel(e.Kernel).Def()
		if err != nil || device != nil && device.Backend().Name() != "auto" && !strings.HasPrefix(device.Backend().Name(), "cpu") {
			return nil, err
		}
		return fallback.NewLines(ctx, device.Traits().Instructions, def, e.Points, parallel.Threads(e.Settings.Threads))
	})
	return lines
}

// Row sets dst to k(y, Points) if that is short work and meets no error, and reports whether it has.
func (e *Expansion) Row(ctx context.Context, dst, y []float64) bool {
	lines := e.linesFor(ctx, 1, 0)
	if lines == nil || lines.Row(ctx, y, func(first int, entries []float64) { copy(dst[first:], entries) }) != nil {
		return false
	}
	reportDevice(ctx, lines)
	return true
}

// byLines is At for a few rows, and allocates nothing. It reports false, and leaves the verdict to the
// long way, if the work is not short, or fails, or has a value that the promised level does not make sure.
func (e *Expansion) byLines(ctx context.Context, dst *mat.Dense, y num.View[float64]) bool {
	_, outputs := e.Coefficients.Dims()
	lines := e.linesFor(ctx, y.Rows, outputs)
	if lines == nil || y.Rows > 1 && lines.CompilesEachRow() {
		return false
	}
	scaling, err := e.scaling(ctx)
	if err != nil {
		return false
	}
	columns, err := e.kept.columns.Get(ctx, func() (*mat.Dense, error) { return mat.DenseCopyOf(e.Coefficients.T()), nil })
	if err != nil {
		return false
	}
	if dst.IsEmpty() {
		dst.ReuseAs(y.Rows, outputs)
	}
	for i := range y.Rows {
		f := dst.RawRowView(i)
		clear(f)
		err := lines.Row(ctx, y.Row(i), func(first int, entries []float64) {
			for c := range f {
				f[c] += floats.Dot(entries, columns.RawRowView(c)[first:][:len(entries)])
			}
		})
		if e.Offset != nil {
			floats.Add(f, e.Offset)
		}
		factor := num.PrecisionOf[float64]().Tolerance * scaling.of(y.Row(i))
		for c, value := range f {
			if err != nil || !num.Finite(value) || !(factor*scaling.sizes[c] <= Sure*max(math.Abs(value), e.Typical[c])) {
				return false
			}
		}
	}
	reportDevice(ctx, lines)
	ReportForm(ctx, gram.Form{Product: gram.Direct})
	return true
}

func reportDevice(ctx context.Context, lines *fallback.Lines) {
	if report := backend.DeviceReportOf(ctx); report != nil {
		report(lines.Device(), "")
	}
}
