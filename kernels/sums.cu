// Sums that equal those of the other backends: in integers, or in the order that
// gbdt_gpu/backends/vectors.py gives.
#include "generated.cuh"

constexpr int TOTAL_BITS = 62, LIMB_BITS = 31, RUNNING_BLOCK = 64;

// `largest` starts as zero.
extern "C" __global__ void __launch_bounds__(256, 3)
find_largest(i64 size, const double* values, u64* largest) {
  u64 thread_largest = 0;
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    thread_largest = greater(thread_largest, magnitude(values[i]));
  }
  thread_largest = warp_max(thread_largest);
  if (threadIdx.x % WARP == 0) atomicMax(largest, thread_largest);
}

// `limbs` is shaped (groups, 2), and starts as zeros. Without `groups` there is one, and a warp
// adds to it once. The scale is worked out here, which spares a sync.
extern "C" __global__ void __launch_bounds__(256, 3)
add_limbs(i64 size, const double* values, const double* groups, const u64* largest, u64* limbs) {
  const int exponent = (int)(*largest >> 52) - 1022;
  if (exponent > 1024) return;  // not finite
  const double scale = power_of_two(lesser(TOTAL_BITS - exponent, 1023));
  i64 high = 0, low = 0;
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const i64 term = __double2ll_rn(values[i] * scale);
    high = (groups ? 0 : high) + (term >> LIMB_BITS);
    low = (groups ? 0 : low) + (term & ((1LL << LIMB_BITS) - 1));
    if (groups) {
      atomicAdd(limbs + 2 * (i64)groups[i], (u64)high);
      atomicAdd(limbs + 2 * (i64)groups[i] + 1, (u64)low);
    }
  }
  if (groups) return;
  high = warp_sum(high), low = warp_sum(low);
  if (threadIdx.x % WARP == 0) {
    atomicAdd(limbs, (u64)high);
    atomicAdd(limbs + 1, (u64)low);
  }
}

// A thread adds up a run, in order. Without `borders`, the runs are the running sum's blocks.
extern "C" __global__ void __launch_bounds__(256, 3)
sum_runs(i64 n_runs, const double* borders, const double* values, i64 size, double* sums) {
  for (i64 run = thread_in_grid(); run < n_runs; run += threads_in_grid()) {
    const i64 begin = borders ? (i64)borders[run] : run * RUNNING_BLOCK;
    const i64 end = borders ? (i64)borders[run + 1] : lesser(begin + RUNNING_BLOCK, size);
    double total = 0.0;
    for (i64 i = begin; i < end; i++) total += values[i];
    sums[run] = total;
  }
}

// `before` is the running sum of the blocks, or null if there is one. `out` has size + 1 elements.
extern "C" __global__ void __launch_bounds__(256, 3)
run_blocks(i64 n_blocks, const double* before, const double* values, i64 size, double* out) {
  if (thread_in_grid() == 0) out[0] = 0.0;
  for (i64 block = thread_in_grid(); block < n_blocks; block += threads_in_grid()) {
    const i64 begin = block * RUNNING_BLOCK, end = lesser(begin + RUNNING_BLOCK, size);
    const double start = before ? before[block] : 0.0;
    double total = 0.0;
    for (i64 i = begin; i < end; i++) {
      total += values[i];
      out[i + 1] = total + start;
    }
  }
}
