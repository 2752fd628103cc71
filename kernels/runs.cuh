// Runs of elements, as in gbdt_gpu/backends/vectors.py.
#pragma once
#include "generated.cuh"

// Among rising keys, the first that is above `key`; or with `or_equal`, that is not below it.
__device__ __forceinline__ i64 first_above(const double* keys, i64 begin, i64 end, double key,
                                           bool or_equal) {
  while (begin < end) {
    const i64 middle = begin + (end - begin) / 2;
    if (or_equal ? keys[middle] >= key : keys[middle] > key) {
      end = middle;
    } else {
      begin = middle + 1;
    }
  }
  return begin;
}

// The run that holds element `i`. Without `borders`, all `size` elements are one run.
__device__ __forceinline__ Span run_around(const double* borders, i64 n_runs, i64 size, i64 i) {
  if (!borders) return {0, size};
  const i64 next = first_above(borders, 1, n_runs, (double)i, false);
  return {(i64)borders[next - 1], (i64)borders[next]};
}
