// Finds features' bin edges from a sample of their values: the twin of
// gbdt_gpu/data/binning/edges.py.
//
// A block takes one feature, whose values lie together: it sorts them, and then cuts them. The
// generated header names value_t.
#include "block.cuh"
#include "generated.cuh"

constexpr int THREADS = 256, WARPS = THREADS / WARP;
constexpr int LOADS_IN_FLIGHT = 4;
// So many values at each end of a feature may be sentinels, if it has bins to spare.
constexpr int SENTINELS = 4;

// Integers in the order of the values, with NaN last and both zeros alike.
__device__ __forceinline__ u64 sort_key(double value) {
  const u64 bits = __double_as_longlong(value + 0.0);
  return value != value ? ~0ull : bits >> 63 ? ~bits : bits | 1ull << 63;
}

__device__ __forceinline__ u64 sort_key(float value) {
  const u32 bits = __float_as_uint(value + 0.0f);
  return value != value ? ~0u : bits >> 31 ? ~bits : bits | 1u << 31;
}

// One stable pass of a radix sort. Each warp has a run of the values, and a write cursor for each
// digit. `weights` may be null.
__device__ __forceinline__ void sort_by_byte(int shift, int n_values, const value_t* values,
                                             const u32* weights, value_t* sorted,
                                             u32* sorted_weights) {
  __shared__ u32 cursors[WARPS][THREADS];
  __shared__ i64 scratch[WARPS];
  const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
  const int run = (n_values + THREADS - 1) / THREADS * WARP;
  const int first = lesser(warp * run, n_values), stop = lesser(first + run, n_values);
  const auto digit_of = [&](value_t value) { return (u32)(sort_key(value) >> shift) % THREADS; };

  for (int other = 0; other < WARPS; other++) cursors[other][threadIdx.x] = 0;
  __syncthreads();
#pragma unroll 4
  for (int index = first + lane; index < stop; index += WARP) {
    atomicAdd(&cursors[warp][digit_of(values[index])], 1u);
  }
  __syncthreads();
  u32 with_digit = 0;
  for (int other = 0; other < WARPS; other++) with_digit += cursors[other][threadIdx.x];
  u32 cursor = block_sums(with_digit, scratch).before;
  for (int other = 0; other < WARPS; other++) {
    const u32 count = cursors[other][threadIdx.x];
    cursors[other][threadIdx.x] = cursor;
    cursor += count;
  }
  __syncthreads();

#pragma unroll 1
  for (int start = first; start < stop; start += LOADS_IN_FLIGHT * WARP) {
    value_t loaded[LOADS_IN_FLIGHT];
#pragma unroll
    for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
      loaded[k] = values[lesser(start + k * WARP + lane, stop - 1)];
    }
#pragma unroll
    for (int k = 0; k < LOADS_IN_FLIGHT; k++) {
      const int index = start + k * WARP + lane;
      const u32 digit = index < stop ? digit_of(loaded[k]) : THREADS;
      const u32 alike = __match_any_sync(ALL_LANES, digit);
      const int leader = __popc(alike ^ (alike - 1)) - 1;
      u32 target = 0;
      if (lane == leader && index < stop) {
        target = atomicAdd(&cursors[warp][digit], (u32)__popc(alike));
      }
      target = __shfl_sync(ALL_LANES, target, leader) + __popc(alike & ((1u << lane) - 1));
      if (index < stop) sorted[target] = loaded[k];
      if (index < stop && weights) sorted_weights[target] = weights[index];
    }
  }
  __syncthreads();
}

// `values`, `spare`, `weights` and `spare_weights` are shaped (features, rows). The sorted values
// end where they began, and `weights` gets their `row_weights`, unless those are null.
// `filled_bits` gets a bit for each row whose value is not `blank`, which is 0 or NaN.
extern "C" __global__ void __launch_bounds__(256, 2)
sort_sample(i32 n_rows, double blank, const u32* row_weights, value_t* values, value_t* spare,
            u32* weights, u32* spare_weights, u32* filled_bits) {
  const i64 offset = (i64)blockIdx.x * n_rows, n_words = (n_rows + WARP - 1) / WARP;
  values += offset, spare += offset;
  if (row_weights) weights += offset, spare_weights += offset;
#pragma unroll 1
  for (int word = threadIdx.x / WARP; word < n_words; word += WARPS) {
    const int row = word * WARP + threadIdx.x % WARP;
    const bool filled =
        row < n_rows && (blank == 0 ? values[row] != 0 : values[row] == values[row]);
    const u32 bits = __ballot_sync(ALL_LANES, filled);
    if (threadIdx.x % WARP == 0) filled_bits[blockIdx.x * n_words + word] = bits;
  }
#pragma unroll 1
  for (int byte = 0; byte < sizeof(value_t); byte++) {
    const bool back = byte % 2;
    const u32* unsorted_weights = !byte || !row_weights ? row_weights
                                  : back                ? spare_weights
                                                        : weights;
    sort_by_byte(8 * byte, n_rows, back ? spare : values, unsorted_weights, back ? values : spare,
                 back ? weights : spare_weights);
  }
}

// A thread's few neighbouring elements.
struct Share {
  int first, stop;
};

// The whole block goes through `count` elements in order, and calls `work` with each Share. A
// warp's shares lie together, so that it reads few cache lines.
template <class Work>
__device__ __forceinline__ void for_each_share(int count, Work work) {
  constexpr int SIZE = 4;
#pragma unroll 1
  for (int start = 0; start < count; start += SIZE * THREADS) {
    const int first = lesser<int>(start + SIZE * threadIdx.x, count);
    work(Share{first, lesser(first + SIZE, count)});
  }
}

// How many of the outermost values to set apart, looking from index `end` in the direction
// `inward`. They lie beyond a gap that is wider than a bin's worth of the values inside it, or
// beyond zero.
__device__ __forceinline__ int count_sentinels(const value_t* distinct, int end, int inward,
                                               int reach) {
  int count = 0;
#pragma unroll 1
  for (int depth = 0; depth < SENTINELS; depth++) {
    const auto value_at = [&](int steps) {
      return inward * (double)distinct[end + inward * steps];
    };
    const double far = value_at(depth), near = value_at(depth + 1);
    const double inner = value_at(depth + 1 + reach);
    if (near - far > inner - near || (far <= 0 && near >= 0)) count = depth + 1;
  }
  return count;
}

__device__ __forceinline__ double midpoint(double below, double above) {
  const double middle = below / 2 + above / 2;
  return (below <= middle && middle < above ? middle : below) + 0.0;
}

// Writes the thresholds between `n_bins` bins or fewer, and returns their number. `running` has the
// weight of each distinct value and all before it. A value that would fill more than two bins gets
// one to itself, and the others share the remaining bins by weight.
__device__ __forceinline__ int cut(const value_t* distinct, const i64* running, int n_distinct,
                                   int n_bins, double* thresholds, i64* scratch) {
  const int n_gaps = n_distinct - 1;  // no cut follows the last value
  const i64 limit = 2 * running[n_distinct - 1] / n_bins;
  const auto weight_of = [&](int index) {
    return running[index] - (index ? running[index - 1] : 0);
  };
  const auto light_weight_of = [&](int index) {
    return weight_of(index) > limit ? 0 : weight_of(index);
  };
  int n_low = 0, n_high = 0;
  const auto is_forced = [&](int index) {
    return index < n_low || index >= n_distinct - 1 - n_high || weight_of(index) > limit ||
           weight_of(index + 1) > limit;
  };
  const auto bins_left = [&] {
    int count = 0;
#pragma unroll 1
    for (int index = threadIdx.x; index < n_gaps; index += THREADS) count += is_forced(index);
    return n_bins - block_sums(count, scratch).total;
  };
  i64 n_shared_bins = bins_left();
  if (n_shared_bins > 6 * SENTINELS) {
    const int reach = greater((n_distinct - 1) / n_bins, 2 * SENTINELS);
    n_low = count_sentinels(distinct, 0, 1, reach);
    n_high = count_sentinels(distinct, n_distinct - 1, -1, reach);
    n_shared_bins = bins_left();
  }

  i64 thread_weight = 0;
#pragma unroll 1
  for (int index = threadIdx.x; index < n_distinct; index += THREADS) {
    thread_weight += light_weight_of(index);
  }
  const i64 total = block_sums(thread_weight, scratch).total;
  i64 weight_before = 0;
  int cuts_before = 0;
  for_each_share(n_gaps, [&](Share share) {
    i64 share_weight = 0;
    for (int index = share.first; index < share.stop; index++) {
      share_weight += light_weight_of(index);
    }
    const BlockSums light = block_sums(share_weight, scratch);
    // A bin ends at the first value that brings the weight up to `step` bins' worth.
    i64 reached = weight_before + light.before, step = reached * n_shared_bins / total + 1;
    u32 ends_bin = 0;  // a bit for each value of the share
#pragma unroll 1
    for (int index = share.first; index < share.stop; index++) {
      bool ends = is_forced(index);
      reached += light_weight_of(index);
#pragma unroll 1
      for (; step < n_shared_bins && step * total <= reached * n_shared_bins; step++) ends = true;
      ends_bin |= ends << (index - share.first);
    }
    const BlockSums cuts = block_sums(__popc(ends_bin), scratch);
#pragma unroll 1
    for (int next = cuts_before + cuts.before; ends_bin; ends_bin &= ends_bin - 1) {
      const int index = share.first + __ffs(ends_bin) - 1;
      thresholds[next++] = midpoint(distinct[index], distinct[index + 1]);
    }
    weight_before += light.total, cuts_before += cuts.total;
  });
  return cuts_before;
}

// `values`, `weights` (or null), `distinct` and `running` are shaped (features, rows). Each feature
// gets up to `max_numbers` of `numbers`: its distinct values if they are no more than its `limits`,
// or else its thresholds. `counts` gets its filled rows, its distinct values, and how many numbers
// it has.
extern "C" __global__ void __launch_bounds__(256, 2)
cut_sample(i32 n_rows, const value_t* __restrict__ values, const u32* __restrict__ weights,
           const u32* __restrict__ filled_bits, const i64* __restrict__ limits, value_t* distinct,
           i64* running, i64 max_numbers, double* numbers, i64* counts) {
  __shared__ i64 scratch[WARPS];
  const i64 offset = (i64)blockIdx.x * n_rows, n_words = (n_rows + WARP - 1) / WARP;
  values += offset, distinct += offset, running += offset, numbers += blockIdx.x * max_numbers;
  const auto weight_of = [&](int row) -> i64 { return weights ? weights[offset + row] : 1; };
  const auto ends_run = [&](int row) {
    return values[row] == values[row] && (row + 1 == n_rows || values[row + 1] != values[row]);
  };

  i64 thread_filled = 0;
#pragma unroll 1
  for (int word = threadIdx.x; word < n_words; word += THREADS) {
    thread_filled += __popc(filled_bits[blockIdx.x * n_words + word]);
  }
  const i64 n_filled = block_sums(thread_filled, scratch).total;
  int n_distinct = 0;
  i64 weight_before = 0;
  for_each_share(n_rows, [&](Share share) {
    i64 share_runs = 0, share_weight = 0;
    for (int row = share.first; row < share.stop; row++) {
      share_runs += ends_run(row), share_weight += weight_of(row);
    }
    const BlockSums runs = block_sums(share_runs, scratch);
    const BlockSums weighed = block_sums(share_weight, scratch);
    i64 index = n_distinct + runs.before, weight = weight_before + weighed.before;
    for (int row = share.first; row < share.stop; row++) {
      weight += weight_of(row);
      if (!ends_run(row)) continue;
      distinct[index] = values[row];
      running[index++] = weight;
    }
    n_distinct += runs.total, weight_before += weighed.total;
  });
  __syncthreads();

  int n_numbers = n_distinct;
  if (n_distinct > limits[blockIdx.x]) {
    n_numbers = cut(distinct, running, n_distinct, limits[blockIdx.x], numbers, scratch);
  } else {
#pragma unroll 1
    for (int position = threadIdx.x; position < n_distinct; position += THREADS) {
      numbers[position] = distinct[position];
    }
  }
  if (threadIdx.x) return;
  counts[3 * blockIdx.x] = n_filled;
  counts[3 * blockIdx.x + 1] = n_distinct;
  counts[3 * blockIdx.x + 2] = n_numbers;
}
