package bench

import (
	"math"

	"github.com/kgpu/kgpu/fallback"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/simd"
)

// triangle returns the number of distinct entries of K.
func (c Case) triangle() float64 { return float64(c.N) * float64(c.N+1) / 2 }

// Flops returns the arithmetic that Gram, Apply or Eig does whatever the kernel, given the
// columns of each pass: a dot product for each distinct entry that is computed,
// and two multiply-adds for each column. The function k is not counted.
func (c Case) Flops(passes []int) float64 {
	evaluations := 1
	if c.Recompute {
		evaluations = len(passes)
	}
	perEntry := 2 * float64(c.D) * float64(evaluations)
	for _, columns := range passes {
		perEntry += 4 * float64(columns)
	}
	return perEntry * c.triangle()
}

// kernelOperations returns what k adds to the dot product of each entry, on this CPU's widest vectors.
func (c Case) kernelOperations() simd.Operations {
	def, err := form.Kernel(c.Kernel).Def()
	switch {
	case err != nil:
		return simd.Operations{}
	case c.Precision == "f32":
		return fallback.Operations(def, simd.Best[float32](), c.D)
	}
	return fallback.Operations(def, simd.Best[float64](), c.D)
}

var multiplyAdd = simd.Operations{simd.AnyUnit: 1, simd.Multiplier: 1}

// seconds returns the time of the unit that some arithmetic keeps busy longest.
// Adding the units' times would give no floor, since they work side by side.
func (l Limits) seconds(precision string, o simd.Operations) float64 {
	multiplyAdds, other := l.Peak(precision)/2, l.Other64
	if precision == "f32" {
		other = l.Other32
	}
	return max(o[simd.Multiplier]/multiplyAdds, o[simd.AnyUnit]/max(other.Operations, multiplyAdds),
		o[simd.Divider]/other.Divisions+o[simd.Rooter]/other.Roots)
}

// Floor returns the seconds below which these limits allow no run of Gram, Apply or Eig, given the
// columns of each pass. It is 0 for points that may be multiplied as integers, of which the limits say nothing.
func (l Limits) Floor(c Case, passes []int) float64 {
	if c.Source.integers() && !c.Noisy {
		return 0
	}
	return l.floor(c, c.kernelOperations(), passes)
}

// floor gives each phase the longer of its arithmetic and its memory traffic.
func (l Limits) floor(c Case, kernel simd.Operations, passes []int) float64 {
	entry, stored := kernel.Plus(float64(c.D), multiplyAdd), c.entryBytes()*c.triangle()
	sweep := func(each simd.Operations, columns int) float64 {
		return c.triangle() * l.seconds(c.Precision, each.Plus(2*float64(columns), multiplyAdd))
	}
	if c.Work == Gram {
		return max(sweep(entry, 0), c.entryBytes()*float64(c.N)*float64(c.N)/l.Fresh)
	}
	var recomputing, storing float64
	for i, columns := range passes {
		recomputing += sweep(entry, columns)
		if i == 0 { // The first pass can use each tile as it is made.
			storing = max(recomputing, stored/l.Fresh)
		} else {
			storing += max(sweep(simd.Operations{}, columns), stored/l.Read)
		}
	}
	if c.Work == Apply || c.Recompute {
		storing = math.Inf(1)
	}
	return min(recomputing, storing)
}
