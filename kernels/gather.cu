// Copies some rows of a user's device array, of any type and strides, into the rows of a page.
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

// Takes the rows listed in `rows`, or without a list those from `first_row` on. Strides and
// `origin`, the place of the array's first element, count elements. Zeros become `blank`.
extern "C" __global__ void __launch_bounds__(256, 3)
gather_rows(const source_t* source, i64 origin, i64 row_stride, i64 column_stride, const i64* rows,
            i64 first_row, i64 n_rows, i32 n_features, double blank, value_t* page, i64 page_width) {
  for (i64 cell = thread_in_grid(); cell < n_rows * n_features; cell += threads_in_grid()) {
    const i64 index = cell / n_features, feature = cell % n_features;
    const i64 row = rows ? rows[index] : first_row + index;
    const value_t value = (value_t)source[origin + row * row_stride + feature * column_stride];
    page[index * page_width + feature] = value == 0 ? (value_t)blank : value;
  }
}
