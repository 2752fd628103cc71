// Subtracts for the siblings' histograms and finds each node's best split, by the rules in
// gbdt_gpu/backends/reference/split.py.
//
// One warp takes one feature of one family, a lane to a bin, so reads are coalesced and the running
// sums need neither shared memory nor barriers. A second launch picks among the features. The
// generated header holds split_score() and bounded_split_score().
#include "generated.cuh"

// Of all lanes' (score, rank), the highest score and among those the lowest rank, in every lane.
__device__ __forceinline__ int best_rank(double score, int rank) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    const double other_score = __shfl_xor_sync(ALL_LANES, score, distance);
    const int other_rank = __shfl_xor_sync(ALL_LANES, rank, distance);
    if (other_score > score || (other_score == score && other_rank < rank)) {
      score = other_score;
      rank = other_rank;
    }
  }
  return rank;
}

// Running sums over the present bins of one feature, 32 bins a call.
struct RunningSum {
  i64 carried, missing, total;

  // `own` is this lane's share of the total, and `first` the value of the first bin that it reads.
  __device__ __forceinline__ RunningSum(i64 own, i64 first)
      : missing(__shfl_sync(ALL_LANES, first, MISSING_BIN)), total(warp_sum(own)) {
    carried = -missing;
  }

  __device__ __forceinline__ i64 next(i64 value) {
    const i64 sum = carried + warp_running_sum(value);
    carried = __shfl_sync(ALL_LANES, sum, WARP - 1);
    return sum;
  }
};

// One feature of one member of a family. `counts` and `tally` may be null.
struct Feature {
  int number, n_bins, rule;
  const Cell* cells;
  const Cell* counts;
  u64* tally;
};

// Each lane reads only the cells that it may have just written. One lane writes `out`.
__device__ __forceinline__ void scan_feature(const Feature& feature, const Family& family,
                                             int member, Split* out) {
  const int lane = threadIdx.x % WARP, n_bins = feature.n_bins;
  const Cell *cells = feature.cells, *counts = feature.counts;
  Cell own = {0, 0};
  i64 own_rows = 0;
  for (int bin = lane; bin < n_bins; bin += WARP) {
    const Cell cell = cells[bin];
    own = {own.gradient + cell.gradient, own.hessian + cell.hessian};
    if (counts) own_rows += counts[bin].gradient;
  }
  const bool has_missing = lane == MISSING_BIN;
  RunningSum gradient(own.gradient, has_missing ? cells[MISSING_BIN].gradient : 0);
  RunningSum hessian(own.hessian, has_missing ? cells[MISSING_BIN].hessian : 0);
  RunningSum rows(own_rows, has_missing && counts ? counts[MISSING_BIN].gradient : 0);
  const bool shared = feature.tally || family.pinned != NONE;
  const bool bounded = feature.rule != FREE || family.lower[member] > -infinity() ||
                       family.upper[member] < infinity();

  Split best = {NONE, gradient.total, hessian.total, 0, 0, NONE, 0, 0};
  for (int bin = lane; bin - lane < n_bins && feature.rule != BARRED; bin += WARP) {
    Cell cell = {0, 0};
    if (bin < n_bins) cell = cells[bin];
    const i64 present_gradient = gradient.next(cell.gradient), present = hessian.next(cell.hessian);
    const i64 present_rows = counts ? rows.next(bin < n_bins ? counts[bin].gradient : 0) : 0;
    const bool divides =
        present > 0 && (present < hessian.total - hessian.missing || bin == n_bins - 1);
    if (bin >= n_bins || !(shared ? bin != MISSING_BIN : divides)) continue;

#pragma unroll 1
    for (int missing_left = 0; missing_left <= (shared || hessian.missing > 0); missing_left++) {
      const i64 left_g = present_gradient + (missing_left ? gradient.missing : 0);
      const i64 left_h = present + (missing_left ? hessian.missing : 0);
      const i64 left_rows = present_rows + (missing_left ? rows.missing : 0);
      const i64 right_g = gradient.total - left_g, right_h = hessian.total - left_h;
      if (lesser(left_h, right_h) < family.min_hessian) continue;
      if (counts && lesser(left_rows, rows.total - left_rows) < family.min_rows) continue;
      if (family.pinned != NONE && family.pinned != 2 * bin + missing_left) continue;
      const double score =
          bounded ? bounded_split_score(left_g, left_h, right_g, right_h, family.reg_lambda,
                                        family.reg_alpha, family.lower[member],
                                        family.upper[member], feature.rule)
                  : split_score(left_g, left_h, right_g, right_h, family.reg_lambda,
                                family.reg_alpha);
      if (!(score < infinity())) continue;
      if (feature.tally && score > family.floor) {
        const double gain = (score - family.floor) * family.tally_scale;
        atomicAdd(feature.tally + 2 * bin + missing_left, (u64)gain);
      }
      if (score > best.score) {
        best = {score, gradient.total, hessian.total, left_g, left_h, feature.number, (i16)bin,
                (i16)missing_left};
      }
    }
  }
  // The bin names its lane; if no lane has a split, all say bin 0.
  if (best_rank(best.score, best.bin) % WARP == lane) *out = best;
}

// `rules` (or null) and `candidates` are shaped (families, 2, features), and `tally` (or null) is
// shaped (outputs, cells, 2). Without the second launch bound, ptxas spills registers.
extern "C" __global__ void __launch_bounds__(128, 3)
scan_features(const Family* __restrict__ families, i32 n_families, const Span* __restrict__ spans,
              const i8* __restrict__ rules, i32 n_features, const i64* __restrict__ offsets,
              i64 n_cells, Cell* pool, u64* tally, Split* candidates) {
  const i64 task = thread_in_grid() / WARP;
  if (task >= (i64)n_families * n_features) return;
  const int index = task / n_features, number = task % n_features;
  const Family& family = families[index];
  const int n_bins = offsets[number + 1] - offsets[number];
  const auto cells_in = [&](int slot) { return pool + slot * n_cells + offsets[number]; };

  if (family.sibling != NONE) {
    Cell *own = cells_in(family.slot), *other = cells_in(family.sibling_slot);
    const bool swap = smaller_member(family, spans) != family.node;
    for (int bin = threadIdx.x % WARP; bin < n_bins; bin += WARP) {
      const Cell built = own[bin], parent = other[bin];
      const Cell rest = {parent.gradient - built.gradient, parent.hessian - built.hessian};
      if (swap) {
        own[bin] = rest;
        other[bin] = built;
      } else {
        other[bin] = rest;
      }
    }
  }
#pragma unroll 1
  for (int member = 0; member <= (family.sibling != NONE); member++) {
    const i64 place = (2LL * index + member) * n_features + number;
    const Feature feature = {
        number,
        n_bins,
        rules ? rules[place] : FREE,
        cells_in(member ? family.sibling_slot : family.slot),
        family.count_slot == NONE ? nullptr : cells_in(family.count_slot),
        tally ? tally + 2 * (family.plane * n_cells + offsets[number]) : nullptr,
    };
    scan_feature(feature, family, member, candidates + place);
  }
}

// One warp per node. `splits` is shaped (families, 2).
extern "C" __global__ void __launch_bounds__(128)
pick_splits(const Family* families, i32 n_families, i32 n_features, const Split* candidates,
            Split* splits) {
  const i64 node = thread_in_grid() / WARP;
  const int lane = threadIdx.x % WARP;
  if (node >= 2 * n_families) return;
  if (node % 2 && families[node / 2].sibling == NONE) {
    if (lane == 0) splits[node] = {NONE, 0, 0, 0, 0, NONE, 0, 0};
    return;
  }
  candidates += node * n_features;
  double score = NONE;
  int best = 0;
  for (int feature = lane; feature < n_features; feature += WARP) {
    if (candidates[feature].score > score) {
      score = candidates[feature].score;
      best = feature;
    }
  }
  best = best_rank(score, best);
  if (lane == 0) splits[node] = candidates[best];
}
