// A block's rows of a page of raw values. Trees read a row again and again, in no useful order, so
// the block copies its rows to shared memory if they fit. There they lie feature after feature, and
// a warp meets no bank twice whichever features its threads ask for. The generated header names
// value_t.
#pragma once
#include "generated.cuh"

// The whole block calls this, for `height` rows from `first` on. A row's value of a feature goes to
// `shared[feature * block_rows + row]`.
template <class Staged>
__device__ __forceinline__ void stage_rows(const value_t* __restrict__ first, int height,
                                           int n_features, int block_rows, Staged* shared) {
  // The threads of one row write to one bank, so they are few; but enough to read a whole sector.
  const int threads_a_row = greater<int>(blockDim.x / block_rows, 32 / sizeof(value_t));
  __syncthreads();
#pragma unroll 1
  for (int row = threadIdx.x / threads_a_row; row < height; row += blockDim.x / threads_a_row) {
#pragma unroll 4
    for (int feature = threadIdx.x % threads_a_row; feature < n_features;
         feature += threads_a_row) {
      shared[feature * block_rows + row] = first[row * n_features + feature];
    }
  }
  __syncthreads();
}
