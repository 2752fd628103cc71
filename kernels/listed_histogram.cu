// Adds the entries of listed features to a batch's histograms.
//
// Their cells are far too many for shared memory, and two rows seldom meet in one, so each entry
// goes straight to the pool. A few lanes share a row, and read its entries side by side.
#include "generated.cuh"
#include "work_list.cuh"

constexpr int ROW_LANES = 8;
// An estimate of what starting on a node costs, in rows. It only balances the work list.
constexpr int START_COST = 32;

// The listed cells begin at `first_cell` in each slot.
extern "C" __global__ void __launch_bounds__(256, 3)
add_entries(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs, const i32* n_on_device,
            const Span* __restrict__ spans, const u32* __restrict__ order,
            const i64* __restrict__ starts, const u32* __restrict__ cells,
            const Quanta* __restrict__ quanta, i64 n_rows, i64 first_cell, i64 n_cells,
            Cell* pool) {
  __shared__ i64 scratch[WORK_LIST_SCRATCH];
  const auto rows_of = [&](int item) {
    return row_count(spans, smaller_member(sibling_pairs[item], spans));
  };
  const auto add = [&](int item, u32 first, u32 stop) {
    const SiblingPair& sibling_pair = sibling_pairs[item];
    const u32* rows = order + spans[smaller_member(sibling_pair, spans)].begin;
    u64* sums = (u64*)(pool + sibling_pair.slot * n_cells + first_cell);
    for (u32 index = first + threadIdx.x / ROW_LANES; index < stop;
         index += blockDim.x / ROW_LANES) {
      const u32 row = rows[index];
      const Quanta pair = quanta[sibling_pair.channel * n_rows + row];
      const i64 end = starts[row + 1];
      for (i64 entry = starts[row] + threadIdx.x % ROW_LANES; entry < end; entry += ROW_LANES) {
        u64* sum = sums + 2 * (i64)cells[entry];
        atomicAdd(sum, (u64)(i64)pair.gradient);
        atomicAdd(sum + 1, (u64)(i64)pair.hessian);
      }
    }
  };
  for_each_piece(batch_size(n_sibling_pairs, n_on_device), START_COST, scratch, rows_of, add);
}
