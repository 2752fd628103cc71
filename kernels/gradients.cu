// Turns scores into gradients, and into predictions. Scores are shaped (outputs, rows).
//
// Gradients are computed twice, once to find their scale and once to store them as integers: that
// spares writing, keeping and reading 16 bytes a row. blockIdx.y is the output. The generated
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

// `bounds` is shaped (outputs, 2), and starts as zeros. `label_stride` is 0 if outputs share labels.
extern "C" __global__ void __launch_bounds__(256, 3)
measure_gradients(const double* scores, const double* norms, const double* labels,
                  i64 label_stride, const double* weights, i64 n_rows, u64* bounds) {
  labels += blockIdx.y * label_stride;
  u64 gradient = 0, hessian = 0;
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double2 pair = weighted_derivatives(scores, norms, labels, weights, n_rows, row);
    gradient = greater(gradient, magnitude(pair.x));
    hessian = greater(hessian, magnitude(pair.y));
  }
  gradient = warp_max(gradient), hessian = warp_max(hessian);
  if (threadIdx.x % WARP == 0) {
    atomicMax(bounds + 2 * blockIdx.y, gradient);
    atomicMax(bounds + 2 * blockIdx.y + 1, hessian);
  }
}

// Also gives all rows to each output's root.
extern "C" __global__ void __launch_bounds__(256, 3)
quantise_gradients(const double* scores, const double* norms, const double* labels,
                   i64 label_stride, const double* weights, i64 n_rows, const double* scales,
                   Quanta* quanta, u32* order, Span* spans) {
  labels += blockIdx.y * label_stride;
  const i64 first = blockIdx.y * n_rows;
  const double gradient_scale = scales[2 * blockIdx.y], hessian_scale = scales[2 * blockIdx.y + 1];
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const double2 pair = weighted_derivatives(scores, norms, labels, weights, n_rows, row);
    quanta[first + row] = {__double2int_rn(pair.x * gradient_scale),
                           greater(__double2int_rn(pair.y * hessian_scale), 1)};
    order[first + row] = (u32)row;
  }
  if (thread_in_grid() == 0) spans[blockIdx.y] = {first, first + n_rows};
}

// Replaces scores with predictions.
extern "C" __global__ void __launch_bounds__(256, 3)
respond(double* scores, const double* norms, i64 n_rows) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    scores[blockIdx.y * n_rows + row] = response(formula_input(scores, norms, n_rows, row));
  }
}
