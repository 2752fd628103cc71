// Divides the row lists of a batch whose routes come from the host.
#include "partition.cuh"

extern "C" __global__ void __launch_bounds__(THREADS, 768 / THREADS)
partition_rows(const Route* __restrict__ routes, i32 n_routes, const bin_t* __restrict__ columns,
               i32 n_all_columns, const i64* sparse_offsets, const i64* sparse_defaults,
               const i64* sparse_starts, const u32* sparse_bins, i64 n_rows, i64 half, u32* order,
               Span* spans, u64* moved) {
  const auto route_of = [&](int item) -> const Route& { return routes[item]; };
  const auto left_of = [&](int item) { return routes[item].left; };
  partition(n_routes, route_of, left_of, columns, n_all_columns,
            {sparse_offsets, sparse_defaults, sparse_starts, sparse_bins}, n_rows, half, order,
            spans, moved);
}
