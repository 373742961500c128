package lowrank

import "github.com/kgpu/kgpu/internal/lowrank/sweep"

// Forecast returns the rank that the factor is likely to have, the time that Finish and the
// Problem's products will take, and the most memory that they will need.
func (s *Search) Forecast() (rank int, seconds, bytes float64) {
	if s.features > 0 {
		return s.features, s.seconds(s.features, true), sweep.Bytes(s.features, s.host().Threads(s.features))
	}
	rank = len(s.chosen.index)
	return rank, s.seconds(rank, false), max(sweep.Bytes(rank, s.host().Threads(rank)), 8*float64(rank)*float64(s.sample))
}
