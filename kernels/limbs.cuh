// Exact 64-bit sums in shared memory, which has native atomics for 32-bit integers only.
//
// A sum is kept as two limbs: the sum of the values modulo 2^32, and the sum of their upper halves.
// Over at most FLUSH_ROWS values, those two determine it. A sum of so many narrow values fits one
// word, so each is added to just one of the two, and the sum is that of the words.
#pragma once
#include "common.cuh"

constexpr int LIMB_BITS = 16;
constexpr int FLUSH_ROWS = 1 << LIMB_BITS;

__device__ __forceinline__ i64 sum_of(u32 low, u32 high, bool is_narrow) {
  if (is_narrow) return (i32)(low + high);
  return (i64)(i32)high * (1 << LIMB_BITS) + (low - (high << LIMB_BITS));
}

// Returns the sum, and leaves zeros behind.
__device__ __forceinline__ i64 take_sum(u32* low, u32* high, bool is_narrow) {
  const i64 sum = sum_of(*low, *high, is_narrow);
  *low = *high = 0;
  return sum;
}
