package main

import (
	"math"
	"slices"
)

// tileRoutines emits the routines that combine a tile with a value per row and
// a value per column. Package simd documents each by its plain loop.
func (t *target) tileRoutines() {
	const one, magnitude, zero, minusTwo, spare vector = 11, 12, 11, 12, 13
	t.sweep("distances", true, func() {
		t.zero(zero)
		t.constant(minusTwo, t.table.bits(-2))
	}, func(entry, row, column vector) vector {
		t.binary(opAdd, spare, row, column)
		t.fma(spare, entry, minusTwo, spare)
		t.binary(opMax, entry, zero, spare)
		return entry
	})
	t.sweep("gaps", true, func() {
		t.constant(one, t.table.bits(1))
		t.constant(magnitude, t.table.signBit()-1)
	}, func(entry, _, _ vector) vector {
		t.binary(opAnd, spare, entry, magnitude)
		t.binary(opXor, entry, entry, spare) // the sign alone
		t.binary(opSub, spare, one, spare)
		t.binary(opAnd, spare, spare, magnitude)
		t.binary(opOr, entry, entry, spare)
		return spare
	})
	const sign, two vector = 12, 14
	t.sweep("chords", true, func() {
		t.constant(one, t.table.bits(1))
		t.constant(sign, t.table.signBit())
		t.constant(two, t.table.bits(2))
	}, func(entry, row, _ vector) vector {
		t.binary(opSub, spare, entry, two)
		t.binary(opOr, row, spare, sign) // −|2 − entry|
		t.binary(opXor, spare, row, sign)
		t.selectLess(entry, entry, one, entry, row)
		return spare
	})
	t.sweep("least", true, func() {}, func(entry, _, _ vector) vector { return entry })
	t.sweep("weigh", false, func() {}, func(entry, row, column vector) vector {
		t.binary(opMul, spare, row, column)
		t.binary(opMul, entry, entry, spare)
		return entry
	})
}

// constant loads a number into every lane.
func (t *target) constant(v vector, bits uint64) {
	const table pointer = 11
	t.constants(table, t.table.name())
	t.broadcast(v, at(table, t.table.offset(bits)))
}

// panels loops over a tile in panels three vectors wide, and down the rows of
// each. The arguments tile, rows and rowBytes describe it. Each of the
// perColumn pointers moves along with the panel.
func (t *target) panels(entries pointer, perColumn []pointer, before, row, after func()) {
	const panel, rows, remaining, stride pointer = 7, 8, 9, 10
	t.argument(panel, "tile")
	t.argument(stride, "rowBytes")
	t.move(remaining, stride)
	t.label("panel")
	t.move(entries, panel)
	t.argument(rows, "rows")
	before()
	t.label("row")
	row()
	t.add(entries, stride)
	t.repeat(rows, 1, "row")
	after()
	for _, p := range append(perColumn, panel) {
		t.advance(p, 3*t.width)
	}
	t.repeat(remaining, 3*t.width, "panel")
}

// sweep emits a simd.sweep. update changes an entry, and returns the vector
// whose least values are to be tracked. It may use vectors from 11 on.
func (t *target) sweep(field string, track bool, setup func(), update func(entry, row, column vector) vector) {
	const entries, ofRow, ofColumn, least pointer = 0, 1, 2, 3
	const column, low, entry, row, lowest vector = 0, 3, 6, 9, 10
	t.routine(field, slices.Concat(parameters("*T", "tile", "ofRow", "ofColumn", "least"), parameters("int", "rows", "rowBytes")), func() {
		setup()
		t.argument(ofColumn, "ofColumn")
		t.argument(least, "least")
		t.constant(lowest, t.table.bits(math.Inf(1)))
		t.panels(entries, []pointer{ofColumn, least}, func() {
			t.argument(ofRow, "ofRow")
			for j := range vector(3) {
				t.load(column+j, at(ofColumn, int(j)*t.width))
				t.constant(low+j, t.table.bits(math.Inf(1)))
			}
		}, func() {
			t.broadcast(row, at(ofRow, 0))
			t.advance(ofRow, t.size)
			for j := range vector(3) {
				t.load(entry+j, at(entries, int(j)*t.width))
				if tracked := update(entry+j, row, column+j); track {
					t.binary(opMin, low+j, low+j, tracked)
				}
				t.store(at(entries, int(j)*t.width), entry+j)
			}
		}, func() {
			for j := range vector(3) {
				if track {
					t.store(at(least, int(j)*t.width), low+j)
					t.binary(opMin, lowest, lowest, low+j)
				}
			}
		})
		if track {
			t.store(at(least, 0), lowest)
		}
	})
}
