// A tile of points with at most DIRECT_DEPTH coordinates. Loads of coordinates
// that the points lack are dead code, which the driver removes.

// formTile needs a barrier between it and any other use of shared memory.
INLINE void formTile(const Operands &o) {
  real x[DIRECT_DEPTH + 1][ROWS];
  UNROLL for (int k = 0; k <= DIRECT_DEPTH; k++) gather(x[k], o.rows + k * TILE, rowOf);

  _Pragma("unroll 1") for (int j = 0; j < COLS / PACK; j++) {
    int col = colOf(0) + j * 4 * PACK;
    Run<PACK> y[DIRECT_DEPTH + 1];
    UNROLL for (int k = 0; k <= DIRECT_DEPTH; k++) y[k] = load<PACK>(o.cols + k * TILE + col);
    UNROLL for (int i = 0; i < ROWS; i++) {
      Run<PACK> entries;
      UNROLL for (int e = 0; e < PACK; e++) {
        Pair p = pairOf({x[0][i], x[1][i], x[2][i], x[3][i]}, {y[0].at[e], y[1].at[e], y[2].at[e], y[3].at[e]});
        entries.at[e] = kernel(o, p, x[DIRECT_DEPTH][i], y[DIRECT_DEPTH].at[e]);
      }
      store(shared + rowOf(i) * PITCH + col, entries);
    }
  }
}
