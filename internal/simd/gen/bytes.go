package main

import (
	"fmt"
	"slices"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// byteMachine emits the routines of simd.Bytes, which only x86 has. With vnni, one instruction adds four
// products of bytes to each sum of 32 bits. Without it, two instructions add two products of 16-bit numbers.
type byteMachine struct {
	*target
	x    *x86
	vnni bool
}

// bytes emits them with VNNI and without.
func (t *target) bytes() {
	x, ok := t.machine.(*x86)
	if !ok {
		return
	}
	byteMachine{target: t, x: x}.rounding()
	for i, vnni := range []bool{false, true} {
		m, field := byteMachine{t, x, vnni}, fmt.Sprintf("bytes[%d].", i)
		rows, vectors := 6, 2
		if x.wide {
			rows, vectors = 8, 3
		}
		t.declared.set(field+"rows", rows)
		t.declared.set(field+"columns", vectors*t.width/4)
		m.kernel(field+"block", rows, vectors)
		m.kernel(field+"line", 1, 4*edge/t.width)
		m.signed(field + "signed")
	}
}

// columnBytes is the size of the coordinates that one step takes of a column. Those of a row have 4.
func (m byteMachine) columnBytes() int {
	if m.vnni {
		return 4
	}
	return 2
}

func (m byteMachine) loadColumns(dst vector, from address) {
	if m.vnni {
		m.load(dst, from)
	} else {
		x86Code.VPMOVZXBW(m.x.memory(from), m.x.vector(dst))
	}
}

func (m byteMachine) broadcastWord(dst vector, from operand.Mem) {
	x86Code.VBROADCASTSS(from, m.x.vector(dst))
}

func (m byteMachine) accumulate(sum, unsigned, signed, scratch vector) {
	v := m.x.vector
	switch {
	case !m.vnni:
		x86Code.VPMADDWD(v(signed), v(unsigned), v(scratch))
		x86Code.VPADDD(v(scratch), v(sum), v(sum))
	case m.x.wide:
		x86Code.VPDPBUSD(v(signed), v(unsigned), v(sum))
	default:
		// Go's assembler has only the encoding of AVX-512. That of AVX-VNNI is VEX.256.66.0F38.W0 50 /r.
		for _, b := range []vector{0xc4, 0xe2 ^ sum>>3<<7 ^ signed>>3<<5, 0x7d ^ unsigned<<3, 0x50, 0xc0 | sum&7<<3 | signed&7} {
			x86Code.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{operand.U8(b)}})
		}
	}
}

// kernel emits a simd.byteKernel. It moves over the tile as a pair kernel does.
func (m byteMachine) kernel(field string, rows, vectors int) {
	const a, b, aStride, bStride, depth, ahead, count, scratch, output, row, column, block pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	v, perVector := m.x.vector, m.width/4
	sum := func(i, j int) vector { return vector(i*vectors + j) }
	spare := vector(rows * vectors)
	// place points dst at the argument with that name, so many numbers of the given size on.
	place := func(dst pointer, name string, index pointer, size int) {
		m.argument(dst, name)
		m.x.addScaled(dst, index, size)
	}
	m.routine(field, slices.Concat(
		parameters("*T", "to", "from", "rowScales", "columnScales"), parameters("*byte", "a", "b", "ahead"), parameters("*int32", "rowTerms", "columnTerms"),
		parameters("int", "steps", "aStride", "bStride", "count", "blockStep", "aheadStep"), parameters("int32", "factor"),
	), func() {
		for p, name := range []string{aStride: "aStride", bStride: "bStride", ahead: "ahead", count: "count", block: "b"} {
			if name != "" {
				m.argument(pointer(p), name)
			}
		}
		for _, p := range []pointer{output, row, column} {
			m.clear(p)
		}
		m.label("block")
		for s := range spare {
			m.zero(s)
		}
		place(a, "a", row, 4)
		m.move(b, block)
		m.argument(depth, "steps")
		m.label("steps")
		for u := range 2 {
			held := func(j int) vector { return vector(m.registers - 1 - j) }
			for j := range vectors {
				m.loadColumns(held(j), address{b, bStride, u, j * perVector * m.columnBytes()})
			}
			for i := range rows {
				m.broadcastWord(spare, m.x.memory(address{a, aStride, u, 4 * i}))
				for j := range vectors {
					m.accumulate(sum(i, j), held(j), spare, spare+1)
				}
			}
		}
		if rows > 1 {
			m.prefetch(at(ahead, 0))
			m.addArgument(ahead, "aheadStep")
		}
		m.x.addScaled(a, aStride, 2)
		m.x.addScaled(b, bStride, 2)
		m.repeat(depth, 2, "steps")

		// factor·sum + the two terms, in integers.
		m.broadcastWord(spare, x86Argument("factor"))
		place(a, "rowTerms", row, 4)
		place(b, "columnTerms", column, 4)
		for i := range rows {
			m.broadcastWord(spare+1, m.x.memory(at(a, 4*i)))
			for j := range vectors {
				s := v(sum(i, j))
				x86Code.VPMULLD(v(spare), s, s)
				x86Code.VPADDD(v(spare+1), s, s)
				x86Code.VPADDD(m.x.memory(at(b, j*m.width)), s, s)
			}
		}

		place(a, "rowScales", row, m.size)
		place(b, "columnScales", column, m.size)
		place(depth, "to", output, m.size)
		scale := func(add bool) {
			value, ofRow, both := spare, spare+1, spare+2
			for i := range rows {
				m.broadcast(ofRow, at(a, i*m.size))
				for j := 0; j < vectors*perVector; j += m.lanes() {
					m.convert(value, sum(i, j/perVector), j%perVector > 0)
					m.load(both, at(b, j*m.size))
					m.binary(opMul, both, both, ofRow)
					if offset := (i*edge + j) * m.size; add {
						m.load(spare+3, at(scratch, offset))
						m.fma(value, value, both, spare+3)
					} else {
						m.binary(opMul, value, value, both)
					}
					m.store(at(depth, (i*edge+j)*m.size), value)
				}
			}
		}
		m.argument(scratch, "from")
		m.jumpIfZero(scratch, "first")
		m.x.addScaled(scratch, output, m.size)
		scale(true)
		m.jump("next")
		m.label("first")
		scale(false)
		m.label("next")
		m.advance(output, rows*edge)
		if rows > 1 {
			m.advance(row, rows)
		} else {
			m.advance(column, edge)
			m.addArgument(block, "blockStep")
		}
		m.repeat(count, 1, "block")
	})
}

// convert turns integers into floating-point numbers. In float64 it takes one half of them.
func (m byteMachine) convert(dst, src vector, upper bool) {
	v := m.x.vector
	half := func(of vector) reg.Register {
		return reg.Vector.Lookup(reg.Index(of), map[bool]reg.Spec{false: reg.S128, true: reg.S256}[m.x.wide])
	}
	switch {
	case m.size == 4:
		x86Code.VCVTDQ2PS(v(src), v(dst))
		return
	case upper && m.x.wide:
		x86Code.VEXTRACTI64X4(operand.U8(1), v(src), half(dst))
		src = dst
	case upper:
		x86Code.VEXTRACTI128(operand.U8(1), v(src), half(dst))
		src = dst
	}
	x86Code.VCVTDQ2PD(half(src), v(dst))
}

// signed emits the subtraction of 128 from each of n bytes. Without VNNI it widens them to 16 bits.
func (m byteMachine) signed(field string) {
	const dst, src, remaining, table pointer = 0, 1, 2, 3
	v, step := m.x.vector, m.width*m.columnBytes()/4
	m.routine(field, slices.Concat(parameters("*byte", "dst", "src"), parameters("int", "n")), func() {
		for p, name := range []string{dst: "dst", src: "src", remaining: "n"} {
			m.argument(pointer(p), name)
		}
		subtract, offset := x86Code.VPSUBW, uint64(0x00800080)
		if m.vnni {
			subtract, offset = x86Code.VPSUBB, 0x80808080
		}
		m.constants(table, m.table.name())
		m.broadcastWord(1, m.x.memory(at(table, m.table.offset(offset))))
		m.label("vector")
		m.loadColumns(0, at(src, 0))
		subtract(v(1), v(0), v(0))
		m.store(at(dst, 0), 0)
		m.advance(dst, m.width)
		m.advance(src, step)
		m.repeat(remaining, step, "vector")
	})
}
