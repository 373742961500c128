// fill writes a region of K, one tile for each block.
#include "tile.cuh"

// stream stores without displacing the points from the cache.
INLINE void stream(float *p, const Run<4> &r) { __stcs((float4 *)p, make_float4(r.at[0], r.at[1], r.at[2], r.at[3])); }
INLINE void stream(double *p, const Run<2> &r) { __stcs((double2 *)p, make_double2(r.at[0], r.at[1])); }

// The grid is (diagonals in a batch, rows of tiles, batches). Blocks that run
// together lie close together, so they find each other's points in the cache.
// The region goes to out, and its transpose to mirror. unsure is set if an
// entry is not finite.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    fill(OPERAND_PARAMETERS, i64 shape, i64 colTiles, i64 diagonals, real *out, i64 outPitch, real *mirror,
         i64 mirrorPitch, unsigned *unsure) {
  const int diagonal = blockIdx.z * gridDim.x + blockIdx.x;
  const Cell cell = cellOn(diagonal, blockIdx.y, colTiles, shape);
  if (diagonal >= diagonals || cell.skip) return;
  formTile(OPERANDS.at(cell.row, cell.col));
  __syncthreads();

  real zero = 0;  // until it meets NaN or an infinity
  out += ((i64)cell.row * TILE + sweepRow()) * outPitch + (i64)cell.col * TILE + sweepCol();
  UNROLL for (int i = 0; i < TILE; i += SWEEP, out += SWEEP * outPitch) {
    Run<PACK> entries = load<PACK>(shared + (i + sweepRow()) * PITCH + sweepCol());
    UNROLL for (int e = 0; e < PACK; e++) zero = fma(entries.at[e], (real)0, zero);
    stream(out, entries);
  }
  if (zero != 0) atomicOr(unsure, 1);
  if (!cell.mirror) return;

  // A warp writes 64 bytes of each of 8 rows at a time.
  const int col = threadIdx.x / 4, row = member() * PACK;
  mirror += ((i64)cell.col * TILE + col) * mirrorPitch + (i64)cell.row * TILE + row;
  UNROLL for (int j = 0; j < TILE; j += THREADS / 4, mirror += THREADS / 4 * mirrorPitch) {
    UNROLL for (int i = 0; i < TILE; i += 4 * PACK) {
      Run<PACK> entries;
      UNROLL for (int e = 0; e < PACK; e++) entries.at[e] = shared[(row + i + e) * PITCH + col + j];
      stream(mirror + i, entries);
    }
  }
}
