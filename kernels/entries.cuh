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

// The listed features, as in gbdt_gpu/backends/layout.py. All pointers are null if there are none.
struct Listed {
  const i64* offsets;  // this and `defaults` start at the first listed place
  const i64* defaults;
  const i64* starts;
  const u32* cells;

  __device__ __forceinline__ u32 bin(int feature, i64 row) const {
    const u32 first = offsets[feature] - offsets[0], stop = offsets[feature + 1] - offsets[0];
    const i64 end = starts[row + 1], at = first_from(cells, starts[row], end, first);
    return at < end && cells[at] < stop ? cells[at] - first : defaults[feature];
  }
};
