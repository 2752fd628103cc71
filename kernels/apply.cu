// Applies one formula to each element. The generated header holds applied(), which takes the six
// operands whether the formula needs them or not, and has a second result only if the formula does.
#include "generated.cuh"

// Each operand is an array or, where that is null, a constant. A result may be an operand too.
extern "C" __global__ void __launch_bounds__(256, 2)
apply_formula(i64 size, double* a, double a0, double* b, double b0, double* c, double c0, double* d,
              double d0, double* e, double e0, double* f, double f0, double* first,
              double* second) {
  for (i64 i = thread_in_grid(); i < size; i += threads_in_grid()) {
    const double2 results = applied(a ? a[i] : a0, b ? b[i] : b0, c ? c[i] : c0, d ? d[i] : d0,
                                    e ? e[i] : e0, f ? f[i] : f0);
    first[i] = results.x;
    if (second) second[i] = results.y;
  }
}
