//go:build noasm || !(amd64 || arm64)

package simd

const notBuilt = "this build has no assembly: it is tagged noasm, or is for neither amd64 nor arm64"

func probe() []instructionSet { return nil }
