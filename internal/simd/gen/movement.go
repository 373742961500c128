package main

import "slices"

// movement emits the routines that copy, transpose and reduce.
func (t *target) movement() {
	t.transpose("transpose", t.store)
	t.transpose("streamTranspose", t.stream)
	t.paste("paste", t.store)
	t.paste("streamTile", t.stream)
	t.streamShifted()
	t.streamRows()
	t.prefetchRows()
	t.sum()
	t.separation()
}

// transpose emits the transposition of one tile. Loading 16-byte pieces of
// several rows does part of the work, and leaves 2×2 or 4×4 transpositions
// within each piece, which one or two rounds of zips complete.
func (t *target) transpose(field string, store func(address, vector)) {
	const dst, tile, stride, to, remaining pointer = 0, 1, 2, 3, 4
	piece, rowBytes := 16/t.size, edge*t.size
	t.routine(field, slices.Concat(parameters("*T", "dst", "tile"), parameters("int", "dstStride", "rows")), func() {
		t.argument(dst, "dst")
		t.argument(tile, "tile")
		t.argument(stride, "dstStride")
		t.argument(remaining, "rows")
		t.label("rows")
		for first := 0; first < edge; first += t.lanes() {
			from, into := vector(0), vector(piece)
			for i := range piece {
				t.loadPieces(from+vector(i), at(tile, (first+i)*rowBytes), piece*rowBytes)
			}
			for range piece / 2 {
				for i := range vector(piece / 2) {
					t.binary(opZipLow, into+2*i, from+i, from+i+vector(piece/2))
					t.binary(opZipHigh, into+2*i+1, from+i, from+i+vector(piece/2))
				}
				from, into = into, from
			}
			t.move(to, dst)
			for i := range piece {
				store(at(to, first*t.size), from+vector(i))
				t.add(to, stride)
			}
		}
		t.move(dst, to)
		t.advance(tile, 16)
		t.repeat(remaining, piece, "rows")
	})
}

// paste emits the copy of a tile's rows into a wider matrix.
func (t *target) paste(field string, store func(address, vector)) {
	const dst, tile, stride, remaining pointer = 0, 1, 2, 3
	t.routine(field, slices.Concat(parameters("*T", "dst", "tile"), parameters("int", "dstStride", "rows")), func() {
		for p, name := range []string{dst: "dst", tile: "tile", stride: "dstStride", remaining: "rows"} {
			t.argument(pointer(p), name)
		}
		t.label("row")
		for offset := 0; offset < edge*t.size; offset += t.width {
			t.load(0, at(tile, offset))
			store(at(dst, offset), 0)
		}
		t.add(dst, stride)
		t.advance(tile, edge*t.size)
		t.repeat(remaining, 1, "row")
	})
}

// streamShifted emits the writing of a tile to rows that start amid cache lines. Each row has two
// lines of carry: the end of the tile before, and the start of this one. The line that
// straddles the two tiles is read from there, unless this tile is the first.
func (t *target) streamShifted() {
	const dst, tile, carry, leads, stride, remaining, lead, continues pointer = 0, 1, 2, 3, 4, 5, 6, 7
	const line = 64
	rowBytes := edge * t.size
	move := func(store func(address, vector), to, from address, bytes int) {
		for range bytes / t.width {
			t.load(0, from)
			store(to, 0)
			to.offset, from.offset = to.offset+t.width, from.offset+t.width
		}
	}
	eachRow := func(label string, body func()) {
		for p, name := range []string{dst: "dst", tile: "tile", carry: "carry", leads: "leads", stride: "dstStride", remaining: "rows"} {
			t.argument(pointer(p), name)
		}
		t.label(label)
		body()
		t.advance(tile, rowBytes)
		t.advance(carry, 2*line)
		t.repeat(remaining, 1, label)
	}
	t.routine("streamShifted", slices.Concat(
		parameters("*T", "dst", "tile", "carry"), parameters("*uint32", "leads"), parameters("int", "dstStride", "rows", "continues"),
	), func() {
		t.argument(continues, "continues")
		eachRow("starts", func() { move(t.store, at(carry, line), at(tile, 0), line) })
		eachRow("row", func() {
			t.loadIndex(lead, at(leads, 0))
			t.jumpIfZero(continues, "within")
			move(t.stream, address{dst, lead, 1, -line}, address{carry, lead, 1, 0}, line)
			t.label("within")
			move(t.stream, address{dst, lead, 1, 0}, address{tile, lead, 1, 0}, rowBytes-line)
			move(t.store, at(carry, 0), at(tile, rowBytes-line), line)
			t.add(dst, stride)
			t.advance(leads, 4)
		})
	})
}

// streamRows emits a copy of whole cache lines that bypasses the caches.
func (t *target) streamRows() {
	const dst, src, remaining pointer = 0, 1, 2
	t.routine("stream", slices.Concat(parameters("*T", "dst", "src"), parameters("int", "bytes")), func() {
		t.argument(dst, "dst")
		t.argument(src, "src")
		t.argument(remaining, "bytes")
		t.label("line")
		for offset := 0; offset < 64; offset += t.width {
			t.load(0, at(src, offset))
			t.stream(at(dst, offset), 0)
		}
		t.advance(dst, 64)
		t.advance(src, 64)
		t.repeat(remaining, 64, "line")
	})
	t.routine("fence", nil, t.fence)
}

// prefetchRows emits requests for the cache lines of some rows.
func (t *target) prefetchRows() {
	const row, stride, rows, line, remaining pointer = 0, 1, 2, 3, 4
	t.routine("prefetch", slices.Concat(parameters("*T", "a"), parameters("int", "stride", "rows", "bytes")), func() {
		for p, name := range []string{row: "a", stride: "stride", rows: "rows"} {
			t.argument(pointer(p), name)
		}
		t.label("row")
		t.move(line, row)
		t.argument(remaining, "bytes")
		t.label("line")
		t.prefetch(at(line, 0))
		t.advance(line, 64)
		t.repeat(remaining, 64, "line")
		t.add(row, stride)
		t.repeat(rows, 1, "row")
	})
}

// sum emits the lane-wise sum of a multiple of six vectors.
func (t *target) sum() {
	const lanes, x, remaining pointer = 0, 1, 2
	t.routine("sum", slices.Concat(parameters("*T", "lanes", "x"), parameters("int", "n")), func() {
		t.argument(lanes, "lanes")
		t.argument(x, "x")
		t.argument(remaining, "n")
		for v := range vector(6) {
			t.zero(v)
		}
		t.label("loop")
		for v := range vector(6) {
			t.load(6+v, at(x, int(v)*t.width))
			t.binary(opAdd, v, v, 6+v)
		}
		t.advance(x, 6*t.width)
		t.repeat(remaining, 6*t.lanes(), "loop")
		for v := vector(1); v < 6; v++ {
			t.binary(opAdd, 0, 0, v)
		}
		t.store(at(lanes, 0), 0)
	})
}

// separation emits the lane-wise sum of (p·x − q·y)², over some groups of four vectors and then
// some single ones. The groups are added by Kahan's method.
func (t *target) separation() {
	const lanes, x, y, fours, rest pointer = 0, 1, 2, 3, 4
	const total, lost, p, q, a, b, sum, next vector = 0, 1, 2, 3, 4, 5, 6, 7
	accumulate := func(to vector, vectors int) {
		for i := range vectors {
			t.load(a, at(x, i*t.width))
			t.load(b, at(y, i*t.width))
			t.binary(opMul, a, a, p)
			t.binary(opMul, b, b, q)
			t.binary(opSub, a, a, b)
			t.fma(to, a, a, to)
		}
		t.advance(x, vectors*t.width)
		t.advance(y, vectors*t.width)
	}
	t.routine("separation", slices.Concat(parameters("*T", "lanes", "x", "y"), parameters("int", "fours", "rest"), parameters("T", "p", "q")), func() {
		for to, name := range []string{lanes: "lanes", x: "x", y: "y", fours: "fours", rest: "rest"} {
			t.argument(pointer(to), name)
		}
		t.broadcastArgument(p, "p")
		t.broadcastArgument(q, "q")
		t.zero(total)
		t.zero(lost)
		t.jumpIfZero(fours, "singles")
		t.label("four")
		t.zero(sum)
		accumulate(sum, 4)
		t.binary(opAdd, sum, sum, lost)
		t.binary(opAdd, next, total, sum)
		t.binary(opSub, lost, total, next)
		t.binary(opAdd, lost, lost, sum)
		t.binary(opOr, total, next, next)
		t.repeat(fours, 1, "four")
		t.label("singles")
		t.jumpIfZero(rest, "done")
		t.label("single")
		accumulate(lost, 1)
		t.repeat(rest, 1, "single")
		t.label("done")
		t.binary(opAdd, total, total, lost)
		t.store(at(lanes, 0), total)
	})
}
