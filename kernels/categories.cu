// Searches the categorical features of histograms that lie in the pool, after split.cu.
#include "categories.cuh"

// The arguments are as in scan_features. The grid has a block for each candidate.
extern "C" __global__ void __launch_bounds__(256, 2)
scan_categories(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                const i32* n_on_device, const i8* __restrict__ rules, i32 rule_stride, i32 n_places,
                const i64* __restrict__ offsets, const i64* __restrict__ features, i64 slot_size,
                const BinSums* __restrict__ pool, u64* tally, Split* candidates) {
  const i64 node = blockIdx.x / n_places, place = blockIdx.x % n_places;
  if (node / 2 >= batch_size(n_sibling_pairs, n_on_device)) return;
  const SiblingPair& siblings = sibling_pairs[node / 2];
  if (node % 2 && siblings.sibling == NONE) return;
  scan_categorical_feature(siblings, node % 2, rules[node * rule_stride + place], features[place],
                           offsets[place], offsets[place + 1] - offsets[place], slot_size, pool,
                           tally, candidates ? candidates + blockIdx.x : nullptr);
}
