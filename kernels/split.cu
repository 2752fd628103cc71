// Subtracts for the siblings' histograms, and finds each node's best threshold.
//
// One warp takes one feature of one family, a lane to a bin, so reads are coalesced and the running
// sums need neither shared memory nor barriers. Categorical features are left to levels.cu. A last
// launch picks among the features.
#include "candidates.cuh"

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
  const Sums missing = {gradient.missing, hessian.missing, rows.missing};
  const Sums total = {gradient.total, hessian.total, rows.total};

  Best best;
  for (int bin = lane; bin - lane < n_bins && feature.rule < BARRED; bin += WARP) {
    Cell cell = {0, 0};
    if (bin < n_bins) cell = cells[bin];
    const Sums present = {gradient.next(cell.gradient), hessian.next(cell.hessian),
                          counts ? rows.next(bin < n_bins ? counts[bin].gradient : 0) : 0};
    const bool divides = present.hessian > 0 &&
                         (present.hessian < total.hessian - missing.hessian || bin == n_bins - 1);
    if (bin < n_bins && (is_shared(family, feature.tally) ? bin != MISSING_BIN : divides)) {
      try_bin(family, member, feature.rule, bin, present, missing, total, feature.tally, best);
    }
  }
  // The bin names its lane; if no lane has a split, all say bin 0.
  if (best_rank(best.score, best.bin) % WARP == lane) *out = best.to_split(total, feature.number);
}

// `rules` (or null) and `candidates` are shaped (families, 2, places), and `tally` (or null) is
// shaped (outputs, cells, 2).
extern "C" __global__ void __launch_bounds__(128, 4)
scan_features(const Family* __restrict__ families, i32 n_families, const Span* __restrict__ spans,
              const i8* __restrict__ rules, i32 n_places, const i64* __restrict__ offsets,
              const i64* __restrict__ features, i64 n_cells, Cell* pool, u64* tally, Split* candidates) {
  const i64 task = thread_in_grid() / WARP;
  if (task >= (i64)n_families * n_places) return;
  const int index = task / n_places, place = task % n_places;
  const Family& family = families[index];
  const int n_bins = offsets[place + 1] - offsets[place];
  const auto cells_in = [&](int slot) { return pool + slot * n_cells + offsets[place]; };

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
    const i64 own = (2LL * index + member) * n_places + place;
    const Feature feature = {
        (int)features[place],
        n_bins,
        rules ? rules[own] : FREE,
        cells_in(member ? family.sibling_slot : family.slot),
        family.count_slot == NONE ? nullptr : cells_in(family.count_slot),
        tally ? tally + 2 * (family.plane * n_cells + offsets[place]) : nullptr,
    };
    scan_feature(feature, family, member, candidates + own);
  }
}

// A block for each node. `splits` is shaped (families, 2).
extern "C" __global__ void __launch_bounds__(256, 3)
pick_splits(const Family* __restrict__ families, i32 n_places, const Split* __restrict__ candidates,
            Split* splits) {
  __shared__ int warp_best[256 / WARP];
  const int node = blockIdx.x, lane = threadIdx.x % WARP;
  if (node % 2 && families[node / 2].sibling == NONE) {
    if (threadIdx.x == 0) splits[node] = Best().to_split({}, NONE);
    return;
  }
  candidates += (i64)node * n_places;
  double score = candidates[0].score;
  int feature = candidates[0].feature, best = 0;
  const auto offer = [&](int place) {
    const Split& other = candidates[place];
    if (other.score > score || (other.score == score && other.feature < feature)) {
      score = other.score, feature = other.feature, best = place;
    }
  };
  // Lanes that hold the same feature hold the same candidate.
  const auto of_warp = [&] {
    const u32 holders = __ballot_sync(ALL_LANES, best_rank(score, feature) == feature);
    return __shfl_sync(ALL_LANES, best, __popc(holders ^ (holders - 1)) - 1);
  };
#pragma unroll 4
  for (int place = threadIdx.x; place < n_places; place += blockDim.x) offer(place);
  const int own = of_warp();
  if (lane == 0) warp_best[threadIdx.x / WARP] = own;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 0; warp < blockDim.x / WARP; warp++) offer(warp_best[warp]);
    splits[node] = candidates[best];
  }
}
