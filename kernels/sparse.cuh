// Looking a key up among a sparse row's entries, which are in rising order.
#pragma once
#include "generated.cuh"

// The first entry from `begin` to `end` whose key is at least `key`; or `end`.
template <class Key>
__device__ __forceinline__ i64 first_from(const Key* __restrict__ keys, i64 begin, i64 end,
                                          Key key) {
  while (begin < end) {
    const i64 middle = begin + (end - begin) / 2;
    if (keys[middle] < key) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

// The sparse features, as in gbdt_gpu/backends/layout.py. All pointers are null if there are none.
struct SparseFeatures {
  const i64* offsets;  // this and `defaults` start at the first sparse feature
  const i64* defaults;
  const i64* starts;
  const u32* bins;

  __device__ __forceinline__ u32 bin(int feature, i64 row) const {
    const u32 first = offsets[feature] - offsets[0], stop = offsets[feature + 1] - offsets[0];
    const i64 end = starts[row + 1], entry = first_from(bins, starts[row], end, first);
    return entry < end && bins[entry] < stop ? bins[entry] - first : defaults[feature];
  }
};
