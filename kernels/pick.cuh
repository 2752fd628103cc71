// A block of 256 threads picks a node's best split among its features' candidates.
#pragma once
#include "generated.cuh"

// Returns the best candidate's index, in thread 0.
__device__ __forceinline__ int best_place(const Split* candidates, int n_places) {
  __shared__ int warp_best[256 / WARP];
  double score = candidates[0].score;
  int feature = candidates[0].feature, best = 0;
  const auto offer = [&](int place) {
    const Split& other = candidates[place];
    if (other.score > score || (other.score == score && other.feature < feature)) {
      score = other.score, feature = other.feature, best = place;
    }
  };
#pragma unroll 4
  for (int place = threadIdx.x; place < n_places; place += blockDim.x) offer(place);
  // Lanes that hold the same feature hold the same candidate.
  const u32 holders = __ballot_sync(ALL_LANES, best_rank(score, feature) == feature);
  const int of_warp = __shfl_sync(ALL_LANES, best, __popc(holders ^ (holders - 1)) - 1);
  if (threadIdx.x % WARP == 0) warp_best[threadIdx.x / WARP] = of_warp;
  __syncthreads();
  if (threadIdx.x == 0) {
    for (int warp = 0; warp < blockDim.x / WARP; warp++) offer(warp_best[warp]);
  }
  return best;
}
