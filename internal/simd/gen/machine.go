package main

// A machine emits the code of one instruction set. Routines are described once,
// against this interface, and generated for each set and precision.
type machine interface {
	// begin starts a routine on numbers of the given size in bytes.
	begin(name string, size int, parameters []parameter)
	end()

	argument(dst pointer, name string)
	addArgument(dst pointer, name string)
	constants(dst pointer, table string)
	move(dst, src pointer)
	clear(dst pointer)
	add(dst, src pointer)
	advance(dst pointer, bytes int)
	// loadIndex loads an unsigned integer of 32 bits.
	loadIndex(dst pointer, from address)
	label(name string)
	jump(label string)
	jumpIfZero(p pointer, label string)
	// repeat subtracts step from counter and jumps if it is still positive.
	repeat(counter pointer, step int, label string)

	load(dst vector, from address)
	// loadPieces fills each 16 bytes of dst from an address stride further on.
	loadPieces(dst vector, from address, stride int)
	broadcast(dst vector, from address)
	broadcastArgument(dst vector, name string)
	store(to address, src vector)
	// storeSum stores the sum of the lanes of src, which are float64. It spoils src and scratch, both below 16.
	storeSum(to address, src, scratch vector)
	// addWidened adds the numbers at an address to sum, whose lanes are float64. It spoils scratch.
	addWidened(sum vector, from address, scratch vector)
	// broadcastWideArgument is broadcastArgument for a float64.
	broadcastWideArgument(dst vector, name string)
	// storeNarrowed stores the products of a and b, whose lanes are float64, as numbers. It spoils a.
	storeNarrowed(to address, a, b vector)
	// stream stores to an aligned address past the caches, until the next fence.
	stream(to address, src vector)
	fence()
	prefetch(at address)

	binary(op operation, dst, a, b vector)
	fma(dst, a, b, c vector) // a·b + c
	sqrt(dst, a vector)
	shift(dst, a vector, left int)     // of each element's bits; right if negative
	selectLess(dst, a, b, x, y vector) // x where a < b, else y
}

// A tabler can pick each element from a table of two vectors, by the low bits
// of index.
type tabler interface {
	lookup(dst, index, low, high vector)
}

// pointer is one of 12 integer registers, and vector one of the vector
// registers. Only selectLess, and an fma whose dst is not c, may spoil the last
// vector register.
type (
	pointer int
	vector  int
)

// address is base + index·scale + offset; a scale of 0 means no index.
type address struct {
	base, index   pointer
	scale, offset int
}

func at(base pointer, offset int) address { return address{base: base, offset: offset} }

type operation int

const (
	opAdd operation = iota
	opSub
	opMul
	opDiv
	opMin // NaN if b is
	opMax // NaN if b is
	opAnd
	opOr
	opXor
	opZipLow // interleaves within each 16 bytes
	opZipHigh
)

// parameter is a name and a Go type: "T" and "*T", or any other of eight bytes, or on x86 "int32".
type parameter struct{ name, kind string }

// target is an instruction set at one precision.
type target struct {
	machine
	set       string
	width     int // of a vector, in bytes
	registers int
	size      int // of a number, in bytes
	table     *constantTable
	declared  *declarations
}

func (t *target) lanes() int { return t.width / t.size }

func (t *target) zero(v vector) { t.binary(opXor, v, v, v) }

// routine emits a function, and records it as the given field of simd.routines.
func (t *target) routine(field string, parameters []parameter, body func()) {
	t.begin(t.declared.add(t, field, parameters), t.size, parameters)
	body()
	t.end()
}

func parameters(kind string, names ...string) []parameter {
	var list []parameter
	for _, name := range names {
		list = append(list, parameter{name, kind})
	}
	return list
}
