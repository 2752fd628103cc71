// Records each searched node's best split in the device's node table, and can turn a depth's
// splits into the next depth's batch, so that the host need not wait for them.
//
// A block takes a node; or where there are CATEGORIES, one categorical feature of a node, and the
// last of a node's blocks goes on. The last block of all lists the next batch.
#include "block.cuh"
#include "categories.cuh"
#include "nodes.cuh"
#include "pick.cuh"

constexpr int THREADS = 256;

// The twin of DepthWise in gbdt_gpu/growth/policies: the newest nodes that gain, from the left, as
// long as their tree has fewer than `max_splits`. They are in the order of their outputs.
__device__ __forceinline__ void list_open_nodes(const GrowingNode* nodes, i64 max_splits,
                                                bool searches, bool counted, u32* splits_made,
                                                i64* open_limits, Division* divisions,
                                                Batch* batch) {
  __shared__ i64 scratch[THREADS / WARP];
  const Batch last = *batch;
  int n_open = 0, n_divided = 0;
  for (int first = last.first_new_node; first < last.n_nodes; first += THREADS) {
    const int node = first + threadIdx.x;
    const bool exists = node < last.n_nodes, open = exists && is_open(nodes[node].state);
    const int output = exists ? nodes[node].state.output : 0;
    const BlockSums opened = block_sums(open, scratch);
    const i64 position = n_open + opened.before;
    if (exists && (node == last.first_new_node || nodes[node - 1].state.output != output)) {
      open_limits[output] = position + max_splits - splits_made[output];
    }
    __syncthreads();
    const bool fits = open && position < open_limits[output];
    const BlockSums fitting = block_sums(fits, scratch);
    if (fits) {
      const int index = n_divided + fitting.before;
      divisions[index] = {node, last.n_nodes + 2 * index,
                          searches ? last.n_used_slots + index : NONE,
                          searches ? (int)nodes[node].state.slots[0] : NONE};
      atomicAdd(splits_made + output, 1u);
    }
    n_open += opened.total, n_divided += fitting.total;
  }
  if (threadIdx.x || last.first_new_node == last.n_nodes) return;  // then it is empty already
  const int n_searched = searches ? n_divided : 0;
  *batch = {n_searched,   n_searched << counted,         n_divided, last.n_nodes + 2 * n_divided,
            last.n_nodes, last.n_used_slots + n_searched};
}

// `category_places` lists the places of `n_parts` categorical features; without any, that is 1.
// `arrived` has a zero for the batch, and then one for each node. With `max_splits` of 0, no batch
// is listed. `searches` says whether that batch's children are to be searched.
extern "C" __global__ void __launch_bounds__(256, 2)
choose_splits(const SiblingPair* __restrict__ sibling_pairs, Batch* batch,
              const i8* __restrict__ rules, i32 rule_stride, i32 n_places,
              const i64* __restrict__ category_places, i32 n_parts, const i64* __restrict__ offsets,
              const i64* __restrict__ features, i64 slot_size, const BinSums* __restrict__ pool,
              Split* candidates, const Units* __restrict__ units,
              const Storage* __restrict__ storage, GrowingNode* nodes, Route* routes, u32* arrived,
              i64 max_splits, i32 searches, u32* splits_made, i64* open_limits,
              Division* divisions) {
  const i64 searched = blockIdx.x / n_parts;
  const int member = searched % 2;
  const SiblingPair* siblings =
      searched / 2 < batch->n_searched ? sibling_pairs + searched / 2 : nullptr;
  if (siblings && (!member || siblings->sibling != NONE)) {
    candidates += searched * n_places;
    if (rules) rules += searched * rule_stride;
    if (CATEGORIES && category_places) {
      const int place = category_places[blockIdx.x % n_parts];
      scan_categorical_feature(*siblings, member, rules[place], features[place], offsets[place],
                               offsets[place + 1] - offsets[place], slot_size, pool, nullptr,
                               candidates + place);
    }
    if (!CATEGORIES || arrives_last(arrived + 1 + searched, 1, n_parts)) {
      const int place = best_place(candidates, n_places);
      if (threadIdx.x == 0) {
        GrowingNode& node = nodes[siblings->node + member];
        node.split = candidates[place];
        node.rule = rules ? rules[place] : FREE;
        node.state.gain = gain_of(node.split, node.state, units[siblings->channel]);
        if (node.state.gain > 0) {
          prepare_route(node, storage[place], routes[siblings->node + member]);
        }
      }
    }
  }
  if (max_splits && arrives_last(arrived, 1, gridDim.x)) {
    list_open_nodes(nodes, max_splits, searches, units[0].sibling_pair.count_slot != NONE,
                    splits_made, open_limits, divisions, batch);
  }
}
