// A tile from the matrix product of two records, with close pairs recomputed
// from differences.

static constexpr int STEP = 8;                    // coordinates in a stage; divides the depth
static constexpr int STAGE = 2 * STEP * PITCH;    // numbers in a stage: rows, then columns
static constexpr int STAGES = TILE / (2 * STEP);
static constexpr int RUN = 4;                     // stages that float sums before it starts afresh

// startStage starts to copy STEP rows of a record to shared memory.
INLINE void startStage(real *dst, const real *src) {
  dst += sweepRow() * PITCH + sweepCol(), src += threadIdx.x * PACK;
  UNROLL for (int i = 0; i < STEP; i += SWEEP) startCopy(dst + i * PITCH, src + i * TILE);
}

// multiplyStage adds the products of one stage to t.
#if TENSOR
INLINE void multiplyStage(Entries &t, const real *xs) {
  xs += lane().member * PITCH;  // the thread brings the terms member and member + 4
  const real *ys = xs + STEP * PITCH + warpCol() * 4 * COLS + lane().group;
  real x[2][ROWS];
  UNROLL for (int k = 0; k < 2; k++) ofRows(x[k], xs + 4 * k * PITCH);
  UNROLL for (int j = 0; j < COLS; j += 2) {
    const real y[2] = {ys[4 * j], ys[4 * j + 4 * PITCH]};
    UNROLL for (int i = 0; i < ROWS; i += 2) {
      mma(t[i][j], t[i][j + 1], t[i + 1][j], t[i + 1][j + 1], {x[0][i], x[1][i]}, {x[0][i + 1], x[1][i + 1]}, y);
    }
  }
}
#else
INLINE void multiplyStage(Entries &t, const real *xs) {
  const real *ys = xs + STEP * PITCH;
  real x[ROWS], y[COLS];
  UNROLL for (int k = 0; k < STEP; k++) {
    ofRows(x, xs + k * PITCH);
    ofCols(y, ys + k * PITCH);
    UNROLL for (int i = 0; i < ROWS; i++) {
      UNROLL for (int j = 0; j < COLS; j++) t[i][j] = fma(x[i], y[j], t[i][j]);
    }
  }
}
#endif

// multiplyRecords sets t to the thread's part of the product.
INLINE void multiplyRecords(Entries &t, const Operands &o) {
  const unsigned steps = (unsigned)o.depth / STEP;
  const real *rows = o.rows, *cols = o.cols;
  auto fetch = [&](unsigned step) {
    if (step < steps) {
      real *stage = shared + step % STAGES * STAGE;
      startStage(stage, rows);
      startStage(stage + STEP * PITCH, cols);
    }
    rows += STEP * TILE, cols += STEP * TILE;
    endBatch();
  };
  unsigned step = 0;
  auto multiplyUpTo = [&](Entries &sums, unsigned end) {
    _Pragma("unroll 1") do {
      awaitBatches<STAGES - 2>();
      __syncthreads();  // this stage has arrived, and the one before it is free
      fetch(step + STAGES - 1);
      multiplyStage(sums, shared + step % STAGES * STAGE);
    } while (++step < end);
  };

  __syncthreads();  // the tile before is done with shared memory
  UNROLL for (int first = 0; first < STAGES - 1; first++) fetch(first);
  EACH_ENTRY(i, j) t[i][j] = 0;
  multiplyUpTo(t, deep() ? RUN : steps);
  _Pragma("unroll 1") while (deep() && !DOUBLE && step < steps) {
    Entries run = {};
    multiplyUpTo(run, min(steps, step + RUN));
    EACH_ENTRY(i, j) t[i][j] += run[i][j];
  }
}

static constexpr double TINY = DOUBLE ? 0x1p-950 : 0x1p-90;  // a smaller sum of squares may have lost digits

// exactPair forms a pair from differences of the exact coordinates.
INLINE Pair exactPair(const Operands &o, int row, int col) {
  const i64 exact = o.stride - (i64)(o.depth + 1) * TILE;
  const real *x = o.rows + exact + row, *y = o.cols + exact + col;
  double dot = 0, minus = 0, plus = 0, lost = 0;
  bool distinct = false;
  _Pragma("unroll 1") for (int done = 0; done < o.depth; done += STEP, x += STEP * TILE, y += STEP * TILE) {
    real runDot = 0, runMinus = DOUBLE ? lost : 0, runPlus = 0;
    UNROLL for (int k = 0; k < STEP; k++) {
      real a = x[k * TILE], b = y[k * TILE];
      runDot = fma(a, b, runDot);
      runMinus = fma(weighted() ? o.axisWeights[done + k] * (a - b) : a - b, a - b, runMinus);
      runPlus = fma(a + b, a + b, runPlus);
      distinct |= a != b;
    }
    const double next = minus + runMinus;
    lost = (minus - next) + runMinus;  // Kahan's sum, since the tail of k magnifies the error of a long one
    dot += runDot, minus = next, plus += runPlus;
  }
  if (relative() && distinct && minus < TINY) minus = __longlong_as_double(-1);  // NaN
  const double gap = dot == 0 ? 1 : 0.5 * (dot < 0 ? plus : minus);  // a zero vector is at right angles to all
  return {(real)dot, (real)(angular() ? gap : minus)};
}

// The entries are finished for half of a thread's rows at a time. Given them all, the
// assembler starts on more of them than it has registers for.
static constexpr int HALF = ROWS / 2;
#define EACH_OF_HALF(i, j) UNROLL for (int i = first; i < first + HALF; i++) UNROLL for (int j = 0; j < COLS; j++)

// Sides are the weights and keys of a thread's rows and columns.
struct Sides {
  real a[ROWS], b[COLS];
  int rowSafe[ROWS], colSafe[COLS], widest = -1;

  INLINE Sides(const Operands &o) {
    ofRows(a, o.rows + o.stride - TILE), ofRows(rowSafe, o.rowSafe);
    ofCols(b, o.cols + o.stride - TILE), ofCols(colSafe, o.colSafe);
    UNROLL for (int i = 0; i < ROWS; i++) widest = max(widest, rowSafe[i]);
    UNROLL for (int j = 0; j < COLS; j++) widest = max(widest, colSafe[j]);
  }
  INLINE Pair pair(const Entries &t, int i, int j) const { return {t[i][j], separation(t[i][j], a[i], b[j])}; }
};

// closePairs sets bit (i - first) * COLS + j for each pair of a half that needs repair.
INLINE unsigned closePairs(const Entries &t, const Sides &s, int first) {
  int least = 0x7fffffff;
  EACH_OF_HALF(i, j) least = min(least, key(s.pair(t, i, j).q));
  if (least > s.widest) return 0;  // as most threads do, after one comparison for each pair

  unsigned close = 0;
  EACH_OF_HALF(i, j) {
    if (key(s.pair(t, i, j).q) <= max(s.rowSafe[i], s.colSafe[j])) close |= 1u << ((i - first) * COLS + j);
  }
  return close;
}

// repaired returns an entry of the tile, formed from differences.
INLINE real repaired(const Operands &o, int row, int col) {
  if ((o.rowSafe[row] | o.colSafe[col]) < 0) return 0;  // padding
  return kernel(o, exactPair(o, row, col), o.rows[o.stride - TILE + row], o.cols[o.stride - TILE + col]);
}

template <typename Sink>
INLINE void formTile(const Operands &o, Sink &sink) {
  Entries t;
  multiplyRecords(t, o);
  const Sides sides(o);
  unsigned closeIn[2];
  UNROLL for (int half = 0; half < 2; half++) closeIn[half] = separates() ? closePairs(t, sides, half * HALF) : 0;
  __syncthreads();  // the stages are free for the sink

  UNROLL for (int first = 0; first < ROWS; first += HALF) {
    unsigned close = closeIn[first / HALF];
    UNROLL for (int i = first; i < first + HALF; i++) {
      UNROLL for (int j = 0; j < COLS; j += PACK) {
        Run<PACK> entries;
        UNROLL for (int e = 0; e < PACK; e++) entries.at[e] = kernel(o, sides.pair(t, i, j + e), sides.a[i], sides.b[j + e]);
        sink.put(i, j, entries);
      }
      if (DOUBLE) __syncwarp();  // which holds back the next row's loads from the table of exp
    }
    _Pragma("unroll 1") for (; close != 0; close &= close - 1) {
      const unsigned bit = __popc(~close & (close - 1)), i = first + bit / COLS % HALF, j = bit % COLS;
      sink.patch(i, j, repaired(o, firstRow() + rowAfter(i), firstCol() + colAfter(j)));
    }
  }
}
