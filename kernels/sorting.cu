// A stable merge sort within runs, and the ties in its result.
//
// A launch merges neighbouring sorted pieces. Each element finds its new position, by a search in
// the other piece, so threads share nothing, and many short runs take only a few launches.
#include "generated.cuh"
#include "runs.cuh"

// Pieces have `width` elements, counted from the start of each run. `index` is null at first.
extern "C" __global__ void __launch_bounds__(256, 3)
merge_pieces(i64 size, const double* borders, i64 n_runs, i64 width, const double* keys,
             const double* index, double* merged_keys, double* merged_index) {
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const Span run = run_around(borders, n_runs, size, i);
    const i64 low = run.begin + ((i - run.begin) & ~(2 * width - 1));
    const i64 middle = lesser(low + width, run.end), high = lesser(middle + width, run.end);
    const bool left = i < middle;
    const i64 rank = first_above(keys, left ? middle : low, left ? high : middle, keys[i], left);
    merged_keys[i + rank - middle] = keys[i];
    merged_index[i + rank - middle] = index ? index[i] : (double)i;
  }
}

extern "C" __global__ void __launch_bounds__(256, 3)
find_ties(i64 size, const double* borders, i64 n_runs, const double* keys, double* first,
          double* stop) {
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const Span run = run_around(borders, n_runs, size, i);
    first[i] = (double)first_above(keys, run.begin, i, keys[i], true);
    stop[i] = (double)first_above(keys, i + 1, run.end, keys[i], false);
  }
}
