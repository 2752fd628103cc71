// Fills in the default cells of bundled and of listed features, from what their other cells leave
// of the node's sums.
//
// A warp first adds up a run of cells that holds every row once. Then each lane takes a feature,
// since these have few cells.
#include "generated.cuh"

__device__ __forceinline__ void restore(Cell* cells, const i64* offsets, const i64* defaults,
                                        i64 place, Cell rest) {
  const i64 wanted = offsets[place] + defaults[place];
  for (i64 cell = offsets[place]; cell < offsets[place + 1]; cell++) {
    if (cell == wanted) continue;
    rest = {rest.gradient - cells[cell].gradient, rest.hessian - cells[cell].hessian};
  }
  cells[wanted] = rest;
}

// A block of one warp for each column of each sibling_pair.
extern "C" __global__ void __launch_bounds__(32, 16)
restore_bundles(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs, const i32* n_on_device,
                i32 n_columns, const i64* __restrict__ first_place, const i64* __restrict__ offsets,
                const i64* __restrict__ defaults, i64 n_cells, Cell* pool) {
  const int column = blockIdx.x % n_columns;
  const i64 first = first_place[column], stop = first_place[column + 1];
  if (stop - first == 1 || blockIdx.x / n_columns >= batch_size(n_sibling_pairs, n_on_device)) return;
  Cell* cells = pool + sibling_pairs[blockIdx.x / n_columns].slot * n_cells;
  const Cell total = warp_total(cells, offsets[first], offsets[stop]);
  __syncthreads();
  for (i64 place = first + threadIdx.x; place < stop; place += WARP) {
    restore(cells, offsets, defaults, place, total);
  }
}

// The total comes from the first place, so this follows restore_bundles.
extern "C" __global__ void __launch_bounds__(256, 3)
restore_listed(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs, const i32* n_on_device,
               i32 first_sparse, i32 n_places, const i64* __restrict__ offsets,
               const i64* __restrict__ defaults, i64 n_cells, Cell* pool) {
  for (int index = blockIdx.y; index < batch_size(n_sibling_pairs, n_on_device); index += gridDim.y) {
    Cell* cells = pool + sibling_pairs[index].slot * n_cells;
    const Cell total = warp_total(cells, 0, offsets[1]);
    for (i64 place = first_sparse + thread_in_grid(); place < n_places;
         place += threads_in_grid()) {
      restore(cells, offsets, defaults, place, total);
    }
  }
}
