package main

import (
	"fmt"
	"slices"
)

// edge is simd.Edge, the width of a tile.
const edge = 48

// products emits the micro-kernels: for widths of 1, 2 and 3 vectors, one on as
// many rows as keep the FMA units busy and one on a single row.
func (t *target) products() {
	for vectors := 1; vectors <= 3; vectors++ {
		rows := min(8, (t.registers-vectors-1)/vectors)
		t.declared.set(fmt.Sprintf("rows[%d]", vectors-1), rows)
		t.microKernel(fmt.Sprintf("block[%d]", vectors-1), rows, vectors, false)
		t.microKernel(fmt.Sprintf("line[%d]", vectors-1), 1, vectors, false)
	}
	t.panelRoutines()
	t.microKernel("wideLine", 1, edge/t.lanes(), false)
	t.peak()
}

// microKernel emits a simd.microKernel that holds a block of rows×vectors sums
// in registers. One for a distant C, which is not in the cache, is a simd.panelKernel.
func (t *target) microKernel(field string, rows, vectors int, distant bool) {
	const (
		a, a4, b, c, k, count, rowStep, rowStep3, depthStep, bStride, ahead, scratch pointer = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11
	)
	operands := parameters("*T", "c", "a", "b", "ahead")
	if distant {
		operands = append(operands[:3], parameters("int", "ahead", "aheadNext")...)
	}
	sum := func(i, j int) vector { return vector(i*vectors + j) }
	spare := vector(rows * vectors)
	// B stays in registers across the rows if there is room, and is reloaded if not.
	keepB := rows > 1 || 2*vectors+2 <= t.registers
	rowOfA := func(i int) address {
		base := []pointer{a, a4}[i/4]
		return []address{{base: base}, {base, rowStep, 1, 0}, {base, rowStep, 2, 0}, {base, rowStep3, 1, 0}}[i%4]
	}
	step := func() {
		element, term := spare, spare+1
		held := func(j int) vector { return vector(t.registers - 1 - j) }
		if keepB {
			for j := range vectors {
				t.load(held(j), at(b, j*t.width))
			}
		}
		for i := range rows {
			t.broadcast(element, rowOfA(i))
			for j := range vectors {
				operand := held(j)
				if !keepB {
					operand = term
					t.load(term, at(b, j*t.width))
				}
				t.fma(sum(i, j), element, operand, sum(i, j))
			}
		}
	}
	output := func(combine func(sum vector, to address)) {
		t.move(scratch, c)
		for i := range rows {
			for j := range vectors {
				combine(sum(i, j), at(scratch, j*t.width))
			}
			t.addArgument(scratch, "cStride")
		}
	}

	t.routine(field, slices.Concat(
		operands,
		parameters("int", "depth", "rowStep", "depthStep", "bStride", "cStride", "count", "aNext", "bNext", "cNext", "aheadStep", "add"),
		parameters("T", "alpha"),
	), func() {
		for p, name := range []string{a: "a", b: "b", c: "c", count: "count", rowStep: "rowStep", depthStep: "depthStep", bStride: "bStride", ahead: "ahead"} {
			if name != "" {
				t.argument(pointer(p), name)
			}
		}
		t.move(rowStep3, rowStep)
		t.add(rowStep3, rowStep)
		t.add(rowStep3, rowStep)

		t.label("block")
		if rows > 4 {
			t.move(a4, a)
			t.add(a4, rowStep3)
			t.add(a4, rowStep)
		}
		if distant {
			t.move(scratch, c)
			for range rows {
				for offset := 0; offset < vectors*t.width; offset += 64 {
					t.prefetch(at(scratch, offset))
				}
				t.prefetch(at(scratch, vectors*t.width-1))
				t.addArgument(scratch, "cStride")
			}
		}
		for v := range spare {
			t.zero(v)
		}
		t.argument(k, "depth")
		t.argument(scratch, "aheadStep")
		t.label("step")
		step()
		t.prefetch(at(ahead, 0))
		t.add(ahead, scratch)
		t.add(a, depthStep)
		if rows > 4 {
			t.add(a4, depthStep)
		}
		t.add(b, bStride)
		t.repeat(k, 1, "step")

		alpha, old := spare, spare+1
		t.broadcastArgument(alpha, "alpha")
		t.argument(scratch, "add")
		t.jumpIfZero(scratch, "overwrite")
		output(func(sum vector, to address) {
			t.load(old, to)
			t.fma(old, alpha, sum, old)
			t.store(to, old)
		})
		t.jump("next")
		t.label("overwrite")
		output(func(sum vector, to address) {
			t.binary(opMul, sum, sum, alpha)
			t.store(to, sum)
		})
		t.label("next")
		t.addArgument(a, "aNext")
		t.addArgument(b, "bNext")
		t.addArgument(c, "cNext")
		if distant {
			t.addArgument(ahead, "aheadNext")
		}
		t.repeat(count, 1, "block")
	})
}

// peak emits a loop of 12 independent FMAs.
func (t *target) peak() {
	t.routine("peak", parameters("int", "n"), func() {
		t.argument(0, "n")
		for v := range vector(14) {
			t.zero(v)
		}
		t.label("loop")
		for v := range vector(12) {
			t.fma(v, 12, 13, v)
		}
		t.repeat(0, 1, "loop")
	})
}
