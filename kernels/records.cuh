// The twins of the records in gbdt_gpu/backends/records.py, which explains their fields.
#pragma once
#include "common.cuh"

struct Route {
  i32 node, left, column;
  u32 goes_left[BIN_COUNT / 32];

  __device__ __forceinline__ bool sends_left(u32 bin) const {
    return goes_left[bin / 32] >> bin % 32 & 1;
  }
};

constexpr int FREE = 0, BARRED = 2, ONE_CATEGORY = 3, CATEGORY_SETS = 4;
constexpr int SET_WORDS = 8;

struct SiblingPair {
  i32 node, slot, sibling, sibling_slot, channel, count_slot;
  i32 pinned, pinned_missing_left;
  i64 is_narrow, min_rows, min_hessian;
  double reg_lambda, reg_alpha, lower[2], upper[2], smoothing, floor, tally_scale;
};

constexpr int FRACTION_BITS = 52;

// `largest` holds the bits of a double.
struct Magnitudes {
  u64 largest, sum_exponents, n_nonzero;
};

struct Split {
  double score;
  i64 gradient, hessian, left_gradient, left_hessian;
  i32 feature;
  i16 bin, missing_left;
  u32 categories[SET_WORDS];
};

struct State {
  i64 output, depth, parent, left;
  double gain, bounds[2];
  i64 slots[2];
};

struct GrowingNode {
  State state;
  Split split;
  i64 rule;
};

struct Division {
  i32 node, left, slot, sibling_slot;
};

struct Cut {
  double score;
  i64 left, missing;
  i16 bin, next_bin, missing_left, n_candidates;
};

struct __align__(16) Node {
  double threshold;
  u32 left, feature;
  double value;
  u32 missing_left, set;

  __device__ __forceinline__ bool sends_left(double x, const u32* __restrict__ sets) const {
    bool result = x <= threshold;
    if (x != x) {
      result = missing_left;
    } else if (set) {
      result = sets[(i64)set * SET_WORDS + (u32)x / 32] >> (u32)x % 32 & 1;
    }
    return result;
  }
};

constexpr int POINTS = 4;

struct Visit {
  i32 node, column, depth, side, back, earlier, earlier_side, finished;
  double share, known[POINTS], weight[POINTS];
};

struct Link {
  i32 visit, depth, side, column;
};
constexpr int STRAYING = 2;

struct Stray {
  i64 feature;
  double value;
};

struct Storage {
  i32 column, shift, size, default_bin;
};

// These have their twins in gbdt_gpu/backends/cuda/records.py.

// A Node in a quarter of its size. `threshold` is rounded, or NaN if only the Node itself can tell.
// From its lowest bit up, `link` has missing_left, the feature, and how far on the left child is.
struct __align__(8) Step {
  float threshold;
  u32 link;
};
constexpr int STEP_FEATURE_BITS = 15;

// One row's derivatives, quantised to integers.
struct __align__(8) Quanta {
  i32 gradient, hessian;
};

// One bin of a histogram.
struct __align__(16) BinSums {
  i64 gradient, hessian;
};

// Where a node's rows lie in the array `order`.
struct __align__(16) Span {
  i64 begin, end;
};

struct Batch {
  i32 n_searched, n_built, n_divisions, n_nodes, first_new_node, n_used_slots;
};

struct Units {
  SiblingPair sibling_pair;
  double gamma;
  i32 gradient_exponent, hessian_exponent;
};

// A batch's size is known to the host, or else only to the device, which has it in `on_device`.
__device__ __forceinline__ int batch_size(int on_host, const i32* on_device) {
  return on_device ? *on_device : on_host;
}

__device__ __forceinline__ i64 row_count(const Span* spans, int node) {
  return spans[node].end - spans[node].begin;
}

// The whole warp must call it.
template <class Bins>
__device__ __forceinline__ BinSums warp_total(Bins bins, i64 first, i64 stop) {
  BinSums lane_sums = {0, 0};
  for (i64 bin = first + threadIdx.x % WARP; bin < stop; bin += WARP) {
    lane_sums = {lane_sums.gradient + bins[bin].gradient, lane_sums.hessian + bins[bin].hessian};
  }
  return {warp_sum(lane_sums.gradient), warp_sum(lane_sums.hessian)};
}

// The member of a sibling pair whose histogram is built from rows.
__device__ __forceinline__ int smaller_member(const SiblingPair& siblings, const Span* spans) {
  const bool is_pair = siblings.sibling != NONE && siblings.sibling != siblings.node;
  const bool sibling_is_smaller =
      is_pair && row_count(spans, siblings.sibling) < row_count(spans, siblings.node);
  return sibling_is_smaller ? siblings.sibling : siblings.node;
}
