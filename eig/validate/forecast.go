package validate

import (
	"context"

	"github.com/kgpu/kgpu/gram"
	"github.com/kgpu/kgpu/internal/dryrun"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/kernel"
)

// forecastSearch completes the Stop of a dry run of SemidefiniteGram, which has only the
// first run of Lanczos. The same test on a sample tells how the search goes on.
func forecastSearch[T num.Float](ctx context.Context, stop *dryrun.Stop, k kernel.Kernel, x gram.View[T], s *SemidefiniteSettings, factors bool) error {
	const size = 1500
	sample, g := dryrun.Sample(num.View[T](x), dryrun.Spread(x.Rows, size), k.IsPrecomputed()), s.resources()
	g.Progress, g.Memory = nil, 8*size*size-1 // too little to factor the sample
	passes, fails := float64(mostPasses), false
	err := stop.Pilot(ctx, func(ctx context.Context) {
		if d, err := SemidefiniteGram(ctx, k, gram.View[T](sample), &SemidefiniteSettings{Single: s.Single, Seed: s.Seed, Gram: g}); err == nil {
			passes, fails = float64(d.Passes), d.Verdict == Fail
		}
	})
	if err != nil {
		return err
	}
	n := float64(x.Rows)
	if factors && fails && passes <= searchPasses {
		stop.Bytes -= 8 * n * n
	} else if factors { // and Lanczos then runs on the inverse, with blocks of 8
		passes = min(passes, stop.Passes+searchPasses)
		stop.MultiplyAdds += n * n * (n/6 + 8*searchPasses/2)
		stop.Traffic += 8 * n * n * (1 + searchPasses/2)
	}
	// The basis of one pair soon has all its vectors, and each pass reads it four times.
	const basis = 256
	stop.Passes = passes
	stop.Traffic += passes * 4 * 8 * n * basis
	stop.Bytes += 8 * n * min(basis, 16*passes)
	return stop
}
