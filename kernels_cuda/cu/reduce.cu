// reduce adds count planes of size sums each to totals, in order and in double.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(TILE) reduce(double *totals, const real *planes, i64 size, i64 count) {
  const i64 i = (i64)blockIdx.x * TILE + threadIdx.x;
  double total = totals[i];
  _Pragma("unroll 8") for (int plane = 0; plane < (int)count; plane++) total += planes[plane * size + i];
  totals[i] = total;
}
