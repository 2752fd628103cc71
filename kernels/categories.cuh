// Finds a node's best split of a categorical feature, once scan.cuh has subtracted.
//
// A block takes one feature of one node, a thread to a category. With at most 255 categories there
// is no need to sort: each thread adds up the categories that come no later than its own.
#pragma once
#include "candidates.cuh"

constexpr int MAX_CATEGORIES = 32 * SET_WORDS;

// The feature has the `n_bins` bins from `first` on. `tally` and `candidate` may be null.
__device__ __forceinline__ void scan_categorical_feature(const SiblingPair& siblings, int member,
                                                         int rule, int feature, i64 first,
                                                         int n_bins, i64 slot_size,
                                                         const BinSums* __restrict__ pool,
                                                         u64* tally, Split* candidate) {
  __shared__ Sums sums[MAX_CATEGORIES];
  __shared__ double ratios[MAX_CATEGORIES];
  __shared__ double scores[MAX_CATEGORIES];
  __shared__ u32 words[SET_WORDS];
  __shared__ int missing_side;
  if (rule <= BARRED) return;

  const int bin = threadIdx.x;
  Sums bin_sums = {0, 0, 0};
  if (bin < n_bins) {
    const BinSums stored =
        pool[(member ? siblings.sibling_slot : siblings.slot) * slot_size + first + bin];
    const bool counted = siblings.count_slot != NONE;
    bin_sums = {stored.gradient, stored.hessian,
                counted
                    ? (i32)pool[count_slot_of(siblings, member) * slot_size + first + bin].gradient
                    : 0};
  }
  sums[bin] = bin_sums;
  ratios[bin] = bin_sums.gradient / (greater(bin_sums.hessian, 1LL) + siblings.smoothing);
  __syncthreads();

  // Whether the candidate of bin `last` sends the present bin `other` left.
  const auto sends_left = [&](int last, int other) {
    if (other == MISSING_BIN || rule == ONE_CATEGORY) return other == last && other != MISSING_BIN;
    return sums[other].hessian > 0 &&
           (ratios[other] < ratios[last] || (ratios[other] == ratios[last] && other <= last));
  };
  Sums present = {0, 0, 0}, total = {0, 0, 0};
  for (int other = 0; other < n_bins && bin < n_bins; other++) {
    total = total + sums[other];
    if (sends_left(bin, other)) present = present + sums[other];
  }
  Best best;
  if (tally) tally += 2 * (siblings.channel * slot_size + first);
  if (bin != MISSING_BIN && bin < n_bins && (bin_sums.hessian > 0 || is_shared(siblings, tally))) {
    try_bin(siblings, member, FREE, bin, present, sums[MISSING_BIN], total, tally, best);
  }
  if (!candidate) return;
  scores[bin] = best.score;
  __syncthreads();

  int winner = threadIdx.x % WARP;
  for (int other = winner; other < MAX_CATEGORIES; other += WARP) {
    if (scores[other] > scores[winner]) winner = other;
  }
  winner = best_rank(scores[winner], winner);
  if (scores[winner] == NONE) return;  // scan.cuh has left the node's sums here
  if (bin == winner) {
    if (rule == CATEGORY_SETS && sums[MISSING_BIN].hessian == 0) {
      best.missing_left = 2 * best.left_hessian > total.hessian;
    }
    missing_side = best.missing_left;
  }
  __syncthreads();

  const bool as_missing = bin == MISSING_BIN || (rule == CATEGORY_SETS && bin_sums.hessian == 0);
  const bool left = bin < n_bins && (as_missing ? missing_side : sends_left(winner, bin));
  const u32 word = __ballot_sync(ALL_LANES, left);
  if (bin % WARP == 0) words[bin / WARP] = word;
  __syncthreads();
  if (bin == winner) {
    Split split = best.to_split(total, feature);
    for (int k = 0; k < SET_WORDS; k++) split.categories[k] = words[k];
    *candidate = split;
  }
}
