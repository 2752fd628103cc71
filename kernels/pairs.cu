// Sums a formula over the pairs of rows within each query, as `Vectors.pair_sums` describes.
//
// A thread takes one row through all its partners, in order. So each pair is computed twice, and
// there are no atomics. The generated header holds pair_derivatives().
#include "generated.cuh"
#include "runs.cuh"

extern "C" __global__ void __launch_bounds__(256, 3)
sum_pairs(i64 size, const double* borders, i64 n_runs, i64 top, const double* scores,
          const double* gains, const double* discounts, double* gradients, double* hessians,
          double* masses) {
  for (i64 row = thread_in_grid(); row < size; row += threads_in_grid()) {
    const Span run = run_around(borders, n_runs, size, row);
    const double spread = scores[run.begin] - scores[run.end - 1];
    double gradient = 0.0, hessian = 0.0, mass = 0.0;
#pragma unroll 1
    for (int later = 0; later < 2; later++) {
      const i64 begin = later ? row + 1 : run.begin;
      const i64 end = row - run.begin >= top ? run.begin + top : later ? run.end : row;
      double slopes = 0.0, curvatures = 0.0, sizes = 0.0;
#pragma unroll 1
      for (i64 other = begin; other < end; other++) {
        const i64 a = later ? row : other, b = later ? other : row;
        const double discount_gap = discounts[a - run.begin] - discounts[b - run.begin];
        const double2 pair =
            pair_derivatives(scores[a] - scores[b], gains[a] - gains[b], discount_gap, spread);
        slopes += later ? pair.x : -pair.x;
        curvatures += pair.y;
        sizes += greater(pair.x, -pair.x);
      }
      gradient += slopes, hessian += curvatures, mass += sizes;
    }
    gradients[row] = gradient, hessians[row] = hessian, masses[row] = mass;
  }
}
