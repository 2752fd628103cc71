// Ranks rows by their gradients, and chooses the rows of a round, as RowChoice in
// gbdt_gpu/backends/records.py describes. The cutoff rank is found digit by digit, from counts:
// by the host, or by choose_digit, which keeps the digits so far in `cutoff_so_far`.
#include "generated.cuh"

constexpr int ROW_BITS = 31, DIGIT_BITS = 12, DIGITS = 1 << DIGIT_BITS;
constexpr int ROWS_PER_LANE = 8;

// Without `numbers`, a row's number is its position.
__device__ __forceinline__ i64 number_of(const u32* numbers, i64 row) {
  return numbers ? numbers[row] : row;
}

__device__ __forceinline__ i64 rank_of(const u32* sizes, const u32* numbers, i64 row) {
  return (i64)sizes[row] << ROW_BITS | ((1LL << ROW_BITS) - 1 - number_of(numbers, row));
}

extern "C" __global__ void __launch_bounds__(256, 3)
size_rows(const Quanta* quanta, const i64* shifts, i32 n_outputs, i64 n_rows, u32* sizes) {
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    i64 size = 0;
    for (int output = 0; output < n_outputs; output++) {
      const i64 gradient = quanta[output * n_rows + row].gradient;
      size += greater(gradient, -gradient) >> shifts[output];
    }
    sizes[row] = (u32)size;
  }
}

// `counts` starts as zeros.
extern "C" __global__ void __launch_bounds__(256, 3)
count_digits(const u32* sizes, const u32* numbers, i64 n_rows, i64 prefix, const i64* cutoff_so_far,
             i32 shift, u32* counts) {
  __shared__ u32 block_counts[DIGITS];
  if (cutoff_so_far) prefix = cutoff_so_far[0];
  for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) block_counts[digit] = 0;
  __syncthreads();
  for (i64 row = thread_in_grid(); row < n_rows; row += threads_in_grid()) {
    const i64 leading = rank_of(sizes, numbers, row) >> shift;
    if (leading >> DIGIT_BITS == prefix) atomicAdd(block_counts + leading % DIGITS, 1u);
  }
  __syncthreads();
  for (int digit = threadIdx.x; digit < DIGITS; digit += blockDim.x) {
    if (block_counts[digit]) atomicAdd(counts + digit, block_counts[digit]);
  }
}

// One warp. `cutoff_so_far` holds the leading digits, and how many of the rows that begin so are to
// reach the cutoff. This adds a digit, and leaves zeros in `counts`.
extern "C" __global__ void __launch_bounds__(32, 1)
choose_digit(u32* counts, i64* cutoff_so_far) {
  constexpr int LANE_DIGITS = DIGITS / WARP;
  const int highest = DIGITS - 1 - threadIdx.x * LANE_DIGITS;
  const i64 prefix = cutoff_so_far[0], wanted = cutoff_so_far[1];
  i64 lane_rows = 0;
  for (int step = 0; step < LANE_DIGITS; step++) lane_rows += counts[highest - step];
  i64 above = warp_running_sum(lane_rows) - lane_rows;
  __syncthreads();
  for (int digit = highest; digit > highest - LANE_DIGITS; digit--) {
    if (above < wanted && wanted <= above + counts[digit]) {
      cutoff_so_far[0] = prefix << DIGIT_BITS | digit;
      cutoff_so_far[1] = wanted - above;
    }
    above += counts[digit];
    counts[digit] = 0;
  }
}

// blockIdx.y is the output, whose root's span starts empty. A warp counts 256 rows with ballots,
// and claims space for them with one atomic. `sizes` is null where no row ranks above the cutoff.
extern "C" __global__ void __launch_bounds__(256, 3)
choose_rows(const u32* sizes, const u32* numbers, i64 n_rows, u64 key, u64 limit, i64 cutoff,
            double factor, const i64* cutoff_so_far, Quanta* quanta, u32* order, Span* spans) {
  if (cutoff_so_far) cutoff = cutoff_so_far[0];
  const int lane = threadIdx.x % WARP;
  quanta += blockIdx.y * n_rows;
  for (i64 first = (thread_in_grid() - lane) * ROWS_PER_LANE; first < n_rows;
       first += threads_in_grid() * ROWS_PER_LANE) {
    u32 votes[ROWS_PER_LANE], count = 0;
#pragma unroll
    for (int k = 0; k < ROWS_PER_LANE; k++) {
      const i64 row = first + k * WARP + lane;
      const bool top = row < n_rows && sizes && rank_of(sizes, numbers, row) >= cutoff;
      const bool drawn = row < n_rows && !top && draw(key, number_of(numbers, row)) >> 11 < limit;
      if (drawn && factor != 1.0) {
        const Quanta pair = quanta[row];
        quanta[row] = {__double2int_rn(pair.gradient * factor),
                       __double2int_rn(pair.hessian * factor)};
      }
      votes[k] = __ballot_sync(ALL_LANES, top || drawn);
      count += __popc(votes[k]);
    }
    u64 position = 0;
    if (lane == 0) position = atomicAdd((u64*)&spans[blockIdx.y].end, (u64)count);
    position = __shfl_sync(ALL_LANES, position, 0);
#pragma unroll
    for (int k = 0; k < ROWS_PER_LANE; k++) {
      const u32 row = (u32)(first + k * WARP + lane);
      if (votes[k] >> lane & 1) order[position + __popc(votes[k] & ((1u << lane) - 1))] = row;
      position += __popc(votes[k]);
    }
  }
}
