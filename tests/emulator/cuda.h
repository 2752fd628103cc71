// The words of CUDA C++ that kernels/ uses, for g++. A kernel that uses another does not compile.
#pragma once
#include <type_traits>
#include <utility>

#include "emulator.h"

#define UNCHECKED __attribute__((no_sanitize("thread"), noinline))

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx emulator::indices.thread
#define blockIdx emulator::indices.block
#define blockDim emulator::indices.block_size
#define gridDim emulator::indices.grid_size

struct alignas(16) double2 {
  double x, y;
};

namespace emulator {

inline int lane() { return threadIdx.x % 32; }

template <class T>
T shuffle(unsigned mask, T value, int source_lane, int line) {
  static_assert(std::is_arithmetic_v<T>);
  Word bits = 0;
  __builtin_memcpy(&bits, &value, sizeof value);
  bits = warp_op(WarpOp::shuffle, mask, bits, source_lane & 31, line);
  __builtin_memcpy(&value, &bits, sizeof value);
  return value;
}

inline int lane_below(int distance) { return lane() >= distance ? lane() - distance : lane(); }

// Each parameter's kind (pointer, const pointer, float, int, unsigned) and size, as g++ sees them.
template <class T>
constexpr char kind_of() {
  if (std::is_pointer_v<T>) return std::is_const_v<std::remove_pointer_t<T>> ? 'c' : 'p';
  return std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
}

template <class... Types>
UNCHECKED const char* describe(void (*)(Types...)) {
  static char text[2 * sizeof...(Types) + 1];
  char* next = text;
  ((*next++ = kind_of<Types>(), *next++ = '0' + sizeof(Types)), ...);
  return text;
}

template <class... Types, Size... Index>
UNCHECKED void call(void (*kernel)(Types...), void** values, std::index_sequence<Index...>) {
  kernel(*(Types*)values[Index]...);
}

template <class... Types>
UNCHECKED void call(void (*kernel)(Types...), void** values) {
  call(kernel, values, std::index_sequence_for<Types...>{});
}

}  // namespace emulator

#define EXPORT_KERNEL(name)                                                         \
  extern "C" UNCHECKED void run_##name(void** values) { emulator::call(name, values); } \
  extern "C" const char* describe_##name() { return emulator::describe(name); }

#define __syncthreads() emulator::barrier(__LINE__)
#define __syncthreads_or(vote) emulator::barrier(__LINE__, vote)
#define __syncwarp() (__ballot_sync(~0u, false), emulator::pass_warp_barrier())
#define __trap() emulator::fail("a trap in line %d", __LINE__)
#define __threadfence() emulator::fence()
#define __shfl_sync(mask, value, source) emulator::shuffle(mask, value, source, __LINE__)
#define __shfl_up_sync(mask, value, distance) \
  __shfl_sync(mask, value, emulator::lane_below(distance))
#define __shfl_xor_sync(mask, value, bits) __shfl_sync(mask, value, emulator::lane() ^ (bits))
#define __ballot_sync(mask, vote) \
  (unsigned)emulator::warp_op(emulator::WarpOp::ballot, mask, bool(vote), 0, __LINE__)
#define __match_any_sync(mask, value) \
  (unsigned)emulator::warp_op(emulator::WarpOp::match, mask, value, 0, __LINE__)

// Only overloads that CUDA has too: there is no atomicAdd for long long.
#define ATOMIC(name, Type, result)                                           \
  UNCHECKED inline Type name(Type* address, Type value) {                    \
    emulator::check(address, sizeof value, sizeof value, emulator::Access::atomic); \
    const Type old = *address;                                               \
    *address = result;                                                       \
    return old;                                                              \
  }
ATOMIC(atomicAdd, unsigned, old + value)
ATOMIC(atomicAdd, unsigned long long, old + value)
ATOMIC(atomicMax, unsigned long long, old > value ? old : value)

template <class T>
T __ldg(const T* address) {
  return *address;
}

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }
inline float __fdividef(float x, float y) { return x / y; }
inline double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }
inline long long __double_as_longlong(double x) { return __builtin_bit_cast(long long, x); }
inline int __double2int_rn(double x) { return (int)__builtin_rint(x); }
inline long long __double2ll_rn(double x) { return (long long)__builtin_rint(x); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline double ldexp(double x, int exponent) { return __builtin_ldexp(x, exponent); }
inline double ceil(double x) { return __builtin_ceil(x); }
inline double floor(double x) { return __builtin_floor(x); }

inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const unsigned long long bytes = (unsigned long long)high << 32 | low;
  unsigned result = 0;
  for (int n = 0; n < 4; n++)
    result |= unsigned(bytes >> 8 * (selector >> 4 * n & 7) & 255) << 8 * n;
  return result;
}
