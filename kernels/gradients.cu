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

// Measures the gradients, stores them, or both. `bounds` (or null) is shaped (outputs, 2), starts
// as zeros, and gets the largest magnitudes. With `scales`, it fills `quanta` and gives all rows to
// each output's root. With `is_stale`, it leaves out the outputs that are not. `label_stride` is 0
// if outputs share labels.
extern "C" __global__ void __launch_bounds__(256, 3)
compute_gradients(const double* scores, const double* norms, const double* labels, i64 label_stride,
                  const double* weights, i64 n_rows, u64* bounds, const double* scales,
                  const i32* is_stale, Quanta* quanta, u32* order, Span* spans) {
  if (is_stale && !is_stale[blockIdx.y]) return;
  labels += blockIdx.y * label_stride;
  const i64 first = blockIdx.y * n_rows;
  const double gradient_scale = scales ? scales[2 * blockIdx.y] : 0;
  const double hessian_scale = scales ? scales[2 * blockIdx.y + 1] : 0;
  u64 gradient = 0, hessian = 0;
#pragma unroll 1
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double2 pair = weighted_derivatives(scores, norms, labels, weights, n_rows, row);
    gradient = greater(gradient, magnitude(pair.x));
    hessian = greater(hessian, magnitude(pair.y));
    if (!scales) continue;
    quanta[first + row] = {__double2int_rn(pair.x * gradient_scale),
                           greater(__double2int_rn(pair.y * hessian_scale), 1)};
    order[first + row] = (u32)row;
  }
  if (scales && thread_in_grid() == 0) spans[blockIdx.y] = {first, first + n_rows};
  if (!bounds) return;
  gradient = warp_max(gradient), hessian = warp_max(hessian);
  if (threadIdx.x % WARP == 0) {
    atomicMax(bounds + 2 * blockIdx.y, gradient);
    atomicMax(bounds + 2 * blockIdx.y + 1, hessian);
  }
}

// Replaces scores with predictions.
extern "C" __global__ void __launch_bounds__(256, 3)
respond(double* scores, const double* norms, i64 n_rows) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    scores[blockIdx.y * n_rows + row] = response(formula_input(scores, norms, n_rows, row));
  }
}
