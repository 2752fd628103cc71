// Divides the row lists of a batch of nodes. The generated header gives THREADS and ROWS_PER_LANE,
// and says whether any features are SPARSE.
#pragma once
#include "generated.cuh"
#include "sparse.cuh"
#include "work_list.cuh"

constexpr int WARPS = THREADS / WARP;
constexpr int WARP_ROWS = WARP * ROWS_PER_LANE;
constexpr int CHUNK_ROWS = WARPS * WARP_ROWS;

// `order` has two halves, and children take their parent's range in the other one:
//
//     | ... parent ........... | ...  left ->      <- right ... |
//
// Sums are exact, so the order of rows is free. A block counts a chunk with ballots, claims space
// at both ends with one atomic, and keeps the chunk's rows in order so that later reads stay close.
// `moved` holds each node's rows sent left and, in the upper word, right; and starts and ends as
// zeros. `route_of` gives an item's route, and `left_of` its left child, or NONE to leave it whole.
// Returns the rows of all the nodes.
template <class RouteOf, class LeftOf>
__device__ __forceinline__ i64 partition(int n_items, RouteOf route_of, LeftOf left_of,
                                         const bin_t* __restrict__ columns, int n_columns,
                                         const SparseFeatures& sparse, i64 n_rows, i64 half,
                                         u32* order, Span* spans, u64* moved) {
  __shared__ i64 scratch[WORK_LIST_SCRATCH];
  __shared__ u32 warp_left[WARPS];
  __shared__ u64 claimed;
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;

  const auto rows_of = [&](int item) { return row_count(spans, route_of(item).node); };
  const auto divide = [&](int item, u32 first, u32 stop) {
    if (left_of(item) == NONE) return;
    const Route& route = route_of(item);
    const bool is_sparse = SPARSE && route.column >= n_columns;
    const bin_t* column = columns + (is_sparse ? 0 : route.column * n_rows);
    const i64 source = spans[route.node].begin, size = spans[route.node].end - source;
    const i64 target = source < half ? source + half : source - half;
    const int lane_start = warp * WARP_ROWS + lane;
    u32 next_rows[ROWS_PER_LANE];
    // Row 0 stands in for any past the end.
    const auto load_rows = [&](u32 start) {
      const u32* chunk_rows = order + source + start + lane_start;
#pragma unroll
      for (int k = 0; k < ROWS_PER_LANE; k++) {
        next_rows[k] = start + lane_start + k * WARP < stop ? chunk_rows[k * WARP] : 0;
      }
    };
    load_rows(first);
    do {
      const int chunk = lesser<u32>(stop - first, CHUNK_ROWS);
      u32 rows[ROWS_PER_LANE], bins[ROWS_PER_LANE], votes[ROWS_PER_LANE], n_left = 0;
#pragma unroll
      for (int k = 0; k < ROWS_PER_LANE; k++) {
        rows[k] = next_rows[k];
        bins[k] = is_sparse ? 0 : column[rows[k]];
      }
      load_rows(first + CHUNK_ROWS);
      if (is_sparse) {
#pragma unroll
        for (int k = 0; k < ROWS_PER_LANE; k++) {
          if (lane_start + k * WARP < chunk) {
            bins[k] = sparse.bin(route.column - n_columns, rows[k]);
          }
        }
      }
#pragma unroll
      for (int k = 0; k < ROWS_PER_LANE; k++) {
        votes[k] =
            __ballot_sync(ALL_LANES, (lane_start + k * WARP < chunk) & route.sends_left(bins[k]));
        n_left += __popc(votes[k]);
      }
      if (lane == 0) warp_left[warp] = n_left;
      __syncthreads();

      u32 left_before = 0, chunk_left = 0;
      for (int other = 0; other < WARPS; other++) {
        chunk_left += warp_left[other];
        if (other < warp) left_before += warp_left[other];
      }
      const u32 chunk_right = chunk - chunk_left;
      if (threadIdx.x == 0) {
        const u64 before = atomicAdd(moved + item, (u64)chunk_right << 32 | chunk_left);
        const i64 all_left = (u32)before + chunk_left, all_right = (before >> 32) + chunk_right;
        if (all_left + all_right == size) {  // this is the node's last chunk
          spans[left_of(item)] = {target, target + all_left};
          spans[left_of(item) + 1] = {target + all_left, target + size};
          atomicAdd(moved + item, 0 - ((u64)all_right << 32 | all_left));
        }
        claimed = before;
      }
      __syncthreads();

      u32* children = order + target;
      const u32 left = claimed, right = size - (claimed >> 32) - chunk_right;
#pragma unroll
      for (int k = 0; k < ROWS_PER_LANE; k++) {
        const int index = lane_start + k * WARP,
                  rank = left_before + __popc(votes[k] & ((1u << lane) - 1));
        const u32 position = votes[k] >> lane & 1 ? left + rank : right + (index - rank);
        if (index < chunk) children[position] = rows[k];
        left_before += __popc(votes[k]);
      }
      first += CHUNK_ROWS;
    } while (first < stop);
  };
  return for_each_piece(n_items, CHUNK_ROWS, scratch, rows_of, divide);
}
