// Makes the tiles of some columns: those that a round has chosen, or all that the host has binned.
//
// A thread gathers one row of one tile from the columns, which a warp reads side by side, and
// writes it 16 bytes at a time.
#include "generated.cuh"

constexpr int RUN = 16 / sizeof(bin_t);

struct __align__(16) Run {
  bin_t bins[RUN];
};

extern "C" __global__ void __launch_bounds__(256, 3)
pack_columns(const bin_t* __restrict__ columns, const i64* __restrict__ chosen, i32 n_chosen,
             i64 n_rows, i32 tile_width, bin_t* tiles) {
  const int n_tiles = (n_chosen + tile_width - 1) / tile_width;
  for (i64 index = thread_in_grid(); index < n_tiles * n_rows; index += threads_in_grid()) {
    const i64 row = index % n_rows;
    const int first = index / n_rows * tile_width;
    for (int across = 0; across < tile_width; across += RUN) {
      Run run;
#pragma unroll
      for (int k = 0; k < RUN; k++) {
        const int number = first + across + k;
        run.bins[k] = number < n_chosen ? columns[chosen[number] * n_rows + row] : MISSING_BIN;
      }
      *(Run*)(tiles + index * tile_width + across) = run;
    }
  }
}
