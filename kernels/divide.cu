// Carries out a batch of DIVISIONs in the device's node table, and readies all that the search of
// the children needs: their rows, their sibling pairs and their slots. These steps do not depend on
// each other, and so share a launch.
#include "generated.cuh"
#include "limbs.cuh"
#include "nodes.cuh"
#include "partition.cuh"

// No fewer rows than this are worth dividing among blocks.
constexpr i64 FEW_ROWS = 4096;

__device__ __forceinline__ void add_children(const Division& division, GrowingNode* nodes,
                                             Route* routes, const Units* units) {
  GrowingNode& parent = nodes[division.node];
  const Split& split = parent.split;
  const i64 right_gradient = split.gradient - split.left_gradient;
  const i64 right_hessian = split.hessian - split.left_hessian;
  const State& above = parent.state;
  State left = {above.output, above.depth + 1, division.node, NONE, 0,
                {above.bounds[0], above.bounds[1]}, {division.slot, NONE}};
  State right = left;
  right.slots[0] = division.sibling_slot;
  if (parent.rule == RISING || parent.rule == FALLING) {
    // Every weight below one child must stay on its side of the middle between the two.
    const SiblingPair& penalties = units[above.output].sibling_pair;
    const double middle = weight_of(split.left_gradient, split.left_hessian, above, penalties) / 2 +
                          weight_of(right_gradient, right_hessian, above, penalties) / 2;
    if (parent.rule == RISING) left.bounds[1] = right.bounds[0] = middle;
    if (parent.rule == FALLING) left.bounds[0] = right.bounds[1] = middle;
  }
  add_leaf(division.left, left, split.left_gradient, split.left_hessian, nodes, routes);
  add_leaf(division.left + 1, right, right_gradient, right_hessian, nodes, routes);
  parent.state.left = routes[division.node].left = division.left;
  parent.state.slots[0] = NONE;
}

// A sibling pair `is_whole` if each of its tiles is left to one block of build_and_search, which
// then needs no cleared slot. That is so if its rows are at most `whole_share` of the batch's.
// Without a `pool`, no slot is cleared.
extern "C" __global__ void __launch_bounds__(THREADS, 768 / THREADS)
divide_nodes(const Batch* batch, const Division* __restrict__ divisions, const Units* units,
             i32 n_outputs, GrowingNode* nodes, Route* routes, SiblingPair* sibling_pairs,
             double whole_share, bool* is_whole, i64 slot_size, BinSums* pool,
             const bin_t* __restrict__ columns, i32 n_all_columns, const i64* sparse_offsets,
             const i64* sparse_defaults, const i64* sparse_starts, const u32* sparse_bins,
             i64 n_rows, i64 half, u32* order, Span* spans, u64* moved) {
  const int n_searched = batch->n_searched;
  const auto route_of = [&](int item) -> const Route& { return routes[divisions[item].node]; };
  const auto left_of = [&](int item) { return divisions[item].left; };
  const i64 batch_rows = partition(n_searched, route_of, left_of, columns, n_all_columns,
                                   {sparse_offsets, sparse_defaults, sparse_starts, sparse_bins},
                                   n_rows, half, order, spans, moved);

  const i64 whole_rows =
      lesser<i64>(greater((i64)(batch_rows * whole_share), FEW_ROWS), FLUSH_ROWS);
  const auto stays_whole = [&](int item) {
    return row_count(spans, divisions[item].node) <= whole_rows;
  };
  const int first_count_slot = units[0].sibling_pair.count_slot;
  for (i64 item = thread_in_grid(); item < batch->n_divisions; item += threads_in_grid()) {
    const Division& division = divisions[item];
    const bool is_pair = division.left != NONE;
    if (is_pair) add_children(division, nodes, routes, units);
    if (item >= n_searched) continue;
    fill_sibling_pair(sibling_pairs[item], is_pair ? division.left : division.node, is_pair, nodes,
                      units);
    if (first_count_slot != NONE) {
      fill_counting_pair(sibling_pairs[n_searched + item], sibling_pairs[item], n_outputs);
    }
    is_whole[item] = stays_whole(item);
  }

  if (!pool) return;
  const int blocks_a_slot = greater<int>(gridDim.x / greater(n_searched, 1), 1);
  for (int task = blockIdx.x; task < n_searched * blocks_a_slot; task += gridDim.x) {
    const int item = task / blocks_a_slot;
    if (stays_whole(item)) continue;
    clear_slot(divisions[item].slot, first_count_slot, slot_size, pool,
               task % blocks_a_slot * THREADS + threadIdx.x, (i64)blocks_a_slot * THREADS);
  }
}
