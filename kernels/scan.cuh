// One warp subtracts for a sibling's histogram of one feature, and finds both members' best
// thresholds. A lane takes a bin, so reads are coalesced and the running sums need neither shared
// memory nor barriers. Categorical features are left to levels.cuh.
#pragma once
#include "candidates.cuh"

// Running sums over the present bins of one feature, 32 bins a call.
template <class Integer>
struct RunningSum {
  Integer carried, missing, total;

  // `own` is this lane's share of the total, and `first` the value of the first bin that it reads.
  __device__ __forceinline__ RunningSum(Integer own, Integer first)
      : missing(__shfl_sync(ALL_LANES, first, MISSING_BIN)), total(warp_sum(own)) {
    carried = -missing;
  }

  __device__ __forceinline__ Integer next(Integer value) {
    const Integer sum = carried + warp_running_sum(value);
    carried = __shfl_sync(ALL_LANES, sum, WARP - 1);
    return sum;
  }
};

// One feature of one member of a sibling_pair. `counts` and `tally` may be null.
struct Feature {
  int number, n_bins, rule;
  Cell* cells;
  Cell* counts;
  u64* tally;
};

// Each lane reads only the cells that it may have just written. One lane writes `out`, if any.
__device__ __forceinline__ void scan_feature(const Feature& feature, const SiblingPair& sibling_pair,
                                             int member, Split* out) {
  const int lane = threadIdx.x % WARP, n_bins = feature.n_bins;
  const Cell *cells = feature.cells, *counts = feature.counts;
  Cell own = {0, 0};
  i32 own_rows = 0;
  for (int bin = lane; bin < n_bins; bin += WARP) {
    const Cell cell = cells[bin];
    own = {own.gradient + cell.gradient, own.hessian + cell.hessian};
    if (counts) own_rows += counts[bin].gradient;
  }
  const bool has_missing = lane == MISSING_BIN;
  RunningSum<i64> gradient(own.gradient, has_missing ? cells[MISSING_BIN].gradient : 0);
  RunningSum<i64> hessian(own.hessian, has_missing ? cells[MISSING_BIN].hessian : 0);
  RunningSum<i32> rows(own_rows, has_missing && counts ? counts[MISSING_BIN].gradient : 0);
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
    if (bin < n_bins && (is_shared(sibling_pair, feature.tally) ? bin != MISSING_BIN : divides)) {
      try_bin(sibling_pair, member, feature.rule, bin, present, missing, total, feature.tally, best);
    }
  }
  if (!out) return;
  // The bin names its lane; if no lane has a split, all say bin 0.
  if (best_rank(best.score, best.bin) % WARP == lane) *out = best.to_split(total, feature.number);
}

// Works out the other member's cells from the `built` ones and the parent's, and returns them. If
// it `stores`, both members' cells end in their slots. If not, the result overwrites `built`.
__device__ __forceinline__ Cell* subtract(Cell* built, Cell* in_slot, Cell* in_sibling_slot,
                                          int n_bins, bool built_sibling, bool stores) {
  Cell* other = !stores ? built : built_sibling ? in_slot : in_sibling_slot;
  Cell* home = built_sibling ? in_sibling_slot : in_slot;
  for (int bin = threadIdx.x % WARP; bin < n_bins; bin += WARP) {
    const Cell cell = built[bin], parent = in_sibling_slot[bin];
    if (stores && home != built) home[bin] = cell;
    other[bin] = {parent.gradient - cell.gradient, parent.hessian - cell.hessian};
  }
  return other;
}

// One feature of a whole sibling_pair. Its `cells` and `counts` are those of the member that was built
// from rows. `first_cell` is where it begins in a slot. `rule_of` and `candidate_of` take a member.
template <class RuleOf, class CandidateOf>
__device__ __forceinline__ void scan_sibling_pair(Feature feature, const SiblingPair& sibling_pair,
                                            bool built_sibling, bool stores, Cell* pool,
                                            i64 n_cells, const i64& first_cell, RuleOf rule_of,
                                            CandidateOf candidate_of) {
  const bool is_pair = sibling_pair.sibling != NONE;
  const auto in_slot = [&](i64 slot) { return pool + slot * n_cells + first_cell; };
#pragma unroll 1
  for (int turn = 0; turn <= is_pair; turn++) {
    if (turn) {
      feature.cells = subtract(feature.cells, in_slot(sibling_pair.slot), in_slot(sibling_pair.sibling_slot),
                               feature.n_bins, built_sibling, stores);
    }
    if (turn && feature.counts) {
      feature.counts = subtract(feature.counts, feature.counts, in_slot(count_slot_of(sibling_pair, 1)),
                                feature.n_bins, built_sibling, stores);
    }
    const int member = turn ^ built_sibling;
    feature.rule = rule_of(member);
    scan_feature(feature, sibling_pair, member, candidate_of(member));
  }
  if (!is_pair && stores && feature.cells != in_slot(sibling_pair.slot)) {
    for (int bin = threadIdx.x % WARP; bin < feature.n_bins; bin += WARP) {
      in_slot(sibling_pair.slot)[bin] = feature.cells[bin];
    }
  }
}
