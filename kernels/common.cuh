// Types and small helpers for every kernel. NVRTC has no standard headers.
//
// A kernel's first launch bound is its block size. It has a second one too, since without that
// ptxas may spill registers for the sake of occupancy.
#pragma once

typedef signed char i8;
typedef unsigned char u8;
typedef short i16;
typedef int i32;
typedef unsigned int u32;
typedef long long i64;
typedef unsigned long long u64;

#ifdef WIDE_BINS
typedef unsigned short bin_t;
constexpr int BIN_COUNT = 4096;
#else
typedef u8 bin_t;
constexpr int BIN_COUNT = 256;
#endif

constexpr int MISSING_BIN = 0;
constexpr int NONE = -1;
constexpr int WARP = 32;
constexpr u32 ALL_LANES = 0xffffffffu;

template <class T>
__device__ __forceinline__ T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
__device__ __forceinline__ T greater(T a, T b) {
  return a > b ? a : b;
}

__device__ __forceinline__ i64 thread_in_grid() {
  return (i64)blockIdx.x * blockDim.x + threadIdx.x;
}

__device__ __forceinline__ i64 threads_in_grid() { return (i64)gridDim.x * blockDim.x; }

__device__ __forceinline__ double infinity() { return __longlong_as_double(0x7ffLL << 52); }

// The sum over this lane and all lower ones. The whole warp must call it.
template <class Integer>
__device__ __forceinline__ Integer warp_running_sum(Integer value) {
#pragma unroll
  for (int distance = 1; distance < WARP; distance *= 2) {
    const Integer below = __shfl_up_sync(ALL_LANES, value, distance);
    if (threadIdx.x % WARP >= distance) value += below;
  }
  return value;
}

// The sum over all lanes, in every lane. The whole warp must call it.
template <class Integer>
__device__ __forceinline__ Integer warp_sum(Integer value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value += __shfl_xor_sync(ALL_LANES, value, distance);
  }
  return value;
}

// The greatest over all lanes, in every lane. The whole warp must call it.
template <class Number>
__device__ __forceinline__ Number warp_max(Number value) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    value = greater(value, __shfl_xor_sync(ALL_LANES, value, distance));
  }
  return value;
}

// Of all lanes' (score, rank), the highest score and among those the lowest rank, in every lane.
__device__ __forceinline__ int best_rank(double score, int rank) {
#pragma unroll
  for (int distance = WARP / 2; distance > 0; distance /= 2) {
    const double other_score = __shfl_xor_sync(ALL_LANES, score, distance);
    const int other_rank = __shfl_xor_sync(ALL_LANES, rank, distance);
    if (other_score > score || (other_score == score && other_rank < rank)) {
      score = other_score;
      rank = other_rank;
    }
  }
  return rank;
}

// As integers, magnitudes keep their order and NaN ranks highest.
__device__ __forceinline__ u64 magnitude(double x) {
  return (u64)__double_as_longlong(x) << 1 >> 1;
}

// The twin of draw() in gbdt_gpu/formulas/random.py.
__device__ __forceinline__ u64 draw(u64 key, u64 counter) {
  u64 bits = key + (counter + 1) * 0x9E3779B97F4A7C15ull;
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9ull;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EBull;
  return bits ^ bits >> 31;
}

// The CUDA forms of gbdt_gpu/formulas/primitives.py.

__device__ __forceinline__ double power_of_two(double k) {
  return __longlong_as_double(((i64)k + 1023) << 52);
}

__device__ __forceinline__ double binary_exponent(double x) {
  return (double)((__double_as_longlong(x) >> 52) - 1023);
}
