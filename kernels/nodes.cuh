// The node table, where it lives on the device: the twin of gbdt_gpu/growth/nodes.py,
// sibling_pairs.py and routes.py. One thread does each of these. The generated header holds
// unsplit_score() and bounded_weight().
#pragma once
#include "generated.cuh"

constexpr int RISING = 1, FALLING = -1;
// A gain below this share of the parent's score is rounding error.
constexpr double GAIN_NOISE = 0x1p-46;

// A root is empty if sampling drew no row, hence the least hessian of 1.
__device__ __forceinline__ double score_unsplit(const Split& sums, const State& state,
                                                const SiblingPair& penalties) {
  return unsplit_score(sums.gradient, greater(sums.hessian, 1LL), penalties.reg_lambda,
                       penalties.reg_alpha, state.bounds[0], state.bounds[1]);
}

__device__ __forceinline__ double weight_of(i64 gradient, i64 hessian, const State& state,
                                            const SiblingPair& penalties) {
  return bounded_weight(gradient, greater(hessian, 1LL), penalties.reg_lambda, penalties.reg_alpha,
                        state.bounds[0], state.bounds[1]);
}

// 0 if the split is not worth taking.
__device__ __forceinline__ double gain_of(const Split& split, const State& state,
                                          const Units& units) {
  const double unsplit = score_unsplit(split, state, units.sibling_pair),
               gain = split.score - unsplit;
  return gain > unsplit * GAIN_NOISE && gain >= units.gamma ? gain : 0.0;
}

__device__ __forceinline__ bool is_open(const State& state) {
  return state.gain > 0 && state.left == NONE;
}

// One word of the set of bins from `low` up to `high`.
__device__ __forceinline__ u32 bins_between(int low, int high, int word) {
  const auto below = [&](int bin) { return (1ull << lesser(greater(bin - 32 * word, 0), 32)) - 1; };
  return (u32)(below(high) - below(low));
}

// Fills in all of a route that does not wait for its node's division. The bins of the column's
// other features go with this one's default.
__device__ __forceinline__ void prepare_route(const GrowingNode& node, const Storage& storage,
                                              Route& route) {
  const Split& split = node.split;
  const bool by_categories = node.rule > BARRED;
  const int low = 1 - split.missing_left, high = 1 + split.bin, bin = storage.default_bin;
  const bool others_left =
      by_categories ? split.categories[bin / 32] >> bin % 32 & 1 : low <= bin && bin < high;
  const auto set_word = [&](int word) -> u64 {
    return 0 <= word && word < SET_WORDS ? split.categories[word] : 0;
  };
  route.column = storage.column;
#pragma unroll 1
  for (int word = 0; word < BIN_COUNT / 32; word++) {
    const int source = word - storage.shift / 32;
    const u32 left_bins =
        by_categories
            ? (u32)((set_word(source) << 32 | set_word(source - 1)) >> (32 - storage.shift % 32))
            : bins_between(storage.shift + low, storage.shift + high, word);
    const u32 others = ~bins_between(storage.shift, storage.shift + storage.size, word);
    route.goes_left[word] = left_bins | (others_left ? others : 0);
  }
}

__device__ __forceinline__ void add_leaf(int number, const State& state, i64 gradient, i64 hessian,
                                         GrowingNode* nodes, Route* routes) {
  nodes[number] = {state, {NONE, gradient, hessian, 0, 0, NONE, 0, 0, {}}, FREE};
  routes[number] = {number, number};
}

// The SIBLING_PAIR of one node; or with `is_pair`, of it and the next.
__device__ __forceinline__ void fill_sibling_pair(SiblingPair& siblings, int node, bool is_pair,
                                                  const GrowingNode* nodes, const Units* units) {
  const State &first = nodes[node].state, &second = nodes[node + is_pair].state;
  siblings = units[first.output].sibling_pair;  // whose count_slot is that of slot 0
  siblings.node = node;
  siblings.slot = first.slots[0];
  if (siblings.count_slot != NONE) siblings.count_slot += siblings.slot;
  if (is_pair) siblings.sibling = node + 1, siblings.sibling_slot = second.slots[0];
  siblings.lower[0] = first.bounds[0], siblings.upper[0] = first.bounds[1];
  siblings.lower[1] = second.bounds[0], siblings.upper[1] = second.bounds[1];
}

// A SiblingPair that builds another's histogram of row counts, from the channel of ones.
__device__ __forceinline__ void fill_counting_pair(SiblingPair& counting,
                                                   const SiblingPair& siblings, int n_outputs) {
  counting = siblings;
  counting.channel = n_outputs;
  counting.slot = siblings.count_slot;
}

// Zeroes a slot, and its counts if it has any. The threads `first`, `first + step`, ... call it.
__device__ __forceinline__ void clear_slot(i64 slot, i64 first_count_slot, i64 slot_size,
                                           BinSums* pool, i64 first, i64 step) {
  for (i64 bin = first; bin < slot_size; bin += step) {
    pool[slot * slot_size + bin] = {0, 0};
    if (first_count_slot != NONE) pool[(first_count_slot + slot) * slot_size + bin] = {0, 0};
  }
}
