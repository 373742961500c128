package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// rounding emits the routines that turn points into bytes. They wait for memory, so
// both sets of x86 have them in AVX2, on four numbers at a time in float64.
func (m byteMachine) rounding() {
	const dst, x, done, remaining, scratch pointer = 0, 1, 2, 3, 4
	c, memory := x86Code, m.x.memory
	loadWide := func(v reg.Register, offset int) {
		m.x.pick(c.VCVTPS2PD, c.VMOVUPD)(memory(at(x, offset*m.size)), v)
	}
	magnitude := reg.Y15 // the bits of a float64 other than its sign
	start := func() {
		m.argument(dst, "dst")
		m.argument(x, "x")
		m.argument(remaining, "n")
		c.VPCMPEQQ(magnitude, magnitude, magnitude)
		c.VPSRLQ(operand.U8(1), magnitude, magnitude)
	}

	m.routine("largest", slices.Concat(parameters("*float64", "dst"), parameters("*T", "x"), parameters("int", "n")), func() {
		start()
		largest := []reg.Register{reg.Y0, reg.Y1, reg.Y2, reg.Y3}
		for _, v := range largest {
			c.VXORPD(v, v, v)
		}
		m.label("sixteen")
		for i, v := range largest {
			loadWide(reg.Y4, 4*i)
			c.VANDPD(magnitude, reg.Y4, reg.Y4)
			c.VMAXPD(reg.Y4, v, v)
		}
		m.advance(x, 16*m.size)
		m.repeat(remaining, 16, "sixteen")
		for _, v := range largest[1:] {
			c.VMAXPD(v, reg.Y0, reg.Y0)
		}
		c.VMOVUPD(reg.Y0, memory(at(dst, 0)))
	})

	m.routine("round", slices.Concat(
		parameters("*byte", "dst"), parameters("*T", "x"), parameters("*int", "done"), parameters("int", "n"),
		parameters("float64", "factor", "tolerance"), parameters("int32", "offset"),
	), func() {
		factor, tolerance, offset := reg.Y14, reg.Y13, reg.X12
		start()
		c.VBROADCASTSD(x86Argument("factor"), factor)
		c.VBROADCASTSD(x86Argument("tolerance"), tolerance)
		c.VBROADCASTSS(x86Argument("offset"), offset)
		m.clear(done)
		m.label("four")
		scaled, integers, miss := reg.Y0, reg.X1, reg.Y2
		loadWide(scaled, 0)
		c.VMULPD(factor, scaled, scaled)
		c.VCVTPD2DQY(scaled, integers)
		c.VCVTDQ2PD(integers, miss)
		c.VSUBPD(scaled, miss, miss)
		c.VANDPD(magnitude, miss, miss)
		c.VANDPD(magnitude, scaled, scaled)
		c.VMULPD(tolerance, scaled, scaled)
		const notLessOrEqual = operand.U8(0x16)
		c.VCMPPD(notLessOrEqual, scaled, miss, miss)
		c.VPADDD(offset, integers, integers)
		c.VPSRLD(operand.U8(8), integers, reg.X3) // which clears the upper half of Y3
		c.VPOR(reg.Y3, miss, miss)
		c.VPTEST(miss, miss)
		c.JNZ(operand.LabelRef("stop"))
		c.VPACKUSDW(integers, integers, integers)
		c.VPACKUSWB(integers, integers, integers)
		c.VMOVD(integers, memory(address{dst, done, 1, 0}))
		m.advance(x, 4*m.size)
		m.advance(done, 4)
		m.repeat(remaining, 4, "four")
		m.label("stop")
		m.argument(scratch, "done")
		c.MOVQ(x86Pointers[done], memory(at(scratch, 0)))
	})

	m.routine("moments", slices.Concat(parameters("*int32", "dst"), parameters("*byte", "x"), parameters("int", "n")), func() {
		start()
		sums, squares, ones := reg.X0, reg.X1, reg.X2
		c.VPXOR(sums, sums, sums)
		c.VPXOR(squares, squares, squares)
		c.VPCMPEQW(ones, ones, ones)
		c.VPSRLW(operand.U8(15), ones, ones)
		m.label("eight")
		c.VPMOVZXBW(memory(at(x, 0)), reg.X3)
		c.VPMADDWD(ones, reg.X3, reg.X4)
		c.VPADDD(reg.X4, sums, sums)
		c.VPMADDWD(reg.X3, reg.X3, reg.X4)
		c.VPADDD(reg.X4, squares, squares)
		m.advance(x, 8)
		m.repeat(remaining, 8, "eight")
		c.VPHADDD(squares, sums, sums)
		c.VPHADDD(sums, sums, sums)
		c.VMOVQ(sums, memory(at(dst, 0)))
	})
}
