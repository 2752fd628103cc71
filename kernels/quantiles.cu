// Each group's weighted quantile, by radix selection: its bits are settled a digit at a time, from
// the top, by tallying the weights of the values that share the digits so far. Nothing is sorted,
// and the host waits only for the result.
#include "generated.cuh"

constexpr u64 SIGN = 1ull << 63;

// An integer that rises with the value. -0.0 is 0.0.
__device__ __forceinline__ u64 key_of(double value) {
  const u64 bits = (u64)__double_as_longlong(value + 0.0);
  return bits & SIGN ? ~bits : bits | SIGN;
}

// `tallies` is shaped (groups, 2**bits), and starts as zeros. Leading digits are mostly alike, so a
// thread holds back its weights for as long as they go to the same tally.
extern "C" __global__ void __launch_bounds__(256, 3)
tally_digits(i64 size, const double* values, const double* weights, const double* groups,
             const u64* prefixes, i32 shift, i32 bits, u64* tallies) {
  i64 last = 0;
  u64 held = 0;
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const i64 group = (i64)groups[i];
    const u64 leading = key_of(values[i]) >> shift;
    if (leading >> bits != prefixes[group]) continue;
    const i64 tally = (group << bits) + (i64)(leading & ((1u << bits) - 1));
    if (tally != last && held) {
      atomicAdd(tallies + last, held);
      held = 0;
    }
    last = tally;
    held += weights ? (u64)weights[i] : 1;
  }
  if (held) atomicAdd(tallies + last, held);
}

// `state` starts as zeros, and has three parts: each group's digits so far, the weight of the
// values below those, and its whole weight. `results` are right after the last digit.
extern "C" __global__ void __launch_bounds__(256, 3)
choose_digits(i64 n_groups, double quantile, i32 shift, i32 bits, const u64* tallies, u64* state,
              double* results) {
  for (i64 group = thread_in_grid(); group < n_groups; group += threads_in_grid()) {
    const u64* group_tallies = tallies + (group << bits);
    u64 below = state[n_groups + group], total = state[2 * n_groups + group];
    for (int digit = 0; shift + bits == 64 && digit < 1 << bits; digit++) {
      total += group_tallies[digit];
    }
    int digit = 0;
    while (total && digit + 1 < 1 << bits &&
           (double)(below + group_tallies[digit]) / (double)total < quantile) {
      below += group_tallies[digit++];
    }
    const u64 key = state[group] << bits | digit;
    state[group] = key, state[n_groups + group] = below, state[2 * n_groups + group] = total;
    results[group] = total ? __longlong_as_double((i64)(key & SIGN ? key ^ SIGN : ~key)) : 0.0;
  }
}
