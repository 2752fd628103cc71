// Searches histograms that lie in the pool: a warp for each feature of each sibling pair
// (scan.cuh), and then a block for each node, to pick among the features.
#include "pick.cuh"
#include "scan.cuh"

// `candidates` (or null) is shaped (sibling pairs, 2, places). So is `rules` (or null), unless its
// `rule_stride` is 0 and all nodes share their rules. `tally` (or null) is shaped (outputs,
// slot_size, 2).
extern "C" __global__ void __launch_bounds__(128, 4)
scan_features(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
              const i32* n_on_device, const Span* __restrict__ spans, const i8* __restrict__ rules,
              i32 rule_stride, i32 n_places, const i64* __restrict__ offsets,
              const i64* __restrict__ features, i64 slot_size, BinSums* pool, u64* tally,
              Split* candidates) {
  const i64 task = thread_in_grid() / WARP;
  if (task >= (i64)batch_size(n_sibling_pairs, n_on_device) * n_places) return;
  const i64 index = task / n_places, place = task % n_places;
  const SiblingPair& siblings = sibling_pairs[index];
  BinSums* in_pool = pool + offsets[place];
  const Feature<BinSums*> feature = {
      (int)features[place],
      (int)(offsets[place + 1] - offsets[place]),
      FREE,
      in_pool + siblings.slot * slot_size,
      siblings.count_slot != NONE,
      siblings.count_slot == NONE ? nullptr : in_pool + siblings.count_slot * slot_size,
      tally ? tally + 2 * (siblings.channel * slot_size + offsets[place]) : nullptr,
  };
  const auto rule_of = [&](int member) {
    return rules ? rules[(2 * index + member) * rule_stride + place] : FREE;
  };
  const auto candidate_of = [&](int member) {
    return candidates ? candidates + (2 * index + member) * n_places + place : nullptr;
  };
  scan_sibling_pair(feature, siblings, smaller_member(siblings, spans) != siblings.node, true, pool,
                    slot_size, offsets[place], rule_of, candidate_of);
}

// `splits` is shaped (sibling pairs, 2).
extern "C" __global__ void __launch_bounds__(256, 3)
pick_splits(const SiblingPair* __restrict__ sibling_pairs, i32 n_places,
            const Split* __restrict__ candidates, Split* splits) {
  const int node = blockIdx.x;
  if (node % 2 && sibling_pairs[node / 2].sibling == NONE) {
    if (threadIdx.x == 0) splits[node] = Best().to_split({}, NONE);
    return;
  }
  candidates += (i64)node * n_places;
  const int best = best_place(candidates, n_places);
  if (threadIdx.x == 0) splits[node] = candidates[best];
}
