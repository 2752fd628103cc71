// Gives each node of a batch a rule for each feature, from column sampling and interaction
// constraints: the twin of FeatureRules in gbdt_gpu/growth/constraints.py. A block takes a node.
#include "block.cuh"
#include "generated.cuh"

constexpr int THREADS = 256;
constexpr int DEPTH_DRAW = 1, NODE_DRAW = 2;
constexpr u64 NEVER = ~0ull;

__device__ __forceinline__ u64 ticket_of(u64 key, i64 feature) { return draw(key, feature) >> 1; }

// Each feature draws a random ticket, and the lowest are chosen. This returns a cutoff that just
// `wanted` of the features that are `among` do not exceed. It is found a byte at a time from
// counts, a thread to each value of the byte, and two or three bytes usually settle it.
template <class Among>
__device__ __forceinline__ u64 highest_ticket(u64 key, i64 n_features, i64 wanted, Among among) {
  __shared__ u32 counts[THREADS];
  __shared__ i64 scratch[THREADS / WARP];
  __shared__ i64 chosen[3];
  u64 prefix = 0;
  for (int shift = 56;; shift -= 8) {
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (i64 feature = threadIdx.x; feature < n_features; feature += THREADS) {
      const u64 leading = ticket_of(key, feature) >> shift;
      if (leading >> 8 == prefix && among(feature)) atomicAdd(counts + leading % THREADS, 1u);
    }
    __syncthreads();
    const i64 count = counts[threadIdx.x], before = block_sums(count, scratch).before;
    if (before < wanted && wanted <= before + count) {
      chosen[0] = threadIdx.x, chosen[1] = wanted - before, chosen[2] = count;
    }
    __syncthreads();
    prefix = prefix << 8 | chosen[0];
    wanted = chosen[1];
    if (wanted == chosen[2] || shift == 0) return prefix << shift | ((1ull << shift) - 1);
  }
}

// `of_tree` (or null) is shaped (outputs, features), `groups` (groups, features), and `node_groups`
// (nodes, groups). A depth takes `depth_count` features and a node `node_count`, or all if that is
// 0. `paths` holds a hash of the left and right steps that lead to each node. `rules` is as in
// scan_features.
extern "C" __global__ void __launch_bounds__(256, 3)
choose_features(const SiblingPair* __restrict__ sibling_pairs, const i32* n_sibling_pairs,
                const GrowingNode* __restrict__ nodes, u64 round_key, i64 n_features,
                const bool* __restrict__ of_tree, i64 depth_count, i64 node_count, i32 n_groups,
                const bool* __restrict__ groups, const i64* __restrict__ sources,
                const i8* __restrict__ feature_rules, i32 n_places,
                const i64* __restrict__ features, u64* paths, bool* node_groups, i8* rules) {
  const int member = blockIdx.x % 2;
  if (blockIdx.x / 2 >= *n_sibling_pairs) return;
  const SiblingPair& siblings = sibling_pairs[blockIdx.x / 2];
  if (member && siblings.sibling == NONE) return;
  const i64 node = siblings.node + member;
  const State& state = nodes[node].state;
  const bool is_root = state.parent == NONE;
  const i64 parent_feature = is_root ? 0 : nodes[state.parent].split.feature;

  const u64 tree_key = draw(round_key, state.output);
  const u64 depth_key = draw(draw(tree_key, DEPTH_DRAW), state.depth);
  const u64 path = is_root ? draw(tree_key, NODE_DRAW)
                           : draw(paths[state.parent], node - nodes[state.parent].state.left);
  const auto holds_path = [&](i64 group) {
    return is_root || (node_groups[state.parent * n_groups + group] &&
                       groups[group * n_features + parent_feature]);
  };
  if (threadIdx.x == 0) paths[node] = path;
  for (int group = threadIdx.x; group < n_groups; group += THREADS) {
    node_groups[node * n_groups + group] = holds_path(group);
  }

  const auto in_tree = [&](i64 feature) {
    return !of_tree || of_tree[state.output * n_features + feature];
  };
  const u64 depth_cutoff =
      depth_count ? highest_ticket(depth_key, n_features, depth_count, in_tree) : NEVER;
  const auto in_depth = [&](i64 feature) {
    return in_tree(feature) && ticket_of(depth_key, feature) <= depth_cutoff;
  };
  const u64 node_cutoff =
      node_count ? highest_ticket(path, n_features, node_count, in_depth) : NEVER;
  for (int place = threadIdx.x; place < n_places; place += THREADS) {
    const i64 feature = features[place];
    // A column in no group may follow only itself.
    bool may_follow = !n_groups || is_root || sources[feature] == sources[parent_feature];
    for (i64 group = 0; group < n_groups && !may_follow; group++) {
      may_follow = groups[group * n_features + feature] && holds_path(group);
    }
    const bool usable = may_follow && in_depth(feature) && ticket_of(path, feature) <= node_cutoff;
    rules[(i64)blockIdx.x * n_places + place] = usable ? feature_rules[feature] : BARRED;
  }
}
