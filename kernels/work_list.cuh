// Shares a batch's rows evenly among the blocks of a fixed grid.
//
// Node sizes are skewed, and only the device knows them. So the batch's items are laid end to end,
// each as its rows followed by a fixed overhead, and every block works out its own equal stretch:
//
//     items:   | rows ........ overhead | rows overhead | rows ................. overhead |
//     blocks:  |    0    |    1    |    2    |    3    |    4    |    5    |    6    |
#pragma once
#include "common.cuh"

constexpr int WORK_LIST_SCRATCH = WARP + 2;

// Calls work(item, first_row, stop_row) on the whole block for each of its pieces. An item without
// rows gets one call. `scratch` is shared memory, and is free again by the first call. Returns
// the rows of all items.
template <class RowsOf, class Work>
__device__ __forceinline__ i64 for_each_piece(int n_items, int overhead, i64* scratch,
                                              RowsOf rows_of, Work work) {
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int per_thread = (n_items + blockDim.x - 1) / blockDim.x;
  const int first_item = lesser<int>(threadIdx.x * per_thread, n_items);
  const int stop_item = lesser(first_item + per_thread, n_items);
  i64 thread_cost = 0;
  for (int item = first_item; item < stop_item; item++) thread_cost += rows_of(item) + overhead;

  i64 before = warp_running_sum(thread_cost) - thread_cost, total = 0;
  if (lane == WARP - 1) scratch[warp] = before + thread_cost;
  __syncthreads();
  for (int other = 0; other < blockDim.x / WARP; other++) {
    total += scratch[other];
    if (other < warp) before += scratch[other];
  }
  const i64 stretch = greater<i64>((total + gridDim.x - 1) / gridDim.x, overhead);
  const i64 start = stretch * blockIdx.x;
  const i64 all_rows = total - (i64)n_items * overhead;
  if (start >= total) return all_rows;

  if (before <= start && start < before + thread_cost) {
    int item = first_item;
    for (; start >= before + rows_of(item) + overhead; item++) before += rows_of(item) + overhead;
    scratch[WARP] = item;
    scratch[WARP + 1] = start - before;
  }
  __syncthreads();
  int item = (int)scratch[WARP];
  u32 first_row = (u32)scratch[WARP + 1];
  __syncthreads();

  for (i64 remaining = lesser(stretch, total - start); remaining > 0; item++, first_row = 0) {
    const u32 rows = rows_of(item), stop = lesser<i64>(first_row + remaining, rows);
    remaining -= rows + overhead - first_row;
    if (first_row < rows || first_row == 0) work(item, first_row, stop);
  }
  return all_rows;
}
