// Builds a batch's histograms where features have more than 256 bins.
//
// One such feature can fill 64 KB of shared memory by itself, so a block takes a single feature
// over a run of a node's rows, and reads it from the columns. The bank now depends on the bin, so
// there are conflicts. Each of the four limbs (limbs.cuh) has an array of BIN_COUNT words.
#include "generated.cuh"
#include "limbs.cuh"
#include "work_list.cuh"

// An estimate of what a flush costs, in rows. It only balances the work list.
constexpr int FLUSH_COST = 4096;

// `chosen_columns` gives each column's number in the whole table. A bundle counts as one feature
// here.
extern "C" __global__ void __launch_bounds__(768, 1)
build_wide_histograms(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                      const i32* n_on_device, const Span* __restrict__ spans,
                      const u32* __restrict__ order, const bin_t* __restrict__ columns,
                      const i64* __restrict__ chosen_columns, const Quanta* __restrict__ quanta,
                      i64 n_rows, i32 n_columns, const i64* __restrict__ column_offsets,
                      i64 slot_size, BinSums* pool) {
  extern __shared__ __align__(16) u32 shared[];
  bool zeroed = false;

  const auto rows_of = [&](int item) {
    return row_count(spans, smaller_member(sibling_pairs[item / n_columns], spans));
  };
  const auto build = [&](int item, u32 first, u32 stop) {
    if (!zeroed) {
      for (int word = threadIdx.x; word < 4 * BIN_COUNT; word += blockDim.x) shared[word] = 0;
      zeroed = true;
    }
    const SiblingPair& siblings = sibling_pairs[item / n_columns];
    const int feature = item % n_columns,
              n_bins = column_offsets[feature + 1] - column_offsets[feature];
    const u32* rows = order + spans[smaller_member(siblings, spans)].begin;
    const bin_t* column = columns + chosen_columns[feature] * n_rows;
    const Quanta* pairs = quanta + siblings.channel * n_rows;
    const bool is_narrow = siblings.is_narrow;
    u64* sums = (u64*)(pool + siblings.slot * slot_size + column_offsets[feature]);
    for (; first < stop; first += FLUSH_ROWS) {
      __syncthreads();
      const u32 end = first + lesser<u32>(stop - first, FLUSH_ROWS);
#pragma unroll 2
      for (u32 index = first + threadIdx.x; index < end; index += blockDim.x) {
        const Quanta pair = pairs[rows[index]];
        u32* word = shared + column[rows[index]];
        atomicAdd(word, (u32)pair.gradient);
        atomicAdd(word + 2 * BIN_COUNT, (u32)pair.hessian);
        if (is_narrow) continue;
        atomicAdd(word + BIN_COUNT, (u32)(pair.gradient >> LIMB_BITS));
        atomicAdd(word + 3 * BIN_COUNT, (u32)(pair.hessian >> LIMB_BITS));
      }
      __syncthreads();
#pragma unroll 1
      for (int index = threadIdx.x; index < 2 * n_bins; index += blockDim.x) {
        u32* low = shared + index % 2 * 2 * BIN_COUNT + index / 2;
        const i64 sum = take_sum(low, low + BIN_COUNT, is_narrow);
        if (sum) atomicAdd(sums + index, (u64)sum);
      }
    }
  };
  for_each_piece(batch_size(n_sibling_pairs, n_on_device) * n_columns, FLUSH_COST, (i64*)shared,
                 rows_of, build);
}
