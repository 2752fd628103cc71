// Copies some rows of a user's device array, of any type and strides, into another layout.
// The generated header names the two types, source_t and value_t.
#include "common.cuh"

struct Half {
  unsigned short bits;

  __device__ explicit operator float() const {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    double size = exponent ? (1024 + fraction) * power_of_two(exponent - 25)
                           : fraction * power_of_two(-24);
    if (exponent == 31) size = __longlong_as_double(0x7ffLL << 52 | (i64)fraction << 42);
    return (float)(bits >> 15 ? -size : size);
  }
};

#include "generated.cuh"

constexpr int THREADS = 256;

// A `blank` of 0 leaves every bit as it is.
__device__ __forceinline__ value_t blanked(value_t value, double blank) {
  return value == 0 && blank != 0 ? (value_t)blank : value;
}

// Takes the rows listed in `rows`, or without a list those from `first_row` on. Strides and
// `origin`, the position of the array's first element, count elements. Zeros become `blank`.
extern "C" __global__ void __launch_bounds__(256, 3)
gather_rows(const source_t* source, i64 origin, i64 row_stride, i64 column_stride, const i64* rows,
            i64 first_row, i64 n_rows, i64 n_columns, double blank, value_t* out,
            i64 out_row_stride, i64 out_column_stride) {
  const bool by_column = out_row_stride < out_column_stride;
#pragma unroll 1
  for (i64 element = thread_in_grid(); element < n_rows * n_columns; element += threads_in_grid()) {
    const i64 index = by_column ? element % n_rows : element / n_columns;
    const i64 column = by_column ? element / n_rows : element % n_columns;
    const i64 row = rows ? rows[index] : first_row + index;
    const value_t value = (value_t)source[origin + row * row_stride + column * column_stride];
    out[index * out_row_stride + column * out_column_stride] = blanked(value, blank);
  }
}

// The same where one side is stored by row and the other by column. A block turns a patch round in
// shared memory, so that both its reads and its writes are coalesced.
extern "C" __global__ void __launch_bounds__(256, 3)
transpose_rows(const source_t* source, i64 origin, i64 row_stride, i64 column_stride,
               const i64* rows, i64 first_row, i64 n_rows, i64 n_columns, double blank,
               value_t* out, i64 out_row_stride, i64 out_column_stride) {
  __shared__ value_t patch[WARP][WARP + 1];  // padded against bank conflicts
  const bool out_by_column = out_row_stride < out_column_stride;
  const i64 n_across = (n_columns + WARP - 1) / WARP, n_down = (n_rows + WARP - 1) / WARP;
#pragma unroll 1
  for (i64 number = blockIdx.x; number < n_across * n_down; number += gridDim.x) {
    const i64 top = number / n_across * WARP, left = number % n_across * WARP;
    const auto for_each_element = [&](bool by_column, auto visit) {
#pragma unroll 1
      for (int element = threadIdx.x; element < WARP * WARP; element += THREADS) {
        const int down = by_column ? element % WARP : element / WARP;
        const int across = by_column ? element / WARP : element % WARP;
        if (top + down < n_rows && left + across < n_columns) {
          visit(top + down, left + across, patch[down][across]);
        }
      }
    };
    for_each_element(!out_by_column, [&](i64 index, i64 column, value_t& value) {
      const i64 row = rows ? rows[index] : first_row + index;
      value = (value_t)source[origin + row * row_stride + column * column_stride];
    });
    __syncthreads();
    for_each_element(out_by_column, [&](i64 index, i64 column, value_t& value) {
      out[index * out_row_stride + column * out_column_stride] = blanked(value, blank);
    });
    __syncthreads();
  }
}
