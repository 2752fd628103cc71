// One warp subtracts for a sibling's histogram of one feature, and finds both members' best
// thresholds. A lane takes a bin, so reads are coalesced and the running sums need neither shared
// memory nor barriers. Categorical features are left to categories.cuh.
#pragma once
#include "candidates.cuh"

// Running sums over the present bins of one feature, 32 bins a call.
template <class Integer>
struct RunningSum {
  Integer carried, missing, total;

  // `lane_sum` is this lane's share of the total, and `first` the value of the first bin that it
  // reads.
  __device__ __forceinline__ RunningSum(Integer lane_sum, Integer first)
      : missing(__shfl_sync(ALL_LANES, first, MISSING_BIN)), total(warp_sum(lane_sum)) {
    carried = -missing;
  }

  __device__ __forceinline__ Integer next(Integer value) {
    const Integer sum = carried + warp_running_sum(value);
    carried = __shfl_sync(ALL_LANES, sum, WARP - 1);
    return sum;
  }
};

// One feature of one member of a sibling pair. `counts` and `tally` may be null.
struct Feature {
  int number, n_bins, rule;
  BinSums* bins;
  BinSums* counts;
  u64* tally;
};

// Each lane reads only the bins that it may have just written. One lane writes `out`, if any.
__device__ __forceinline__ void scan_feature(const Feature& feature, const SiblingPair& siblings,
                                             int member, Split* out) {
  const int lane = threadIdx.x % WARP, n_bins = feature.n_bins;
  const BinSums *bins = feature.bins, *counts = feature.counts;
  BinSums lane_sum = {0, 0};
  i32 lane_rows = 0;
  for (int bin = lane; bin < n_bins; bin += WARP) {
    const BinSums sums = bins[bin];
    lane_sum = {lane_sum.gradient + sums.gradient, lane_sum.hessian + sums.hessian};
    if (counts) lane_rows += counts[bin].gradient;
  }
  const bool has_missing = lane == MISSING_BIN;
  RunningSum<i64> gradient(lane_sum.gradient, has_missing ? bins[MISSING_BIN].gradient : 0);
  RunningSum<i64> hessian(lane_sum.hessian, has_missing ? bins[MISSING_BIN].hessian : 0);
  RunningSum<i32> rows(lane_rows, has_missing && counts ? counts[MISSING_BIN].gradient : 0);
  const Sums missing = {gradient.missing, hessian.missing, rows.missing};
  const Sums total = {gradient.total, hessian.total, rows.total};

  Best best;
  for (int bin = lane; bin - lane < n_bins && feature.rule < BARRED; bin += WARP) {
    BinSums sums = {0, 0};
    if (bin < n_bins) sums = bins[bin];
    const Sums present = {gradient.next(sums.gradient), hessian.next(sums.hessian),
                          counts ? rows.next(bin < n_bins ? counts[bin].gradient : 0) : 0};
    const bool divides = present.hessian > 0 &&
                         (present.hessian < total.hessian - missing.hessian || bin == n_bins - 1);
    if (bin < n_bins && (is_shared(siblings, feature.tally) ? bin != MISSING_BIN : divides)) {
      try_bin(siblings, member, feature.rule, bin, present, missing, total, feature.tally, best);
    }
  }
  if (!out) return;
  // The bin names its lane; if no lane has a split, all say bin 0.
  if (best_rank(best.score, best.bin) % WARP == lane) *out = best.to_split(total, feature.number);
}

// Works out the other member's bins from the `built` ones and the parent's, and returns them. If it
// `stores`, both members' bins end in their slots. If not, the result overwrites `built`.
__device__ __forceinline__ BinSums* subtract(BinSums* built, BinSums* in_slot,
                                             BinSums* in_sibling_slot, int n_bins,
                                             bool built_sibling, bool stores) {
  BinSums* other = !stores ? built : built_sibling ? in_slot : in_sibling_slot;
  BinSums* home = built_sibling ? in_sibling_slot : in_slot;
  for (int bin = threadIdx.x % WARP; bin < n_bins; bin += WARP) {
    const BinSums sums = built[bin], parent = in_sibling_slot[bin];
    if (stores && home != built) home[bin] = sums;
    other[bin] = {parent.gradient - sums.gradient, parent.hessian - sums.hessian};
  }
  return other;
}

// One feature of a whole sibling pair. Its `bins` and `counts` are those of the member that was
// built from rows. `first_bin` is where it begins in a slot. `rule_of` and `candidate_of` take a
// member.
template <class RuleOf, class CandidateOf>
__device__ __forceinline__ void scan_sibling_pair(Feature feature, const SiblingPair& siblings,
                                                  bool built_sibling, bool stores, BinSums* pool,
                                                  i64 slot_size, const i64& first_bin,
                                                  RuleOf rule_of, CandidateOf candidate_of) {
  const bool is_pair = siblings.sibling != NONE;
  const auto in_slot = [&](i64 slot) { return pool + slot * slot_size + first_bin; };
#pragma unroll 1
  for (int pass = 0; pass <= is_pair; pass++) {
    if (pass) {
      feature.bins = subtract(feature.bins, in_slot(siblings.slot), in_slot(siblings.sibling_slot),
                              feature.n_bins, built_sibling, stores);
    }
    if (pass && feature.counts) {
      feature.counts = subtract(feature.counts, feature.counts, in_slot(count_slot_of(siblings, 1)),
                                feature.n_bins, built_sibling, stores);
    }
    const int member = pass ^ built_sibling;
    feature.rule = rule_of(member);
    scan_feature(feature, siblings, member, candidate_of(member));
  }
  if (!is_pair && stores && feature.bins != in_slot(siblings.slot)) {
    for (int bin = threadIdx.x % WARP; bin < feature.n_bins; bin += WARP) {
      in_slot(siblings.slot)[bin] = feature.bins[bin];
    }
  }
}
