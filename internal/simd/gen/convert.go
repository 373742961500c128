package main

import "slices"

// conversions emits the routines between a matrix of numbers and one of float64.
// They take whole vectors of float64.
func (t *target) conversions() {
	const wide, narrow, rows, inWide, inNarrow, remaining pointer = 0, 1, 2, 3, 4, 5
	matrices := slices.Concat(parameters("*float64", "wide"), parameters("*T", "narrow"), parameters("int", "rows", "cols", "wideStride", "narrowStride"))
	eachVector := func(body func()) {
		for p, name := range []string{wide: "wide", narrow: "narrow", rows: "rows"} {
			t.argument(pointer(p), name)
		}
		t.label("row")
		t.move(inWide, wide)
		t.move(inNarrow, narrow)
		t.argument(remaining, "cols")
		t.label("vector")
		t.load(0, at(inWide, 0))
		body()
		t.advance(inWide, t.width)
		t.advance(inNarrow, t.width/8*t.size)
		t.repeat(remaining, t.width/8, "vector")
		t.addArgument(wide, "wideStride")
		t.addArgument(narrow, "narrowStride")
		t.repeat(rows, 1, "row")
	}
	t.routine("accumulate", matrices, func() {
		eachVector(func() {
			t.addWidened(0, at(inNarrow, 0), 1)
			t.store(at(inWide, 0), 0)
		})
	})
	t.routine("narrow", slices.Concat(matrices, parameters("float64", "scale"), parameters("int", "flush")), func() {
		t.broadcastWideArgument(1, "scale")
		t.flushing(func() {
			eachVector(func() { t.storeNarrowed(at(inNarrow, 0), 0, 1) })
		})
	})
}
