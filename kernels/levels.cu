// Finds each node's best split of each categorical feature, once split.cu has subtracted.
//
// A block takes one feature of one node, a thread to a level. With at most 255 levels there is no
// need to sort: each thread adds up the levels that come no later than its own.
#include "candidates.cuh"

constexpr int LEVELS = 32 * SET_WORDS;

// `rules` and `candidates` are shaped (families, 2, places), and the grid has a block for each.
extern "C" __global__ void __launch_bounds__(256, 2)
scan_levels(const Family* __restrict__ families, const i8* __restrict__ rules, i32 n_places,
            const i64* __restrict__ offsets, const i64* __restrict__ features, i64 n_cells,
            const Cell* __restrict__ pool, u64* tally, Split* candidates) {
  __shared__ Sums sums[LEVELS];
  __shared__ double ratios[LEVELS];
  __shared__ double scores[LEVELS];
  __shared__ u32 words[SET_WORDS];
  __shared__ int missing_side;
  const int place = blockIdx.x % n_places, member = blockIdx.x / n_places % 2;
  const int rule = rules[blockIdx.x], bin = threadIdx.x;
  const Family& family = families[blockIdx.x / n_places / 2];
  if (rule <= BARRED || (member && family.sibling == NONE)) return;

  const i64 first = offsets[place];
  const int n_bins = offsets[place + 1] - first;
  Sums own = {0, 0, 0};
  if (bin < n_bins) {
    const Cell cell = pool[(member ? family.sibling_slot : family.slot) * n_cells + first + bin];
    const bool counted = family.count_slot != NONE;
    own = {cell.gradient, cell.hessian,
           counted ? pool[family.count_slot * n_cells + first + bin].gradient : 0};
  }
  sums[bin] = own;
  ratios[bin] = own.gradient / (greater(own.hessian, 1LL) + family.smoothing);
  __syncthreads();

  // Whether the candidate of bin `last` sends the present bin `other` left.
  const auto sends_left = [&](int last, int other) {
    if (other == MISSING_BIN || rule == ONE_LEVEL) return other == last && other != MISSING_BIN;
    return sums[other].hessian > 0 &&
           (ratios[other] < ratios[last] || (ratios[other] == ratios[last] && other <= last));
  };
  Sums present = {0, 0, 0}, total = {0, 0, 0};
  for (int other = 0; other < n_bins && bin < n_bins; other++) {
    const Sums next = sums[other];
    total = {total.gradient + next.gradient, total.hessian + next.hessian, total.rows + next.rows};
    if (!sends_left(bin, other)) continue;
    present = {present.gradient + next.gradient, present.hessian + next.hessian,
               present.rows + next.rows};
  }
  Best best;
  if (tally) tally += 2 * (family.plane * n_cells + first);
  if (bin != MISSING_BIN && bin < n_bins && (own.hessian > 0 || is_shared(family, tally))) {
    try_bin(family, member, FREE, bin, present, sums[MISSING_BIN], total, tally, best);
  }
  scores[bin] = best.score;
  __syncthreads();

  int winner = threadIdx.x % WARP;
  for (int other = winner; other < LEVELS; other += WARP) {
    if (scores[other] > scores[winner]) winner = other;
  }
  winner = best_rank(scores[winner], winner);
  if (scores[winner] == NONE) return;  // split.cu has left the node's sums here
  if (bin == winner) {
    if (rule == LEVEL_SETS && sums[MISSING_BIN].hessian == 0) {
      best.missing_left = 2 * best.left_hessian > total.hessian;
    }
    missing_side = best.missing_left;
  }
  __syncthreads();

  const bool as_missing = bin == MISSING_BIN || (rule == LEVEL_SETS && own.hessian == 0);
  const bool left = bin < n_bins && (as_missing ? missing_side : sends_left(winner, bin));
  const u32 word = __ballot_sync(ALL_LANES, left);
  if (bin % WARP == 0) words[bin / WARP] = word;
  __syncthreads();
  if (bin == winner) {
    Split split = best.to_split(total, features[place]);
    for (int k = 0; k < SET_WORDS; k++) split.levels[k] = words[k];
    candidates[blockIdx.x] = split;
  }
}
