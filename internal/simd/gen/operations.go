package main

import (
	"fmt"
	"log"
	"math"
	"regexp"
	"strconv"
	"strings"
)

// probes emits a loop for each simd.Unit but the multiplier, which has peak.
// Each has 12 operations that wait for no other.
func (t *target) probes() {
	const a, b vector = 12, 13
	probe := func(unit string, operation func(dst vector)) {
		t.routine("probes["+unit+"]", parameters("int", "n"), func() {
			t.argument(0, "n")
			t.constant(a, t.table.bits(math.Pi)) // Some dividers are quicker on round numbers.
			t.constant(b, t.table.bits(math.Sqrt2))
			t.label("loop")
			for v := range vector(12) {
				operation(v)
			}
			t.repeat(0, 1, "loop")
		})
	}
	probe("AnyUnit", func(dst vector) { t.binary(opAnd, dst, a, b) }) // which every vector unit can do
	probe("Divider", func(dst vector) { t.binary(opDiv, dst, a, b) })
	probe("Rooter", func(dst vector) { t.sqrt(dst, a) })
	t.declared.set("operations", fmt.Sprintf("&%sF%dOperations", t.set, 8*t.size))
}

var (
	passName = regexp.MustCompile(`^(\w+)F(32|64)Passes(\w+)\(SB\)`)
	passLoop = regexp.MustCompile(`(?s)\nloop:\n(.*?)\n\s*SUB[QS]\s+\$\+?(\w+)`)

	// These match the names of instructions, of x86 and of Arm. Those that Go's assembler lacks are named in comments.
	vectorInstruction = regexp.MustCompile(`(?m)(?:^\t|// )([Vf]\w+)`)
	moves             = regexp.MustCompile(`^V(MOV|P?BROADCAST|LD1|DUP)`)
	needsUnit         = map[string]*regexp.Regexp{
		"Multiplier": regexp.MustCompile(`^(VFN?M|VMUL|fmul|fml[as])`),
		"Divider":    regexp.MustCompile(`^(VDIV|fdiv)`),
		"Rooter":     regexp.MustCompile(`^(VSQRT|fsqrt)`),
	}
	registerBits = map[string]int{"avx2": 256, "avx512": 512, "neon": 128}
)

// operationTables counts the arithmetic in the loop of each pass of some assembly, and returns
// it as Go: for each instruction set and precision, the simd.Operations of one entry.
func operationTables(assembly string) string {
	var text strings.Builder
	last := ""
	for routine := range strings.SplitSeq(assembly, "TEXT ·") {
		name, loop := passName.FindStringSubmatch(routine), passLoop.FindStringSubmatch(routine)
		if name == nil {
			continue
		}
		if loop == nil {
			log.Fatalf("cannot find the loop of %s", name[0])
		}
		if table := name[1] + "F" + name[2]; table != last {
			fmt.Fprintf(&text, "}\n\nvar %sOperations = [passCount]Operations{\n", table)
			last = table
		}
		bits, _ := strconv.Atoi(name[2]) // It matched as a number.
		entries, err := strconv.ParseInt(loop[2], 0, 0)
		check(err)
		counts, each := map[string]float64{}, float64(registerBits[name[1]]/bits)/float64(entries)
		for _, instruction := range vectorInstruction.FindAllStringSubmatch(loop[1], -1) {
			if !moves.MatchString(instruction[1]) {
				counts["AnyUnit"] += each
			}
			for unit, needs := range needsUnit {
				if needs.MatchString(instruction[1]) {
					counts[unit] += each
				}
			}
		}
		var fields []string
		for _, unit := range []string{"AnyUnit", "Multiplier", "Divider", "Rooter"} {
			if counts[unit] > 0 {
				fields = append(fields, fmt.Sprintf("%s: %g", unit, counts[unit]))
			}
		}
		fmt.Fprintf(&text, "%s: {%s},\n", name[3], strings.Join(fields, ", "))
	}
	return strings.TrimPrefix(text.String(), "}") + "}\n"
}
