// Turns a page of raw values into bins, stored twice: in row-major tiles of columns for the
// histograms, and by column for the partition.
//
// A block takes a patch of rows by one tile. A warp bins one column of it at a time, so that its
// lanes search the same few cache lines of edges. The patch is then transposed through shared
// memory, so that both writes are coalesced. The generated header names value_t.
#include "generated.cuh"

constexpr int PATCH_ROWS = 64;
constexpr int MAX_TILE_WIDTH = 32;

__device__ __forceinline__ int find_bin(const double* upper, int n_bins, double value) {
  if (value != value) return MISSING_BIN;
  int bin = 1;
  for (int remaining = n_bins - 1; remaining > 1;) {
    const int half = remaining / 2;
    if (upper[bin + half - 1] < value) bin += half;
    remaining -= half;
  }
  return bin;
}

// The layout is that of gbdt_gpu/backends/layout.py. A stray is a value that differs from its bin's
// exact value. `counts[0]` counts all of them, and `strays` takes as many as fit. `counts[1 +
// place]` counts the values that a bundled feature loses to others in its column.
extern "C" __global__ void __launch_bounds__(256, 3)
bin_page(const value_t* __restrict__ page, i64 page_rows, i64 first_row, i64 n_rows, i32 n_features,
         i32 n_columns, const i64* __restrict__ offsets, const i64* __restrict__ features,
         const i64* __restrict__ defaults, const i64* __restrict__ first_place,
         const double* __restrict__ upper, const double* __restrict__ exact_values, i32 tile_width,
         bin_t* tiles, bin_t* columns, Stray* strays, u64 stray_capacity, u64* counts) {
  __shared__ u32 patch[MAX_TILE_WIDTH][PATCH_ROWS + 1];  // padded against bank conflicts
  const int n_tiles = (n_columns + tile_width - 1) / tile_width;
  const i64 n_patches = (page_rows + PATCH_ROWS - 1) / PATCH_ROWS * n_tiles;

  const auto feature_bin = [&](const value_t* values, int place) {
    const i64 first = offsets[place];
    const double value = values[features[place]];
    const int bin = find_bin(upper + first, offsets[place + 1] - first, value);
    if (value < exact_values[first + bin] || value > exact_values[first + bin]) {
      const u64 stray = atomicAdd(counts, 1ull);
      if (stray < stray_capacity) strays[stray] = {features[place], value};
    }
    return bin;
  };
  const auto column_bin = [&](const value_t* values, int column) {
    const int head = first_place[column];
    int bin = feature_bin(values, head);
    for (int place = head + 1; place < first_place[column + 1]; place++) {
      const int next_bin = feature_bin(values, place);
      if (next_bin == defaults[place]) continue;
      if (bin == defaults[head]) {
        bin = offsets[place] - offsets[head] + next_bin;
      } else {
        atomicAdd(counts + 1 + place, 1ull);
      }
    }
    return bin;
  };

  for (i64 index = blockIdx.x; index < n_patches; index += gridDim.x) {
    const int tile = index % n_tiles;
    const i64 top = index / n_tiles * PATCH_ROWS;
    const int height = lesser<i64>(PATCH_ROWS, page_rows - top);
    const int width = lesser(tile_width, n_columns - tile * tile_width);

    for (int element = threadIdx.x; element < width * PATCH_ROWS; element += blockDim.x) {
      const int across = element / PATCH_ROWS, down = element % PATCH_ROWS;
      if (down >= height) continue;
      const i64 column = tile * tile_width + across;
      columns[column * n_rows + first_row + top + down] = patch[across][down] =
          column_bin(page + (top + down) * n_features, column);
    }
    __syncthreads();
    for (int element = threadIdx.x; element < height * tile_width; element += blockDim.x) {
      const int down = element / tile_width, across = element % tile_width;
      // Missing values fill the last tile up.
      tiles[(tile * n_rows + first_row + top + down) * tile_width + across] =
          across < width ? patch[across][down] : MISSING_BIN;
    }
    __syncthreads();
  }
}
