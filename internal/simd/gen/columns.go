package main

import (
	"fmt"
	"slices"
)

// The pointers of a simd.stripKernel.
const stripTile, stripV, stripSums, stripAhead, stripAheadStep, stripRows, stripEntries, stripFactors, stripSteps pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8

// columns emits the products of a tile and of its transpose with several columns,
// and the routines that gather their sums. They read the tile as it lies.
func (t *target) columns() {
	for way, name := range []string{"across", "down"} {
		for vectors := 1; vectors <= 3; vectors++ {
			t.wholeVectors(fmt.Sprintf("%s[%d]", name, vectors), vectors, way == 1)
		}
	}
	if t.avx512() != nil {
		t.halfAcross()
		t.halfDown()
	}
	t.bothWays()
	t.addLanes()
}

// heldSums is how many vectors of sums a kernel keeps in registers.
func (t *target) heldSums() vector { return vector(t.registers * 3 / 4) }

// stripKernel emits the loops of a simd.stripKernel. Each block has the given number of
// rows of the result, which are blockBytes apart in the tile. It takes so many steps, each
// of which moves on in the tile and in v. Then output adds it to the sums.
// There are two copies of the inner loop, since a prefetch takes the place of a load.
func (t *target) stripKernel(field string, rows, blockBytes, steps int, step func(), output func()) {
	t.routine(field+".kernel", slices.Concat(parameters("*T", "tile", "v", "sums", "ahead"), parameters("int", "aheadStep", "rows", "flush")), func() {
		for p, name := range []string{"tile", "v", "sums", "ahead", "aheadStep", "rows"} {
			t.argument(pointer(p), name)
		}
		allSteps := edge / rows * steps
		t.declared.set(field+".steps", allSteps)
		t.flushing(func() {
			t.label("block")
			for v := range t.heldSums() {
				t.zero(v)
			}
			t.move(stripEntries, stripTile)
			t.move(stripFactors, stripV)
			t.clear(stripSteps)
			t.advance(stripSteps, steps)
			t.jumpIfZero(stripAheadStep, "step")
			t.label("fetchingStep")
			step()
			for offset := 0; offset*allSteps < edge*edge*t.size/2; offset += 64 {
				t.prefetch(at(stripAhead, offset))
			}
			t.add(stripAhead, stripAheadStep)
			t.repeat(stripSteps, 1, "fetchingStep")
			t.jump("output")
			t.label("step")
			step()
			t.repeat(stripSteps, 1, "step")
			t.label("output")
			output()
			t.advance(stripTile, blockBytes)
			t.repeat(stripRows, rows, "block")
		})
	})
}

// addToSums adds v to the sums at an index, by way of a spare register.
func (t *target) addToSums(index, v, spare vector) {
	t.load(spare, at(stripSums, int(index)*t.width))
	t.binary(opAdd, v, v, spare)
	t.store(at(stripSums, int(index)*t.width), v)
}

// wholeVectors emits the kernel for a strip that is some vectors wide.
func (t *target) wholeVectors(field string, vectors int, down bool) {
	rowBytes, stepBytes := edge*t.size, t.size
	if down {
		rowBytes, stepBytes = stepBytes, rowBytes
	}
	held := t.heldSums()
	rows, entry, factors := int(held)/vectors, held, held+1
	t.stripKernel(field, rows, rows*rowBytes, edge, func() {
		for j := range vectors {
			t.load(factors+vector(j), at(stripFactors, j*t.width))
		}
		for i := range rows {
			if m := t.avx512(); m != nil && vectors == 1 {
				m.fmaFrom(vector(i), factors, at(stripEntries, i*rowBytes))
				continue
			}
			t.broadcast(entry, at(stripEntries, i*rowBytes))
			for j := range vectors {
				sum := vector(i*vectors + j)
				t.fma(sum, entry, factors+vector(j), sum)
			}
		}
		t.advance(stripEntries, stepBytes)
		t.advance(stripFactors, vectors*t.width)
	}, func() {
		for v := range held {
			t.addToSums(v, v, entry)
		}
		t.advance(stripSums, int(held)*t.width)
	})
}

// In a strip of half a vector, one vector holds two rows. Its kernels broadcast two
// neighbouring entries of the tile at once, and so each column has two neighbouring lanes.

// loadOrder loads the indices for a lookup that fills each lane from the given one.
func (t *target) loadOrder(dst vector, from func(lane int) int) {
	const table pointer = 11
	var order []uint64
	for lane := range t.lanes() {
		order = append(order, uint64(from(lane)))
	}
	t.constants(table, t.table.name())
	t.load(dst, at(table, t.table.offsetOfAll(order)))
}

// halfAcross sums the even and the odd terms of a row apart, and then adds the two.
func (t *target) halfAcross() {
	m, held, half := t.avx512(), t.heldSums(), t.lanes()/2
	entries, factors, interleave, even, odd := held, held+1, held+2, held+3, held+4
	t.stripKernel("across[0]", int(held), int(held)*edge*t.size, edge/2, func() {
		t.loadOrder(interleave, func(lane int) int { return lane%2*half + lane/2 })
		t.load(factors, at(stripFactors, 0))
		m.lookup(interleave, interleave, factors, factors)
		for i := range held {
			m.broadcastPair(entries, at(stripEntries, int(i)*edge*t.size))
			t.fma(i, entries, interleave, i)
		}
		t.advance(stripEntries, 2*t.size)
		t.advance(stripFactors, t.width)
	}, func() {
		t.loadOrder(even, func(lane int) int { return 2 * lane })
		t.loadOrder(odd, func(lane int) int { return 2*lane + 1 })
		for i := range held / 2 {
			m.lookup(entries, even, 2*i, 2*i+1)
			m.lookup(factors, odd, 2*i, 2*i+1)
			t.binary(opAdd, entries, entries, factors)
			t.addToSums(i, entries, factors)
		}
		t.advance(stripSums, int(held)/2*t.width)
	})
}

// halfDown sums two rows of the result in each vector, interleaved.
func (t *target) halfDown() {
	m, held, half := t.avx512(), t.heldSums(), t.lanes()/2
	entries, factors, doubled := held, held+1, held+2
	t.stripKernel("down[0]", edge, 0, edge/2, func() {
		t.load(factors, at(stripFactors, 0))
		for row := range 2 {
			t.loadOrder(doubled, func(lane int) int { return row*half + lane/2 })
			m.lookup(doubled, doubled, factors, factors)
			for j := range held {
				m.broadcastPair(entries, at(stripEntries, (row*edge+2*int(j))*t.size))
				t.fma(j, entries, doubled, j)
			}
		}
		t.advance(stripEntries, 2*edge*t.size)
		t.advance(stripFactors, t.width)
	}, func() {
		t.loadOrder(doubled, func(lane int) int { return lane%half*2 + lane/half })
		for j := range held {
			m.lookup(entries, doubled, j, j)
			t.addToSums(j, entries, factors)
		}
	})
}

// bothWays emits the product of a tile and of its transpose with one vector each, in one
// reading of the tile. It goes down panels of the tile, four rows at a time. Even and odd
// rows add to column sums of their own, so that no multiply-add waits for the last.
func (t *target) bothWays() {
	const panel, ofColumn, columnSums, ahead, entries, ofRow, rowSums, rows, remaining pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8
	vectors := min(edge/t.lanes(), 3*t.registers/16)
	panelBytes, rowBytes := vectors*t.width, edge*t.size
	const entry, row, rowSum, column vector = 0, 1, 2, 3
	columnSum := func(i, j int) vector { return column + vector((1+i%2)*vectors+j) }
	loop := func(label string, fetch bool) {
		t.label(label)
		for i := range 4 {
			t.broadcast(row, at(ofRow, i*t.size))
			t.load(rowSum, at(rowSums, i*t.width))
			for j := range vectors {
				t.load(entry, at(entries, i*rowBytes+j*t.width))
				t.fma(columnSum(i, j), entry, row, columnSum(i, j))
				t.fma(rowSum, entry, column+vector(j), rowSum)
				if offset := i*panelBytes + j*t.width; fetch && offset%64 == 0 {
					t.prefetch(at(ahead, offset))
				}
			}
			t.store(at(rowSums, i*t.width), rowSum)
		}
		t.advance(entries, 4*rowBytes)
		t.advance(ofRow, 4*t.size)
		t.advance(rowSums, 4*t.width)
		if fetch {
			t.advance(ahead, 4*panelBytes)
		}
		t.repeat(rows, 4, label)
	}
	t.routine("bothWays", slices.Concat(
		parameters("*T", "tile", "ofRow", "ofColumn", "rowSums", "columnSums", "ahead"), parameters("int", "rows", "flush"),
	), func() {
		for p, name := range []string{"tile", "ofColumn", "columnSums", "ahead"} {
			t.argument(pointer(p), name)
		}
		t.clear(remaining)
		t.advance(remaining, rowBytes)
		t.flushing(func() {
			t.label("panel")
			t.move(entries, panel)
			t.argument(ofRow, "ofRow")
			t.argument(rowSums, "rowSums")
			t.argument(rows, "rows")
			for j := range vectors {
				t.load(column+vector(j), at(ofColumn, j*t.width))
				t.zero(columnSum(0, j))
				t.zero(columnSum(1, j))
			}
			t.jumpIfZero(ahead, "rows")
			loop("fetchingRows", true)
			t.jump("output")
			loop("rows", false)
			t.label("output")
			for j := range vectors {
				t.binary(opAdd, entry, columnSum(0, j), columnSum(1, j))
				t.load(row, at(columnSums, j*t.width))
				t.binary(opAdd, entry, entry, row)
				t.store(at(columnSums, j*t.width), entry)
			}
			for _, p := range []pointer{panel, ofColumn, columnSums} {
				t.advance(p, panelBytes)
			}
			t.repeat(remaining, panelBytes, "panel")
		})
	})
}

// addLanes emits the sum of the lanes of each of a tile's rows of spread sums, which it
// clears. As in transpose, the loads bring together 16-byte pieces of several rows.
func (t *target) addLanes() {
	const totals, spread, remaining pointer = 0, 1, 2
	const part, zero vector = 4, 5
	piece := 16 / t.size
	t.routine("addLanes", slices.Concat(parameters("*T", "totals", "spread"), parameters("int", "rows")), func() {
		for p, name := range []string{"totals", "spread", "rows"} {
			t.argument(pointer(p), name)
		}
		t.zero(zero)
		t.label("rows")
		for i := range piece {
			t.loadPieces(vector(i), at(spread, i*t.width), piece*t.width)
			for offset := 16; offset < t.width; offset += 16 {
				t.loadPieces(part, at(spread, i*t.width+offset), piece*t.width)
				t.binary(opAdd, vector(i), vector(i), part)
			}
		}
		for left := vector(piece / 2); left > 0; left /= 2 {
			for i := range left {
				t.binary(opZipHigh, part, i, i+left)
				t.binary(opZipLow, i, i, i+left)
				t.binary(opAdd, i, i, part)
			}
		}
		t.store(at(totals, 0), 0)
		for i := range t.lanes() {
			t.store(at(spread, i*t.width), zero)
		}
		t.advance(totals, t.width)
		t.advance(spread, t.lanes()*t.width)
		t.repeat(remaining, t.lanes(), "rows")
	})
}
