// Gives arrays their first values, and lists the nodes' numbers of rows.
#include "generated.cuh"

// Sets each line of a matrix of 8-byte elements to a value of its own. blockIdx.y is the line.
extern "C" __global__ void __launch_bounds__(256, 3)
fill_lines(const u64* values, i64 length, u64* lines) {
  const u64 value = values[blockIdx.y];
  for (i64 index = thread_in_grid(); index < length; index += threads_in_grid()) {
    lines[blockIdx.y * length + index] = value;
  }
}

// Zeroes each sibling_pair's slot.
extern "C" __global__ void __launch_bounds__(256, 3)
clear_histograms(const SiblingPair* sibling_pairs, i32 n_sibling_pairs, const i32* n_on_device, i64 n_cells,
                 Cell* pool) {
  for (int index = blockIdx.y; index < batch_size(n_sibling_pairs, n_on_device); index += gridDim.y) {
    Cell* slot = pool + sibling_pairs[index].slot * n_cells;
    for (i64 cell = thread_in_grid(); cell < n_cells; cell += threads_in_grid())
      slot[cell] = {0, 0};
  }
}

extern "C" __global__ void __launch_bounds__(256, 3)
count_rows(const i32* nodes, i64 n_nodes, const Span* spans, i64* counts) {
  for (i64 index = thread_in_grid(); index < n_nodes; index += threads_in_grid()) {
    counts[index] = row_count(spans, nodes[index]);
  }
}
