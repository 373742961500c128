// vector multiplies a region of K, and its transpose, by one vector, for points
// with at most DIRECT_DEPTH coordinates. No entry leaves the registers.
//
// A block is one warp, and its cell is 32 OWNED points on a side. Each lane
// keeps OWNED rows. The lanes take 32 columns in turn, each lane a different
// one, and a column's sum travels with it from lane to lane.
#include "planes.cuh"

static constexpr int OWNED = DOUBLE ? 6 : 12;
static constexpr int RECORD = (DIRECT_DEPTH + 1) * TILE;

struct Point {
  real x[DIRECT_DEPTH], weight;
};

INLINE Point pointAt(const real *p) { return {{p[0], p[TILE], p[2 * TILE], p[3 * TILE]}, p[DIRECT_DEPTH * TILE]}; }
INLINE int offsetOf(unsigned point) { return point / TILE * RECORD + point % TILE; }

extern "C" __global__ void __launch_bounds__(32, 16) vector(OPERAND_PARAMETERS, REGION_PARAMETERS) {
  const Operands o = OPERANDS;
  const Cell cell = cellOn(firstDiagonal + blockIdx.x, blockIdx.y, modulus, shape);
  const int rowCount = rowTiles * TILE, firstRow = cell.row * 32 * OWNED + threadIdx.x;
  const int colStart = cell.col * 32 * OWNED, colEnd = min(colStart + 32 * OWNED, (int)colTiles * TILE);
  if (cell.skip || colStart >= colEnd) return;

  Point own[OWNED];
  real factors[OWNED], totals[OWNED] = {};
  UNROLL for (int i = 0; i < OWNED; i++) {
    const int row = firstRow + 32 * i;
    own[i] = pointAt(rows + offsetOf(min(row, rowCount - 1)));
    factors[i] = cell.mirror && row < rowCount ? rowV[row] : 0;
  }

  colPlanes += blockIdx.x * colTiles * TILE + threadIdx.x;
  _Pragma("unroll 1") for (int col = colStart; col < colEnd; col += 32) {
    const real *points = cols + offsetOf(col), *v = colV + col;
    real run[OWNED] = {}, travelling = 0;
    _Pragma("unroll 2") for (int turn = 0; turn < 32; turn++) {
      const unsigned j = (threadIdx.x + turn) % 32;
      const Point other = pointAt(points + j);
      const real factor = v[j];
      real column = 0;
      UNROLL for (int i = 0; i < OWNED; i++) {
        real k = kernel(o, pairOf(own[i].x, other.x), own[i].weight, other.weight);
        real &sum = DOUBLE ? totals[i] : run[i];
        sum = fma(k, factor, sum);
        column = fma(k, factors[i], column);
      }
      travelling = __shfl_sync(~0u, travelling + column, (threadIdx.x + 1) % 32);
    }
    if (!DOUBLE) {
      UNROLL for (int i = 0; i < OWNED; i++) totals[i] += run[i];
    }
    if (cell.mirror) colPlanes[col] += travelling;
  }

  rowPlanes += blockIdx.x * rowTiles * TILE + firstRow;
  UNROLL for (int i = 0; i < OWNED; i++) {
    if (firstRow + 32 * i < rowCount) rowPlanes[32 * i] += totals[i];
  }
}
