//go:build !noasm

package simd

import "github.com/klauspost/cpuid/v2"

const notBuilt = "it needs an arm64 CPU"

func probe() []instructionSet {
	return []instructionSet{
		{"avx2", "AVX2 and FMA", cpuid.CPU.Supports(cpuid.AVX2, cpuid.FMA3), avx2F64, avx2F32, integers{true, cpuid.CPU.Has(cpuid.AVXVNNI)}},
		{"avx512", "AVX-512 F and DQ", cpuid.CPU.Supports(cpuid.AVX512F, cpuid.AVX512DQ), avx512F64, avx512F32,
			integers{cpuid.CPU.Has(cpuid.AVX512BW), cpuid.CPU.Has(cpuid.AVX512VNNI)}},
	}
}
