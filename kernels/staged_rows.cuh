// A block's rows of a page of raw values. Trees read a row again and again, in no useful order, so
// the block copies its rows to shared memory if they fit. There they lie feature after feature, and
// a warp meets no bank twice whichever features its threads ask for. The generated header names
// value_t.
#pragma once
#include "generated.cuh"

struct BlockRows {
  const value_t* values;
  int row_stride, feature_stride;

  // The whole block calls this, for `height` rows from `first` on. `shared` can hold `block_rows`,
  // or is null.
  __device__ __forceinline__ BlockRows(const value_t* __restrict__ first, int height,
                                       int n_features, int block_rows, value_t* shared)
      : values(first), row_stride(n_features), feature_stride(1) {
    if (!shared) return;
    __syncthreads();
    for (int element = threadIdx.x; element < height * n_features; element += blockDim.x) {
      shared[element % n_features * block_rows + element / n_features] = first[element];
    }
    __syncthreads();
    values = shared, row_stride = 1, feature_stride = block_rows;
  }

  __device__ __forceinline__ double at(i64 row, u32 feature) const {
    return values[row * row_stride + feature * feature_stride];
  }
};
