package main

import (
	"github.com/mmcloughlin/avo/attr"
	avo "github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// x86 emits AVX2+FMA, or AVX-512 F+DQ if wide, through avo.
type x86 struct {
	wide bool
	size int
}

var x86Code = avo.NewContext()

var x86Pointers = []reg.Register{
	reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8, reg.R9, reg.R10, reg.R11, reg.R12, reg.R13,
}

type instruction = func(...operand.Op)

var x86Binary = map[operation][2]instruction{
	opAdd: {x86Code.VADDPS, x86Code.VADDPD}, opSub: {x86Code.VSUBPS, x86Code.VSUBPD},
	opMul: {x86Code.VMULPS, x86Code.VMULPD}, opDiv: {x86Code.VDIVPS, x86Code.VDIVPD},
	opMin: {x86Code.VMINPS, x86Code.VMINPD}, opMax: {x86Code.VMAXPS, x86Code.VMAXPD},
	opAnd: {x86Code.VANDPS, x86Code.VANDPD}, opOr: {x86Code.VORPS, x86Code.VORPD}, opXor: {x86Code.VXORPS, x86Code.VXORPD},
	opZipLow: {x86Code.VUNPCKLPS, x86Code.VUNPCKLPD}, opZipHigh: {x86Code.VUNPCKHPS, x86Code.VUNPCKHPD},
}

func (m *x86) pick(single, double instruction) instruction {
	if m.size == 4 {
		return single
	}
	return double
}

func (m *x86) vector(v vector) reg.Register {
	if m.wide {
		return reg.Vector.Lookup(reg.Index(v), reg.S512)
	}
	return reg.Vector.Lookup(reg.Index(v), reg.S256)
}

func (m *x86) memory(a address) operand.Mem {
	mem := operand.Mem{Base: x86Pointers[a.base], Disp: a.offset}
	if a.scale != 0 {
		mem = mem.Idx(x86Pointers[a.index], uint8(a.scale))
	}
	return mem
}

func x86Argument(name string) operand.Mem {
	resolved, err := x86Code.Param(name).Resolve()
	check(err)
	return resolved.Addr
}

func (m *x86) begin(name string, size int, parameters []parameter) {
	m.size = size
	x86Code.Function(name)
	x86Code.Attributes(attr.NOSPLIT)
	x86Code.SignatureExpr("func" + signature(parameters, size))
}

func (m *x86) end() {
	x86Code.VZEROUPPER()
	x86Code.RET()
}

func (m *x86) argument(dst pointer, name string) { x86Code.MOVQ(x86Argument(name), x86Pointers[dst]) }
func (m *x86) addArgument(dst pointer, name string) {
	x86Code.ADDQ(x86Argument(name), x86Pointers[dst])
}
func (m *x86) move(dst, src pointer)          { x86Code.MOVQ(x86Pointers[src], x86Pointers[dst]) }
func (m *x86) clear(dst pointer)              { x86Code.XORQ(x86Pointers[dst], x86Pointers[dst]) }
func (m *x86) add(dst, src pointer)           { x86Code.ADDQ(x86Pointers[src], x86Pointers[dst]) }
func (m *x86) advance(dst pointer, bytes int) { x86Code.ADDQ(operand.I32(bytes), x86Pointers[dst]) }
func (m *x86) label(name string)              { x86Code.Label(name) }
func (m *x86) jump(label string)              { x86Code.JMP(operand.LabelRef(label)) }

func (m *x86) constants(dst pointer, table string) {
	x86Code.LEAQ(operand.NewDataAddr(operand.Symbol{Name: "·" + table}, 0), x86Pointers[dst])
}

func (m *x86) loadIndex(dst pointer, from address) {
	x86Code.MOVL(m.memory(from), x86Pointers[dst].(reg.GP).As32())
}

func (m *x86) jumpIfZero(p pointer, label string) {
	x86Code.TESTQ(x86Pointers[p], x86Pointers[p])
	x86Code.JZ(operand.LabelRef(label))
}

func (m *x86) repeat(counter pointer, step int, label string) {
	x86Code.SUBQ(operand.I32(step), x86Pointers[counter])
	x86Code.JG(operand.LabelRef(label))
}

func (m *x86) load(dst vector, from address) { x86Code.VMOVUPS(m.memory(from), m.vector(dst)) }
func (m *x86) store(to address, src vector)  { x86Code.VMOVUPS(m.vector(src), m.memory(to)) }
func (m *x86) stream(to address, src vector) { x86Code.VMOVNTPS(m.vector(src), m.memory(to)) }
func (m *x86) fence()                        { x86Code.SFENCE() }
func (m *x86) prefetch(at address)           { x86Code.PREFETCHT1(m.memory(at)) }

func (m *x86) storeSum(to address, src, scratch vector) {
	part := func(v vector, size reg.Spec) reg.Register { return reg.Vector.Lookup(reg.Index(v), size) }
	x, spareX := part(src, reg.S128), part(scratch, reg.S128)
	y, spareY := part(src, reg.S256), part(scratch, reg.S256)
	if m.wide {
		x86Code.VEXTRACTF64X4(operand.U8(1), m.vector(src), spareY)
		x86Code.VADDPD(spareY, y, y)
	}
	x86Code.VEXTRACTF128(operand.U8(1), y, spareX)
	x86Code.VADDPD(spareX, x, x)
	x86Code.VUNPCKHPD(x, x, spareX)
	x86Code.VADDSD(spareX, x, x)
	x86Code.VMOVSD(x, m.memory(to))
}

func (m *x86) addWidened(sum vector, from address, scratch vector) {
	m.pick(x86Code.VCVTPS2PD, x86Code.VMOVUPS)(m.memory(from), m.vector(scratch))
	x86Code.VADDPD(m.vector(scratch), m.vector(sum), m.vector(sum))
}

func (m *x86) broadcastWideArgument(dst vector, name string) {
	x86Code.VBROADCASTSD(x86Argument(name), m.vector(dst))
}

func (m *x86) storeNarrowed(to address, a, b vector) {
	x86Code.VMULPD(m.vector(b), m.vector(a), m.vector(a))
	result := m.vector(a)
	switch {
	case m.size == 8:
	case m.wide:
		result = reg.Vector.Lookup(reg.Index(a), reg.S256)
		x86Code.VCVTPD2PS(m.vector(a), result)
	default:
		result = reg.Vector.Lookup(reg.Index(a), reg.S128)
		x86Code.VCVTPD2PSY(m.vector(a), result)
	}
	x86Code.VMOVUPS(result, m.memory(to))
}

func (m *x86) loadPieces(dst vector, from address, stride int) {
	v, mem := m.vector(dst), m.memory(from)
	if !m.wide {
		x86Code.VBROADCASTF128(mem, v)
		x86Code.VINSERTF128(operand.U8(1), mem.Offset(stride), v, v)
		return
	}
	x86Code.VBROADCASTF32X4(mem, v)
	for piece := 1; piece < 4; piece++ {
		x86Code.VINSERTF32X4(operand.U8(piece), mem.Offset(piece*stride), v, v)
	}
}

func (m *x86) broadcast(dst vector, from address) {
	m.pick(x86Code.VBROADCASTSS, x86Code.VBROADCASTSD)(m.memory(from), m.vector(dst))
}

func (m *x86) broadcastArgument(dst vector, name string) {
	m.pick(x86Code.VBROADCASTSS, x86Code.VBROADCASTSD)(x86Argument(name), m.vector(dst))
}

func (m *x86) binary(op operation, dst, a, b vector) {
	m.pick(x86Binary[op][0], x86Binary[op][1])(m.vector(b), m.vector(a), m.vector(dst))
}

func (m *x86) fma(dst, a, b, c vector) {
	if dst == b {
		a, b = b, a
	}
	if dst == a && dst != c {
		m.pick(x86Code.VFMADD213PS, x86Code.VFMADD213PD)(m.vector(c), m.vector(b), m.vector(dst))
		return
	}
	if dst != c {
		x86Code.VMOVAPS(m.vector(c), m.vector(dst))
	}
	m.pick(x86Code.VFMADD231PS, x86Code.VFMADD231PD)(m.vector(b), m.vector(a), m.vector(dst))
}

func (m *x86) sqrt(dst, a vector) {
	m.pick(x86Code.VSQRTPS, x86Code.VSQRTPD)(m.vector(a), m.vector(dst))
}

func (m *x86) shift(dst, a vector, left int) {
	shift := m.pick(x86Code.VPSLLD, x86Code.VPSLLQ)
	if left < 0 {
		shift, left = m.pick(x86Code.VPSRLD, x86Code.VPSRLQ), -left
	}
	shift(operand.U8(left), m.vector(a), m.vector(dst))
}

// lookup needs AVX-512.
func (m *x86) lookup(dst, index, low, high vector) {
	if dst != index {
		x86Code.VMOVAPS(m.vector(index), m.vector(dst))
	}
	m.pick(x86Code.VPERMI2PS, x86Code.VPERMI2PD)(m.vector(high), m.vector(low), m.vector(dst))
}

func (m *x86) selectLess(dst, a, b, x, y vector) {
	const lessQuiet = operand.U8(0x11)
	compare := m.pick(x86Code.VCMPPS, x86Code.VCMPPD)
	if m.wide {
		compare(lessQuiet, m.vector(b), m.vector(a), reg.K1)
		m.pick(x86Code.VBLENDMPS, x86Code.VBLENDMPD)(m.vector(x), m.vector(y), reg.K1, m.vector(dst))
		return
	}
	compare(lessQuiet, m.vector(b), m.vector(a), reg.Y15)
	x86Code.VBLENDVPS(reg.Y15, m.vector(x), m.vector(y), m.vector(dst))
}
