// A block sums a tile of features over a run of one node's rows, in shared memory.
//
// A panel of 16 features takes 64 KB, and a block takes one panel or two at a time. The generated
// header gives those PANELS, the TILE_WIDTH in which bins are stored, the THREADS of a block, and
// the BLOCKS that are to share a multiprocessor.
//
// A bundle counts as one feature here.
//
// Each sum is two limbs (limbs.cuh). A bin's 64 words within a panel are:
//
//     | gradient, low x16 | gradient, high x16 | hessian, low x16 | hessian, high x16 |
//
// So the bank depends on the feature and the limb, never on the bin. Two lanes take a row's panel,
// eight features each, and a warp holds sixteen such pairs. Pairs start at different features and
// limbs, so that each atomic instruction meets all 32 banks once, whatever the data.
#pragma once
#include "generated.cuh"
#include "limbs.cuh"

static_assert(sizeof(bin_t) == 1, "a bin is one byte of a shared-memory address");

constexpr int PANEL_FEATURES = 16;
constexpr int WIDTH = PANELS * PANEL_FEATURES;
constexpr int LANE_FEATURES = 8;
constexpr int ROW_LANES = WIDTH / LANE_FEATURES;
constexpr int BIN_WORDS = 4 * PANEL_FEATURES;
constexpr int PANEL_WORDS = BIN_COUNT * BIN_WORDS;
constexpr int HESSIAN_WORD = 2 * PANEL_FEATURES;
// Fewer threads have more registers, and need more loads under way.
constexpr int ROWS_IN_FLIGHT = THREADS * BLOCKS < 1024 ? 4 : 1;

// A value takes four atomics for gradients, two for narrow ones, and one for a count of rows.
enum Summed { GRADIENTS, NARROW_GRADIENTS, ROW_COUNTS };

// Stops the compiler from working a pointer out anew, from all its terms, at every use.
template <class T>
__device__ __forceinline__ const T* settled(const T* pointer) {
  return (const T*)__shfl_sync(ALL_LANES, (u64)pointer, threadIdx.x % WARP);
}

// Stops it from working out all that follows from the thread's number just once, at the kernel's
// start, and then running out of registers.
__device__ __forceinline__ u32 thread_afresh() {
  return __shfl_sync(ALL_LANES, threadIdx.x, threadIdx.x % WARP);
}

// One thread's fixed position in the rotation.
struct Lane {
  u32 row;                  // among the rows that the block takes at once
  u32 part;                 // of the row's tile
  u32 shift;                // gives the limb that it adds first
  bool swaps;               // whether it starts with its last four features
  u32 base[LANE_FEATURES];  // each step's byte address in shared memory, less the bin
  u32 selector[4];          // for __byte_perm: puts that step's bin into byte 1 of the address

  __device__ __forceinline__ explicit Lane(u32 thread) {
    row = thread / ROW_LANES, part = thread % ROW_LANES;
    const u32 panel = part / 2, limb = PANELS == 2 ? panel : row / 8 % 2;
    shift = limb * LIMB_BITS;
    swaps = row / 4 % 2;
#pragma unroll
    for (int step = 0; step < LANE_FEATURES; step++) {
      const u32 byte = (row + step) % 4;
      const u32 feature = part % 2 * LANE_FEATURES + (step / 4 ^ swaps) * 4 + byte;
      base[step] = 4 * (panel * PANEL_WORDS + limb * PANEL_FEATURES + feature);
      selector[step % 4] = 0x7604 | byte << 4;
    }
  }

  template <Summed WHAT>
  __device__ __forceinline__ void add(u32* shared, u64 eight_bins, Quanta pair) const {
    const u32 other_shift = LIMB_BITS - shift, low = eight_bins, high = eight_bins >> 32;
    const u32 four_bins[2] = {swaps ? high : low, swaps ? low : high};
#pragma unroll
    for (int step = 0; step < LANE_FEATURES; step++) {
      const u32 address = __byte_perm(four_bins[step / 4], base[step], selector[step % 4]);
      u32* first = (u32*)((char*)shared + address);
      if (WHAT == ROW_COUNTS) {
        atomicAdd(first, 1u);
        continue;
      }
      if (WHAT == NARROW_GRADIENTS) {
        atomicAdd(first, (u32)pair.gradient);
        atomicAdd(first + HESSIAN_WORD, (u32)pair.hessian);
        continue;
      }
      u32* second = (u32*)((char*)shared + (address ^ 4 * PANEL_FEATURES));
      atomicAdd(first, (u32)(pair.gradient >> shift));
      atomicAdd(first + HESSIAN_WORD, (u32)(pair.hessian >> shift));
      atomicAdd(second, (u32)(pair.gradient >> other_shift));
      atomicAdd(second + HESSIAN_WORD, (u32)(pair.hessian >> other_shift));
    }
  }
};

// A pipeline: a row's number is loaded two passes before it is added, and its data one pass before,
// so the two dependent loads overlap with the atomics. Loads past the end repeat the last row. All
// threads take the same number of passes, which lets the compiler keep `shared` in a uniform
// register.
template <Summed WHAT>
__device__ __forceinline__ void accumulate(u32* shared, const Lane& lane,
                                           const u64* __restrict__ parts,
                                           const Quanta* __restrict__ quanta,
                                           const u32* __restrict__ rows, u32 n_rows) {
  constexpr u32 STRIDE = THREADS / ROW_LANES, PASS_ROWS = ROWS_IN_FLIGHT * STRIDE;
  u32 index = lane.row, next_row[ROWS_IN_FLIGHT];
  u64 bins[ROWS_IN_FLIGHT];
  Quanta pairs[ROWS_IN_FLIGHT];
  const auto load_number = [&](int k, u32 ahead) {
    next_row[k] = __ldg(rows + lesser(index + ahead + k * STRIDE, n_rows - 1));
  };
  const auto load_data = [&](int k) {
    bins[k] = __ldg(parts + (u64)next_row[k] * (TILE_WIDTH / LANE_FEATURES));
    const u64 pair = WHAT == ROW_COUNTS ? 0 : __ldg((const u64*)quanta + next_row[k]);
    pairs[k] = {(i32)pair, (i32)(pair >> 32)};
  };
#pragma unroll
  for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
    load_number(k, 0);
    load_data(k);
    load_number(k, PASS_ROWS);
  }
#pragma unroll 1
  for (u32 passes = n_rows / PASS_ROWS; passes > 0; passes--, index += PASS_ROWS) {
#pragma unroll
    for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
      lane.add<WHAT>(shared, bins[k], pairs[k]);
      load_data(k);
      load_number(k, 2 * PASS_ROWS);
    }
  }
#pragma unroll
  for (int k = 0; k < ROWS_IN_FLIGHT; k++) {
    if (index + k * STRIDE < n_rows) lane.add<WHAT>(shared, bins[k], pairs[k]);
  }
}

// Adds at most FLUSH_ROWS rows to the sums of the tile that begins at `first_column`.
template <Summed WHAT>
__device__ __forceinline__ void add_rows(u32* shared, const bin_t* tiles, i64 table_rows,
                                         int first_column, const Quanta* quanta, const u32* rows,
                                         u32 n_rows) {
  const Lane lane(thread_afresh());
  const int across = first_column % TILE_WIDTH;
  const u64* parts =
      (const u64*)(tiles + (first_column - across) * table_rows + across) + lane.part;
  __syncthreads();
  if (n_rows) {
    accumulate<WHAT>(shared, lane, settled(parts), settled(quanta), settled(rows), n_rows);
  }
  __syncthreads();
}

// The same for a sibling pair's gradients, at their width.
__device__ __forceinline__ void add_gradients(u32* shared, const bin_t* tiles, i64 table_rows,
                                              int first_column, const Quanta* quanta,
                                              const SiblingPair& siblings, const u32* rows,
                                              u32 n_rows) {
  quanta += siblings.channel * table_rows;
  if (siblings.is_narrow) {
    add_rows<NARROW_GRADIENTS>(shared, tiles, table_rows, first_column, quanta, rows, n_rows);
  } else {
    add_rows<GRADIENTS>(shared, tiles, table_rows, first_column, quanta, rows, n_rows);
  }
}

__device__ __forceinline__ void zero_tile(u32* shared) {
  for (int index = threadIdx.x; index < PANELS * PANEL_WORDS / 4; index += THREADS) {
    ((BinSums*)shared)[index] = {0, 0};
  }
}

// Adds the tile's sums to the slot, or `replaces` what is there, and leaves zeros behind. Four
// lanes write two whole neighbouring bins, a sector of global memory. `offsets` starts at the
// tile's first feature. Row counts are narrow.
__device__ __forceinline__ void flush(u32* shared, const i64* offsets, int n_columns, BinSums* slot,
                                      bool is_narrow, bool replaces) {
  const u32 thread = thread_afresh();
  const int kind = thread % 2, feature = thread / 4 % WIDTH;
  // The features that fill the last tile up have all their rows in bin 0, and no bins in the slot.
  const bool real = feature < n_columns;
  const int n_bins = real ? offsets[feature + 1] - offsets[feature] : 1;
  u64* sums = (u64*)(slot + (real ? offsets[feature] : 0)) + kind;
  u32* words = shared + feature / PANEL_FEATURES * PANEL_WORDS + feature % PANEL_FEATURES +
               kind * HESSIAN_WORD;
  const int first_bin = thread / (4 * WIDTH) * 2 + thread / 2 % 2;
  for (int bin = first_bin; bin < n_bins; bin += THREADS / (2 * WIDTH)) {
    u32* low = words + bin * BIN_WORDS;
    const i64 sum = take_sum(low, low + PANEL_FEATURES, is_narrow);
    if (real && replaces) sums[2 * bin] = sum;
    if (real && !replaces && sum != 0) atomicAdd(sums + 2 * bin, (u64)sum);
  }
}
