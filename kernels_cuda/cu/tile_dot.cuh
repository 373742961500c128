// A tile from the matrix product of two records, with close pairs recomputed
// from differences.

static constexpr int STEP = 8;                    // coordinates in a stage; divides the depth
static constexpr int STAGE = 2 * STEP * PITCH;    // numbers in a stage: rows, then columns
static constexpr int STAGES = TILE / (2 * STEP);
static constexpr int RUN = 4;                     // stages that float sums before it starts afresh

// multiplyStage adds the products of one stage to t.
INLINE void multiplyStage(real (&t)[ROWS][COLS], const real *xs) {
  const real *ys = xs + STEP * PITCH;
  real x[ROWS];
#if TENSOR
  UNROLL for (int k = 0; k < STEP; k += 4) {
    int line = (k + member()) * PITCH;
    gather(x, xs + line, rowOf);
    UNROLL for (int j = 0; j < COLS; j += 2) {
      real y = ys[line + threadIdx.x / 32 % 2 * 32 + 4 * j + group()];
      UNROLL for (int i = 0; i < ROWS; i += 2) mma(t[i][j], t[i][j + 1], t[i + 1][j], t[i + 1][j + 1], x[i], x[i + 1], y);
    }
  }
#else
  real y[COLS];
  UNROLL for (int k = 0; k < STEP; k++) {
    gather(x, xs + k * PITCH, rowOf);
    gather(y, ys + k * PITCH, colOf);
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int j = 0; j < COLS; j++) t[i][j] = fma(x[i], y[j], t[i][j]);
    }
  }
#endif
}

// multiplyRecords sets t to the thread's part of the product.
INLINE void multiplyRecords(real (&t)[ROWS][COLS], const Operands &o) {
  const unsigned steps = (unsigned)o.depth / STEP;
  const real *rows = o.rows, *cols = o.cols;
  auto fetch = [&](unsigned step) {
    if (step < steps) {
      real *stage = shared + step % STAGES * STAGE;
      startRows<STEP>(stage, rows);
      startRows<STEP>(stage + STEP * PITCH, cols);
    }
    rows += STEP * TILE, cols += STEP * TILE;
    endBatch();
  };
  auto advance = [&](real(&sums)[ROWS][COLS], unsigned step) {
    awaitBatches<STAGES - 2>();
    __syncthreads();  // this stage has arrived, and the one before it is free
    fetch(step + STAGES - 1);
    multiplyStage(sums, shared + step % STAGES * STAGE);
  };

  UNROLL for (int step = 0; step < STAGES - 1; step++) fetch(step);
#if DOUBLE
  _Pragma("unroll 1") for (unsigned step = 0; step < steps; step++) advance(t, step);
#else
  _Pragma("unroll 1") for (unsigned step = 0; step < steps;) {
    real run[ROWS][COLS] = {};
    _Pragma("unroll 1") do advance(run, step++); while (step % RUN != 0 && step < steps);
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int j = 0; j < COLS; j++) t[i][j] += run[i][j];
    }
  }
#endif
}

// key orders separations by their leading 32 bits. Negative ones come first.
INLINE int key(double q) { return __double2hiint(q); }
INLINE int key(float q) { return __float_as_int(q); }

static constexpr double TINY = DOUBLE ? 0x1p-950 : 0x1p-90;  // a smaller sum of squares may have lost digits

// exactPair forms a pair from differences of the exact coordinates.
INLINE Pair exactPair(const Operands &o, int row, int col) {
  const i64 exact = o.stride - (i64)(o.depth + 1) * TILE;
  const real *x = o.rows + exact + row, *y = o.cols + exact + col;
  double dot = 0, minus = 0, plus = 0;
  bool distinct = false;
  _Pragma("unroll 1") for (int done = 0; done < o.depth; done += STEP, x += STEP * TILE, y += STEP * TILE) {
    real runDot = 0, runMinus = 0, runPlus = 0;
    UNROLL for (int k = 0; k < STEP; k++) {
      real a = x[k * TILE], b = y[k * TILE];
      runDot = fma(a, b, runDot);
      runMinus = fma(a - b, a - b, runMinus);
      runPlus = fma(a + b, a + b, runPlus);
      distinct |= a != b;
    }
    dot += runDot, minus += runMinus, plus += runPlus;
  }
  if (relative() && distinct && minus < TINY) minus = __longlong_as_double(-1);  // NaN
  const double gap = dot == 0 ? 1 : 0.5 * (dot < 0 ? plus : minus);  // a zero vector is at right angles to all
  return {(real)dot, (real)(angular() ? gap : minus)};
}

// formTile needs a barrier between it and any other use of shared memory.
INLINE void formTile(const Operands &o) {
  real t[ROWS][COLS] = {};
  multiplyRecords(t, o);

  const real *rowWeights = o.rows + o.stride - TILE, *colWeights = o.cols + o.stride - TILE;
  real a[ROWS];
  int rowSafe[ROWS];
  gather(a, rowWeights, rowOf);
  UNROLL for (int i = 0; i < ROWS; i++) rowSafe[i] = o.rowSafe[rowOf(i)];
  __syncthreads();  // the stages become the tile

  unsigned close = 0;  // bit i * COLS + j
  UNROLL for (int j = 0; j < COLS; j += PACK) {
    Run<PACK> b = load<PACK>(colWeights + colOf(j));
    int colSafe[PACK];
    UNROLL for (int e = 0; e < PACK; e++) colSafe[e] = o.colSafe[colOf(j + e)];
    UNROLL for (int i = 0; i < ROWS; i++) {
      Run<PACK> entries;
      UNROLL for (int e = 0; e < PACK; e++) {
        Pair p = {t[i][j + e], separation(t[i][j + e], a[i], b.at[e])};
        if (key(p.q) <= max(rowSafe[i], colSafe[e])) close |= 1u << (i * COLS + j + e);
        entries.at[e] = kernel(o, p, a[i], b.at[e]);
      }
      store(shared + rowOf(i) * PITCH + colOf(j), entries);
    }
  }

  if (!separates()) return;
  _Pragma("unroll 1") for (; close != 0; close &= close - 1) {
    unsigned bit = __popc(~close & (close - 1));
    int row = rowOf(bit / COLS), col = colOf(bit % COLS);
    bool padding = (o.rowSafe[row] | o.colSafe[col]) < 0;
    shared[row * PITCH + col] = padding ? 0 : kernel(o, exactPair(o, row, col), rowWeights[row], colWeights[col]);
  }
}
