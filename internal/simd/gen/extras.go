package main

// A flusher can make its arithmetic give 0 in place of a subnormal number, which
// would take an Intel core over a hundred cycles. Arm cores take no longer for one.
type flusher interface {
	// control loads the floating-point control word.
	control(from address)
}

// flushing emits body so that it flushes subnormal results if the argument flush
// is not 0. Go's ABI fixes the control word, so there is none to save.
// Both words have every status flag set, since raising one is slow too.
func (t *target) flushing(body func()) {
	const scratch pointer = 11
	const standard, flushToZero = 0x1fbf, 0x8000
	control := func(word uint64, label string) {
		if m, ok := t.machine.(flusher); ok {
			t.argument(scratch, "flush")
			t.jumpIfZero(scratch, label)
			t.constants(scratch, t.table.name())
			m.control(at(scratch, t.table.offset(word)))
			t.label(label)
		}
	}
	control(standard|flushToZero, "flushing")
	body()
	control(standard, "restored")
}

func (m *x86) control(from address) { x86Code.VLDMXCSR(m.memory(from)) }

// avx512 returns the machine, for the instructions that only AVX-512 has, or nil.
func (t *target) avx512() *x86 {
	if m, ok := t.machine.(*x86); ok && m.wide {
		return m
	}
	return nil
}

// fmaFrom adds to sum the product of a and the one number at an address.
func (m *x86) fmaFrom(sum, a vector, from address) {
	m.pick(x86Code.VFMADD231PS_BCST, x86Code.VFMADD231PD_BCST)(m.memory(from), m.vector(a), m.vector(sum))
}

// fms sets dst to a·b − c. dst may be a, but neither of the others.
func (m *x86) fms(dst, a, b, c vector) {
	if dst != a {
		x86Code.VMOVAPS(m.vector(a), m.vector(dst))
	}
	m.pick(x86Code.VFMSUB213PS, x86Code.VFMSUB213PD)(m.vector(c), m.vector(b), m.vector(dst))
}

// scale sets dst to a·2^⌊exponent⌋.
func (m *x86) scale(dst, a, exponent vector) {
	m.pick(x86Code.VSCALEFPS, x86Code.VSCALEFPD)(m.vector(exponent), m.vector(a), m.vector(dst))
}

// broadcastPair fills dst with copies of two numbers.
func (m *x86) broadcastPair(dst vector, from address) {
	m.pick(x86Code.VBROADCASTSD, x86Code.VBROADCASTF32X4)(m.memory(from), m.vector(dst))
}
