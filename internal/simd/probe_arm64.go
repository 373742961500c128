//go:build !noasm

package simd

const notBuilt = "it needs an amd64 CPU"

// Go itself requires NEON on arm64.
func probe() []instructionSet {
	return []instructionSet{{"neon", "NEON", true, neonF64, neonF32, integers{}}}
}
