// product multiplies a region of K, and its transpose, by groups of vectors.
// Each tile is formed once, or read from where an earlier launch stored it.
// Two warps then apply it, and two its transpose.
#include "planes.cuh"
#include "tile.cuh"

enum Storage { RECOMPUTE, SAVE, LOAD };

// Sums are a thread's part of TILE x W outputs: ROWS x W/4, or one number if W is 1.
typedef real Sums[ROWS][4];

INLINE int half() { return threadIdx.x / 32 % 2; }

// entriesOf reads the entries of the thread's output rows in column k of the
// tile or of its transpose, and in the PACK - 1 columns that follow at steps of
// apart, which must be 1 unless Transposed.
template <bool Transposed>
INLINE void entriesOf(real (&entries)[PACK][ROWS], int k, int apart) {
  if constexpr (Transposed) {
    UNROLL for (int e = 0; e < PACK; e++) {
      gather(entries[e], shared + (k + e * apart) * PITCH, [](int i) { return rowIn(half(), i); });
    }
  } else {
    UNROLL for (int i = 0; i < ROWS; i++) {
      Run<PACK> run = load<PACK>(shared + rowIn(half(), i) * PITCH + k);
      UNROLL for (int e = 0; e < PACK; e++) entries[e][i] = run.at[e];
    }
  }
}

// multiply adds the tile, or its transpose, times TILE x W vectors to sums.
template <int W, bool Transposed>
INLINE void multiply(Sums &sums, const real *v) {
  real entries[PACK][ROWS];
  if constexpr (W == 1) {
    const int row = threadIdx.x % TILE;
    Run<PACK> partial = {};
    _Pragma("unroll 8") for (int k = 0; k < TILE; k += PACK) {
      Run<PACK> line, factors = load<PACK>(v + k);
      if (Transposed) {
        UNROLL for (int e = 0; e < PACK; e++) line.at[e] = shared[(k + e) * PITCH + row];
      } else {
        line = load<PACK>(shared + row * PITCH + k);
      }
      UNROLL for (int e = 0; e < PACK; e++) partial.at[e] = fma(line.at[e], factors.at[e], partial.at[e]);
    }
    UNROLL for (int e = 1; e < PACK; e++) partial.at[0] += partial.at[e];
    sums[0][0] += partial.at[0];
  } else {
#if TENSOR
    // The two orders of k are those that meet no bank conflict.
    constexpr int H = W / 8, APART = Transposed ? 4 : 1;
    _Pragma("unroll 4") for (int done = 0; done < TILE; done += 8) {
      const int k = done + (Transposed ? 1 : 2) * member();
      entriesOf<Transposed>(entries, k, APART);
      UNROLL for (int e = 0; e < PACK; e++) {
        Run<H> b = load<H>(v + (k + e * APART) * W + group() * H);
        UNROLL for (int h = 0; h < H; h++) {
          UNROLL for (int i = 0; i < ROWS; i += 2) {
            mma(sums[i][h], sums[i][H + h], sums[i + 1][h], sums[i + 1][H + h], entries[e][i], entries[e][i + 1], b.at[h]);
          }
        }
      }
    }
#else
    constexpr int C = W / 4;
    Sums run = {};
    _Pragma("unroll 2") for (int k = 0; k < TILE; k += PACK) {
      entriesOf<Transposed>(entries, k, 1);
      UNROLL for (int e = 0; e < PACK; e++) {
        Run<C> b = load<C>(v + (k + e) * W + member() * C);
        UNROLL for (int i = 0; i < ROWS; i++) {
          UNROLL for (int c = 0; c < C; c++) run[i][c] = fma(entries[e][i], b.at[c], run[i][c]);
        }
      }
    }
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int c = 0; c < C; c++) sums[i][c] += run[i][c];
    }
#endif
  }
}

// flush moves sums into TILE x W outputs.
template <int W>
INLINE void flush(Sums &sums, real *out) {
  if constexpr (W == 1) {
    out[threadIdx.x % TILE] += sums[0][0];
    sums[0][0] = 0;
  } else {
    constexpr int C = W / 4;
    Run<C> totals[ROWS];
    out += member() * C;
    UNROLL for (int i = 0; i < ROWS; i++) totals[i] = load<C>(out + rowIn(half(), i) * W);
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int c = 0; c < C; c++) totals[i].at[c] += sums[i][c], sums[i][c] = 0;
      store(out + rowIn(half(), i) * W, totals[i]);
    }
  }
}

// apply takes the tile through every group. With keep, the next tile has the
// same outputs, so the sums of a lone group stay in registers.
template <int W>
INLINE void apply(Sums &sums, bool transposed, bool keep, int groups, const real *v, real *out) {
  _Pragma("unroll 1") for (int g = 0; g < groups; g++, v += TILE * W, out += TILE * W) {
    if (transposed) {
      multiply<W, true>(sums, v);
    } else {
      multiply<W, false>(sums, v);
    }
    if (!keep || groups > 1) flush<W>(sums, out);
  }
}

// The first storedDiagonals diagonals are saved or loaded, and the rest recomputed.
// They are laid out as [diagonal][row of cells][cellTiles][cellTiles][TILE][TILE].
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
    product(OPERAND_PARAMETERS, REGION_PARAMETERS, i64 groups, i64 saved, i64 storedDiagonals, real *stored) {
  const int diagonal = firstDiagonal + blockIdx.x, edge = cellTiles;
  const Cell cell = cellOn(diagonal, blockIdx.y, modulus, shape);
  if (cell.skip) return;
  const Storage storage = diagonal >= (int)storedDiagonals ? RECOMPUTE : saved ? LOAD : SAVE;
  const int rowStart = cell.row * edge, rowEnd = min(rowStart + edge, (int)rowTiles);
  const int colStart = cell.col * edge, colEnd = min(colStart + edge, (int)colTiles);
  // Blocks differ in which warps take the transpose, so that no scheduler
  // stands idle where there is none.
  const bool transposed = (threadIdx.x / 64 + blockIdx.x) % 2;

  Sums sums = {};
  _Pragma("unroll 1") for (int row = rowStart; row < rowEnd; row++) {
    _Pragma("unroll 1") for (int col = colStart; col < colEnd; col++) {
      const int slot = ((diagonal * gridDim.y + cell.row) * edge + row - rowStart) * edge + col - colStart;
      real *tile = stored + (i64)slot * TILE * TILE;
      __syncthreads();
      if (storage == LOAD) {
        startRows<TILE>(shared, tile);
        endBatch();
        awaitBatches<0>();
      } else {
        formTile(OPERANDS.at(row, col));
      }
      __syncthreads();
      if (storage == SAVE) {
        _Pragma("unroll 4") for (int i = 0; i < TILE; i += SWEEP) {
          store(tile + i * TILE + threadIdx.x * PACK, load<PACK>(shared + (i + sweepRow()) * PITCH + sweepCol()));
        }
      }
      if (transposed && !cell.mirror) continue;

      const i64 size = (int)groups * TILE * width();
      const real *v = transposed ? rowV + row * size : colV + col * size;
      real *out = transposed ? colPlanes + (blockIdx.x * colTiles + col) * size
                             : rowPlanes + (blockIdx.x * rowTiles + row) * size;
      const bool keep = !transposed && col + 1 < colEnd;
      if (width() == 1) {
        apply<1>(sums, transposed, keep, groups, v, out);
      } else if (width() == 8) {
        apply<8>(sums, transposed, keep, groups, v, out);
      } else {
        apply<16>(sums, transposed, keep, groups, v, out);
      }
    }
  }
}
