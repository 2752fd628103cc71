// Adds up finished trees over a page of raw values.
//
// A thread takes one row of one output (blockIdx.y) through that output's trees in order, which
// fixes the order of the sum. The generated header names value_t.
#include "entries.cuh"
#include "generated.cuh"

// `value_of` gives the row's value of a feature.
template <class ValueOf>
__device__ __forceinline__ double add_trees(const Node* __restrict__ nodes,
                                            const u32* __restrict__ sets,
                                            const i64* __restrict__ roots,
                                            const i64* __restrict__ first_tree, double score,
                                            ValueOf value_of) {
  const i64 first = first_tree[blockIdx.y], stop = first_tree[blockIdx.y + 1];
  for (i64 tree = first; tree < stop; tree++) {
    u32 at = (u32)roots[tree];
    while (nodes[at].left != at) {
      const Node& node = nodes[at];
      at = node.left + !node.sends_left(value_of(node.feature), sets);
    }
    score += nodes[at].value;
  }
  return score;
}

// `scores` is shaped (outputs, n_rows), and the page's rows begin at `first_row`. Without
// `base_scores`, the trees are added to what it holds.
extern "C" __global__ void __launch_bounds__(256, 3)
predict_page(const value_t* __restrict__ page, i64 page_rows, i64 first_row, i64 n_rows,
             i32 n_features, const Node* __restrict__ nodes, const u32* __restrict__ sets,
             const i64* __restrict__ roots, const i64* __restrict__ first_tree,
             const double* __restrict__ base_scores, double* scores) {
  for (i64 row = thread_in_grid(); row < page_rows; row += threads_in_grid()) {
    const value_t* values = page + row * n_features;
    const auto value_of = [&](u32 feature) { return values[feature]; };
    double& score = scores[blockIdx.y * n_rows + first_row + row];
    score = add_trees(nodes, sets, roots, first_tree, base_scores ? base_scores[blockIdx.y] : score,
                      value_of);
  }
}

// The same for a SparsePage (gbdt_gpu/backends/sparse.py), whose absent entries are `blank`.
extern "C" __global__ void __launch_bounds__(256, 3)
predict_entries(const i64* __restrict__ starts, const i32* __restrict__ features,
                const value_t* __restrict__ values, double blank, i64 page_rows, i64 first_row,
                i64 n_rows, const Node* __restrict__ nodes, const u32* __restrict__ sets,
                const i64* __restrict__ roots, const i64* __restrict__ first_tree,
                const double* __restrict__ base_scores, double* scores) {
  for (i64 row = thread_in_grid(); row < page_rows; row += threads_in_grid()) {
    const i64 begin = starts[row], end = starts[row + 1];
    const auto value_of = [&](i32 feature) {
      const i64 at = first_from(features, begin, end, feature);
      return at < end && features[at] == feature ? (double)values[at] : blank;
    };
    double& score = scores[blockIdx.y * n_rows + first_row + row];
    score = add_trees(nodes, sets, roots, first_tree, base_scores ? base_scores[blockIdx.y] : score,
                      value_of);
  }
}
