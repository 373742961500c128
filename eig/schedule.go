package eig

import "math"

// schedule decides when a Rayleigh-Ritz step is worth its cost. It goes by a
// model of the costs, in nanoseconds, since a clock would make results vary.
type schedule struct {
	work   int // of the passes since the last step
	passes int // since the last step
	wait   int // passes before which the round is unlikely to end
}

func (c *schedule) passed(n, basis, block int) {
	c.passes++
	c.work += n * block * (n/64 + basis/10 + block)
}

// assessed expects the residuals to fall at most a hundredfold in a pass.
func (c *schedule) assessed(excess float64) {
	*c = schedule{wait: int(math.Log10(min(max(excess, 1), 1e16)) / 2)}
}

func (c *schedule) due(size int) bool {
	cost := size * size * (size/7 + 40)
	return c.work > 8*cost || c.passes >= c.wait && c.work > cost
}
