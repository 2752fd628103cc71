// Finds each feature's best threshold under a classic criterion, by the rules in
// gbdt_gpu/backends/reference/impurity.py. The generated header holds term() and OF_CLASSES.
//
// A node has a histogram for every two classes, too many to keep running sums of in registers. So
// one launch turns the bins into running sums in place, and in the next every bin can be scored by
// itself. In both, a warp takes a feature, and a lane a bin.
#include "generated.cuh"

// Leaves the missing values' bin as it is, and out of the sums.
extern "C" __global__ void __launch_bounds__(128, 4)
accumulate_bins(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                const i64* __restrict__ places, i32 n_places, const i64* __restrict__ offsets,
                i64 slot_size, BinSums* pool) {
  const i64 task = thread_in_grid() / WARP;
  if (task >= (i64)n_sibling_pairs * n_places) return;
  const i64 place = places[task % n_places];
  const int lane = threadIdx.x % WARP, n_bins = offsets[place + 1] - offsets[place];
  BinSums* bins = pool + sibling_pairs[task / n_places].slot * slot_size + offsets[place];
  BinSums carried = {0, 0};
  for (int bin = 1 + lane; bin - lane < n_bins; bin += WARP) {
    BinSums sums = {0, 0};
    if (bin < n_bins) sums = bins[bin];
    sums = {carried.gradient + warp_running_sum(sums.gradient),
            carried.hessian + warp_running_sum(sums.hessian)};
    if (bin < n_bins) bins[bin] = sums;
    carried = {__shfl_sync(ALL_LANES, sums.gradient, WARP - 1),
               __shfl_sync(ALL_LANES, sums.hessian, WARP - 1)};
  }
}

// One feature of one node. `pool` starts at the feature's first bin.
struct Feature {
  const SiblingPair* sibling_pairs;
  int n_channels, last;
  i64 slot_size;
  const BinSums* pool;

  __device__ __forceinline__ const BinSums* bins(int slot) const { return pool + slot * slot_size; }

  __device__ __forceinline__ i64 mass(int bin) const {
    i64 sum = 0;
    for (int channel = 0; channel < n_channels; channel++) {
      const BinSums sums = bins(sibling_pairs[channel].slot)[bin];
      sum += (OF_CLASSES ? sums.gradient : 0) + sums.hessian;
    }
    return sum;
  }

  __device__ __forceinline__ i64 rows(int bin) const {
    return sibling_pairs->count_slot == NONE ? 0 : bins(sibling_pairs->count_slot)[bin].gradient;
  }

  // The score of one side of a split. The side's sums are `left` times those of the bins up to
  // `bin`, plus `missing` times the missing values', plus `all` times those of all bins.
  __device__ __forceinline__ double score(int bin, int left, int missing, int all, i64 mass) const {
    double sum = 0.0;
#pragma unroll 1
    for (int channel = 0; channel < (OF_CLASSES ? 2 * n_channels : 1); channel++) {
      const i64* running = (const i64*)bins(sibling_pairs[channel / 2].slot) + channel % 2;
      const i64 part =
          left * running[2 * bin] + missing * running[2 * MISSING_BIN] + all * running[2 * last];
      if (part != 0) sum += term((double)part, (double)mass);
    }
    return sum;
  }
};

// `cuts` is shaped (nodes, places).
extern "C" __global__ void __launch_bounds__(128, 4)
find_cuts(const SiblingPair* __restrict__ sibling_pairs, const i64* __restrict__ borders,
          i32 n_nodes, const i64* __restrict__ places, i32 n_places,
          const i64* __restrict__ offsets, i64 slot_size, const BinSums* __restrict__ pool,
          i32 apart, Cut* cuts) {
  const i64 task = thread_in_grid() / WARP;
  if (task >= (i64)n_nodes * n_places) return;
  const i64 node = task / n_places, place = places[task % n_places];
  const int lane = threadIdx.x % WARP, last = offsets[place + 1] - offsets[place] - 1;
  const Feature feature = {sibling_pairs + borders[node], (int)(borders[node + 1] - borders[node]),
                           last, slot_size, pool + offsets[place]};
  const i64 missing = feature.mass(MISSING_BIN), all = feature.mass(last);
  const i64 missing_rows = feature.rows(MISSING_BIN), all_rows = feature.rows(last);
  const i64 least = feature.sibling_pairs->min_hessian;
  const i64 least_rows =
      feature.sibling_pairs->count_slot == NONE ? 0 : feature.sibling_pairs->min_rows;
  const double alone = feature.score(last, 0, 1, 0, missing);

  Cut best = {-infinity(), 0, 0, 0, 0, 0, 0};
  int n_allowed = 0;
  for (int bin = 1 + lane; bin <= last; bin += WARP) {
    const i64 present = feature.mass(bin), present_rows = feature.rows(bin);
    if (present == (bin > 1 ? feature.mass(bin - 1) : 0)) continue;
    const int third = apart && present < all;
    bool allowed = false;
#pragma unroll 1
    for (int side = 0; side <= (missing > 0 && !apart); side++) {
      const int others = 1 - side - third;  // 1 if the missing values go right
      const i64 left = present + side * missing, right = all - present + others * missing;
      const i64 fewest = lesser(present_rows + side * missing_rows,
                                all_rows - present_rows + others * missing_rows);
      if (lesser(left, right) < least || fewest < least_rows) continue;
      const double score = feature.score(bin, 1, side, 0, left) +
                           feature.score(bin, -1, others, 1, right) + third * alone;
      if (score > best.score) best = {score, present, missing, (i16)bin, 0, (i16)side, 0};
      allowed = true;
    }
    n_allowed += allowed;
  }
  best.n_candidates = (i16)warp_sum(n_allowed);
  // Bins count from 1, so a lane without a candidate has a rank of its own.
  const int rank = best.bin ? best.bin : -lane;
  if (best_rank(best.score, rank) != rank) return;
  if (best.bin && best.left < all) {
    for (best.next_bin = best.bin + 1; feature.mass(best.next_bin) == best.left;) best.next_bin++;
  }
  cuts[task] = best;
}
