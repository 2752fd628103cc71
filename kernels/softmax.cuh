// What softmax needs of a row's scores. The generated header holds portable_exp().
#pragma once
#include "generated.cuh"

// `norms` is each row's largest score, then each row's sum of powers.
__device__ __forceinline__ void write_norms(const double* scores, i64 n_rows, int n_outputs,
                                            i64 row, double* norms) {
  double peak = scores[row], total = 0.0;
  for (int k = 1; k < n_outputs; k++) peak = greater(peak, scores[k * n_rows + row]);
  for (int k = 0; k < n_outputs; k++) total += portable_exp(scores[k * n_rows + row] - peak);
  norms[row] = peak;
  norms[n_rows + row] = total;
}
