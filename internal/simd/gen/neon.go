package main

import (
	"bytes"
	"fmt"
	"math/bits"
)

// neon emits arm64 assembly, which avo cannot. A vector is a pair of NEON
// registers, so the machine has the shape of AVX2: 16 vectors of 32 bytes.
type neon struct {
	bytes.Buffer
	size    int
	offsets map[string]int // of the arguments
}

// neonScratch is an integer register that no pointer names.
const neonScratch = "R15"

// Go's assembler lacks most vector floating-point instructions. These are their
// encodings for four singles with all registers 0; bit 22 selects two doubles.
type encoding struct {
	name string
	word uint32
}

func (e encoding) onDoubles() encoding { return encoding{e.name, e.word | 1<<22} }

var (
	neonSqrt     = encoding{"fsqrt", 0x6ea1f800}
	neonAddPairs = encoding{"faddp", 0x6e20d400}
	neonGreater  = encoding{"fcmgt", 0x6ea0e400}
	neonEncoded  = map[operation]encoding{
		opAdd: {"fadd", 0x4e20d400}, opSub: {"fsub", 0x4ea0d400}, opMul: {"fmul", 0x6e20dc00},
		opDiv: {"fdiv", 0x6e20fc00}, opMin: {"fmin", 0x4ea0f400}, opMax: {"fmax", 0x4e20f400},
	}
	neonBitwise = map[operation]string{opAnd: "VAND", opOr: "VORR", opXor: "VEOR"}
	neonZips    = map[operation]string{opZipLow: "VZIP1", opZipHigh: "VZIP2"}
)

func (m *neon) emit(format string, args ...any) { fmt.Fprintf(m, "\t"+format+"\n", args...) }

func (m *neon) encoded(e encoding, dst, a, b int) {
	m.emit("WORD $0x%08x // %s v%d, v%d, v%d", e.word|uint32(m.size/8<<22|b<<16|a<<5|dst), e.name, dst, a, b)
}

// elements names register r as a vector of numbers.
func (m *neon) elements(r int) string {
	return fmt.Sprintf("V%d.%s", r, map[int]string{4: "S4", 8: "D2"}[m.size])
}

func half(v vector, h int) int { return 2*int(v) + h }

func (m *neon) begin(name string, size int, parameters []parameter) {
	m.size, m.offsets = size, map[string]int{}
	frame := 0
	for _, p := range parameters {
		bytes := 8
		if p.kind == "T" {
			bytes = size
		}
		m.offsets[p.name] = (frame + bytes - 1) / bytes * bytes
		frame = m.offsets[p.name] + bytes
	}
	fmt.Fprintf(m, "\nTEXT ·%s(SB), NOSPLIT, $0-%d\n", name, frame)
}

func (m *neon) end() { m.emit("RET") }

func (m *neon) argument(dst pointer, name string) {
	m.emit("MOVD %s+%d(FP), R%d", name, m.offsets[name], dst)
}

func (m *neon) addArgument(dst pointer, name string) {
	m.emit("MOVD %s+%d(FP), %s", name, m.offsets[name], neonScratch)
	m.emit("ADD %s, R%d", neonScratch, dst)
}

func (m *neon) constants(dst pointer, table string) { m.emit("MOVD $·%s(SB), R%d", table, dst) }
func (m *neon) move(dst, src pointer)               { m.emit("MOVD R%d, R%d", src, dst) }
func (m *neon) clear(dst pointer)                   { m.emit("MOVD ZR, R%d", dst) }
func (m *neon) add(dst, src pointer)                { m.emit("ADD R%d, R%d", src, dst) }
func (m *neon) advance(dst pointer, bytes int)      { m.emit("ADD $%d, R%d", bytes, dst) }
func (m *neon) label(name string)                   { fmt.Fprintf(m, "%s:\n", name) }
func (m *neon) jump(label string)                   { m.emit("B %s", label) }
func (m *neon) jumpIfZero(p pointer, label string)  { m.emit("CBZ R%d, %s", p, label) }

func (m *neon) repeat(counter pointer, step int, label string) {
	m.emit("SUBS $%d, R%d", step, counter)
	m.emit("BGT %s", label)
}

// base returns a register that holds the address without its offset.
func (m *neon) base(a address) string {
	if a.scale == 0 {
		return fmt.Sprintf("R%d", a.base)
	}
	m.emit("ADD R%d<<%d, R%d, %s", a.index, bits.TrailingZeros(uint(a.scale)), a.base, neonScratch)
	return neonScratch
}

func (m *neon) loadIndex(dst pointer, from address) {
	m.emit("MOVWU %d(%s), R%d", from.offset, m.base(from), dst)
}

func (m *neon) load(dst vector, from address) {
	m.emit("FLDPQ %d(%s), (F%d, F%d)", from.offset, m.base(from), half(dst, 0), half(dst, 1))
}

func (m *neon) loadPieces(dst vector, from address, stride int) {
	base := m.base(from)
	for h := range 2 {
		m.emit("FMOVQ %d(%s), F%d", from.offset+h*stride, base, half(dst, h))
	}
}

func (m *neon) store(to address, src vector) {
	m.emit("FSTPQ (F%d, F%d), %d(%s)", half(src, 0), half(src, 1), to.offset, m.base(to))
}

func (m *neon) storeSum(to address, src, _ vector) {
	low := half(src, 0)
	m.encoded(neonEncoded[opAdd], low, low, half(src, 1))
	m.encoded(neonAddPairs, low, low, low)
	m.emit("FMOVD F%d, %d(%s)", low, to.offset, m.base(to))
}

func (m *neon) addWidened(sum vector, from address, scratch vector) {
	low, high := half(scratch, 0), half(scratch, 1)
	if m.size == 8 {
		m.load(scratch, from)
	} else {
		m.emit("FMOVQ %d(%s), F%d", from.offset, m.base(from), low)
		m.encoded(encoding{"fcvtl2", 0x4e617800}, high, low, 0)
		m.encoded(encoding{"fcvtl", 0x0e617800}, low, low, 0)
	}
	for h := range 2 {
		m.encoded(neonEncoded[opAdd].onDoubles(), half(sum, h), half(sum, h), half(scratch, h))
	}
}

func (m *neon) broadcastWideArgument(dst vector, name string) {
	m.emit("MOVD %s+%d(FP), %s", name, m.offsets[name], neonScratch)
	for h := range 2 {
		m.emit("VDUP %s, V%d.D2", neonScratch, half(dst, h))
	}
}

func (m *neon) storeNarrowed(to address, a, b vector) {
	for h := range 2 {
		m.encoded(neonEncoded[opMul].onDoubles(), half(a, h), half(a, h), half(b, h))
	}
	if m.size == 8 {
		m.store(to, a)
		return
	}
	low := half(a, 0)
	m.encoded(encoding{"fcvtn", 0x0e616800}, low, low, 0)
	m.encoded(encoding{"fcvtn2", 0x4e616800}, low, half(a, 1), 0)
	m.emit("FMOVQ F%d, %d(%s)", low, to.offset, m.base(to))
}

// stream is an ordinary store: arm64 cores detect streaming by themselves.
func (m *neon) stream(to address, src vector) { m.store(to, src) }
func (m *neon) fence()                        {}
func (m *neon) prefetch(at address)           { m.emit("PRFM %d(%s), PLDL2KEEP", at.offset, m.base(at)) }

func (m *neon) broadcast(dst vector, from address) {
	base := m.base(from)
	if from.offset != 0 {
		m.emit("ADD $%d, %s, %s", from.offset, base, neonScratch)
		base = neonScratch
	}
	m.emit("VLD1R (%s), [%s]", base, m.elements(half(dst, 0)))
	m.copy(half(dst, 1), half(dst, 0))
}

func (m *neon) broadcastArgument(dst vector, name string) {
	m.emit("%s %s+%d(FP), %s", map[int]string{4: "MOVWU", 8: "MOVD"}[m.size], name, m.offsets[name], neonScratch)
	for h := range 2 {
		m.emit("VDUP %s, %s", neonScratch, m.elements(half(dst, h)))
	}
}

func (m *neon) copy(dst, src int) {
	if dst != src {
		m.emit("VMOV V%d.B16, V%d.B16", src, dst)
	}
}

func (m *neon) binary(op operation, dst, a, b vector) {
	for h := range 2 {
		d, x, y := half(dst, h), half(a, h), half(b, h)
		if name, ok := neonBitwise[op]; ok {
			m.emit("%s V%d.B16, V%d.B16, V%d.B16", name, y, x, d)
		} else if name, ok := neonZips[op]; ok {
			m.emit("%s %s, %s, %s", name, m.elements(y), m.elements(x), m.elements(d))
		} else {
			m.encoded(neonEncoded[op], d, x, y)
		}
	}
}

func (m *neon) fma(dst, a, b, c vector) {
	sum := dst
	if dst != c && (dst == a || dst == b) {
		sum = 15
	}
	for h := range 2 {
		m.copy(half(sum, h), half(c, h))
		m.emit("VFMLA %s, %s, %s", m.elements(half(b, h)), m.elements(half(a, h)), m.elements(half(sum, h)))
		m.copy(half(dst, h), half(sum, h))
	}
}

func (m *neon) sqrt(dst, a vector) {
	for h := range 2 {
		m.encoded(neonSqrt, half(dst, h), half(a, h), 0)
	}
}

func (m *neon) shift(dst, a vector, left int) {
	name := "VSHL"
	if left < 0 {
		name, left = "VUSHR", -left
	}
	for h := range 2 {
		m.emit("%s $%d, %s, %s", name, left, m.elements(half(a, h)), m.elements(half(dst, h)))
	}
}

func (m *neon) selectLess(dst, a, b, x, y vector) {
	for h := range 2 {
		mask := half(15, h)
		m.encoded(neonGreater, mask, half(b, h), half(a, h))
		m.emit("VBSL V%d.B16, V%d.B16, V%d.B16", half(y, h), half(x, h), mask)
		m.copy(half(dst, h), mask)
	}
}
