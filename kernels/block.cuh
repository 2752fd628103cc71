// What a whole block does together. Every thread of the block must make these calls.
#pragma once
#include "generated.cuh"

struct BlockSums {
  i64 before, total;  // over the lower threads, and over all
};

// `scratch` is shared memory with a word for each warp, and is free again on return.
__device__ __forceinline__ BlockSums block_sums(i64 value, i64* scratch) {
  const int warp = threadIdx.x / WARP;
  BlockSums sums = {warp_running_sum(value) - value, 0};
  if (threadIdx.x % WARP == WARP - 1) scratch[warp] = sums.before + value;
  __syncthreads();
#pragma unroll 1
  for (int other = 0; other < blockDim.x / WARP; other++) {
    sums.total += scratch[other];
    if (other < warp) sums.before += scratch[other];
  }
  __syncthreads();
  return sums;
}

// Lets one block finish what several have begun, without another launch. Each adds its `share` to
// `arrived`. The one that brings it up to `all` gets true, sees what the others have written, and
// leaves a zero behind. No block ever waits for another.
__device__ __forceinline__ bool arrives_last(u32* arrived, u32 share, u32 all) {
  __syncthreads();
  bool is_last = false;
  if (threadIdx.x == 0) {
    __threadfence();
    is_last = atomicAdd(arrived, share) + share == all;
    if (is_last) {
      atomicAdd(arrived, 0u - all);
      __threadfence();
    }
  }
  return __syncthreads_or(is_last);
}
