// formTile leaves a TILE x TILE tile of K in shared memory. Each of four warps
// makes a 32 x 32 quarter, and each thread 4 rows by 8 columns of that.
//
// With DIRECT, pairs come from coordinates in registers. Otherwise they come
// from a matrix product, on tensor cores where the target has them for double.
#pragma once
#include "common.cuh"

#define TENSOR (DOUBLE && __CUDA_ARCH__ >= 800)

static constexpr int THREADS = 128;
static constexpr int BLOCKS = DOUBLE ? 3 : 4;  // on a multiprocessor at once, which bounds the registers
static constexpr int PITCH = TILE + 4;         // of rows in shared memory; spreads fragments over the banks
static constexpr int ROWS = 4, COLS = 8;       // of one thread

// shared holds the stages of the product's pipeline, and then the tile.
__shared__ __align__(16) real shared[TILE * PITCH];

// The PTX ISA calls these groupID and threadID_in_group.
INLINE int group() { return threadIdx.x % 32 / 4; }
INLINE int member() { return threadIdx.x % 4; }

// rowIn and colIn place a thread's i-th row and j-th column within a half of the tile.
INLINE int rowIn(int half, int i) { return 32 * half + (i / PACK * 8 + group()) * PACK + i % PACK; }
INLINE int colIn(int half, int j) { return 32 * half + (j / PACK * 4 + member()) * PACK + j % PACK; }
INLINE int rowOf(int i) { return rowIn(threadIdx.x / 64, i); }
INLINE int colOf(int j) { return colIn(threadIdx.x / 32 % 2, j); }

// gather reads the elements of p that index(0) to index(N-1) name, PACK at a time.
template <int N, typename Index>
INLINE void gather(real (&dst)[N], const real *p, Index index) {
  UNROLL for (int i = 0; i < N; i += PACK) {
    Run<PACK> run = load<PACK>(p + index(i));
    UNROLL for (int e = 0; e < PACK; e++) dst[i + e] = run.at[e];
  }
}

// startCopy moves PACK numbers from global to shared memory. They have arrived,
// for this thread, once at most Pending later batches are outstanding.
#if __CUDA_ARCH__ >= 800
INLINE void startCopy(real *dst, const real *src) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"((unsigned)__cvta_generic_to_shared(dst)),
               "l"(__cvta_generic_to_global(src))
               : "memory");
}
INLINE void endBatch() { asm volatile("cp.async.commit_group;" ::: "memory"); }
template <int Pending>
INLINE void awaitBatches() { asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory"); }
#else
INLINE void startCopy(real *dst, const real *src) { store(dst, load<PACK>(src)); }
INLINE void endBatch() {}
template <int Pending>
INLINE void awaitBatches() {}
#endif

// The block moves rows of TILE numbers, SWEEP rows at a time.
static constexpr int SWEEP = THREADS * PACK / TILE;
INLINE int sweepRow() { return threadIdx.x / (TILE / PACK); }
INLINE int sweepCol() { return threadIdx.x % (TILE / PACK) * PACK; }

// startRows starts to copy N contiguous rows to shared memory.
template <int N>
INLINE void startRows(real *dst, const real *src) {
  dst += sweepRow() * PITCH + sweepCol(), src += threadIdx.x * PACK;
  UNROLL for (int i = 0; i < N; i += SWEEP) startCopy(dst + i * PITCH, src + i * TILE);
}

#if TENSOR
// mma adds a 16 x 4 by 4 x 8 product to the warp's sums. A thread brings
// column member() of its upper and lower row, and row member() of column
// group(). It holds columns 2 member() and 2 member() + 1 of both its rows.
INLINE void mma(real &upper0, real &upper1, real &lower0, real &lower1, real upper, real lower, real b) {
#if __CUDA_ARCH__ >= 900
  asm volatile("mma.sync.aligned.m16n8k4.row.col.f64.f64.f64.f64 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
               : "+d"(upper0), "+d"(upper1), "+d"(lower0), "+d"(lower1)
               : "d"(upper), "d"(lower), "d"(b));
#else
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(upper0), "+d"(upper1)
               : "d"(upper), "d"(b));
  asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0, %1}, {%2}, {%3}, {%0, %1};"
               : "+d"(lower0), "+d"(lower1)
               : "d"(lower), "d"(b));
#endif
}
#endif

#if DIRECT
#include "tile_direct.cuh"
#else
#include "tile_dot.cuh"
#endif
