// Fills arrays with their first values.
#include "generated.cuh"

// Sets all `length` 8-byte elements of each channel to that channel's value. blockIdx.y is the
// channel.
extern "C" __global__ void __launch_bounds__(256, 3)
fill_channels(const u64* values, i64 length, u64* channels) {
  const u64 value = values[blockIdx.y];
  for (i64 index = thread_in_grid(); index < length; index += threads_in_grid()) {
    channels[blockIdx.y * length + index] = value;
  }
}

// Zeroes each sibling pair's slot.
extern "C" __global__ void __launch_bounds__(256, 3)
clear_histograms(const SiblingPair* sibling_pairs, i32 n_sibling_pairs, const i32* n_on_device,
                 i64 slot_size, BinSums* pool) {
  for (int index = blockIdx.y; index < batch_size(n_sibling_pairs, n_on_device);
       index += gridDim.y) {
    BinSums* slot = pool + sibling_pairs[index].slot * slot_size;
    for (i64 bin = thread_in_grid(); bin < slot_size; bin += threads_in_grid()) slot[bin] = {0, 0};
  }
}
