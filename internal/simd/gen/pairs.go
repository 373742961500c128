package main

import (
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// A summand is what a kernel of simd.Pairs sums. The order is that of simd.Summand.
type summand int

const (
	products       summand = iota // a·b
	expansion                     // a·b, to be taken from the weights of the row and the column
	square                        // (a−b)²
	weightedSquare                // w·(a−b)², with a weight w for each step of depth
)

// pairs emits the kernels that form a tile from two blocks of packed points.
func (t *target) pairs() {
	for of, name := range []string{"Products", "Expansion", "Differences", "WeightedDifferences"} {
		t.pairKernel("pairBlock["+name+"]", min(8, (t.registers-4)/3), 3, summand(of))
		t.pairKernel("pairLine["+name+"]", 1, edge/t.lanes(), summand(of))
	}
}

// The pointers of a pair kernel.
const (
	pairA, pairB, pairAStride, pairAStride3, pairBStride, pairBStride3 pointer = 0, 1, 2, 3, 4, 5
	pairDepth, pairAhead, pairCount, pairScratch                       pointer = 6, 7, 8, 9
	pairOutput, pairInput                                              pointer = 10, 11 // how far it has moved in the tile, and in a or b
)

// pairSums describes the rows×vectors sums that a pair kernel holds in its lowest registers.
type pairSums struct {
	*target
	rows, vectors int
	of            summand
}

func (s pairSums) sum(i, j int) vector { return vector(i*s.vectors + j) }
func (s pairSums) spare() vector       { return vector(s.rows * s.vectors) }

// pairKernel emits a simd.pairKernel. One of several rows goes down a panel of the
// tile, and one of a single row goes along blocks of columns.
func (t *target) pairKernel(field string, rows, vectors int, of summand) {
	const unroll = 4 // A core that is shared by two threads issues too few instructions for a shorter loop.
	s := pairSums{t, rows, vectors, of}
	t.routine(field, slices.Concat(
		parameters("*T", "to", "from", "a", "b", "ahead", "ofRow", "ofColumn", "seed", "least", "lowest"),
		parameters("int", "depth", "aStride", "bStride", "count", "blockStep", "aheadStep"), parameters("T", "alpha"),
	), func() {
		for stride, name := range []string{pairAStride: "aStride", pairBStride: "bStride"} {
			if p := pointer(stride); name != "" {
				t.argument(p, name)
				t.move(p+1, p)
				t.add(p+1, p)
				t.add(p+1, p)
			}
		}
		t.argument(pairAhead, "ahead")
		t.argument(pairCount, "count")
		t.clear(pairOutput)
		t.clear(pairInput)

		if of == expansion && rows > 1 {
			s.seedLeast()
		}

		t.label("block")
		if of == expansion && rows == 1 {
			s.seedLeast()
		}
		s.start()
		t.argument(pairA, "a")
		t.argument(pairB, "b")
		if rows > 1 {
			t.add(pairA, pairInput)
		} else {
			t.add(pairB, pairInput)
		}
		t.argument(pairDepth, "depth")
		t.advance(pairDepth, 1)
		t.repeat(pairDepth, unroll, "steps")
		t.jump("rest")
		t.label("steps")
		for u := range unroll {
			s.step(u)
		}
		if of == weightedSquare {
			t.advance(pairAhead, unroll*t.size)
		} else if rows > 1 {
			t.prefetch(at(pairAhead, 0))
			t.prefetch(at(pairAhead, 64))
			t.addArgument(pairAhead, "aheadStep")
		}
		t.machine.(pairer).addScaled(pairA, pairAStride, unroll)
		t.machine.(pairer).addScaled(pairB, pairBStride, unroll)
		t.repeat(pairDepth, unroll, "steps")
		t.label("rest")
		t.advance(pairDepth, unroll-1)
		t.jumpIfZero(pairDepth, "summed")
		t.label("step")
		s.step(0)
		if of == weightedSquare {
			t.advance(pairAhead, t.size)
		}
		t.add(pairA, pairAStride)
		t.add(pairB, pairBStride)
		t.repeat(pairDepth, 1, "step")

		t.label("summed")
		s.finish()
		t.advance(pairOutput, rows*edge*t.size)
		if rows > 1 {
			t.advance(pairInput, rows*t.size)
		} else {
			t.addArgument(pairInput, "blockStep")
		}
		t.repeat(pairCount, 1, "block")
		if of == expansion && rows > 1 {
			s.lowerLowest()
		}
	})
}

// each calls do for every sum, with its offset in the tile.
func (s pairSums) each(do func(sum vector, offset int)) {
	for i := range s.rows {
		for j := range s.vectors {
			do(s.sum(i, j), i*edge*s.size+j*s.width)
		}
	}
}

// ofColumns points dst at the current columns of the argument with that name.
func (s pairSums) ofColumns(dst pointer, name string) {
	s.argument(dst, name)
	if s.rows == 1 {
		s.add(dst, pairOutput)
	}
}

// addWeights adds those of each sum's row and column. Starting from them would save an addition,
// but the sums would then be large all along, and twice as noisy.
func (s pairSums) addWeights() {
	ofRow, both := s.spare(), s.spare()+1
	s.argument(pairA, "ofRow")
	if s.rows > 1 {
		s.add(pairA, pairInput)
	}
	s.ofColumns(pairB, "ofColumn")
	for i := range s.rows {
		s.broadcast(ofRow, at(pairA, i*s.size))
		for j := range s.vectors {
			s.load(both, at(pairB, j*s.width))
			s.binary(opAdd, both, both, ofRow)
			s.binary(opSub, s.sum(i, j), both, s.sum(i, j))
		}
	}
}

// start clears the sums, and prefetches those of the earlier runs.
func (s pairSums) start() {
	if s.of == weightedSquare {
		s.argument(pairAhead, "ahead")
	}
	s.each(func(sum vector, _ int) { s.zero(sum) })
	s.argument(pairScratch, "from")
	s.jumpIfZero(pairScratch, "started")
	s.add(pairScratch, pairOutput)
	s.each(func(_ vector, offset int) {
		if offset%64 == 0 {
			s.prefetch(at(pairScratch, offset))
		}
	})
	s.label("started")
}

// step adds the terms of the coordinate that lies u steps on.
func (s pairSums) step(u int) {
	place := func(base, stride pointer, offset int) address {
		return []address{at(base, offset), {base, stride, 1, offset}, {base, stride, 2, offset}, {base, stride + 1, 1, offset}}[u]
	}
	element, term, weight, weighted := s.spare(), s.spare()+1, s.spare()+2, s.spare()+3
	if s.of == weightedSquare {
		s.broadcast(weight, at(pairAhead, u*s.size))
	}
	// B stays in registers across the rows if there is room, and is reloaded if not.
	temporaries := map[summand]int{products: 1, expansion: 1, square: 2, weightedSquare: 4}[s.of]
	keepB := (s.rows+1)*s.vectors+temporaries <= s.registers
	held := func(j int) vector { return vector(s.registers - 1 - j) }
	if keepB {
		for j := range s.vectors {
			s.load(held(j), place(pairB, pairBStride, j*s.width))
		}
	}
	for i := range s.rows {
		s.broadcast(element, place(pairA, pairAStride, i*s.size))
		for j := range s.vectors {
			operand, sum := held(j), s.sum(i, j)
			if !keepB {
				operand = term
				s.load(term, place(pairB, pairBStride, j*s.width))
			}
			switch s.of {
			case products, expansion:
				s.fma(sum, element, operand, sum)
			case square:
				s.binary(opSub, term, operand, element)
				s.fma(sum, term, term, sum)
			case weightedSquare:
				s.binary(opSub, term, operand, element)
				s.binary(opMul, weighted, term, weight)
				s.fma(sum, weighted, term, sum)
			}
		}
	}
}

// finish joins the sums to those of the earlier runs, if there are any, and stores them.
func (s pairSums) finish() {
	old, alpha := s.spare(), s.spare()+1
	if s.of >= square {
		s.broadcastArgument(alpha, "alpha")
		s.argument(pairScratch, "ofRow") // nil if alpha is 1
		s.jumpIfZero(pairScratch, "scaled")
		s.each(func(sum vector, _ int) { s.binary(opMul, sum, sum, alpha) })
		s.label("scaled")
	}
	s.argument(pairScratch, "from")
	s.jumpIfZero(pairScratch, "store")
	s.add(pairScratch, pairOutput)
	s.each(func(sum vector, offset int) {
		s.load(old, at(pairScratch, offset))
		s.binary(opAdd, sum, sum, old)
	})
	s.label("store")
	if s.of == expansion {
		s.addWeights()
	}
	s.argument(pairScratch, "to")
	s.add(pairScratch, pairOutput)
	s.each(func(sum vector, offset int) { s.store(at(pairScratch, offset), sum) })
	if s.of != expansion {
		return
	}
	s.ofColumns(pairScratch, "least")
	for j := range s.vectors {
		s.load(old, at(pairScratch, j*s.width))
		for i := range s.rows {
			s.binary(opMin, old, old, s.sum(i, j))
		}
		s.store(at(pairScratch, j*s.width), old)
	}
	if s.rows == 1 {
		s.lowerLowest()
	}
}

// seedLeast starts the least entries of the current columns from those at seed.
func (s pairSums) seedLeast() {
	s.argument(pairA, "seed")
	s.ofColumns(pairScratch, "least")
	for j := range s.vectors {
		s.load(0, at(pairA, j*s.width))
		s.store(at(pairScratch, j*s.width), 0)
	}
}

// lowerLowest takes the least entries of the columns, at pairScratch, into the number at lowest.
func (s pairSums) lowerLowest() {
	s.argument(pairA, "lowest")
	s.broadcast(0, at(pairA, 0))
	for j := range s.vectors {
		s.load(1, at(pairScratch, j*s.width))
		s.binary(opMin, 0, 0, 1)
	}
	s.machine.(pairer).storeLeast(at(pairA, 0), 0, 1)
}

// A pairer has the instructions that only the pair kernels use.
type pairer interface {
	addScaled(dst, src pointer, scale int) // dst += scale·src
	// storeLeast stores the least lane of src. It spoils src and scratch, both below 16.
	storeLeast(to address, src, scratch vector)
}

func (m *x86) storeLeast(to address, src, scratch vector) {
	part := func(v vector, size reg.Spec) reg.Register { return reg.Vector.Lookup(reg.Index(v), size) }
	x, spareX, least := part(src, reg.S128), part(scratch, reg.S128), m.pick(x86Code.VMINPS, x86Code.VMINPD)
	y, spareY := part(src, reg.S256), part(scratch, reg.S256)
	if m.wide {
		x86Code.VEXTRACTF64X4(operand.U8(1), m.vector(src), spareY)
		least(spareY, y, y)
	}
	x86Code.VEXTRACTF128(operand.U8(1), y, spareX)
	least(spareX, x, x)
	x86Code.VUNPCKHPD(x, x, spareX)
	least(spareX, x, x)
	if m.size == 4 {
		x86Code.VMOVSHDUP(x, spareX)
		least(spareX, x, x)
	}
	m.pick(x86Code.VMOVSS, x86Code.VMOVSD)(x, m.memory(to))
}

func (m *neon) storeLeast(to address, src, _ vector) {
	low := half(src, 0)
	m.encoded(neonEncoded[opMin], low, low, half(src, 1))
	for range 8 / m.size {
		m.encoded(encoding{"fminp", 0x6ea0f400}, low, low, low)
	}
	m.emit("%s F%d, %d(%s)", map[int]string{4: "FMOVS", 8: "FMOVD"}[m.size], low, to.offset, m.base(to))
}

func (m *x86) addScaled(dst, src pointer, scale int) {
	x86Code.LEAQ(m.memory(address{dst, src, scale, 0}), x86Pointers[dst])
}

func (m *neon) addScaled(dst, src pointer, scale int) {
	m.emit("MOVD %s, R%d", m.base(address{dst, src, scale, 0}), dst)
}
