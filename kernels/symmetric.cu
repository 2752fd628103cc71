// One depth of symmetric trees in the device's node table: the twin of
// gbdt_gpu/growth/policies/symmetric.py. The kernels run in this order, with the tally of
// scan_features after the first.
#include "block.cuh"
#include "candidates.cuh"
#include "nodes.cuh"

constexpr int THREADS = 256;
constexpr int TALLY_BITS = 61;

// One block. Gives every open leaf a SiblingPair in `leaves`, for the tally. `gains` has two words
// for each output: its largest gain, and its number of leaves.
extern "C" __global__ void __launch_bounds__(256, 1)
list_leaves(const GrowingNode* nodes, const Batch* batch, const Units* units, i32 n_outputs,
            u64* gains, SiblingPair* leaves, i32* n_leaves) {
  __shared__ i64 scratch[THREADS / WARP];
  for (int word = threadIdx.x; word < 2 * n_outputs; word += THREADS) gains[word] = 0;
  int count = 0;
  for (int first = 0; first < batch->n_nodes; first += THREADS) {
    const int node = first + threadIdx.x;
    const bool open = node < batch->n_nodes && is_open(nodes[node].state);
    const BlockSums opened = block_sums(open, scratch);
    if (open) {
      fill_sibling_pair(leaves[count + opened.before], node, false, nodes, units);
      atomicMax(gains + 2 * nodes[node].state.output, magnitude(nodes[node].state.gain));
      atomicAdd(gains + 2 * nodes[node].state.output + 1, 1ull);
    }
    count += opened.total;
  }
  __syncthreads();
  for (int index = threadIdx.x; index < count; index += THREADS) {
    SiblingPair& pair = leaves[index];
    const GrowingNode& leaf = nodes[pair.node];
    // Gains are summed as integers, in any order. No leaf adds more than its own best gain.
    const u64* of_output = gains + 2 * pair.channel;
    const double bound = __longlong_as_double(of_output[0]) * (double)of_output[1];
    pair.tally_scale = ldexp(1.0, lesser(TALLY_BITS - 1 - (int)binary_exponent(bound), 1023));
    pair.floor = score_unsplit(leaf.split, leaf.state, pair) + units[pair.channel].gamma;
  }
  if (threadIdx.x == 0) *n_leaves = count;
}

struct Tallied {
  u64 gain;
  i32 feature, candidate;
  i64 place;

  __device__ __forceinline__ bool beats(const Tallied& other) const {
    if (gain != other.gain) return gain > other.gain;
    return feature != other.feature ? feature < other.feature : candidate < other.candidate;
  }
};

static_assert(sizeof(Tallied) == 3 * sizeof(u64), "as in gbdt_gpu/backends/cuda/symmetric.py");

__device__ __forceinline__ Tallied best_of(const Tallied* candidates, int count) {
  Tallied best = candidates[0];
#pragma unroll 4
  for (int other = 1; other < count; other++) {
    if (candidates[other].beats(best)) best = candidates[other];
  }
  return best;
}

// The side for missing values is missing_left, or EITHER if that makes no difference to the tally.
constexpr int EITHER = 2, SIDES = 4;

// blockIdx.y is the output, and a warp takes a feature at a time. `shared_splits` gets the best
// place and its SIDES * bin + side, and `tally` is left as zeros. `block_bests` can hold a
// Tallied from each block, and `arrived` a zero for each output.
extern "C" __global__ void __launch_bounds__(256, 1)
pick_shared_splits(u64* tally, i32 n_places, const i64* __restrict__ offsets,
                   const i64* __restrict__ features, i64 slot_size, u64* block_bests, u32* arrived,
                   i32* shared_splits) {
  __shared__ Tallied thread_bests[THREADS];
  Tallied best = {0, 0x7fffffff, 0, 0};
  for (int place = thread_in_grid() / WARP; place < n_places; place += threads_in_grid() / WARP) {
    u64* gains = tally + 2 * (blockIdx.y * slot_size + offsets[place]);
    for (int bin = threadIdx.x % WARP; bin < offsets[place + 1] - offsets[place]; bin += WARP) {
      const u64 right = gains[2 * bin], left = gains[2 * bin + 1];
      const int candidate = SIDES * bin + (left == right ? EITHER : left > right);
      const Tallied next = {greater(left, right), (i32)features[place], candidate, place};
      if (next.beats(best)) best = next;
      gains[2 * bin] = gains[2 * bin + 1] = 0;
    }
  }
  thread_bests[threadIdx.x] = best;
  __syncthreads();
  Tallied* of_blocks = (Tallied*)block_bests + blockIdx.y * gridDim.x;
  if (threadIdx.x == 0) of_blocks[blockIdx.x] = best_of(thread_bests, THREADS);
  if (!arrives_last(arrived + blockIdx.y, 1, gridDim.x) || threadIdx.x) return;
  best = best_of(of_blocks, gridDim.x);
  shared_splits[2 * blockIdx.y] = best.place;
  shared_splits[2 * blockIdx.y + 1] = best.candidate;
}

// A warp for each leaf, which takes its output's split if it gains by it. Such a leaf's SiblingPair
// gets the split as `pinned`, and any other's NONE.
extern "C" __global__ void __launch_bounds__(128, 4)
offer_splits(SiblingPair* leaves, const i32* n_leaves, const i32* __restrict__ shared_splits,
             const i8* __restrict__ rules, i32 rule_stride, const i64* __restrict__ offsets,
             const i64* __restrict__ features, i64 slot_size, const BinSums* __restrict__ pool,
             const Units* __restrict__ units, const Storage* __restrict__ storage,
             GrowingNode* nodes, Route* routes) {
  const i64 index = thread_in_grid() / WARP;
  if (index >= *n_leaves) return;
  SiblingPair& pair = leaves[index];
  const int place = shared_splits[2 * pair.channel], pinned = shared_splits[2 * pair.channel + 1];
  const int rule = rules ? rules[2 * index * rule_stride + place] : FREE, bin = pinned / SIDES;
  if (rule == BARRED || bin == MISSING_BIN) return;

  const auto sums_of = [&](int first, int stop) -> Sums {
    const BinSums sums = warp_total(pool + pair.slot * slot_size + offsets[place], first, stop);
    if (pair.count_slot == NONE) return {sums.gradient, sums.hessian, 0};
    const BinSums rows =
        warp_total(pool + pair.count_slot * slot_size + offsets[place], first, stop);
    return {sums.gradient, sums.hessian, (i32)rows.gradient};
  };
  const bool by_category = rule == ONE_CATEGORY;
  const Sums missing = sums_of(MISSING_BIN, 1), present = sums_of(by_category ? bin : 1, bin + 1);
  const int n_bins = offsets[place + 1] - offsets[place];
  const Sums total = sums_of(0, n_bins);
  if (threadIdx.x % WARP) return;

  Best best;
  const int side = pinned % SIDES;
  pair.pinned = bin;
  pair.pinned_missing_left = side == EITHER ? !by_category && bin >= n_bins / 2 : side;
  try_bin(pair, 0, by_category ? FREE : rule, bin, present, missing, total, nullptr, best);
  const Split split = best.to_split(total, features[place]);
  GrowingNode& leaf = nodes[pair.node];
  const double gain = gain_of(split, leaf.state, units[pair.channel]);
  if (gain == 0) {
    pair.pinned = NONE;
    return;
  }
  leaf.split = split, leaf.rule = rule, leaf.state.gain = gain;
  if (by_category) {
    leaf.split.categories[0] = best.missing_left;
    leaf.split.categories[bin / 32] |= 1u << bin % 32;
  }
  prepare_route(leaf, storage[place], routes[pair.node]);
}

// One block. Lists the leaves that have taken their split; the others wait at the next `depth`. If
// it `searches` the children and `depths_differ` in their features, it searches those leaves again
// too. If no leaf has taken a split, the trees are finished.
extern "C" __global__ void __launch_bounds__(256, 1)
list_takers(const SiblingPair* leaves, const i32* n_leaves, i32 depth, i32 searches,
            i32 depths_differ, GrowingNode* nodes, Division* divisions, Batch* batch) {
  __shared__ i64 scratch[THREADS / WARP];
  const Batch last = *batch;
  i64 thread_takers = 0;
  for (int index = threadIdx.x; index < *n_leaves; index += THREADS) {
    thread_takers += leaves[index].pinned != NONE;
  }
  const int n_takers = block_sums(thread_takers, scratch).total;
  const bool again = searches && depths_differ && n_takers;
  for (int first = 0, n_taken = 0; first < *n_leaves; first += THREADS) {
    const int index = first + threadIdx.x;
    const bool takes = index < *n_leaves && leaves[index].pinned != NONE;
    const BlockSums taken = block_sums(takes, scratch);
    const int rank = n_taken + taken.before;
    n_taken += taken.total;
    if (index >= *n_leaves) continue;
    const int node = leaves[index].node, slot = leaves[index].slot;
    if (takes) {
      divisions[rank] = {node, last.n_nodes + 2 * rank, searches ? last.n_used_slots + rank : NONE,
                         searches ? slot : NONE};
      continue;
    }
    nodes[node].state.depth = depth;
    if (!n_takers) nodes[node].state.gain = 0;
    if (again) divisions[n_takers + index - rank] = {node, NONE, slot, NONE};
  }
  if (threadIdx.x) return;
  const int n_divisions = again ? *n_leaves : n_takers, n_searched = searches ? n_divisions : 0;
  const bool counted = n_searched && leaves[0].count_slot != NONE;
  *batch = {n_searched,   n_searched << counted,       n_divisions, last.n_nodes + 2 * n_takers,
            last.n_nodes, last.n_used_slots + n_takers};
}
