// Sets each line of a matrix of 8-byte elements to a value of its own. blockIdx.y is the line.
#include "common.cuh"

extern "C" __global__ void __launch_bounds__(256)
fill_lines(const u64* values, i64 length, u64* lines) {
  const u64 value = values[blockIdx.y];
  for (i64 index = thread_in_grid(); index < length; index += threads_in_grid()) {
    lines[blockIdx.y * length + index] = value;
  }
}
