// Builds a batch's histograms, subtracts for the siblings and scans them, all in one launch.
//
// A block that has summed all of a tile's rows (tile.cuh) scans them where they are, in shared
// memory, and writes only the finished histograms; at the last depth, not even those. A large
// node's rows are shared among blocks, which add their sums to its slot, and the last of them to
// finish scans those. The generated header says whether rows are COUNTED, and columns BUNDLED.
#define NO_SHARED_SPLITS
#include "block.cuh"
#include "scan.cuh"
#include "tile.cuh"
#include "work_list.cuh"

// What scanning a tile costs, in rows, on an H200. It only balances the work list.
constexpr int SCAN_COST = 8192;
constexpr int PANEL_BINS = PANEL_FEATURES * BIN_COUNT;
using StagedFeature = Feature<StagedBins>;

// Turns the limbs into BinSums, column after column, in place. Each column starts at another bin,
// so that a warp's writes meet different banks.
__device__ __forceinline__ void limbs_to_sums(u32* shared, bool is_narrow) {
  constexpr int THREAD_BINS = PANEL_BINS / THREADS;
  const u32 thread = thread_afresh(), feature = thread % PANEL_FEATURES;
  const auto bin_of = [&](int k) {
    return (thread / PANEL_FEATURES * THREAD_BINS + k + feature) % BIN_COUNT;
  };
#pragma unroll 1
  for (u32* panel = shared; panel < shared + PANELS * PANEL_WORDS; panel += PANEL_WORDS) {
    BinSums bins[THREAD_BINS];
#pragma unroll
    for (int k = 0; k < THREAD_BINS; k++) {
      const u32* low = panel + bin_of(k) * BIN_WORDS + feature;
      bins[k] = {sum_of(low[0], low[PANEL_FEATURES], is_narrow),
                 sum_of(low[HESSIAN_WORD], low[HESSIAN_WORD + PANEL_FEATURES], is_narrow)};
    }
    __syncthreads();
#pragma unroll
    for (int k = 0; k < THREAD_BINS; k++) {
      StagedBins{(BinSums*)panel + feature * BIN_COUNT, 0}[bin_of(k)] = bins[k];
    }
  }
}

// Puts a tile's sums from a slot where limbs_to_sums would. `offsets` starts at its first column.
__device__ __forceinline__ void stage_sums(u32* shared, const BinSums* slot, const i64* offsets,
                                           int width) {
#pragma unroll 1
  for (int column = threadIdx.x / WARP; column < width; column += THREADS / WARP) {
    const StagedBins staged = {(BinSums*)shared + column * BIN_COUNT, 0};
    const BinSums* bins = slot + offsets[column];
    const int n_bins = offsets[column + 1] - offsets[column];
#pragma unroll
    for (int run = 0; run < BIN_COUNT / WARP; run++) {
      const int bin = run * WARP + threadIdx.x % WARP;
      staged[bin] = bins[lesser(bin, n_bins - 1)];
    }
  }
}

// Gives a bundled feature's default bin what its other bins leave of the node's sums.
template <class Bins>
__device__ __forceinline__ void restore_default(Bins bins, int n_bins, int bin, BinSums node) {
  const BinSums feature = warp_total(bins, 0, n_bins);
  if (threadIdx.x % WARP != bin % WARP) return;
  bins[bin] = {bins[bin].gradient + node.gradient - feature.gradient,
               bins[bin].hessian + node.hessian - feature.hessian};
}

// `arrived` has a zero for each tile of each sibling pair. Histograms are kept only if it `stores`.
// The other arguments are as in build_histograms and scan_features.
extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
build_and_search(const SiblingPair* __restrict__ sibling_pairs, const Batch* batch,
                 const bool* __restrict__ is_whole, i32 stores, const Span* __restrict__ spans,
                 const u32* __restrict__ order, const bin_t* __restrict__ tiles,
                 const Quanta* __restrict__ quanta, i64 n_rows, i32 n_columns,
                 const i64* __restrict__ column_offsets, const i64* __restrict__ first_place,
                 const i64* __restrict__ offsets, const i64* __restrict__ features,
                 const i64* __restrict__ defaults, const i8* __restrict__ rules, i32 rule_stride,
                 i32 n_places, i64 slot_size, BinSums* pool, u32* arrived, Split* candidates) {
  extern __shared__ __align__(16) u32 shared[];
  const int n_tiles = (n_columns + WIDTH - 1) / WIDTH;
  bool zeroed = false;

  const auto rows_of = [&](int item) {
    return row_count(spans, smaller_member(sibling_pairs[item / n_tiles], spans));
  };
  const auto build = [&](const SiblingPair& siblings, int first_column, bool whole, u32 first,
                         u32 stop) {
    const u32* rows = order + spans[smaller_member(siblings, spans)].begin;
    const i64* tile_offsets = column_offsets + first_column;
    if (!zeroed) zero_tile(shared);
    zeroed = true;
    if (COUNTED) {
      add_rows<ROW_COUNTS>(shared, tiles, n_rows, first_column, quanta, rows + first, stop - first);
      flush(shared, tile_offsets, n_columns - first_column, pool + siblings.count_slot * slot_size,
            true, whole);
    }
    do {
      add_gradients(shared, tiles, n_rows, first_column, quanta, siblings, rows + first,
                    lesser<u32>(stop - first, FLUSH_ROWS));
      if (whole) break;
      flush(shared, tile_offsets, n_columns - first_column, pool + siblings.slot * slot_size,
            siblings.is_narrow, false);
    } while ((first += FLUSH_ROWS) < stop);
  };
  const auto scan = [&](int index, int first_column) {
    const SiblingPair& siblings = sibling_pairs[index];
    const int width = lesser(WIDTH, n_columns - first_column), lane = threadIdx.x % WARP;
    const auto built_bins = [&](int column, i64 first_bin) {
      return StagedBins{(BinSums*)shared + (column - first_column) * BIN_COUNT,
                        (int)(first_bin - column_offsets[column])};
    };
    BinSums* const counts = COUNTED ? pool + siblings.count_slot * slot_size : nullptr;
    // Each warp calls `visit` with the same features every time, and so needs no barrier in
    // between.
    const auto for_each_place = [&](auto visit) {
#pragma unroll 1
      for (int place = first_place[first_column] + threadIdx.x / WARP;
           place < first_place[first_column + width]; place += THREADS / WARP) {
        int column = place;
        if (BUNDLED) {
          const bool begun = lane < width && first_place[first_column + lane] <= place;
          column = first_column + __popc(__ballot_sync(ALL_LANES, begun)) - 1;
        }
        const i64 first_bin = offsets[place];
        visit(place, column,
              StagedFeature{(int)features[place], (int)(offsets[place + 1] - first_bin), FREE,
                            built_bins(column, first_bin), COUNTED,
                            COUNTED ? counts + first_bin : nullptr, nullptr});
      }
    };
    if (BUNDLED) {
      // Any column holds every row once.
      const i64 first = column_offsets[first_column], stop = column_offsets[first_column + 1];
      const BinSums node_sums = warp_total(built_bins(first_column, first), 0, stop - first);
      const BinSums node_rows = COUNTED ? warp_total(counts, first, stop) : BinSums{0, 0};
      __syncthreads();
      for_each_place([&](int place, int column, const StagedFeature& feature) {
        if (first_place[column + 1] - first_place[column] == 1) return;
        restore_default(feature.bins, feature.n_bins, defaults[place], node_sums);
        if (COUNTED) restore_default(feature.counts, feature.n_bins, defaults[place], node_rows);
      });
    }
    for_each_place([&](int place, int, const StagedFeature& feature) {
      const auto rule_of = [&](int member) {
        return rules ? rules[(i64)(2 * index + member) * rule_stride + place] : FREE;
      };
      const auto candidate_of = [&](int member) {
        return candidates + (i64)(2 * index + member) * n_places + place;
      };
      scan_sibling_pair(feature, siblings, smaller_member(siblings, spans) != siblings.node, stores,
                        pool, slot_size, offsets[place], rule_of, candidate_of);
      if (siblings.sibling != NONE || !stores) return;
      for (int bin = lane; bin < feature.n_bins; bin += WARP) {
        pool[siblings.slot * slot_size + offsets[place] + bin] = feature.bins[bin];
      }
    });
  };
  const auto build_and_scan = [&](int item, u32 first, u32 stop) {
    const int index = item / n_tiles, first_column = item % n_tiles * WIDTH;
    const bool whole = is_whole[index];
    if (whole && first) return;  // it is left to the block in whose stretch it begins
    build(sibling_pairs[index], first_column, whole, first, whole ? rows_of(item) : stop);
    if (whole) {
      limbs_to_sums(shared, sibling_pairs[index].is_narrow);
    } else if (arrives_last(arrived + item, stop - first, rows_of(item))) {
      stage_sums(shared, pool + sibling_pairs[index].slot * slot_size,
                 column_offsets + first_column, lesser(WIDTH, n_columns - first_column));
    } else {
      return;
    }
    __syncthreads();
    scan(index, first_column);
    zeroed = false;
    __syncthreads();
  };
  // On a 64 KB device the tile takes all shared memory, so the work list borrows its first words.
  for_each_piece(batch->n_searched * n_tiles, SCAN_COST, (i64*)shared, rows_of, build_and_scan);
}
