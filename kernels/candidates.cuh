// Judging candidate splits, by the rules in gbdt_gpu/backends/reference/split.py. The generated
// header holds split_score() and bounded_split_score().
#pragma once
#include "generated.cuh"

struct Sums {
  i64 gradient, hessian;
  i32 rows;

  __device__ __forceinline__ Sums operator+(const Sums& other) const {
    return {gradient + other.gradient, hessian + other.hessian, rows + other.rows};
  }

  __device__ __forceinline__ Sums operator-(const Sums& other) const {
    return {gradient - other.gradient, hessian - other.hessian, rows - other.rows};
  }
};

// The best candidate that a thread has seen.
struct Best {
  double score = NONE;
  i64 left_gradient = 0, left_hessian = 0;
  int bin = 0, missing_left = 0;

  __device__ __forceinline__ Split to_split(const Sums& total, int feature) const {
    return {score, total.gradient, total.hessian, left_gradient, left_hessian,
            score == NONE ? NONE : feature, (i16)bin, (i16)missing_left, {}};
  }
};

// A sibling's counts lie as far from its gradients as the node's do.
__device__ __forceinline__ i64 count_slot_of(const SiblingPair& siblings, int member) {
  return siblings.count_slot + (member ? siblings.sibling_slot - siblings.slot : 0);
}

// Whether several nodes are to share the split. `tally` may be null. A kernel that only ever
// searches for each node's own split defines NO_SHARED_SPLITS, and has registers to spare for it.
__device__ __forceinline__ bool is_shared(const SiblingPair& siblings, const u64* tally) {
#ifdef NO_SHARED_SPLITS
  return false;
#else
  return tally || siblings.pinned != NONE;
#endif
}

// Whether both children have rows enough.
__device__ __forceinline__ bool has_rows(const SiblingPair& siblings, i32 left, i32 total) {
  return lesser(left, total - left) >= (i32)siblings.min_rows;
}

__device__ __forceinline__ bool is_bounded(const SiblingPair& siblings, int member, int direction) {
  return direction != FREE || siblings.lower[member] > -infinity() ||
         siblings.upper[member] < infinity();
}

// Tries one bin, which sends the `present` sums left, with the missing values on either side.
// `tally` starts at the feature's first bin.
__device__ __forceinline__ void try_bin(const SiblingPair& siblings, int member, int direction,
                                        int bin, const Sums& present, const Sums& missing,
                                        const Sums& total, u64* tally, Best& best) {
  const double lower = siblings.lower[member], upper = siblings.upper[member];
  const bool bounded = is_bounded(siblings, member, direction);
  const bool both_sides = is_shared(siblings, tally) || missing.hessian > 0;
#pragma unroll 1
  for (int missing_left = 0; missing_left <= both_sides; missing_left++) {
    const Sums left = missing_left ? present + missing : present;
    const i64 left_g = left.gradient, left_h = left.hessian;
    const i64 right_g = total.gradient - left_g, right_h = total.hessian - left_h;
    if (lesser(left_h, right_h) < siblings.min_hessian) continue;
    if (siblings.count_slot != NONE && !has_rows(siblings, left.rows, total.rows)) continue;
    if (is_shared(siblings, nullptr) &&
        (siblings.pinned != bin || siblings.pinned_missing_left != missing_left)) continue;
    const double l2 = siblings.reg_lambda, l1 = siblings.reg_alpha;
    const double score = bounded ? bounded_split_score(left_g, left_h, right_g, right_h, l2, l1,
                                                       lower, upper, direction)
                                 : split_score(left_g, left_h, right_g, right_h, l2, l1);
    if (!(score < infinity())) continue;
    if (tally && score > siblings.floor) {
      atomicAdd(tally + 2 * bin + missing_left,
                (u64)((score - siblings.floor) * siblings.tally_scale));
    }
    if (score > best.score) best = {score, left_g, left_h, bin, missing_left};
  }
}
