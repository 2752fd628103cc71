// Turns scores into gradients, and into predictions. Scores are shaped (outputs, rows).
//
// Gradients are stored as integers, whose scale follows from the largest of them. That power of two
// seldom changes, so one pass can store them at the last round's scale while it measures them, and
// is repeated only if the scale turns out to be stale. blockIdx.y is the output. The generated
// header holds one loss: SOFTMAX, derivatives(), response() and portable_exp().
#include "generated.cuh"
#include "softmax.cuh"

// `norms` is as in softmax.cuh, and null without SOFTMAX.
__device__ __forceinline__ double formula_input(const double* scores, const double* norms,
                                                i64 n_rows, i64 row) {
  const double score = scores[blockIdx.y * n_rows + row];
  return SOFTMAX ? portable_exp(score - norms[row]) / norms[n_rows + row] : score;
}

__device__ __forceinline__ double2 weighted_derivatives(const double* scores, const double* norms,
                                                        const double* labels, const double* weights,
                                                        i64 n_rows, i64 row) {
  const double label = SOFTMAX ? (labels[row] == (double)blockIdx.y ? 1.0 : 0.0) : labels[row];
  const double2 pair = derivatives(formula_input(scores, norms, n_rows, row), label);
  const double weight = weights ? weights[row] : 1.0;
  return {pair.x * weight, pair.y * weight};
}

extern "C" __global__ void __launch_bounds__(256, 3)
softmax_norms(const double* scores, i64 n_rows, i32 n_outputs, double* norms) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    write_norms(scores, n_rows, n_outputs, row, norms);
  }
}

__device__ __forceinline__ void measure(Magnitudes& of_thread, double value) {
  const u64 size = magnitude(value);
  of_thread.largest = greater(of_thread.largest, size);
  of_thread.sum_exponents += size >> FRACTION_BITS;
  of_thread.n_nonzero += size != 0;
}

// The whole warp must call it.
__device__ __forceinline__ Magnitudes of_warp(const Magnitudes& of_thread) {
  return {warp_max(of_thread.largest), warp_sum(of_thread.sum_exponents),
          warp_sum(of_thread.n_nonzero)};
}

// The whole block must call it. Atomics on one address wait for each other, so a block makes few.
__device__ __forceinline__ void report(const Magnitudes& gradients, const Magnitudes& hessians,
                                       Magnitudes* of_all) {
  constexpr int WARPS = 256 / WARP;
  __shared__ Magnitudes by_warp[WARPS][2];
  const Magnitudes both[2] = {of_warp(gradients), of_warp(hessians)};
  if (threadIdx.x % WARP == 0) {
    by_warp[threadIdx.x / WARP][0] = both[0], by_warp[threadIdx.x / WARP][1] = both[1];
  }
  __syncthreads();
  if (threadIdx.x >= 2) return;
  const int kind = threadIdx.x;
  Magnitudes of_block = {};
  for (int warp = 0; warp < WARPS; warp++) {
    of_block.largest = greater(of_block.largest, by_warp[warp][kind].largest);
    of_block.sum_exponents += by_warp[warp][kind].sum_exponents;
    of_block.n_nonzero += by_warp[warp][kind].n_nonzero;
  }
  atomicMax(&of_all[kind].largest, of_block.largest);
  atomicAdd(&of_all[kind].sum_exponents, of_block.sum_exponents);
  atomicAdd(&of_all[kind].n_nonzero, of_block.n_nonzero);
}

// Measures the gradients, stores them, or both. `magnitudes` (or null) is shaped (outputs, 2), and
// starts as zeros. With `scales`, it fills `quanta` and gives all rows to each output's root. With
// `is_stale`, it leaves out the outputs that are not. `label_stride` is 0 if outputs share labels.
extern "C" __global__ void __launch_bounds__(256, 3)
compute_gradients(const double* scores, const double* norms, const double* labels, i64 label_stride,
                  const double* weights, i64 n_rows, Magnitudes* magnitudes, const double* scales,
                  const i32* is_stale, Quanta* quanta, u32* order, Span* spans) {
  if (is_stale && !is_stale[blockIdx.y]) return;
  labels += blockIdx.y * label_stride;
  const i64 first = blockIdx.y * n_rows;
  const double gradient_scale = scales ? scales[2 * blockIdx.y] : 0;
  const double hessian_scale = scales ? scales[2 * blockIdx.y + 1] : 0;
  Magnitudes gradients = {}, hessians = {};
#pragma unroll 1
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double2 pair = weighted_derivatives(scores, norms, labels, weights, n_rows, row);
    measure(gradients, pair.x);
    measure(hessians, pair.y);
    if (!scales) continue;
    quanta[first + row] = {__double2int_rn(pair.x * gradient_scale),
                           greater(__double2int_rn(pair.y * hessian_scale), 1)};
    order[first + row] = (u32)row;
  }
  if (scales && thread_in_grid() == 0) spans[blockIdx.y] = {first, first + n_rows};
  if (magnitudes) report(gradients, hessians, magnitudes + 2 * blockIdx.y);
}

// Replaces scores with predictions.
extern "C" __global__ void __launch_bounds__(256, 3)
respond(double* scores, const double* norms, i64 n_rows) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    scores[blockIdx.y * n_rows + row] = response(formula_input(scores, norms, n_rows, row));
  }
}
