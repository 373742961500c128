package ridge

import (
	"math"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/fault"
	"github.com/kgpu/kgpu/internal/form"
	"github.com/kgpu/kgpu/internal/model"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// standardize returns a standardised copy of x. New points are standardised in float64, so it
// refuses a length scale so short that rounding the copy to T would move the points off their own values.
func standardize[T num.Float](k kernel.Kernel, x num.View[T], threads int) (z num.View[T], center, scale []float64, err error) {
	if k.IsPrecomputed() {
		return z, nil, nil, fault.Input("only points can be standardised, and a precomputed kernel has none")
	}
	def, err := form.Kernel(k).Def()
	if err != nil {
		return z, nil, nil, err
	}
	if err := def.CheckDims(x.Cols); err != nil {
		return z, nil, nil, err
	}
	z = model.Clone(x, threads)
	if center, scale, err = gram.Standardize(gram.View[T](z)); err != nil || !num.IsFloat32[T]() || !def.Radial() {
		return z, center, scale, err
	}
	for i := range x.Rows {
		for j, v := range x.Row(i) {
			moved := math.Abs((float64(v)-center[j])/scale[j]-float64(z.Row(i)[j])) * def.Scale * def.AxisScale(j)
			if moved > defaultAccept(true)/2 { // for each point of a pair
				return z, nil, nil, fault.Input("once standardised, column %d of X has too few digits in f32 for so short a length scale: use f64", j+1)
			}
		}
	}
	return z, center, scale, nil
}
