package gp

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/num"
)

// data are the rows that a search learns from.
type data struct {
	rows             []int // their indices, in order
	total            int   // how many rows there are in all
	points           num.View[float64]
	columns          []column
	largest, longest float64   // the most of |xⱼ| and of ‖x‖² in any row, learned from or not
	y                []float64 // the targets less the mean of all, over unit
	unit             float64   // which makes their mean square 1, unless they are all 0
}

// A column describes one coordinate of the rows.
type column struct {
	median    float64
	deviation float64 // the standard one, or 0 if the values differ only by rounding
	spread    float64 // the same, unless a few far values have made that large
}

func meanOf(x []float64) float64 {
	return num.ColumnMeans(num.View[float64]{Rows: len(x), Cols: 1, Stride: 1, Data: x}, nil)[0]
}

func rootMeanSquare(x []float64) float64 { return floats.Norm(x, 2) / math.Sqrt(float64(len(x))) }

// differOnlyByRounding reports whether the values, of the given unit roundoff, lie within a few roundings of each other.
func differOnlyByRounding(values []float64, roundoff float64) bool {
	least, most := floats.Min(values), floats.Max(values)
	return most-least <= 16*roundoff*math.Abs(most)
}

// newData takes those rows of x, and of the targets y.
func newData[T num.Float](p *plan, x num.View[T], y []float64, rows []int) (*data, error) {
	n := len(rows)
	d := &data{rows: rows, total: x.Rows, points: num.NewView[float64](n, x.Cols), columns: make([]column, x.Cols), y: make([]float64, n)}
	for i, row := range rows {
		num.ConvertRow(d.points.Row(i), x.Row(row))
		d.y[i] = y[row]
	}
	roundoff, among := num.PrecisionOf[float64]().Roundoff, ""
	if n < x.Rows {
		among = " in the rows to learn from"
	}
	switch {
	case !p.learnsAny():
	case n < leastRows:
		return nil, fault.Input("learning a Gaussian process needs at least %d different rows, but there are %d", leastRows, n)
	case differOnlyByRounding(d.y, roundoff):
		return nil, fault.Input("the target is constant%s, at %g, so there is no variance or noise to learn", among, d.y[0])
	}
	floats.AddConst(-meanOf(y), d.y)
	const farthest = 1e120 // leaves room for the ratios of variances that a search tries
	if d.unit = cmp.Or(rootMeanSquare(d.y), 1); !(1/farthest <= d.unit && d.unit <= farthest) {
		return nil, fault.Input("the target varies by about %.1g, and its square must lie well within float64: use units in which that is from %g to %g", d.unit, 1/farthest, farthest)
	}
	floats.Scale(1/d.unit, d.y)
	if !p.learnsScale && !p.learnsAlpha {
		return d, nil
	}

	values := make([]float64, n)
	for j := range d.columns {
		for i := range values {
			values[i] = d.points.Row(i)[j]
		}
		d.columns[j] = describe(values, roundoff)
	}
	for i := range x.Rows {
		var norm float64
		for _, v := range x.Row(i) {
			d.largest = max(d.largest, math.Abs(float64(v)))
			norm += num.Square(float64(v))
		}
		d.longest = max(d.longest, norm)
	}
	if d.varyingColumns() == 0 {
		return nil, fault.Input("every column of the points is constant%s, so there is no kernel to learn", among)
	}
	return d, nil
}

func (d *data) varyingColumns() (count int) {
	for _, c := range d.columns {
		if c.deviation != 0 {
			count++
		}
	}
	return count
}

// describe measures a column, and spoils values.
func describe(values []float64, roundoff float64) column {
	slices.Sort(values)
	c := column{median: values[len(values)/2]}
	if differOnlyByRounding(values, roundoff) {
		return c
	}
	centred := slices.Clone(values)
	floats.AddConst(-meanOf(values), centred)
	c.deviation = rootMeanSquare(centred)
	for i, v := range values {
		values[i] = math.Abs(v - c.median)
	}
	values = slices.DeleteFunc(values, func(v float64) bool { return v <= 4*roundoff*math.Abs(c.median) })
	slices.Sort(values)
	c.spread = min(c.deviation, 10*values[len(values)/2])
	return c
}

// centred returns the points less their medians, so that scaling them costs their differences no digits.
func (d *data) centred() num.View[float64] {
	points := num.NewView[float64](d.points.Rows, d.points.Cols)
	for i := range points.Rows {
		for j, x := range d.points.Row(i) {
			points.Row(i)[j] = x - d.columns[j].median
		}
	}
	return points
}
