// Adds a round's trees to the scores. The generated header says whether any features are SPARSE.
#include "generated.cuh"
#include "softmax.cuh"
#include "sparse.cuh"

constexpr int THREADS = 256;
constexpr int SHARED_COUNTS = 4096;
// Lanes at different nodes read shared memory far faster than the cache, so the first routes are
// copied there.
constexpr int SHARED_ROUTES = (24 << 10) / sizeof(Route);

// A thread walks a row down each tree. Going by row, not by leaf, keeps the scores coalesced, finds
// a row's bins together in its tiles, and needs no partition of the last depth.
// `counts` starts as zeros, and gets the rows per leaf. `norms` is null except for softmax.
extern "C" __global__ void __launch_bounds__(256, 3)
update_scores(const Route* __restrict__ routes, const double* __restrict__ values, i32 n_nodes,
              const i32* n_on_device, const bin_t* __restrict__ tiles, i32 tile_width,
              i32 n_all_columns, const i64* sparse_offsets, const i64* sparse_defaults,
              const i64* sparse_starts, const u32* sparse_bins, i64 n_rows, i32 n_outputs,
              double* scores, double* norms, u32* counts) {
  __shared__ u32 block_counts[SHARED_COUNTS];
  __shared__ Route block_routes[SHARED_ROUTES];
  const SparseFeatures sparse = {sparse_offsets, sparse_defaults, sparse_starts, sparse_bins};
  const int n_in_shared = lesser(batch_size(n_nodes, n_on_device), SHARED_COUNTS);
  for (int node = threadIdx.x; node < n_in_shared; node += THREADS) block_counts[node] = 0;
  const int n_route_words = lesser(n_in_shared, SHARED_ROUTES) * sizeof(Route) / 4;
  for (int word = threadIdx.x; word < n_route_words; word += THREADS) {
    ((u32*)block_routes)[word] = ((const u32*)routes)[word];
  }
  __syncthreads();
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const bin_t* row_bins = tiles + row * tile_width;
    const auto child_of = [&](const Route& route) {
      const int across = route.column & (tile_width - 1);  // the width is a power of two
      const u32 bin = SPARSE && route.column >= n_all_columns
                          ? sparse.bin(route.column - n_all_columns, row)
                          : row_bins[(u64)(u32)(route.column - across) * (u32)n_rows + across];
      return route.left + !route.sends_left(bin);
    };
#pragma unroll 1
    for (int output = 0; output < n_outputs; output++) {
      const double score = scores[output * n_rows + row];  // arrives during the walk
      int node = output;
      while (node < SHARED_ROUTES && block_routes[node].left != node) {
        node = child_of(block_routes[node]);
      }
      while (node >= SHARED_ROUTES && routes[node].left != node) node = child_of(routes[node]);
      scores[output * n_rows + row] = score + values[node];
      if (node < SHARED_COUNTS) {
        atomicAdd(block_counts + node, 1u);
      } else {
        atomicAdd(counts + node, 1u);
      }
    }
    if (norms) write_norms(scores, n_rows, n_outputs, row, norms);
  }
  __syncthreads();
  for (int node = threadIdx.x; node < n_in_shared; node += THREADS) {
    if (block_counts[node]) atomicAdd(counts + node, block_counts[node]);
  }
}
