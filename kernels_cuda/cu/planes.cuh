// How the product kernels share out a region of K and keep its sums apart.
//
// The grid is (diagonals, rows of cells), where a cell is a square of tiles.
// Each diagonal of a launch adds to a plane of row sums and a plane of column
// sums of its own. It meets no row or column twice, so each sum has one writer,
// and the order of additions is fixed with no atomics.
//
// Vectors and sums are laid out as [tile][group][TILE][width].
#pragma once
#include "common.cuh"

#define REGION_PARAMETERS                                                                                \
  i64 shape, i64 rowTiles, i64 colTiles, i64 cellTiles, i64 modulus, i64 firstDiagonal, const real *rowV, \
      const real *colV, real *rowPlanes, real *colPlanes
