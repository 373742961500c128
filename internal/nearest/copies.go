package nearest

import (
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/kgpu/kgpu/internal/npy"
	"github.com/kgpu/kgpu/internal/num"
	"github.com/kgpu/kgpu/internal/parallel"
)

// A spare is a row that is left out of a search, and has the neighbours of an equal row.
type spare struct{ row, like int32 }

// withoutSpareCopies returns the rows of x, with only the first so many copies of any point.
//
// Ties go to the lower index, so a copy after the first M+1 is nobody's neighbour, and its own
// neighbours are those of copy M+1. No bound could tell such copies apart, so all would be measured.
func withoutSpareCopies[T num.Float](x num.View[T], keep, threads int) (rows []int32, spares []spare) {
	seed, hashes := maphash.MakeSeed(), make([]uint64, x.Rows)
	parallel.Bands(threads, x.Rows, x.Cols, func(_, lo, hi int) {
		for i := lo; i < hi; i++ {
			hashes[i] = maphash.Bytes(seed, npy.Bytes(x.Row(i)))
		}
	})
	// This is a hash table with linear probing. A Go map takes several times as long.
	type point struct{ copies, last int32 }
	table := make([]point, 1<<bits.Len(uint(x.Rows+x.Rows/2)))
	mask := uint64(len(table) - 1)
	rows = make([]int32, 0, x.Rows)
	for i, hash := range hashes {
		p := &table[hash&mask]
		for at := hash + 1; p.copies > 0 && (hashes[p.last] != hash || !slices.Equal(x.Row(int(p.last)), x.Row(i))); at++ {
			p = &table[at&mask]
		}
		if int(p.copies) == keep {
			spares = append(spares, spare{int32(i), p.last})
			continue
		}
		*p, rows = point{p.copies + 1, int32(i)}, append(rows, int32(i))
	}
	return rows, spares
}
