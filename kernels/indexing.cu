// Reads and writes through indices, which are held as doubles like all else in `Vectors`.
#include "generated.cuh"

extern "C" __global__ void __launch_bounds__(256, 3)
take(i64 size, const double* values, const double* index, double* out) {
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) out[i] = values[(i64)index[i]];
}

extern "C" __global__ void __launch_bounds__(256, 3)
scatter(i64 size, const double* values, const double* index, double* out) {
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) out[(i64)index[i]] = values[i];
}
