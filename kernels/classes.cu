// What the classic criteria need beside their scan: channels of class weights, sums over a node's
// rows, and some bins of its histograms.
#include "generated.cuh"
#include "work_list.cuh"

constexpr int THREADS = 256;

// Channel p holds the weights of classes 2p and 2p + 1, and blockIdx.y is p. Also gives all rows to
// the root.
extern "C" __global__ void __launch_bounds__(256, 3)
quantise_classes(const double* labels, const double* weights, i64 n_rows, double scale,
                 Quanta* quanta, u32* order, Span* spans) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const int channel = (int)labels[row] - 2 * (int)blockIdx.y;
    const int weight = greater(__double2int_rn(weights[row] * scale), 1);
    quanta[blockIdx.y * n_rows + row] = {channel == 0 ? weight : 0, channel == 1 ? weight : 0};
    if (blockIdx.y == 0) order[row] = (u32)row;
  }
  if (thread_in_grid() == 0 && blockIdx.y == 0) spans[0] = {0, n_rows};
}

// `sums` starts as zeros, and gets the four words of a ROW_SUMS for each sibling pair. `labels` is
// null unless they are to be compared.
extern "C" __global__ void __launch_bounds__(256, 3)
sum_rows(const SiblingPair* __restrict__ sibling_pairs, i32 n_sibling_pairs,
         const Span* __restrict__ spans, const u32* __restrict__ order,
         const Quanta* __restrict__ quanta, i64 n_rows, const double* __restrict__ labels,
         u64* sums) {
  __shared__ i64 scratch[WORK_LIST_SCRATCH];
  const auto rows_of = [&](int item) { return row_count(spans, sibling_pairs[item].node); };
  const auto add = [&](int item, u32 first, u32 stop) {
    const u32* rows = order + spans[sibling_pairs[item].node].begin;
    const Quanta* pairs = quanta + sibling_pairs[item].channel * n_rows;
    BinSums thread_sums = {0, 0};
    bool varies = false;
    for (u32 index = first + threadIdx.x; index < stop; index += THREADS) {
      const Quanta pair = pairs[rows[index]];
      thread_sums = {thread_sums.gradient + pair.gradient, thread_sums.hessian + pair.hessian};
      varies |= labels && labels[rows[index]] != labels[rows[0]];
    }
    thread_sums = {warp_sum(thread_sums.gradient), warp_sum(thread_sums.hessian)};
    varies = __ballot_sync(ALL_LANES, varies);
    u64* out = sums + 4LL * item;
    if (threadIdx.x % WARP == 0 && first + threadIdx.x < stop) {
      atomicAdd(out, (u64)thread_sums.gradient);
      atomicAdd(out + 1, (u64)thread_sums.hessian);
      if (threadIdx.x == 0) atomicAdd(out + 2, (u64)(stop - first));
      if (varies) atomicMax(out + 3, 1ULL);
    }
  };
  for_each_piece(n_sibling_pairs, THREADS, scratch, rows_of, add);
}

// `out` is shaped (sibling pairs, wanted bins).
extern "C" __global__ void __launch_bounds__(256, 3)
gather_bins(const SiblingPair* __restrict__ sibling_pairs, i64 size, const i64* __restrict__ wanted,
            i64 n_wanted, i64 slot_size, const BinSums* __restrict__ pool, BinSums* out) {
  for (i64 index = thread_in_grid(); index < size; index += threads_in_grid()) {
    out[index] = pool[sibling_pairs[index / n_wanted].slot * slot_size + wanted[index % n_wanted]];
  }
}
