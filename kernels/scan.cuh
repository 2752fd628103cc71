// One warp subtracts for a sibling's histogram of one feature, and finds both members' best
// thresholds. Categorical features are left to categories.cuh.
//
// A lane takes a run of neighbouring bins, so that its running sums are plain additions. It scores
// them roughly first, in single precision. Only the bins that come near the warp's best get their
// exact score, which takes several times the instructions, and on most cards slow ones.
#pragma once
#include "candidates.cuh"

// A rough score is a sum of two positive terms, each within 2^-20 of its exact value. So a bin
// whose rough score is below this share of another's cannot be the best.
constexpr float ROUGH_MARGIN = 1 - 0x1p-17f;
// Up to this penalty, rough scores neither overflow nor underflow.
constexpr double MAX_ROUGH_LAMBDA = 0x1p60;

// A feature's bins in shared memory, from bin `first` of their column on. Each group of eight is
// stored in another order, so that lanes which are eight bins apart meet different banks.
struct StagedBins {
  BinSums* column;
  int first;

  __device__ __forceinline__ BinSums& operator[](int bin) const {
    return column[(first + bin) ^ ((first + bin) >> 3 & 7)];
  }
};

// One feature of one member of a sibling pair. `Bins` is StagedBins, or a pointer into the pool.
// `tally` may be null.
template <class Bins>
struct Feature {
  int number, n_bins, rule;
  Bins bins;
  bool is_counted;
  BinSums* counts;
  u64* tally;

  __device__ __forceinline__ Sums sums_of(int bin, bool with_rows = true) const {
    const BinSums sums = bins[bin];
    return {sums.gradient, sums.hessian, is_counted && with_rows ? (i32)counts[bin].gradient : 0};
  }

  // The same `operation` on each of the sums that are kept.
  template <class Operation>
  __device__ __forceinline__ Sums each(const Sums& sums, Operation operation) const {
    return {operation(sums.gradient), operation(sums.hessian),
            is_counted ? operation(sums.rows) : 0};
  }
};

struct BinRange {
  int first, stop;
};

// A lane's best rough score, and a range that holds all its bins which come near that.
struct Contenders {
  float score = 0;
  BinRange bins = {0, 0};

  __device__ __forceinline__ void offer(int bin, float bin_score) {
    if (bin_score * ROUGH_MARGIN > score || bins.stop == 0) bins.first = bin;
    if (bin_score >= score * ROUGH_MARGIN) bins.stop = bin + 1;
    score = greater(score, bin_score);
  }
};

// Scores a lane's bins roughly, as split_score() does without an L1 penalty. `left` is what goes
// left beside them, and `own_rows` is how many rows they hold.
template <class Bins>
__device__ __forceinline__ Contenders screen(const Feature<Bins>& feature,
                                             const SiblingPair& siblings, BinRange own,
                                             i32 own_rows, Sums left, const Sums& total) {
  const float l2 = siblings.reg_lambda;
  const i64 least_hessian = siblings.min_hessian, most_hessian = total.hessian - least_hessian;
  // Counts are in the pool, where a lane's own are slow to read. Few lanes lie across a limit.
  const auto limits_passed = [&](i32 rows) {
    return (rows >= siblings.min_rows) + (total.rows - rows < siblings.min_rows);
  };
  const bool needs_rows = limits_passed(left.rows) != limits_passed(left.rows + own_rows);
  Contenders contenders;
#pragma unroll 4
  for (int bin = own.first; bin < own.stop; bin++) {
    left = left + feature.sums_of(bin, needs_rows);
    const float left_g = left.gradient, right_g = total.gradient - left.gradient;
    const float score = __fdividef(left_g * left_g, (float)left.hessian + l2) +
                        __fdividef(right_g * right_g, (float)(total.hessian - left.hessian) + l2);
    const bool is_allowed = (least_hessian <= left.hessian) & (left.hessian <= most_hessian) &
                            (!feature.is_counted || has_rows(siblings, left.rows, total.rows));
    contenders.offer(bin, is_allowed ? score : NONE);
  }
  return contenders;
}

// One lane writes `out`, if any.
template <class Bins>
__device__ __forceinline__ void scan_feature(const Feature<Bins>& feature,
                                             const SiblingPair& siblings, int member, Split* out) {
  const int lane = threadIdx.x % WARP, n_bins = feature.n_bins, run = (n_bins + WARP - 1) / WARP;
  const BinRange own = {greater(lane * run, MISSING_BIN + 1), lesser((lane + 1) * run, n_bins)};
  __syncwarp();
  const Sums missing = feature.sums_of(MISSING_BIN);
  Sums own_sums = {0, 0, 0};
#pragma unroll 4
  for (int bin = own.first; bin < own.stop; bin++) own_sums = own_sums + feature.sums_of(bin);
  const Sums running = feature.each(own_sums, [](auto sum) { return warp_running_sum(sum); });
  const Sums all_present =
      feature.each(running, [](auto sum) { return __shfl_sync(ALL_LANES, sum, WARP - 1); });
  const Sums total = all_present + missing;
  Sums present = running - own_sums;

  BinRange tried = feature.rule < BARRED ? own : BinRange{0, 0};
  const bool is_shared_split = is_shared(siblings, feature.tally);
  if (!is_shared_split && !is_bounded(siblings, member, feature.rule) && siblings.reg_alpha == 0 &&
      siblings.reg_lambda <= MAX_ROUGH_LAMBDA && siblings.min_hessian > 0) {
    float best_rough = 0;
    tried = {n_bins, 0};
#pragma unroll 1
    for (int missing_left = 0; missing_left <= (missing.hessian > 0); missing_left++) {
      const Contenders contenders = screen(feature, siblings, own, own_sums.rows,
                                           missing_left ? present + missing : present, total);
      best_rough = warp_max(greater(best_rough, contenders.score));
      if (contenders.bins.stop == 0 || contenders.score < best_rough * ROUGH_MARGIN) continue;
      tried.first = lesser(tried.first, contenders.bins.first);
      tried.stop = greater(tried.stop, contenders.bins.stop);
    }
  }

  Best best;
  int bin = own.first;
#pragma unroll 1
  for (; bin < lesser(tried.first, tried.stop); bin++) present = present + feature.sums_of(bin);
#pragma unroll 1
  for (; bin < tried.stop; bin++) {
    const Sums sums = feature.sums_of(bin);
    present = present + sums;
    // An empty bin's split is that of the bin before it, which wins the tie.
    const bool is_inner = sums.hessian > 0 && present.hessian < all_present.hessian;
    if (is_shared_split || is_inner || (bin == n_bins - 1 && present.hessian > 0)) {
      try_bin(siblings, member, feature.rule, bin, present, missing, total, feature.tally, best);
    }
  }
  if (!out) return;
  if (missing.hessian == 0 && !is_shared_split) {
    best.missing_left = 2 * best.left_hessian > total.hessian;
  }
  // Lanes hold their bins in order, so the first that has the best score wins.
  const u32 holders = __ballot_sync(ALL_LANES, best.score == warp_max(best.score));
  if (lane == __ffs(holders) - 1) *out = best.to_split(total, feature.number);
}

// Works out the other member's bins from the `built` ones and the parent's, which are
// `in_sibling_slot`. If it `stores`, both members' bins end in their slots. If it `replaces`, the
// result also takes the place of `built`. Returns where that is stored.
template <class Bins>
__device__ __forceinline__ BinSums* subtract(Bins built, BinSums* in_slot, BinSums* in_sibling_slot,
                                             int n_bins, bool built_sibling, bool stores,
                                             bool replaces) {
  constexpr int LOADS_IN_FLIGHT = 8;
  BinSums* home = built_sibling ? in_sibling_slot : in_slot;
  BinSums* other = built_sibling ? in_slot : in_sibling_slot;
#pragma unroll 1
  for (int first = threadIdx.x % WARP; first < n_bins; first += LOADS_IN_FLIGHT * WARP) {
    BinSums parent[LOADS_IN_FLIGHT] = {};
#pragma unroll
    for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
      if (first + k * WARP < n_bins) parent[k] = in_sibling_slot[first + k * WARP];
    }
#pragma unroll
    for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
      const int bin = first + k * WARP;
      if (bin >= n_bins) break;
      const BinSums sums = built[bin];
      const BinSums rest = {parent[k].gradient - sums.gradient, parent[k].hessian - sums.hessian};
      if (stores && (built_sibling || replaces)) home[bin] = sums;
      if (stores) other[bin] = rest;
      if (replaces) built[bin] = rest;
    }
  }
  return other;
}

// Staged bins stay where they are. The pool's move on to the other member's slot.
__device__ __forceinline__ void turn_to_other(StagedBins& built, BinSums* in_slot,
                                              BinSums* in_sibling_slot, int n_bins,
                                              bool built_sibling, bool stores) {
  subtract(built, in_slot, in_sibling_slot, n_bins, built_sibling, stores, true);
}

__device__ __forceinline__ void turn_to_other(BinSums*& built, BinSums* in_slot,
                                              BinSums* in_sibling_slot, int n_bins,
                                              bool built_sibling, bool stores) {
  BinSums* other =
      subtract(built, in_slot, in_sibling_slot, n_bins, built_sibling, stores, !stores);
  if (stores) built = other;
}

// One feature of a whole sibling pair. Its `bins` and `counts` are those of the member that was
// built from rows. `first_bin` is where it begins in a slot. `rule_of` and `candidate_of` take a
// member.
template <class Bins, class RuleOf, class CandidateOf>
__device__ __forceinline__ void scan_sibling_pair(Feature<Bins> feature,
                                                  const SiblingPair& siblings, bool built_sibling,
                                                  bool stores, BinSums* pool, i64 slot_size,
                                                  const i64& first_bin, RuleOf rule_of,
                                                  CandidateOf candidate_of) {
  const auto in_slot = [&](i64 slot) { return pool + slot * slot_size + first_bin; };
#pragma unroll 1
  for (int pass = 0; pass <= (siblings.sibling != NONE); pass++) {
    if (pass) {
      __syncwarp();
      turn_to_other(feature.bins, in_slot(siblings.slot), in_slot(siblings.sibling_slot),
                    feature.n_bins, built_sibling, stores);
    }
    if (pass && feature.is_counted) {
      turn_to_other(feature.counts, feature.counts, in_slot(count_slot_of(siblings, 1)),
                    feature.n_bins, built_sibling, stores);
    }
    const int member = pass ^ built_sibling;
    feature.rule = rule_of(member);
    scan_feature(feature, siblings, member, candidate_of(member));
  }
}
