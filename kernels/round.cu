// The two ends of a round whose node table lives on the device: its integer units and its roots,
// and the values of its leaves. The twin of gbdt_gpu/growth/units.py.
#include "nodes.cuh"

constexpr int GRADIENT_BITS = 30, NARROW_BITS = 14;
constexpr int TYPICAL_BITS = 7, MIN_NARROW_ROWS = 2048;
// Above any sum of gradients or hessians.
constexpr double OUT_OF_REACH = 0x1p62;

// As scale_exponent() in gbdt_gpu/data/targets/exact_sums.py. The host refuses a round that is not
// finite.
__device__ __forceinline__ int scale_exponent(u64 largest_bits, int bits) {
  const int biased = largest_bits >> FRACTION_BITS;
  if (largest_bits == 0 || biased == 2047) return bits;
  return lesser(bits - (biased - 1022), 1023);
}

// From one output's two Magnitudes, by the rule in gbdt_gpu/growth/widths.py.
__device__ __forceinline__ int gradient_bits(const Magnitudes* magnitudes, int headroom,
                                             bool may_be_narrow) {
  if (!may_be_narrow) return GRADIENT_BITS;
  for (int kind = 0; kind < 2; kind++) {
    const i64 count = magnitudes[kind].n_nonzero, top = magnitudes[kind].largest >> FRACTION_BITS;
    const i64 lowest_mean = top - (NARROW_BITS - TYPICAL_BITS - headroom);
    if ((i64)magnitudes[kind].sum_exponents < count * lowest_mean || count < MIN_NARROW_ROWS) {
      return GRADIENT_BITS;
    }
  }
  return NARROW_BITS;
}

// `magnitudes` and `scales` are shaped (outputs, 2). `scales` comes in as the last round's, and
// `is_stale` says where they have changed. `headroom` is the bits that sampling needs, and `shifts`
// is for size_rows. blockIdx.y is the output, whose slot the blocks clear.
extern "C" __global__ void __launch_bounds__(256, 3)
plant_roots(const Magnitudes* magnitudes, i32 headroom, i32 may_be_narrow,
            double reg_lambda, double reg_alpha, double gamma,
            double min_child_weight, double cat_smooth, i64 min_rows, i32 first_count_slot,
            double* scales, i32* is_stale, i64* shifts, Units* units, GrowingNode* nodes,
            Route* routes, SiblingPair* sibling_pairs, bool* is_whole, u32* splits_made,
            Batch* batch, i64 slot_size, BinSums* pool) {
  const int output = blockIdx.y, n_outputs = gridDim.y;
  clear_slot(output, first_count_slot, slot_size, pool, thread_in_grid(), threads_in_grid());
  if (thread_in_grid()) return;

  const auto exponent_of = [&](int tree, int kind) {
    const int bits = gradient_bits(magnitudes + 2 * tree, headroom, may_be_narrow);
    return scale_exponent(magnitudes[2 * tree + kind].largest, bits) - headroom;
  };
  const int gradient_exponent = exponent_of(output, 0), hessian_exponent = exponent_of(output, 1);
  const double gradient_scale = ldexp(1.0, gradient_exponent);
  const double hessian_scale = ldexp(1.0, hessian_exponent);
  is_stale[output] =
      scales[2 * output] != gradient_scale || scales[2 * output + 1] != hessian_scale;
  scales[2 * output] = gradient_scale;
  scales[2 * output + 1] = hessian_scale;

  // As _size_shifts() in gbdt_gpu/boosting/sampling.py.
  int least_exponent = gradient_exponent, spare_bits = 1;
  for (int other = 0; other < n_outputs; other++) {
    least_exponent = lesser(least_exponent, exponent_of(other, 0));
  }
  for (int count = n_outputs; count; count /= 2) spare_bits++;
  shifts[output] = lesser(gradient_exponent - least_exponent + spare_bits, 62);

  SiblingPair blank = {NONE, NONE, NONE, NONE, output, first_count_slot, NONE};
  blank.is_narrow = gradient_bits(magnitudes + 2 * output, headroom, may_be_narrow) == NARROW_BITS;
  blank.min_rows = min_rows;
  blank.min_hessian = lesser(greater(ceil(min_child_weight * hessian_scale), 1.0), OUT_OF_REACH);
  blank.reg_lambda = reg_lambda * hessian_scale;
  blank.reg_alpha = lesser(reg_alpha * gradient_scale, OUT_OF_REACH);
  blank.smoothing = cat_smooth * hessian_scale;
  units[output] = {blank, ldexp(gamma, 2 * gradient_exponent - hessian_exponent), gradient_exponent,
                   hessian_exponent};

  const State root = {output, 0, NONE, NONE, 0, {-infinity(), infinity()}, {output, NONE}};
  add_leaf(output, root, 0, 0, nodes, routes);
  fill_sibling_pair(sibling_pairs[output], output, false, nodes, units);
  const bool counted = first_count_slot != NONE;
  if (counted) {
    fill_counting_pair(sibling_pairs[n_outputs + output], sibling_pairs[output], n_outputs);
  }
  is_whole[output] = false;
  splits_made[output] = 0;
  if (output == 0) *batch = {n_outputs, n_outputs << counted, 0, n_outputs, 0, n_outputs};
}

// What each node adds to a score, as the host works it out in gbdt_gpu/boosting/rounds.py. Also
// zeroes `leaf_rows`, for update_scores.
extern "C" __global__ void __launch_bounds__(256, 3)
weigh_nodes(const GrowingNode* nodes, const Batch* batch, const Units* units, double label_share,
            double longest_step, double learning_rate, double share, double* values,
            u32* leaf_rows) {
  for (i64 node = thread_in_grid(); node < batch->n_nodes; node += threads_in_grid()) {
    const State& state = nodes[node].state;
    const Split& sums = nodes[node].split;
    const Units& scaled = units[state.output];
    const double weight = ldexp(weight_of(sums.gradient, sums.hessian, state, scaled.sibling_pair),
                                scaled.hessian_exponent - scaled.gradient_exponent);
    const double best = LOG_LINK ? log_link_step(weight, label_share) : weight;
    const double step = greater(lesser(best, longest_step), -longest_step);
    values[node] = (step * learning_rate + 0.0) * share;
    leaf_rows[node] = 0;
  }
}
