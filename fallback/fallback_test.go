package fallback

import (
	"testing"

	"github.com/kgpu/kgpu/internal/conformance"
	"github.com/kgpu/kgpu/internal/simd"
)

func TestConformance(t *testing.T) {
	for _, name := range simd.Names() {
		t.Run(name, func(t *testing.T) {
			b, err := Open(name)
			if err != nil {
				t.Skip(err)
			}
			conformance.Run(t, b, conformance.Options{})
		})
	}
}
