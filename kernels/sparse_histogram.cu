// Adds the stored entries of sparse features to a batch's histograms.
//
// Their bins are far too many for shared memory, and two rows seldom meet in one, so each entry
// goes straight to the pool. A few lanes share a row, and read its entries side by side.
#include "generated.cuh"
#include "work_list.cuh"

constexpr int ROW_LANES = 8;
// An estimate of what starting on a node costs, in rows. It only balances the work list.
constexpr int START_COST = 32;

// The sparse features' bins begin at `first_sparse_bin` in each slot.
extern "C" __global__ void __launch_bounds__(256, 3)
build_sparse_histograms(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                        const i32* n_on_device, const Span* __restrict__ spans,
                        const u32* __restrict__ order, const i64* __restrict__ sparse_starts,
                        const u32* __restrict__ sparse_bins, const Quanta* __restrict__ quanta,
                        i64 n_rows, i64 first_sparse_bin, i64 slot_size, BinSums* pool) {
  __shared__ i64 scratch[WORK_LIST_SCRATCH];
  const auto rows_of = [&](int item) {
    return row_count(spans, smaller_member(sibling_pairs[item], spans));
  };
  const auto add = [&](int item, u32 first, u32 stop) {
    const SiblingPair& siblings = sibling_pairs[item];
    const u32* rows = order + spans[smaller_member(siblings, spans)].begin;
    u64* sums = (u64*)(pool + siblings.slot * slot_size + first_sparse_bin);
    for (u32 index = first + threadIdx.x / ROW_LANES; index < stop;
         index += blockDim.x / ROW_LANES) {
      const u32 row = rows[index];
      const Quanta pair = quanta[siblings.channel * n_rows + row];
      const i64 end = sparse_starts[row + 1];
      for (i64 entry = sparse_starts[row] + threadIdx.x % ROW_LANES; entry < end;
           entry += ROW_LANES) {
        u64* sum = sums + 2 * (i64)sparse_bins[entry];
        atomicAdd(sum, (u64)(i64)pair.gradient);
        atomicAdd(sum + 1, (u64)(i64)pair.hessian);
      }
    }
  };
  for_each_piece(batch_size(n_sibling_pairs, n_on_device), START_COST, scratch, rows_of, add);
}
