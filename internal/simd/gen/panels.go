package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
)

// panelRoutines emits simd.panelRoutines.
func (t *target) panelRoutines() {
	t.microKernel("panels", min(8, (t.registers-4)/3), 3, true)
	t.subtractPanels()
	t.copyPanels()
	t.transposeRows()
	t.combineRow("combineRow", false)
	t.combineRow("combineAndFlush", true)
	t.flush()
	if t.size == 4 {
		t.widen()
	}
}

// subtractPanels emits simd.SubtractPanels for one block of rows. The first steps of a block each ask for one row of C:
// asking for all at once would wait for memory. With AVX-512 neither panel stays in the first cache, so the steps prefetch both.
func (t *target) subtractPanels() {
	const c, a, b, ahead, cStride, count, aheadStep, k, row pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8
	const unrolled, leadA, leadB = 4, 8, 4 // in steps
	rows, stride := min(8, (t.registers-4)/3), 3*t.width
	sum := func(i, j int) vector { return vector(3*i + j) }
	element, held := vector(3*rows), vector(3*rows+1)
	steps := func(label string, also func(step int)) {
		t.label(label)
		for step := range unrolled {
			for j := range 3 {
				t.load(held+vector(j), at(b, step*stride+j*t.width))
			}
			near := []address{at(b, (step+leadB)*stride), at(b, (step+leadB)*stride+64), at(b, (step+leadB)*stride+128), at(a, (step+leadA)*stride)}
			for i := range rows {
				t.broadcast(element, at(a, step*stride+i*t.size))
				for j := range 3 {
					t.fma(sum(i, j), element, held+vector(j), sum(i, j))
				}
				if m, ok := t.machine.(*x86); ok && m.wide && i%2 == 0 {
					x86Code.PREFETCHT0(m.memory(near[i/2]))
				}
			}
			also(step)
		}
		t.advance(a, unrolled*stride)
		t.advance(b, unrolled*stride)
	}
	t.routine("subtractPanels", slices.Concat(parameters("*T", "c", "a", "b"), parameters("int", "ahead", "depth", "cStride", "count", "aNext", "aheadStep")), func() {
		for p, name := range []string{c: "c", a: "a", b: "b", ahead: "ahead", cStride: "cStride", count: "count", aheadStep: "aheadStep"} {
			t.argument(pointer(p), name)
		}
		t.label("block")
		for v := range element {
			t.zero(v)
		}
		t.move(row, c)
		t.clear(k)
		t.advance(k, rows)
		steps("first", func(step int) { t.prefetch(at(row, min(64*step, stride-1))) })
		t.add(row, cStride)
		t.repeat(k, 1, "first")

		t.argument(k, "depth")
		t.advance(k, -rows*unrolled)
		steps("rest", func(int) {})
		t.prefetch(at(ahead, 0))
		t.add(ahead, aheadStep)
		t.repeat(k, unrolled, "rest")

		t.move(row, c)
		for i := range rows {
			for j := range 3 {
				t.load(element, at(row, j*t.width))
				t.binary(opSub, element, element, sum(i, j))
				t.store(at(row, j*t.width), element)
			}
			t.add(row, cStride)
		}
		t.addArgument(a, "aNext")
		t.advance(c, stride)
		t.repeat(count, 1, "block")
	})
}

// copyPanels emits the copy of rows into panels of three vectors.
func (t *target) copyPanels() {
	const dst, src, rows, panelStep, to, from, panels pointer = 0, 1, 2, 3, 4, 5, 6
	t.routine("copyPanels", slices.Concat(parameters("*T", "dst", "src"), parameters("int", "rows", "panelStep", "srcStride", "panels")), func() {
		for p, name := range []string{dst: "dst", src: "src", rows: "rows", panelStep: "panelStep"} {
			t.argument(pointer(p), name)
		}
		t.label("row")
		t.move(to, dst)
		t.move(from, src)
		t.addArgument(src, "srcStride")
		t.argument(panels, "panels")
		t.label("panel")
		for offset := 0; offset < 3*t.width; offset += t.width {
			t.load(0, at(from, offset))
			t.store(at(to, offset), 0)
		}
		t.advance(from, 3*t.width)
		t.add(to, panelStep)
		t.repeat(panels, 1, "panel")
		t.advance(dst, 3*t.width)
		t.repeat(rows, 1, "row")
	})
}

// transposeRows emits the transposition of as many rows as a vector has lanes. A piece of 16 bytes holds
// two or four columns, and as many vectors take those of the rows in turn. Zipping them gives the columns.
func (t *target) transposeRows() {
	const dst, dstStride, stride, stride3, columns, src pointer = 0, 1, 2, 3, 4, 5 // src+k is at row 4k
	piece, fours := 16/t.size, pointer(t.lanes()/4)
	t.routine("transposeRows", slices.Concat(parameters("*T", "dst", "src"), parameters("int", "dstStride", "srcStride", "columns")), func() {
		for p, name := range []string{dst: "dst", src: "src", dstStride: "dstStride", stride: "srcStride", columns: "columns"} {
			if name != "" {
				t.argument(pointer(p), name)
			}
		}
		t.move(stride3, stride)
		t.add(stride3, stride)
		t.add(stride3, stride)
		for base := src + 1; base < src+fours; base++ {
			t.move(base, base-1)
			t.add(base, stride3)
			t.add(base, stride)
		}
		t.label("piece")
		for i := range t.lanes() {
			base := src + pointer(i/4)
			row := []address{{base: base}, {base, stride, 1, 0}, {base, stride, 2, 0}, {base, stride3, 1, 0}}[i%4]
			t.machine.(piecer).loadPiece(vector(i%piece), i/piece, row)
		}
		from, into, half := vector(0), vector(piece), vector(piece/2)
		for range half {
			for i := range half {
				t.binary(opZipLow, into+2*i, from+i, from+i+half)
				t.binary(opZipHigh, into+2*i+1, from+i, from+i+half)
			}
			from, into = into, from
		}
		for i := range vector(piece) {
			t.store(at(dst, 0), from+i)
			t.add(dst, dstStride)
		}
		for k := range fours {
			t.advance(src+k, 16)
		}
		t.repeat(columns, piece, "piece")
	})
}

// widen emits the conversion of rows of float32 to float64, half a vector of them at a time.
func (t *target) widen() {
	const dst, src, rows, to, from, remaining, ahead pointer = 0, 1, 2, 3, 4, 5, 6
	t.routine("widen", slices.Concat(parameters("*float64", "dst"), parameters("*T", "src"), parameters("int", "dstStride", "srcStride", "rows", "n")), func() {
		for p, name := range []string{dst: "dst", src: "src", rows: "rows"} {
			t.argument(pointer(p), name)
		}
		t.argument(ahead, "srcStride")
		t.label("row")
		t.move(to, dst)
		t.move(from, src)
		t.argument(remaining, "n")
		t.label("vector")
		t.prefetch(address{from, ahead, 8, 0}) // eight rows on
		for h := range 2 {
			t.machine.(piecer).loadWidened(0, at(from, h*t.width/2))
			t.store(at(to, h*t.width), 0)
		}
		t.advance(from, t.width)
		t.advance(to, 2*t.width)
		t.repeat(remaining, t.lanes(), "vector")
		t.addArgument(dst, "dstStride")
		t.add(src, ahead)
		t.repeat(rows, 1, "row")
	})
}

// combineRow emits simd.CombineRow, a vector at a time. Its sums are short, so the CPU overlaps them by itself.
func (t *target) combineRow(field string, flush bool) {
	const row, weights, rows, remaining, weightStep, stride, weight, from, k pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8
	const own, sign, scale, floor, sum, x, y vector = 0, 1, 2, 3, 4, 5, 6
	t.routine(field, slices.Concat(
		parameters("*T", "row", "weights", "rows"), parameters("int", "n", "weightStep", "stride", "terms"), parameters("T", "own", "sign", "scale", "floor"),
	), func() {
		for p, name := range []string{row: "row", weights: "weights", rows: "rows", remaining: "n", weightStep: "weightStep", stride: "stride"} {
			t.argument(pointer(p), name)
		}
		for v, name := range []string{own: "own", sign: "sign", scale: "scale", floor: "floor"} {
			t.broadcastArgument(vector(v), name)
		}
		t.label("vector")
		t.zero(sum)
		t.move(weight, weights)
		t.move(from, rows)
		t.argument(k, "terms")
		t.jumpIfZero(k, "summed")
		t.label("term")
		t.broadcast(x, at(weight, 0))
		t.load(y, at(from, 0))
		t.fma(sum, x, y, sum)
		t.add(weight, weightStep)
		t.add(from, stride)
		t.repeat(k, 1, "term")
		t.label("summed")
		t.load(x, at(row, 0))
		t.binary(opMul, x, x, own)
		t.fma(x, sign, sum, x)
		t.binary(opMul, x, x, scale)
		if flush {
			t.zero(sum)
			t.zeroBelow(x, floor, sum, y)
		}
		t.store(at(row, 0), x)
		t.advance(row, t.width)
		t.advance(rows, t.width)
		t.repeat(remaining, t.lanes(), "vector")
	})
}

// zeroBelow emits x = 0 where |x| < floor. It multiplies nothing, so a subnormal x takes no longer.
func (t *target) zeroBelow(x, floor, zero, scratch vector) {
	t.binary(opSub, scratch, zero, x)
	t.binary(opMax, scratch, scratch, x)
	t.selectLess(x, scratch, floor, zero, x)
}

// flush emits simd.Flush for whole vectors.
func (t *target) flush() {
	const dst, src, remaining pointer = 0, 1, 2
	const floor, zero, x, scratch vector = 0, 1, 2, 3
	t.routine("flush", slices.Concat(parameters("*T", "dst", "src"), parameters("int", "n"), parameters("T", "floor")), func() {
		for p, name := range []string{dst: "dst", src: "src", remaining: "n"} {
			t.argument(pointer(p), name)
		}
		t.broadcastArgument(floor, "floor")
		t.zero(zero)
		t.label("vector")
		t.load(x, at(src, 0))
		t.zeroBelow(x, floor, zero, scratch)
		t.store(at(dst, 0), x)
		t.advance(dst, t.width)
		t.advance(src, t.width)
		t.repeat(remaining, t.lanes(), "vector")
	})
}

// A piecer has the loads that take less than a vector from memory.
type piecer interface {
	// loadPiece fills one piece of 16 bytes. Piece 0 may spoil the others.
	loadPiece(dst vector, piece int, from address)
	// loadWidened fills dst with float64 from half as many bytes of float32.
	loadWidened(dst vector, from address)
}

func (m *x86) loadWidened(dst vector, from address) { x86Code.VCVTPS2PD(m.memory(from), m.vector(dst)) }

func (m *neon) loadWidened(dst vector, from address) {
	const fcvtl, fcvtl2 = 0x0e617800, 0x4e617800 // of the low and the high two singles
	low, high := half(dst, 0), half(dst, 1)
	m.loadPiece(dst, 0, from)
	m.emit("WORD $0x%08x // fcvtl2 v%d, v%d", fcvtl2|low<<5|high, high, low)
	m.emit("WORD $0x%08x // fcvtl v%d, v%d", fcvtl|low<<5|low, low, low)
}

func (m *x86) loadPiece(dst vector, piece int, from address) {
	v, mem, place := m.vector(dst), m.memory(from), operand.U8(piece)
	switch {
	case m.wide && piece == 0:
		x86Code.VBROADCASTF32X4(mem, v)
	case m.wide:
		x86Code.VINSERTF32X4(place, mem, v, v)
	case piece == 0:
		x86Code.VBROADCASTF128(mem, v)
	default:
		x86Code.VINSERTF128(place, mem, v, v)
	}
}

func (m *neon) loadPiece(dst vector, piece int, from address) {
	m.emit("FMOVQ %d(%s), F%d", from.offset, m.base(from), half(dst, piece))
}
