// Fills in the default bins of bundled and of sparse features, from what their other bins leave of
// the node's sums.
//
// A warp first adds up a run of bins that holds every row once. Then each lane takes a feature,
// since these have few bins.
#include "generated.cuh"

__device__ __forceinline__ void restore(BinSums* bins, const i64* offsets, const i64* defaults,
                                        i64 place, BinSums rest) {
  const i64 wanted = offsets[place] + defaults[place];
  for (i64 bin = offsets[place]; bin < offsets[place + 1]; bin++) {
    if (bin == wanted) continue;
    rest = {rest.gradient - bins[bin].gradient, rest.hessian - bins[bin].hessian};
  }
  bins[wanted] = rest;
}

// A block of one warp for each column of each sibling pair.
extern "C" __global__ void __launch_bounds__(32, 16)
restore_bundles(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                const i32* n_on_device, i32 n_columns, const i64* __restrict__ first_place,
                const i64* __restrict__ offsets, const i64* __restrict__ defaults, i64 slot_size,
                BinSums* pool) {
  const int column = blockIdx.x % n_columns;
  const i64 first = first_place[column], stop = first_place[column + 1];
  if (stop - first == 1 || blockIdx.x / n_columns >= batch_size(n_sibling_pairs, n_on_device)) {
    return;
  }
  BinSums* bins = pool + sibling_pairs[blockIdx.x / n_columns].slot * slot_size;
  const BinSums total = warp_total(bins, offsets[first], offsets[stop]);
  __syncthreads();
  for (i64 place = first + threadIdx.x; place < stop; place += WARP) {
    restore(bins, offsets, defaults, place, total);
  }
}

// The total comes from the first feature, so this follows restore_bundles.
extern "C" __global__ void __launch_bounds__(256, 3)
restore_sparse(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
               const i32* n_on_device, i32 first_sparse, i32 n_places,
               const i64* __restrict__ offsets, const i64* __restrict__ defaults, i64 slot_size,
               BinSums* pool) {
  for (int index = blockIdx.y; index < batch_size(n_sibling_pairs, n_on_device);
       index += gridDim.y) {
    BinSums* bins = pool + sibling_pairs[index].slot * slot_size;
    const BinSums total = warp_total(bins, 0, offsets[1]);
    for (i64 place = first_sparse + thread_in_grid(); place < n_places;
         place += threads_in_grid()) {
      restore(bins, offsets, defaults, place, total);
    }
  }
}
