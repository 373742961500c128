package bench

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/kgpu/kgpu/kernel"
)

// Series gathers the measurements whose cases differ only in N. Each series is by ascending N,
// and they come in the order in which they begin.
func Series(all []Measurement) (series [][]*Measurement) {
	type key struct {
		Case
		spec string
	}
	index := map[key]int{}
	for i := range all {
		k := key{all[i].Case, all[i].Kernel.String()}
		k.N, k.Kernel = 0, kernel.Kernel{}
		if _, ok := index[k]; !ok {
			index[k], series = len(series), append(series, nil)
		}
		series[index[k]] = append(series[index[k]], &all[i])
	}
	for _, s := range series {
		slices.SortStableFunc(s, func(a, b *Measurement) int { return cmp.Compare(a.N, b.N) })
	}
	return series
}

// FitExponents sets the Exponent throughout each series that has more than one N.
func FitExponents(all []Measurement) {
	for _, s := range Series(all) {
		if s[0].N == s[len(s)-1].N {
			continue
		}
		var sizes, times []float64
		for _, m := range s {
			sizes, times = append(sizes, math.Log(float64(m.N))), append(times, math.Log(m.Seconds))
		}
		_, slope := stat.LinearRegression(sizes, times, nil, false)
		for _, m := range s {
			m.Exponent = &slope
		}
	}
}
