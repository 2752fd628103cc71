// Passes over values shaped (outputs, rows), for trees that have a vector in each leaf.
//
// Threads go along the rows, so that reads and writes are coalesced. Where the outputs do not
// depend on each other, blockIdx.y is the output. Null `weights` are all 1.
#include "generated.cuh"

// A row's terms are added in the outputs' order, by one thread.
extern "C" __global__ void __launch_bounds__(256, 3)
project(i64 n_rows, const double* __restrict__ values, const double* __restrict__ factors,
        i32 n_outputs, double* sums) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    double sum = 0.0;
#pragma unroll 8
    for (int output = 0; output < n_outputs; output++) {
      sum += values[output * n_rows + row] * factors[output];
    }
    sums[row] = sum;
  }
}

// `largest` starts as zeros.
extern "C" __global__ void __launch_bounds__(256, 3)
largest_by_output(i64 n_rows, const double* __restrict__ values,
                  const double* __restrict__ weights, u64* largest) {
  const double* line = values + blockIdx.y * n_rows;
  u64 thread_largest = 0;
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double term = weights ? line[row] * weights[row] : line[row];
    thread_largest = greater(thread_largest, magnitude(term));
  }
  thread_largest = warp_max(thread_largest);
  if (threadIdx.x % WARP == 0) atomicMax(largest + blockIdx.y, thread_largest);
}

// `sums` is shaped (outputs, n_leaves), and starts as zeros. It is small enough to stay in the L2
// cache, which adds 64-bit integers natively, as shared memory does not.
extern "C" __global__ void __launch_bounds__(256, 3)
sum_by_leaf(i64 n_rows, const double* __restrict__ values, const double* __restrict__ weights,
            const double* __restrict__ leaves, const double* __restrict__ scales, i64 n_leaves,
            u64* sums) {
  const double* line = values + blockIdx.y * n_rows;
  const double scale = scales[blockIdx.y];
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double term = weights ? line[row] * weights[row] : line[row];
    atomicAdd(sums + blockIdx.y * n_leaves + (i64)leaves[row], (u64)__double2ll_rn(term * scale));
  }
}

// `leaves` is shaped (n_trees, n_rows), and `values` (all trees' leaves, outputs).
extern "C" __global__ void __launch_bounds__(256, 3)
add_by_leaf(i64 n_rows, const double* __restrict__ leaves, i64 n_trees,
            const double* __restrict__ values, double* scores) {
  double* line = scores + blockIdx.y * n_rows;
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    double score = line[row];
    for (i64 tree = 0; tree < n_trees; tree++) {
      score += values[(i64)leaves[tree * n_rows + row] * gridDim.y + blockIdx.y];
    }
    line[row] = score;
  }
}
