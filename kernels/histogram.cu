// Builds the histograms of a whole batch, every node and output, in one launch. Each block adds its
// sums (tile.cuh) to their node's slot, which starts as zeros.
#include "tile.cuh"
#include "work_list.cuh"

// An estimate of what a flush costs, in rows. It only balances the work list.
constexpr int FLUSH_COST = 1024;

extern "C" __global__ void __launch_bounds__(THREADS, BLOCKS)
build_histograms(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
                 const i32* n_on_device, const Span* __restrict__ spans,
                 const u32* __restrict__ order, const bin_t* __restrict__ tiles,
                 const Quanta* __restrict__ quanta, i64 n_rows, i32 n_columns,
                 const i64* __restrict__ column_offsets, i64 slot_size, BinSums* pool) {
  extern __shared__ __align__(16) u32 shared[];
  const int n_tiles = (n_columns + WIDTH - 1) / WIDTH;
  bool zeroed = false;

  const auto rows_of = [&](int item) {
    return row_count(spans, smaller_member(sibling_pairs[item / n_tiles], spans));
  };
  const auto build = [&](int item, u32 first, u32 stop) {
    if (!zeroed) zero_tile(shared);
    zeroed = true;
    const SiblingPair& siblings = sibling_pairs[item / n_tiles];
    const int first_column = item % n_tiles * WIDTH;
    for (; first < stop; first += FLUSH_ROWS) {
      const u32* rows = order + spans[smaller_member(siblings, spans)].begin + first;
      add_gradients(shared, tiles, n_rows, first_column, quanta, siblings, rows,
                    lesser<u32>(stop - first, FLUSH_ROWS));
      flush(shared, column_offsets + first_column, n_columns - first_column,
            pool + siblings.slot * slot_size, siblings.is_narrow, false);
    }
  };
  // On a 64 KB device the tile takes all shared memory, so the work list borrows its first words.
  for_each_piece(batch_size(n_sibling_pairs, n_on_device) * n_tiles, FLUSH_COST, (i64*)shared,
                 rows_of, build);
}
