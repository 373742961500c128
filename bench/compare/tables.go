package main

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"

	"gonum.org/v1/gonum/mat"

	"github.com/kgpu/kgpu/bench"
	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dense"
	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
)

// This file has the tables for regression: a row for each point, with its target last.

// The public tables, which lie in the directory of -data. docs/performance.md names their sources.
const (
	kin40k    bench.Source = "kin40k"
	pol       bench.Source = "pol"
	satellite bench.Source = "satellite"
)

var errNoTable = errors.New("-data does not lead to its table")

// regression is points and their targets.
type regression struct {
	x num.View[float64]
	y []float64
}

func (r regression) points() gram.View[float64] { return gram.View[float64](r.x) }

// split returns the rows of a table from lo to hi−1.
func split(table *mat.Dense, lo, hi int) regression {
	d := table.RawMatrix().Cols - 1
	rows := table.Slice(lo, hi, 0, d+1).(*mat.Dense)
	return regression{dense.ViewOf(mat.DenseCopyOf(rows.Slice(0, hi-lo, 0, d))), mat.Col(nil, d, rows)}
}

// tableOf returns a public table, or for the cube one with extra rows beyond those of the case.
func tableOf(c bench.Case, extra int) (table *mat.Dense, err error) {
	switch c.Source {
	case bench.Cube:
		return waves(c.N+extra, c.D), nil
	case satellite:
		table, err = readArray(filepath.Join(*dataFlag, "satellite.npz"), "train")
	default:
		table, err = readTable(filepath.Join(*dataFlag, string(c.Source)+".csv.gz"))
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errNoTable
	} else if err != nil {
		return nil, err
	}
	if rows, cols := table.Dims(); rows < c.N+extra || cols != c.D+1 {
		return nil, fmt.Errorf("%s has %d rows of %d numbers, and needs %d of %d", c.Source, rows, cols, c.N+extra, c.D+1)
	}
	return table, nil
}

// waves returns points from the unit cube, with the target Σ sin(6·x_c)/c and normal noise of deviation 0.1.
func waves(n, d int) *mat.Dense {
	random, table := rand.New(rand.NewPCG(seed, 5)), mat.NewDense(n, d+1, nil)
	for i := range n {
		row := table.RawRowView(i)
		row[d] = 0.1 * random.NormFloat64()
		for c := range d {
			row[c] = random.Float64()
			row[d] += math.Sin(6*row[c]) / float64(c+1)
		}
	}
	return table
}

func readTable(path string) (*mat.Dense, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := gzip.NewReader(file)
	if err != nil {
		return nil, err
	}
	records, err := csv.NewReader(text).ReadAll()
	if err != nil || len(records) == 0 {
		return nil, errors.Join(fmt.Errorf("%s is no table", path), err)
	}
	table := mat.NewDense(len(records), len(records[0]), nil)
	for i, record := range records {
		for j, cell := range record {
			if table.RawRowView(i)[j], err = strconv.ParseFloat(cell, 64); err != nil {
				return nil, err
			}
		}
	}
	return table, nil
}

func readArray(path, name string) (*mat.Dense, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	archive, err := npy.OpenArchive(bytes.NewReader(file), int64(len(file)))
	if err != nil {
		return nil, err
	}
	data, shape, err := npy.Get[float64](archive, name)
	if err != nil || len(shape) != 2 || len(data) == 0 {
		return nil, errors.Join(fmt.Errorf("%s has no table %s", path, name), err)
	}
	return mat.NewDense(shape[0], shape[1], data), nil
}
