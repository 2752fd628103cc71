// Adds up finished trees over a page of raw values.
//
// A thread takes one row of one output (blockIdx.y) through that output's trees in order, which
// fixes the order of the sum. The generated header names value_t.
#include "generated.cuh"

// `scores` is shaped (outputs, n_rows), and the page's rows begin at `first_row`.
extern "C" __global__ void __launch_bounds__(256, 3)
predict_page(const value_t* __restrict__ page, i64 page_rows, i64 first_row, i64 n_rows,
             i32 n_features, const Node* __restrict__ nodes, const u32* __restrict__ sets,
             const i64* __restrict__ roots, const i64* __restrict__ first_tree,
             const double* __restrict__ base_scores, double* scores) {
  const i64 first = first_tree[blockIdx.y], stop = first_tree[blockIdx.y + 1];
  for (i64 row = thread_in_grid(); row < page_rows; row += threads_in_grid()) {
    const value_t* values = page + row * n_features;
    double score = base_scores[blockIdx.y];
    for (i64 tree = first; tree < stop; tree++) {
      u32 at = (u32)roots[tree];
      while (nodes[at].left != at) {
        const Node& node = nodes[at];
        const double value = values[node.feature];
        bool left = value <= node.threshold;
        if (value != value) {
          left = node.missing_left;
        } else if (node.set) {
          const u32 level = (u32)value;
          left = sets[(i64)node.set * SET_WORDS + level / 32] >> level % 32 & 1;
        }
        at = node.left + !left;
      }
      score += nodes[at].value;
    }
    scores[blockIdx.y * n_rows + first_row + row] = score;
  }
}
